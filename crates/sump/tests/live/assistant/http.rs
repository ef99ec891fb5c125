use rustix::process::Signal;
use serde_json::{Value, json};

use super::home::config;
use crate::support::served::fault_table;
use crate::support::site::{JSON, Site};
use crate::support::web::{self, Incoming};
use crate::support::{wait_for_exit, wait_until};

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
fn a_profiles_token_has_its_own_conversations_and_tools_and_gives_no_yes() {
    let site = Site::new(&config("[profiles.guest]\nallow = ['vm.*']"));
    let token = site.sandbox.run(&["token", "add", "phone", "--profile", "guest"]).expect_code(0);
    let bearer = format!("authorization: Bearer {}", token.stdout.trim());
    let as_guest = |text: &str| {
        let body = json!({"text": text, "conversation": "same"}).to_string();
        let sent = web::send(&site.address, "POST /api/ask", &[JSON, &bearer], &body);
        Incoming::read(sent).expect_status(200).json()
    };
    ask(&site, json!({"text": "delete sandbox", "conversation": "same"}));
    assert_eq!(as_guest("yes")["reply"], "No question is open.");
    assert_ne!(as_guest("turn on the tv")["outcome"], "call");
    assert_eq!(
        as_guest("delete preprod")["reply"],
        "vm.destroy name=preprod waits for the owner's yes."
    );
    assert_eq!(as_guest("yes")["reply"], "No question is open.");
    assert_eq!(machines(&site), "preprod: running\nsandbox: stopped\n");
    assert_eq!(site.status()["pending"][1]["client"], "sump chat (token phone)");

    ask(&site, json!({"text": "no", "conversation": "same"}));
    site.sandbox.run(&["token", "revoke", "phone"]).expect_code(0);
    let is_withdrawn = || !site.status()["pending"].to_string().contains("preprod");
    wait_until("the revoked token's call ends", || is_withdrawn().then_some(()));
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
#[cfg(target_os = "linux")]
fn the_conversation_of_a_killed_daemon_starts_no_other() {
    let keys = "effect = 'read'\ntools.echo.values.text = 'slow.echo'";
    let mut site = Site::new(&fault_table("slow", "never-answers", keys));
    let _unanswered = site.begin("POST /api/ask", &[JSON], r#"{"text": "help"}"#);
    wait_until("the conversation waits for the tool's values", || {
        (site.status()["servers"][0]["calls"][0]["tool"] == "echo").then_some(())
    });
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let threads = std::fs::read_dir(format!("/proc/{}/task", site.daemon.pid())).unwrap();
    let children: String =
        threads.map(|it| read(format!("{}/children", it.unwrap().path().display()))).collect();
    let is_chat = |pid: &&str| read(format!("/proc/{pid}/cmdline")).contains("\0chat\0");
    let chat = children.split_whitespace().find(is_chat).unwrap().parse().unwrap();
    site.daemon.signal(Signal::KILL);
    site.daemon.wait();
    wait_for_exit(chat);
    let stopped = site.sandbox.run(&["stop"]);
    assert!((stopped.stdout + &stopped.stderr).contains("no daemon is running"));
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
    site.sandbox.replace("sump/sump.toml", config("[assistant]\nlanguage = 'xx'"));
    let failed =
        site.fetch("POST /api/ask", &[JSON], r#"{"text":"tv on"}"#).expect_status(502).text();
    assert!(failed.contains("sump.toml:2"), "{failed}");
}
