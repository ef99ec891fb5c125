//! A `sump call` of a tool that is ready to paste into a shell.

use serde_json::{Map, Value, json};
use sump_language::schema::Schema;
use sump_wire::text::one_line;

/// A schema may require itself, so a sample has at most this many nested values.
const MAX_NESTED_VALUES: usize = 100;

/// The command line, with a sample value for each required parameter. `command` runs the server,
/// unless the daemon does.
pub fn sample_call(tool: &str, input_schema: &Value, command: &[String]) -> String {
    let schema = Schema::new(input_schema);
    let mut words = vec!["sump".to_owned(), "call".to_owned(), quote(tool)];
    let mut budget = MAX_NESTED_VALUES;
    for name in schema.required_by_first_alternative() {
        let value = schema.property(name).map_or(json!(name), |it| sample(name, &it, &mut budget));
        let (sign, text) = match value {
            Value::String(text) if !text.starts_with('@') => ("=", text),
            Value::Number(_) | Value::Bool(_) => ("=", value.to_string()),
            _ => (":=", value.to_string()),
        };
        words.push(format!("{}{sign}{}", quote(name), quote(&text)));
    }
    if !command.is_empty() {
        words.push("--".into());
        words.extend(command.iter().map(|word| quote(word)));
    }
    words.join(" ")
}

/// Names and values are the server's, so each must stay one inert word.
fn quote(word: &str) -> String {
    let word = one_line(word);
    shlex::try_quote(&word).unwrap_or_default().into_owned()
}

fn sample(name: &str, schema: &Schema<'_>, budget: &mut usize) -> Value {
    if let Some(value) = schema.default_value().or(schema.choices().first().copied()) {
        return value.clone();
    }
    let mut nested = |name: &str, schema: &Schema<'_>| {
        *budget = budget.checked_sub(1)?;
        Some(sample(name, schema, budget))
    };
    match schema.types().into_iter().find(|kind| *kind != "null") {
        Some("integer" | "number") => sample_number(schema),
        Some("boolean") => json!(false),
        Some("array") if !schema.tuple_items().is_empty() => {
            schema.tuple_items().iter().filter_map(|item| nested(name, item)).collect()
        }
        Some("array") => nested(name, &schema.items()).into_iter().collect(),
        Some("object") => {
            let member = |name: &str| Some((name.into(), nested(name, &schema.property(name)?)?));
            schema
                .required_by_first_alternative()
                .into_iter()
                .filter_map(member)
                .collect::<Map<_, _>>()
                .into()
        }
        _ => json!(name.to_uppercase()),
    }
}

/// The whole number within its bounds that is nearest to 1, or else the middle of those bounds.
fn sample_number(schema: &Schema<'_>) -> Value {
    let (least, most) = schema.bounds();
    let (least, most) = (least.unwrap_or(f64::MIN), most.unwrap_or(f64::MAX));
    let whole = 1_f64.min(most.floor()).max(least.ceil());
    if whole <= most { json!(whole as i64) } else { json!(least.midpoint(most)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_valid_for_the_schemas_that_pydantic_writes() {
        let pet = |name: &str| json!({"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]});
        let (cat, dog) = (json!({"$ref": "#/$defs/Cat"}), json!({"$ref": "#/$defs/Dog"}));
        for parameter in [
            json!({"anyOf": [cat, {"type": "null"}]}),
            json!({"anyOf": [cat, dog]}),
            json!({"type": "integer", "minimum": 10, "maximum": 90}),
            json!({"type": "number", "exclusiveMaximum": 1}),
            json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
            json!({"type": "array", "prefixItems": [{"type": "integer"}, cat], "minItems": 2}),
        ] {
            let schema = json!({
                "type": "object",
                "$defs": {"Cat": pet("lives"), "Dog": pet("tricks")},
                "properties": {"p": parameter},
                "required": ["p"],
            });
            let arguments = sample("", &Schema::new(&schema), &mut 100);
            assert!(jsonschema::is_valid(&schema, &arguments), "{arguments} for {parameter}");
        }
    }

    #[test]
    fn a_property_is_required_if_every_alternative_but_null_requires_it() {
        let schema = json!({
            "$defs": {"A": {"required": ["both", "own"]}},
            "allOf": [{"required": ["always"]}],
            "anyOf": [{"$ref": "#/$defs/A"}, {"required": ["both"]}, {"type": "null"}],
        });
        assert_eq!(Schema::new(&schema).required(), ["always", "both"]);
        assert_eq!(Schema::new(&json!({"$ref": "#"})).required(), [""; 0]);
    }
}
