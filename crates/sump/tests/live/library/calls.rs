//! Lists, calls, progress, notifications, status and the end of a server.

use std::sync::mpsc::sync_channel;
use std::time::Duration;

use serde_json::{Value, json};
use sump_client::{Delivered, Error, FailureKind, Server, State};

use super::Stage;
use crate::support::background::Background;
use crate::support::lines::notification;
use crate::support::{SUMP, is_running, wait_for_exit};

/// Lists the tools of a server that gives these pages, and that must be asked for all of them.
fn list(pages: &[Value]) -> Result<Vec<String>, Error> {
    let (stage, server, mut puppet) = Stage::opened();
    let listing = stage.background.begin(async move { server.list_tools().await });
    let mut cursor = &Value::Null;
    for page in pages {
        let request = puppet.expect("tools/list");
        assert_eq!(request["params"]["cursor"], *cursor);
        puppet.answer(&request, page.clone());
        cursor = &page["nextCursor"];
    }
    assert_eq!(puppet.line(), None);
    Ok(listing.wait()?.into_iter().map(|tool| tool.name).collect())
}

fn page(tool: &str, cursor: Option<&str>) -> Value {
    json!({"tools": [{"name": tool, "inputSchema": {}}], "nextCursor": cursor})
}

#[test]
fn tools_are_listed_from_every_page() {
    assert_eq!(
        list(&[page("a", Some("2")), page("b", Some("")), page("c", None)]).unwrap(),
        ["a", "b", "c"]
    );
}

#[test]
fn a_list_that_goes_in_a_circle_is_an_error() {
    let error = list(&[page("a", Some("2")), page("b", Some("2"))]).unwrap_err();
    assert_eq!(error.to_string(), "hue: its list of tools never ends");
}

#[test]
fn a_server_that_writes_empty_values_for_missing_ones_is_understood() {
    assert_eq!(list(&[page("a", Some("")), page("a", Some(""))]).unwrap(), ["a"]);
    assert!(list(&[json!({"tools": null})]).unwrap().is_empty());
    let (stage, server, mut puppet) = Stage::opened();
    let call = stage.background.begin(server.call_tool("t", ()));
    let request = puppet.next();
    puppet.answer(&request, json!({"content": null, "isError": null}));
    assert_eq!(call.wait().unwrap().text(), "");
}

