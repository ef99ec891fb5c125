//! `sump check server`: every check has a server that fails it and one that passes.

use serde_json::{Value, json};

use crate::support::verdicts::Verdicts;
use crate::support::{SUMP, Sandbox, finish, peers};

/// For servers that answer or exit, however loaded the machine is.
const PATIENT: &str = "server --timeout 60s";

fn check(options: &str, command: &[&str]) -> Verdicts {
    Verdicts::of(&Sandbox::new(), options, command)
}

#[test]
fn a_healthy_server_of_either_era_fails_nothing() {
    for (era, words) in [("handshake", "only the handshake"), ("stateless", "only the stateless")] {
        check(&format!("{PATIENT} --call echo text=hi"), &[SUMP, "fault", "none", "--era", era])
            .expect("fail", "")
            .expect("not_tested", "")
            .expect_words("survives-probe", "detail", words);
    }
}

#[test]
fn no_tool_is_called_unless_the_user_names_one() {
    let sandbox = Sandbox::new();
    let server = [SUMP, "fault", "dies-mid-call", "--once", "called"];
    Verdicts::of(&sandbox, PATIENT, &server)
        .expect("fail", "")
        .expect("not_tested", "answers-call")
        .expect_words("survives-probe", "detail", "both eras");
    assert!(!sandbox.path("called").exists());
    Verdicts::of(&sandbox, &format!("{PATIENT} --only answers-call --call echo text=hi"), &server)
        .expect_all("fail", 1);
}

#[test]
fn a_server_that_dies_at_start_is_quoted_and_nothing_else_passes() {
    check(PATIENT, &[SUMP, "fault", "dies-at-start"])
        .expect("fail", "ready")
        .expect("pass", "")
        .expect_words("ready", "output", "bridge not found");
}

#[test]
fn advice_alone_exits_0() {
    check(&format!("{PATIENT} --only quiet-stderr"), &[SUMP, "fault", "stderr-flood"])
        .expect_all("advice", 0)
        .expect_words("quiet-stderr", "detail", "at once");
}

