//! Words give a JSON object in which each value is the text or the JSON that was typed.
//!
//! The input is a schema and then the words, a line each.

#![no_main]

use serde_json::{Value, json};
use sump_fuzz::{is_json, value};
use sump_language::arguments::Arguments;
use sump_wire::raw;

/// Whether `found` is a reading of `text`: as it is, as JSON, or as the one item of a list.
fn reads_as(found: &str, text: &str) -> bool {
    let as_item = || matches!(raw::items(found).as_deref(), Some([item]) if reads_as(item, text));
    raw::string(found).is_some_and(|it| it == text) || found == text.trim_ascii() || as_item()
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((schema, words)) = input.split_once('\n') else { return };
    let words: Vec<&str> = words.split('\n').collect();
    let Ok(arguments) = Arguments::parse(None, &words, |_| Err("no files".into())) else { return };
    let pairs = words.iter().map(|word| word.split_once('=').expect("it was accepted"));
    let pairs: Vec<_> =
        pairs.map(|(key, text)| (key, key.strip_suffix(':').unwrap_or(key), text)).collect();
    let texts = json!({"additionalProperties": {"type": "string"}});
    for schema in [value(schema).unwrap_or(Value::Null), texts.clone()] {
        let Ok(object) = arguments.typed(&schema) else { continue };
        assert!(is_json(&object));
        let is_given = |key: &str| pairs.iter().any(|it| Some(it.1) == raw::string(key).as_deref());
        raw::members(&object, |key, _| assert!(is_given(key))).expect("an object");
        for (key, name, text) in &pairs {
            let text = text.strip_prefix('@').unwrap_or(text);
            let found = raw::get(&object, &[name]).expect("every name");
            match pairs.iter().filter(|it| it.1 == *name).count() {
                1 if key != name => assert_eq!(found, text.trim_ascii()),
                1 if schema == texts => assert_eq!(value(found), Some(text.into())),
                1 => assert!(reads_as(found, text)),
                times => assert_eq!(raw::items(found).map(|items| items.len()), Some(times)),
            }
        }
    }
});
