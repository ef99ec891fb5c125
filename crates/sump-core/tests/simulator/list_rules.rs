//! Exact rules of all servers as one. Times are in seconds.

use serde_json::{Value, json};
use sump_core::policy::{Confirm, Profile, ToolPattern};
use sump_core::router::{MISSING, Origin, SessionId};
use sump_core::supervisor::Report;
use sump_wire::{Kind, Message, raw};

use crate::bench::Bench;

fn tools(names: &[&str]) -> Value {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    json!({"tools": names.iter().map(tool).collect::<Vec<_>>()})
}

/// A client of all as one, with both servers ready.
fn all_as_one(bench: &mut Bench, origin: Origin) -> SessionId {
    let client = bench.connect_as(origin);
    bench.request(client, "tools/list", &json!({}));
    (0..2).for_each(|place| bench.ready(place));
    client
}

/// Answers every list request that has been sent, by server and method.
fn answer_lists(bench: &mut Bench, list: impl Fn(usize, &str) -> Value) {
    while let Some((instance, request)) =
        bench.sent.first().filter(|it| it.1.method().ends_with("/list"))
    {
        let server = bench.instances.iter().position(|it| it == instance).unwrap();
        let mut result = json!({"tools": [], "resources": [], "resourceTemplates": []});
        for (key, value) in list(server, request.method()).as_object().into_iter().flatten() {
            result[key] = value.clone();
        }
        bench.answer_oldest_with(&result);
    }
}

fn names(list: &Message) -> Vec<String> {
    let tools = raw::items(list.get(&["tools"]).unwrap()).unwrap();
    tools.into_iter().map(|tool| raw::get_str(tool, &["name"]).unwrap().into()).collect()
}

#[test]
fn a_first_start_is_waited_for_once_and_the_late_server_is_named() {
    let mut bench = Bench::new(|_| {});
    let client = bench.connect_as(Origin::default());
    bench.request(client, "tools/list", &json!({}));
    bench.ready(0);
    bench.answer_oldest_with(&tools(&["t"]));
    bench.wait_until(20);
    bench.request(client, "tools/list", &json!({}));
    bench.answer_oldest_with(&tools(&["t"]));
    assert_eq!(bench.told.iter().map(|it| it.0).collect::<Vec<_>>(), [8, 20]);
    let list = bench.last(client, Kind::Response);
    assert_eq!(
        (names(&list), list.get(&["_meta", MISSING, "b"]).is_some()),
        (vec!["a__t".into()], true)
    );
}

#[test]
fn a_crowd_that_lists_shares_one_reading_and_one_copy() {
    let mut bench = Bench::new(|_| {});
    let client = all_as_one(&mut bench, Origin::default());
    (0..50).for_each(|_| bench.request(client, "tools/list", &json!({})));
    assert_eq!(bench.sent.len(), 2);
    answer_lists(&mut bench, |_, _| tools(&["t"]));
    let first = bench.told[0].2.payload_address();
    assert_eq!(bench.told.iter().filter(|it| it.2.payload_address() == first).count(), 51);
}

#[test]
fn a_list_that_changes_while_it_is_read_is_read_again() {
    let mut bench = Bench::new(|_| {});
    let client = all_as_one(&mut bench, Origin::default());
    let changed = Message::notification("notifications/tools/list_changed", "{}");
    bench.report(bench.instances[0], Report::Message(changed));
    bench.answer_oldest_with(&tools(&["old"]));
    answer_lists(&mut bench, |_, _| tools(&["new"]));
    assert_eq!(names(&bench.last(client, Kind::Response)), ["a__new", "b__new"]);
}

#[test]
fn a_shortened_name_and_the_long_one_reach_the_tool_and_pass_its_checks() {
    let long = ["allowed", "denied"].map(|end| "t".repeat(70) + end);
    let mut bench = Bench::new(|_| {});
    let client = all_as_one(&mut bench, Origin::default());
    answer_lists(&mut bench, |_, _| tools(&[&long[0], &long[1]]));
    let listed = names(&bench.last(client, Kind::Response));
    assert!(listed.iter().all(|name| name.len() == 64));
    bench.reload(|server| server.deny = vec!["*denied".into()]);
    for name in [&listed[0], &listed[1], &format!("a__{}", long[0])] {
        bench.request(client, "tools/call", &json!({"name": name}));
    }
    let called: Vec<_> = bench.sent.iter().map(|it| it.1.get_str(&["name"]).unwrap()).collect();
    assert_eq!(called, [&*long[0]; 2]);
}

