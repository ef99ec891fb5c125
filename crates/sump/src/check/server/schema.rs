//! Judges one JSON Schema of a tool. Nothing that a schema refers to is fetched or read.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

/// Where in a value an error lies, and what it is.
fn located(error: &ValidationError) -> String {
    match error.instance_path().to_string() {
        path if path.is_empty() => error.to_string(),
        path => format!("at {path}, {error}"),
    }
}

fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| format!("is not valid: {}", located(&error)))
}

/// What makes a schema break the protocol, as the rest of a sentence.
pub fn fault(schema: &Value, must_be_object: bool) -> Option<String> {
    if schema.is_null() {
        Some("is missing or null".to_owned())
    } else if !schema.is_object() {
        Some("is not a JSON object".to_owned())
    } else if must_be_object && schema["type"] != "object" {
        Some(r#"lacks `"type": "object"`"#.to_owned())
    } else {
        compile(schema).err()
    }
}

/// What is valid in an input schema and yet refused by some clients, as the rest of a sentence.
pub fn awkwardness(schema: &Value) -> Option<String> {
    if let Some(keyword) = ["oneOf", "anyOf", "allOf"].iter().find(|it| schema.get(it).is_some()) {
        return Some(format!("has `{keyword}` at its top, which Anthropic's API refuses"));
    }
    let (name, _) = schema["properties"].as_object()?.iter().find(|(_, it)| it.is_boolean())?;
    Some(format!("gives `{name}` a boolean for a schema, which the TypeScript SDK 1.x refuses"))
}

/// The first way in which `value` does not fit `schema`. An invalid schema is an error.
pub fn mismatch(schema: &Value, value: &Value) -> Result<Option<String>, String> {
    Ok(compile(schema)?.validate(value).err().map(|error| located(&error)))
}

/// The first value that lacks its `format`. Draft 7, by which the TypeScript SDK reads a schema,
/// checks that, and later drafts do not.
pub fn format_mismatch(schema: &Value, value: &Value) -> Option<String> {
    let validator = jsonschema::draft7::new(schema).ok()?;
    let mut errors = validator.iter_errors(value);
    let error = errors.find(|error| matches!(error.kind(), ValidationErrorKind::Format { .. }))?;
    Some(located(&error))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault_of_property(property: Value) -> Option<String> {
        fault(&json!({"type": "object", "properties": {"a": property}}), true)
    }

    #[test]
    fn each_kind_of_invalid_schema_is_named() {
        for (property, words) in [
            (json!({"type": "int"}), "/properties/a/type"),
            (json!({"type": "string", "required": true}), "/properties/a/required"),
            (json!({"$ref": "#/$defs/gone"}), "gone"),
            (json!({"pattern": "("}), "regex"),
            (json!({"$ref": "file:///no/such/schema.json"}), "schema.json"),
        ] {
            let said = fault_of_property(property).unwrap();
            assert!(said.contains(words), "{said}");
        }
        assert_eq!(fault(&json!({}), true).unwrap(), r#"lacks `"type": "object"`"#);
        assert_eq!(fault(&json!({"type": "array"}), false), None);
    }

    #[test]
    fn what_schema_generators_write_is_valid() {
        assert_eq!(fault_of_property(json!({"pattern": r"^(?!\.)(?!.*\.\.)\w+@\w+$"})), None);
        assert_eq!(fault_of_property(json!({"format": "uint32"})), None);
        let tuple = json!({"items": [{"type": "string"}]});
        let draft = "http://json-schema.org/draft-07/schema#";
        let old = json!({"$schema": draft, "type": "object", "properties": {"a": tuple}});
        assert_eq!(fault(&old, true), None);
    }

    #[test]
    fn a_format_is_checked_whichever_draft_the_schema_names() {
        let draft = "https://json-schema.org/draft/2020-12/schema";
        let schema =
            json!({"$schema": draft, "$ref": "#/$defs/a", "$defs": {"a": {"format": "date"}}});
        assert_eq!(format_mismatch(&schema, &json!("2026-01-31")), None);
        assert!(format_mismatch(&schema, &json!("soon")).unwrap().contains("date"));
    }

    #[test]
    fn a_schema_that_refers_only_to_itself_ends() {
        let schema = json!({"type": "object", "$ref": "#"});
        assert_eq!(mismatch(&schema, &json!({})), Ok(None));
    }
}
