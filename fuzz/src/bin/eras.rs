//! Fitting a request to the other era changes the members that describe the client, and no others.

#![no_main]

use serde_json::Value;
use sump_core::bridge;
use sump_fuzz::value;
use sump_wire::era::{self, ClientIdentity, Era, meta};
use sump_wire::{Kind, Message};

const RESERVED: [&str; 4] = [meta::VERSION, meta::CLIENT_INFO, meta::CAPABILITIES, meta::LOG_LEVEL];

/// The request without those members, and without a `_meta` that holds nothing else.
fn essence(request: &Message) -> Value {
    let mut whole = value(&request.to_string()).expect("JSON");
    let params = whole["params"].as_object_mut().expect("params");
    if let Some(Value::Object(mut meta)) = params.remove("_meta") {
        meta.retain(|key, _| !RESERVED.contains(&key.as_str()));
        params.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
    }
    whole
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(request) = Message::parse(text.to_owned()) else { return };
    let stamped =
        ClientIdentity { log_level: Some("info"), ..ClientIdentity::sump("{}") }.stamp(&request);
    let stripped = [era::strip(&request), era::strip(&stamped)];
    if request.kind() != Kind::Request || !value(text).is_some_and(|it| it["params"].is_object()) {
        return;
    }
    assert_eq!(essence(&stamped), essence(&request));
    assert!(bridge::check_meta(&stamped).is_none());
    assert_eq!(Era::of_request(&stamped), Era::Stateless);
    for stripped in stripped {
        assert_eq!(essence(&stripped), essence(&request));
        assert!(RESERVED.iter().all(|key| stripped.get(&["_meta", key]).is_none()));
    }
});