#[test]
fn a_stray_line_stays_text_on_the_terminal_and_in_junit_with_secrets_masked() {
    let sandbox = Sandbox::new();
    let server = r#"printf '<b>&"\033[2J %s\n' "$API_TOKEN"; exec "$0" fault none"#;
    let mut command = sandbox.sump(&["check", "server", "--timeout", "60s", "--junit", "out.xml"]);
    command.args(["--only", "clean-stdout", "--", "sh", "-c", server, SUMP]);
    let shown = finish(command.env("API_TOKEN", "hunter2hunter2")).expect_code(1).stdout;
    assert!(shown.contains(r#"<b>&"\u{1b}[2J ***"#), "{shown}");
    assert!(shown.contains("why:") && shown.contains("sump wrap -- sh -c"), "{shown}");
    let junit = sandbox.read("out.xml");
    assert!(junit.contains(r#"tests="1" failures="1""#), "{junit}");
    assert!(junit.contains(r#"&lt;b&gt;&amp;&quot;\u{1b}[2J ***">"#), "{junit}");
}

/// Checks a server that lists `tools`, and answers every call with `result`.
fn scripted(options: &str, tools: Value, result: Value) -> Verdicts {
    let server = r#"while read -r line; do
        case $line in
            *tools/list*) result=$0 ;;
            *tools/call*) result=$1 ;;
            *'"id"'*) result='{"protocolVersion":"2025-11-25","capabilities":{}}' ;;
            *) continue ;;
        esac
        id=${line#*'"id":'}
        printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$result"
    done"#;
    let (list, result) = (json!({"tools": tools}).to_string(), result.to_string());
    check(&format!("{PATIENT} {options}"), &["sh", "-c", server, &list, &result])
}

#[test]
fn names_that_break_the_protocol_fail_and_those_that_only_clients_refuse_get_advice() {
    for (names, verdict, words) in [
        (json!(["a-1", "B_2", "x".repeat(64)]), "pass", "3 listed"),
        (json!(["a", "b", "a"]), "fail", "`a` is listed more than once"),
        (json!(["a", ""]), "fail", "number 2 has no name"),
        (json!([7]), "fail", "number 1 has no name"),
        (json!(["a.b", "turn on"]), "fail", "' ' is not allowed in `turn on`"),
        (json!(["x".repeat(129)]), "fail", "more than 128"),
        (json!(["x".repeat(65)]), "advice", "the 65 characters"),
        (json!(["a.1", "a.2", "a.3", "a.4"]), "advice", "the dot in `a.3`; and 1 more"),
    ] {
        let tools = names.as_array().unwrap().iter().map(|name| json!({"name": name})).collect();
        scripted("--only tool-names", tools, json!({})).expect(verdict, "tool-names").expect_words(
            "tool-names",
            "detail",
            words,
        );
    }
}

#[test]
fn an_invalid_schema_fails_and_one_that_only_clients_refuse_gets_advice() {
    let object = json!({"type": "object"});
    let with_property = |schema| json!({"type": "object", "properties": {"a": schema}});
    for (input, output, verdict, words) in [
        (object.clone(), object.clone(), "pass", "valid"),
        (Value::Null, object.clone(), "fail", "inputSchema of `t` is missing"),
        (with_property(json!({"type": "int"})), object.clone(), "fail", "at /properties/a/type"),
        (object.clone(), json!({"type": "array"}), "fail", "outputSchema of `t` lacks"),
        (json!({"type": "object", "oneOf": [{}]}), object.clone(), "advice", "`oneOf` at its top"),
        (with_property(json!(true)), object.clone(), "advice", "gives `a` a boolean"),
    ] {
        let tools = json!([{"name": "t", "inputSchema": input, "outputSchema": output}]);
        scripted("--only tool-schemas", tools, json!({}))
            .expect(verdict, "tool-schemas")
            .expect_words("tool-schemas", "detail", words);
    }
}

#[test]
fn a_member_of_the_wrong_type_fails() {
    for (member, value) in
        [("description", Value::Null), ("annotations", json!({"readOnlyHint": "yes"}))]
    {
        let tools = json!([{"name": "t", "inputSchema": {"type": "object"}, member: value}]);
        scripted("--only tool-schemas", tools, json!({}))
            .expect("fail", "tool-schemas")
            .expect_words("tool-schemas", "detail", &format!("the {member} of `t` has a value"));
    }
}

#[test]
fn a_result_is_checked_against_its_output_schema() {
    let properties = json!({"level": {"type": "integer"}, "at": {"format": "date-time"}});
    let output = json!({"type": "object", "properties": properties});
    let tools = json!([{"name": "t", "inputSchema": {"type": "object"}, "outputSchema": output}]);
    for (result, verdict, words) in [
        (json!({"structuredContent": {"level": 3}}), "pass", "fits"),
        (json!({"structuredContent": {"level": "3"}}), "fail", "at /level"),
        (json!({"structuredContent": {"at": "2026-01-01T10:00:00Z"}}), "pass", "fits"),
        (json!({"structuredContent": {"at": "2026-01-01T10:00:00"}}), "advice", "at /at"),
        (json!({"content": []}), "fail", "no structuredContent"),
        (json!({"content": [], "isError": true}), "not_tested", "must first give a result"),
    ] {
        scripted("--only output-schema --call t", tools.clone(), result)
            .expect(verdict, "output-schema")
            .expect_words("output-schema", "detail", words);
    }
    scripted("--only output-schema", tools, json!({})).expect("not_tested", "output-schema");
}

#[test]
fn content_that_clients_refuse_fails_the_call() {
    for (content, verdict, code) in [
        (json!([{"type": "text", "text": "hi"}]), "pass", 0),
        (json!("hi"), "fail", 1),
        (json!([{"type": "text", "text": 5}]), "fail", 1),
        (json!([{"type": "image", "data": ""}]), "fail", 1),
        (json!(["hi"]), "fail", 1),
    ] {
        let tools = json!([{"name": "a", "inputSchema": {"type": "object"}}]);
        scripted("--only answers-call --call a", tools, json!({"content": content}))
            .expect_all(verdict, code);
    }
}

fn flawed(flaw: &str, only: &str) -> Verdicts {
    let options = format!("server --timeout 15s --only {only} --call work");
    check(&options, &[&peers::python(), &peers::script("servers/flawed.py"), flaw])
}

#[test]
#[ignore = "needs Python"]
fn each_flaw_fails_its_own_check() {
    let names = "ready,survives-probe,answers-call,clean-stdout,overlapping-requests,\
        survives-cancellation,large-request,survives-malformed-line,exits-on-eof,exits-on-sigterm,\
        leaves-nothing";
    flawed("none", names).expect("fail", "").expect("not_tested", "");
    for name in names.split(',') {
        flawed(name, name).expect_all("fail", 1);
    }
}

#[test]
#[ignore = "needs Python"]
fn what_is_legal_but_awkward_gets_advice_and_a_setting() {
    flawed("quiet-stderr", "quiet-stderr").expect_words("quiet-stderr", "detail", "14 B for each");
    flawed("deaf-to-probes", "survives-probe").expect_all("advice", 0);
    let serial = flawed("serial", "overlapping-requests");
    assert_eq!(serial.expect_all("advice", 0).report["settings"], json!({"max_in_flight": "1"}));
    let slow = flawed("slow-exit", "exits-on-eof");
    assert!(slow.expect_all("advice", 0).report["settings"]["stop_timeout"].is_string());
}

#[test]
#[ignore = "needs Python and Node"]
fn the_reference_servers_fail_nothing() {
    let call = format!("{PATIENT} --call get_current_time timezone=UTC");
    check(&call, &[&peers::pypi("mcp-server-time"), "--local-timezone", "UTC"])
        .expect("fail", "")
        .expect_words("survives-probe", "detail", "both eras");
    check(PATIENT, &[&peers::npm("mcp-server-filesystem"), "."]).expect("fail", "").expect_words(
        "survives-probe",
        "detail",
        "-32601",
    );
}

#[test]
fn a_mistyped_tool_is_wrong_usage_rather_than_the_servers_failure() {
    let args =
        ["check", "server", "--timeout", "60s", "--call", "ecko", "--", SUMP, "fault", "none"];
    assert!(Sandbox::new().run(&args).expect_code(2).stderr.contains("did you mean `echo`?"));
}
