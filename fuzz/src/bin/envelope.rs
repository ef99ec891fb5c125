//! A message reads as serde_json reads it, and an edit in place is the same edit of the value.
//!
//! The input is a path with dots, a JSON value and a message, a line each.

#![no_main]

use serde_json::{Value, json};
use sump_fuzz::{is_json, value};
use sump_wire::era::meta;
use sump_wire::{Kind, Message, batch, raw};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [path, new, text] = input.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    if let (Some(parts), Some(Value::Array(items))) = (batch::split(text.as_bytes()), value(text)) {
        for (part, item) in parts.iter().zip(items) {
            assert!(part.iter().all(|part| value(&part.to_string()).as_ref() == Some(&item)));
        }
    }
    let Ok(message) = Message::parse(text.to_owned()).inspect_err(|invalid| {
        assert!(Message::parse(invalid.reply().to_string()).is_ok_and(|reply| reply.is_error()));
    }) else {
        return;
    };
    assert!(is_json(text));
    let line = text.replace(['\n', '\r'], " ");
    assert_eq!((message.to_string(), message.size()), (line.clone(), line.len()));
    if let Some(id) = message.id() {
        let renamed = Message::parse(message.clone().with_id(7).to_string()).unwrap();
        assert_eq!(renamed.id(), Some(&7.into()));
        assert_eq!(renamed.with_id(id.clone()).to_string(), line);
    }
    if let Some(whole) = value(text) {
        compare(&message, whole, &path.split('.').take(8).collect::<Vec<_>>(), new);
    }
});

fn compare(message: &Message, mut whole: Value, path: &[&str], new: &str) {
    let body = match message.kind() {
        Kind::Request | Kind::Notification => "params",
        Kind::Response if whole["error"].is_null() && whole.get("result").is_some() => "result",
        Kind::Response => "error",
    };
    assert_eq!(message.method(), whole["method"].as_str().unwrap_or_default());
    assert_eq!(message.is_error(), body == "error");
    assert!(message.id().is_none_or(|id| value(&id.to_string()).as_ref() == whole.get("id")));
    let found = path.iter().try_fold(&whole[body], |value, key| value.get(key));
    assert_eq!(message.get(path).and_then(value).as_ref(), found);
    assert_eq!(message.get_str(path).as_deref(), found.and_then(Value::as_str));
    // A `_meta` that is spelled with escapes is not looked for.
    for key in [meta::PROGRESS_TOKEN, meta::VERSION, path[0]] {
        let found = whole[body].get("_meta").filter(|_| message.body().contains("\"_meta\""));
        assert_eq!(message.meta(key).and_then(value).as_ref(), found.and_then(|it| it.get(key)));
    }

    let (last, parents) = path.split_last().unwrap();
    let mut rest = whole.clone();
    let parent =
        rest.get_mut(body).and_then(|it| parents.iter().try_fold(it, |it, key| it.get_mut(key)));
    parent.and_then(Value::as_object_mut).and_then(|object| object.remove(*last));
    assert_eq!(value(&message.without(parents, |key| key == *last).to_string()), Some(rest));

    let Some(new_value) = value(new).filter(|_| new.len() < 100) else { return };
    let mut place = &mut whole[body];
    for key in path {
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[key];
    }
    *place = new_value;
    if let Some(id) = message.id().and(whole.get_mut("id")) {
        *id = 7.into();
    }
    let edited = message.with(path, new).with_id(7);
    assert_eq!(value(&edited.to_string()), Some(whole));
    assert_eq!(edited.method(), message.method());
    assert_eq!(raw::get(edited.body(), path), Some(&*new.trim_ascii().replace('\r', " ")));
}
