use serde_json::{Value, json};

use super::home::config;
use crate::support::site::{JSON, Site};
use crate::support::web::{self, Incoming};

#[track_caller]
fn ask(site: &Site, body: Value) -> Value {
    site.fetch("POST /api/ask", &[JSON], &body.to_string()).expect_status(200).json()
}

#[track_caller]
fn machines(site: &Site) -> String {
    site.sandbox.run(&["call", "vm.list"]).expect_code(0).stdout
}

#[test]
fn a_conversation_keeps_its_own_questions() {
    let site = Site::new(&config(""));
    let calls = json!([{"server": "tv", "tool": "turn_on", "arguments": {}}]);
    let alone = ask(&site, json!({"text": "turn on the tv"}));
    assert_eq!(alone, json!({"outcome": "call", "calls": calls, "reply": "The TV is on."}));

    let question = ask(&site, json!({"text": "delete sandbox"}));
    assert_eq!(
        (&question["outcome"], &question["options"]),
        (&json!("question"), &json!(["yes", "no"]))
    );
    assert_eq!(ask(&site, json!({"text": "yes", "conversation": "other"}))["outcome"], "none");
    assert_ne!(
        ask(&site, json!({"text": "delete preprod\nyes", "conversation": "other"}))["outcome"],
        "call"
    );
    let done = ask(&site, json!({"text": "yes", "conversation": question["conversation"]}));
    assert_eq!(done["reply"], "sandbox is deleted.");
    assert_eq!(machines(&site), "preprod: running\n");
}

#[test]
fn a_new_conversation_past_the_limit_ends_the_oldest() {
    let site = Site::new(&config(""));
    ask(&site, json!({"text": "delete sandbox", "conversation": "first"}));
    for name in 0..16 {
        ask(&site, json!({"text": "help", "conversation": name.to_string()}));
    }
    assert_eq!(
        ask(&site, json!({"text": "yes", "conversation": "first"}))["reply"],
        "No question is open."
    );
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let site = Site::new(&config(""));
    for (body, cause) in [
        ("turn on the tv".into(), "the body must be"),
        (json!({"text": "tv on", "dry_run": true}).to_string(), "unknown field `dry_run`"),
        (json!({"text": "x".repeat(2001)}).to_string(), "longer than 2000"),
    ] {
        assert!(
            site.fetch("POST /api/ask", &[JSON], &body).expect_status(400).text().contains(cause),
            "{body}"
        );
    }
    Incoming::read(web::send(&site.address, "POST /api/ask", &[JSON], r#"{"text":"tv on"}"#))
        .expect_status(401);
    site.sandbox.write("sump/sump.toml", config("[assistant]\nlanguage = 'xx'"));
    let failed =
        site.fetch("POST /api/ask", &[JSON], r#"{"text":"tv on"}"#).expect_status(502).text();
    assert!(failed.contains("sump.toml:2"), "{failed}");
}
