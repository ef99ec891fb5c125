//! The second opinion that the targets compare sump's own reading of JSON with.

use serde_json::Value;

/// What serde_json makes of a text. It refuses a little that is JSON: deep nesting, numbers past
/// a float's range and lone surrogates.
pub fn value(json: &str) -> Option<Value> {
    // It gives a key of its own a special meaning.
    serde_json::from_str(json).ok().filter(|_| !json.contains("serde_json"))
}

pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok()
}