#[test]
fn a_renamed_tool_is_listed_and_called_by_its_new_name_under_its_own_rules() {
    let mut bench = Bench::new(|server| {
        for (own, shown) in [("rm", "remove"), ("ls", "look")] {
            server.tools.entry(own.into()).or_default().name = Some(shown.into());
        }
        server.deny = vec!["rm".into()];
    });
    let client = all_as_one(&mut bench, Origin::default());
    answer_lists(&mut bench, |_, _| tools(&["rm", "ls"]));
    assert_eq!(names(&bench.last(client, Kind::Response)), ["a__look", "b__look"]);
    for name in ["a__remove", "a__look"] {
        bench.request(client, "tools/call", &json!({"name": name}));
    }
    assert_eq!(bench.sent.iter().map(|it| it.1.body()).collect::<Vec<_>>(), [r#"{"name":"ls"}"#]);
}

#[test]
fn a_tool_whose_name_is_given_to_another_is_not_listed_and_is_warned_of() {
    let mut bench = Bench::new(|server| {
        for (own, shown) in [("set", "get"), ("up", "down"), ("down", "up"), ("nap", "my nap")] {
            server.tools.entry(own.into()).or_default().name = Some(shown.into());
        }
    });
    let client = all_as_one(&mut bench, Origin::default());
    answer_lists(&mut bench, |_, _| tools(&["get", "set", "up", "down", "nap"]));
    let listed = names(&bench.last(client, Kind::Response));
    assert_eq!(listed[..4], ["a__get", "a__down", "a__up", "a__my nap"]);
    let warnings = bench.router.overview(bench.now, |_| None).warnings;
    let of_a: Vec<_> = warnings.iter().filter(|it| it.starts_with("a.")).collect();
    assert!(of_a[0].starts_with(r#"a.nap is named "my nap", but clients may"#), "{warnings:?}");
    assert!(of_a[1].starts_with(r#"a.set is named "get", which hides"#), "{warnings:?}");
    assert_eq!(of_a.len(), 2);
}

#[test]
fn a_uri_goes_to_the_server_that_lists_links_names_or_matches_it() {
    let mut bench = Bench::new(|_| {});
    let client = all_as_one(&mut bench, Origin::default());
    let lists = |server, _: &str| match server {
        0 => json!({"resources": [{"uri": "file:///home/notes"}]}),
        _ => json!({
            "resourceTemplates": [{"uriTemplate": "file:///{+path}"}],
            "tools": [{"name": "chart", "_meta": {"ui": {"resourceUri": "ui://chart"}}}],
        }),
    };
    answer_lists(&mut bench, lists);
    bench.request(client, "tools/call", &json!({"name": "b__chart"}));
    bench.answer_oldest_with(&json!({"content": [{"type": "resource_link", "uri": "report://1"}]}));
    for (uri, server) in
        [("file:///home/code", 1), ("file:///home/notes", 0), ("ui://chart", 1), ("report://1", 1)]
    {
        bench.request(client, "resources/read", &json!({"uri": uri}));
        answer_lists(&mut bench, lists);
        assert_eq!(bench.sent[0].0, bench.instances[server], "{uri}");
        bench.answer_oldest();
    }
}

#[test]
fn a_profile_hides_the_resources_and_instructions_of_a_server_with_no_allowed_tool() {
    let mut bench = Bench::new(|_| {});
    let allow = Some(vec![ToolPattern::parse("*.read").unwrap()]);
    bench.config.profiles.insert("reader".into(), Profile { allow, ..Profile::default() });
    bench.reload(|_| {});
    let client =
        all_as_one(&mut bench, Origin { profile: Some("reader".into()), ..Origin::default() });
    let lists = |server: usize, _: &str| json!({"tools": [{"name": (["read", "write"][server])}], "resources": [{"uri": format!("s:{server}")}]});
    answer_lists(&mut bench, lists);
    bench.request(client, "resources/read", &json!({"uri": "s:1"}));
    answer_lists(&mut bench, lists);
    assert!(bench.sent.iter().all(|it| it.0 == bench.instances[0]));
    bench.request(client, "initialize", &json!({}));
    let opening = bench.last(client, Kind::Response);
    assert!(opening.body().contains("Advice 0.") && !opening.body().contains("Advice 1."));
}

#[test]
fn an_entry_that_matches_no_tool_is_warned_of_until_it_is_mended() {
    let mut bench = Bench::new(|_| {});
    bench.reload(|server| {
        server.deny = vec!["rest".into()];
        server.lines.insert("rest".into(), "sump.toml:3".into());
    });
    all_as_one(&mut bench, Origin::default());
    answer_lists(&mut bench, |_, _| tools(&["reset"]));
    let warnings = |bench: &Bench| bench.router.overview(bench.now, |_| None).warnings;
    assert_eq!(
        warnings(&bench),
        [r#"sump.toml:3: `deny` names "rest", which matches no tool of a"#]
    );
    bench.reload(|server| server.deny = vec!["reset".into()]);
    assert!(warnings(&bench).is_empty());
}

#[test]
fn a_search_profile_finds_and_calls_only_its_own_tools_under_their_rules() {
    let mut bench = Bench::new(|server| {
        server.tools.entry("delete_file".into()).or_default().rules.confirm = Some(Confirm::Always);
    });
    let deny = vec![ToolPattern::parse("b.*_file").unwrap()];
    bench
        .config
        .profiles
        .insert("lean".into(), Profile { deny, search: true, ..Profile::default() });
    bench.reload(|_| {});
    let client = bench.connect_as(Origin { profile: Some("lean".into()), ..Origin::default() });
    bench.request(client, "tools/list", &json!({}));
    let list = bench.last(client, Kind::Response);
    assert_eq!(names(&list), ["find_tools", "call_tool"]);
    assert!(list.size() < 4 * 500 && bench.instances.is_empty());

    bench.request(
        client,
        "tools/call",
        &json!({"name": "find_tools", "arguments": {"query": "reading files"}}),
    );
    (0..2).for_each(|place| bench.ready(place));
    answer_lists(&mut bench, |_, _| tools(&["get_time", "delete_file", "read_file"]));
    let result: Value = serde_json::from_str(bench.last(client, Kind::Response).body()).unwrap();
    let found = list.with_body(result["content"][0]["text"].as_str().unwrap());
    assert_eq!(names(&found), ["a__read_file", "a__delete_file"]);

    for name in ["a__read_file", "b__read_file", "a__delete_file", "call_tool"] {
        let arguments = json!({"name": name, "arguments": {"path": "x"}});
        bench.request(client, "tools/call", &json!({"name": "call_tool", "arguments": arguments}));
    }
    for key in ["args", "path"] {
        let arguments = json!({"name": "a__read_file", key: "x"});
        bench.request(client, "tools/call", &json!({"name": "call_tool", "arguments": arguments}));
        let problem =
            bench.last(client, Kind::Response).get_str(&["message"]).unwrap().into_owned();
        assert!(problem.contains(&format!("not {key:?}")), "{problem}");
    }
    let arguments = json!({"name": "a__read_file", "arguments": r#"{"path":"x"}"#});
    bench.request(client, "tools/call", &json!({"name": "call_tool", "arguments": arguments}));
    assert!(bench.last(client, Kind::Response).body().contains("must be a JSON object"));
    let [(_, sent)] = &bench.sent[..] else { panic!("{:?}", bench.sent) };
    assert_eq!(
        [sent.get(&["name"]), sent.get(&["arguments"])],
        [Some(r#""read_file""#), Some(r#"{"path":"x"}"#)]
    );
    assert_eq!((bench.errors().len(), bench.router.pending(bench.now).len()), (5, 1));
}
