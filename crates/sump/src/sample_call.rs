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
    for name in schema.required() {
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
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(false),
        Some("array") => nested(name, &schema.items()).into_iter().collect(),
        Some("object") => {
            let member = |name: &str| Some((name.into(), nested(name, &schema.property(name)?)?));
            schema.required().into_iter().filter_map(member).collect::<Map<_, _>>().into()
        }
        _ => json!(name.to_uppercase()),
    }
}