#[test]
fn text_that_javascript_cut_inside_an_emoji_is_not_lost() {
    let (stage, server, mut puppet) = Stage::opened();
    let call = stage.background.begin(server.call_tool("t", ()));
    let result = r#"{"content":[{"type":"text","text":"\ude00 \ud83d\ude00 \\ud83d \ud83d"}]}"#;
    let reply = format!(r#"{{"id":{},"result":{result}}}"#, puppet.next()["id"]);
    puppet.send(reply);
    assert_eq!(call.wait().unwrap().text(), "\u{fffd} 😀 \\ud83d \u{fffd}");
}

#[test]
fn each_way_that_a_request_can_go_wrong_has_its_own_error() {
    let (Stage { background, .. }, server, puppet) = &mut Stage::opened();
    assert!(matches!(background.run(server.call_tool("t", [1])), Err(Error::BadParams(_))));
    let zero = server.call_tool("t", ()).timeout(Duration::ZERO);
    assert!(matches!(background.run(zero), Err(Error::Limit(_))));
    let refused = background.begin(server.request::<Value>("x/y", ()));
    let request = puppet.expect("x/y");
    puppet.refuse(&request, -32601);
    assert!(matches!(refused.wait(), Err(Error::Rpc(error)) if error.code == -32601));
    let mistyped = background.begin(server.request::<Vec<u8>>("x/y", ()));
    let request = puppet.expect("x/y");
    puppet.answer(&request, json!({}));
    assert!(matches!(mistyped.wait(), Err(Error::BadReply(_))));
    let hurried = background.run(server.call_tool("t", ()).timeout(Duration::from_millis(50)));
    assert!(matches!(hurried, Err(Error::Failed(failure)) if failure.kind == FailureKind::Timeout));
}

#[test]
fn progress_goes_to_its_call_and_other_notifications_to_every_listener() {
    let (Stage { background, .. }, server, puppet) = &mut Stage::opened();
    let (listeners, (sender, shown)) =
        ([server.notifications(), server.notifications()], sync_channel(9));
    let call =
        background.begin(server.call_tool("t", ()).on_progress(move |it| sender.send(it).unwrap()));
    let request = puppet.next();
    for done in 1..=3 {
        let token = &request["params"]["_meta"]["progressToken"];
        let params = json!({"progressToken": token, "progress": done, "total": 3});
        puppet.send(notification("notifications/progress", params));
    }
    puppet.send(notification("notifications/message", json!({"data": "hello"})));
    puppet.say(&request, "done");
    assert_eq!(call.wait().unwrap().text(), "done");
    assert_eq!(shown.try_iter().map(|it| it.progress).collect::<Vec<_>>(), [1.0, 2.0, 3.0]);
    for mut listener in listeners {
        let server = server.clone();
        background.run(async move {
            server.shutdown().await;
            assert_eq!(listener.next().await.unwrap().params["data"], "hello");
            assert_eq!(listener.next().await, None);
        });
    }
}

#[test]
fn a_listener_that_does_not_read_holds_up_nothing_and_learns_what_it_missed() {
    Background::new().run(async {
        let builder =
            Server::command(SUMP).args(["fault", "notification-flood", "--size", "400KB"]);
        let server = builder.start().await.unwrap();
        let mut listener = server.notifications();
        assert_eq!(server.call_tool("echo", json!({"text": "hi"})).await.unwrap().text(), "hi");
        assert_eq!(listener.missed(), 2000 - 1024);
        assert!(listener.next().await.unwrap().params.to_string().contains("notification 977 "));
    });
}

#[test]
fn ten_thousand_calls_at_once_each_get_their_own_result() {
    Background::new().run(async {
        let server = Server::command(SUMP).args(["fault", "none"]).start().await.unwrap();
        let call = |n: u32| server.call_tool("echo", json!({"text": n.to_string()})).into_future();
        let calls: Vec<_> = (0..10_000).map(|n| tokio::spawn(call(n))).collect();
        for (n, call) in calls.into_iter().enumerate() {
            assert_eq!(call.await.unwrap().unwrap().text(), n.to_string());
        }
    });
}

#[test]
fn status_and_tail_tell_what_is_going_on_and_shutdown_fails_the_live_call() {
    let (Stage { background, .. }, server, puppet) = &mut Stage::opened();
    let call = background.begin(server.call_tool("sunrise", ()));
    puppet.next();
    puppet.log("dimming\n");
    let status = server.status();
    assert_eq!(
        (status.state, status.pid, server.tail()),
        (State::Ready, Some(puppet.pid), vec!["dimming".into()])
    );
    assert_eq!(status.in_flight[0].tool.as_deref(), Some("sunrise"));
    let handle = server.clone();
    background.run(async move { handle.shutdown().await });
    assert!(!is_running(puppet.pid));
    for (outcome, delivered) in [
        (call.wait(), Delivered::Maybe),
        (background.run(server.call_tool("later", ())), Delivered::No),
    ] {
        let Err(Error::Failed(failure)) = outcome else { panic!("{outcome:?}") };
        assert_eq!((failure.kind, failure.delivered), (FailureKind::Stopped, delivered));
    }
}

#[test]
fn dropping_the_last_handle_or_the_runtime_ends_the_process() {
    let (_stage, server, first) = Stage::opened();
    drop(server);
    let (stage, _server, second) = Stage::opened();
    drop(stage);
    wait_for_exit(first.pid);
    wait_for_exit(second.pid);
}

#[test]
fn stderr_is_drained_while_the_runtime_is_blocked() {
    let (stage, server, mut puppet) = Stage::opened();
    stage.background.run(async move {
        puppet.log(&format!("{}the end\n", "noise\n".repeat(100_000)));
        assert_eq!(server.tail().last().unwrap(), "the end");
    });
}

#[test]
fn a_failed_start_does_not_advise_a_call_that_cannot_be_made() {
    let starting = Server::command(SUMP).args(["fault", "dies-at-start"]).start();
    let error = Background::new().run(starting).unwrap_err().to_string();
    assert!(error.ends_with("bridge not found\". Run its command by hand to see more."), "{error}");
}
