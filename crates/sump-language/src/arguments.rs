//! A tool's arguments from the words of a command line: `k=v`, `k:=JSON`, and `@FILE` for either.
//!
//! JSON stays as it was typed, so a number loses no digits.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::RawValue;

use sump_wire::raw;

use crate::schema::Schema;
use crate::spelling::suggestion;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentError(String);

/// Arguments that wait for a schema to give them their types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// The JSON object that the words add to. It is sent unchecked.
    base: String,
    /// Each name once, with all its values.
    named: Vec<(String, Vec<Given>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Given {
    Text(String),
    Json(String),
}

impl Arguments {
    /// Reads `words`, on top of the JSON object `base`. `read` gives the text of a file.
    pub fn parse(
        base: Option<&str>,
        words: &[impl AsRef<str>],
        mut read: impl FnMut(&str) -> Result<String, String>,
    ) -> Result<Self, ArgumentError> {
        let mut value_of = |name: &str, value: &str| match value.strip_prefix('@') {
            None => Ok(value.to_owned()),
            Some(literal) if literal.starts_with('@') => Ok(literal.to_owned()),
            Some(path) => match read(path) {
                Ok(text) => Ok(sump_wire::text::without_bom(text.as_str()).to_owned()),
                Err(problem) => Err(ArgumentError(format!(
                    "{name}: cannot read {path}: {problem}. For text that starts with @, write @@"
                ))),
            },
        };
        let not_json = |name: &str, error| ArgumentError(format!("{name}: not JSON: {error}"));
        let base = value_of("--args", base.unwrap_or("{}"))?;
        let base = json(&base).map_err(|error| not_json("--args", error))?.to_owned();
        if !base.starts_with('{') {
            return Err(ArgumentError("--args: give a JSON object".into()));
        }
        let mut named: Vec<(String, Vec<Given>)> = Vec::new();
        for word in words.iter().map(AsRef::as_ref) {
            let Some((key, value)) = word.split_once('=').filter(|(k, _)| !["", ":"].contains(k))
            else {
                return Err(ArgumentError(format!(
                    "`{word}` is no argument; write NAME=VALUE, NAME:=JSON or NAME=@FILE"
                )));
            };
            let name = key.strip_suffix(':').unwrap_or(key);
            let value = value_of(name, value)?;
            let given = match name == key {
                true => Given::Text(value),
                false => Given::Json(json(&value).map_err(|e| not_json(name, e))?.to_owned()),
            };
            match named.iter_mut().rfind(|(known, _)| known == name) {
                Some((_, values)) => values.push(given),
                None => named.push((name.to_owned(), vec![given])),
            }
        }
        Ok(Self { base, named })
    }

    /// The JSON object for a tool that has this `inputSchema`.
    pub fn typed(&self, input_schema: &Value) -> Result<String, ArgumentError> {
        let tool = Schema::new(input_schema);
        self.named.iter().try_fold(self.base.clone(), |object, (name, values)| {
            let schema = tool.property(name).ok_or_else(|| {
                let advice = suggestion(name, &tool.names(), "parameters");
                ArgumentError(format!("no parameter is named `{name}`; {advice}"))
            })?;
            let value =
                typed(values, &schema).map_err(|e| ArgumentError(format!("{name}: {e}")))?;
            Ok(raw::set(&object, &[name], &value))
        })
    }
}

fn json(text: &str) -> serde_json::Result<&str> {
    serde_json::from_str::<&RawValue>(text).map(RawValue::get)
}

fn typed(values: &[Given], schema: &Schema<'_>) -> Result<String, String> {
    let types = schema.types();
    let as_items = || {
        let items = schema.items();
        let typed: Result<Vec<_>, _> = values.iter().map(|value| one(value, &items)).collect();
        Ok(format!("[{}]", typed?.join(",")))
    };
    match (values, types.contains(&"array")) {
        // A list with a slip in it must not pass as one string.
        ([Given::Text(text)], true) if !text.trim_start().starts_with('[') => {
            one(&values[0], schema).map(Cow::into_owned).or_else(|_| as_items())
        }
        ([value], _) => one(value, schema).map(Cow::into_owned),
        (_, true) => as_items(),
        (_, false) => Err("it is given more than once, but takes no list".into()),
    }
}

fn one<'a>(value: &'a Given, schema: &Schema<'_>) -> Result<Cow<'a, str>, String> {
    let (text, types) = match value {
        Given::Json(json) => return Ok(json.into()),
        Given::Text(text) => (text, schema.types()),
    };
    let takes = |name| types.contains(&name);
    let takes_text = types.is_empty() || takes("string");
    let fits = |json: &str| match json.as_bytes().first() {
        Some(b'{') => takes("object"),
        Some(b'[') => takes("array"),
        Some(b't' | b'f') => takes("boolean"),
        Some(b'n') => takes("null") && !takes_text,
        Some(b'"') | None => false,
        Some(_) => takes("number") || (takes("integer") && !json.contains(['.', 'e', 'E'])),
    };
    match json(text) {
        Ok(json) if fits(json) => Ok(json.into()),
        _ if takes_text => Ok(raw::quote(text).into()),
        Err(error) if takes("object") || takes("array") => {
            Err(format!("its type is {schema}, and the value is not JSON: {error}"))
        }
        _ if takes("boolean") => Err(format!("give true or false, not `{text:.60}`")),
        _ => Err(format!("its type is {schema}, and `{text:.60}` is not that")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        json!({
            "$defs": {"Level": {"enum": [1, 2]}, "Loop": {"anyOf": [{"$ref": "#/$defs/Loop"}, {"$ref": "#/$defs/Loop"}]}},
            "properties": {
                "text": {"type": "string"},
                "count": {"type": "integer"},
                "ratio": {"type": "number"},
                "dry_run": {"type": "boolean"},
                "maybe": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
                "note": {"type": ["string", "null"]},
                "either": {"type": ["string", "number"]},
                "level": {"$ref": "#/$defs/Level"},
                "loop": {"$ref": "#/$defs/Loop"},
                "ids": {"type": "array", "items": {"type": "integer"}},
                "tags": {"type": "array", "items": {"type": "string"}},
                "where": {"type": "object"},
            },
        })
    }

    fn build(base: Option<&str>, words: &str, schema: &Value) -> Result<String, ArgumentError> {
        let read = |path: &str| match path {
            "notepad" => Ok("\u{feff}{\"a\": 1}\r\n".to_owned()),
            _ => Err("no such file".to_owned()),
        };
        Arguments::parse(base, &words.split_whitespace().collect::<Vec<_>>(), read)?.typed(schema)
    }

    #[test]
    fn values_take_the_type_in_the_schema() {
        for (words, expected) in [
            ("text=007 count=7 dry_run=true", r#"{"text":"007","count":7,"dry_run":true}"#),
            ("text=a=b:=c note=null maybe=null", r#"{"text":"a=b:=c","note":"null","maybe":null}"#),
            ("count=123456789012345678901234", r#"{"count":123456789012345678901234}"#),
            ("ratio=1.50 level=2 loop=3", r#"{"ratio":1.50,"level":2,"loop":"3"}"#),
            ("either=5 text=", r#"{"either":5,"text":""}"#),
            ("either=5kg text=@@home", r#"{"either":"5kg","text":"@home"}"#),
            ("ids=1 tags=1 ids=2", r#"{"ids":[1,2],"tags":["1"]}"#),
            (r#"ids=[1] tags=["a"] text="q""#, r#"{"ids":[1],"tags":["a"],"text":"\"q\""}"#),
            ("text:=5 note:=null", r#"{"text":5,"note":null}"#),
            ("where=@notepad ids:=@notepad", r#"{"where":{"a": 1},"ids":{"a": 1}}"#),
            ("text=@notepad", r#"{"text":"{\"a\": 1}\r\n"}"#),
        ] {
            assert_eq!(build(None, words, &schema()).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn words_override_the_base_which_goes_unchecked() {
        let built = build(Some(r#" {"count":"x","odd":1}"#), "count=2", &schema());
        assert_eq!(built.unwrap(), r#"{"count":2,"odd":1}"#);
        assert_eq!(build(Some("@notepad"), "", &schema()).unwrap(), r#"{"a": 1}"#);
        assert!(build(Some("[]"), "", &schema()).is_err());
    }

    #[test]
    fn a_bad_word_is_refused_with_its_cause() {
        for (words, cause) in [
            ("hello", "`hello` is no argument"),
            (":=1", "`:=1` is no argument"),
            ("dryrun=true", "did you mean `dry_run`?"),
            ("zzzzzzzzzz=1", "the parameters are text, count"),
            ("count=1.5", "count: its type is integer, and `1.5` is not that"),
            ("dry_run=yes", "give true or false"),
            ("ids=x", "ids: its type is integer"),
            ("tags=[a,b]", "tags: its type is string[], and the value is not JSON"),
            ("text:=hi", "text: not JSON"),
            ("text=a text=b", "more than once"),
            ("text=@scope/name", "cannot read scope/name: no such file. For text that starts"),
        ] {
            let error = build(None, words, &schema()).unwrap_err().to_string();
            assert!(error.contains(cause), "{words}: {error}");
        }
    }

    #[test]
    fn other_names_pass_where_the_schema_invites_them() {
        let open = json!({"properties": {"a": {}}, "additionalProperties": {"type": "number"}});
        assert_eq!(build(None, "b=1", &open).unwrap(), r#"{"b":1}"#);
        assert_eq!(build(None, "b=1", &Value::Null).unwrap(), r#"{"b":"1"}"#);
        assert!(build(None, "b=1", &json!({"additionalProperties": false})).is_err());
    }

    #[test]
    fn any_words_give_a_json_object_or_an_error() {
        let names = ["text=", "ids=", "where=", "count=", "either=", "tags:=", " "];
        let parts = ["1", "[", "]", "{", "}", "\"", "\\", "@", "é", ",", ":", "null", "-", "e"];
        let (mut random, schema, mut built) = (fastrand::Rng::with_seed(1), schema(), 0);
        for _ in 0..5000 {
            let mut words = String::new();
            for _ in 0..random.usize(1..3) {
                words.extend([" ", random.choice(names).unwrap()]);
                words.extend((0..random.usize(..4)).map(|_| random.choice(parts).unwrap()));
            }
            if let Ok(object) = build(None, &words, &schema) {
                assert!(raw::members(&object, |_, _| {}).is_ok(), "{words} gave {object}");
                built += 1;
            }
        }
        assert!(built > 500, "{built}");
    }
}
