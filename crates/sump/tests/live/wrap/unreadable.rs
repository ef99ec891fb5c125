//! Replies that are there, but broken, and replies that answer nothing.

use serde_json::json;

use super::Stage;
use crate::support::lines::{echo, text_of};
use crate::support::wait_until;

#[test]
fn a_reply_that_holds_nan_fails_its_call_and_the_next_call_works() {
    let Stage { client, server, .. } = &mut Stage::opened("--max-in-flight 1");
    client.send(echo("a", "hello"));
    client.send(echo("b", "hello"));
    let id = &server.next()["id"];
    server.send(format!(r#"{{"jsonrpc":"2.0","result":{{"mean":NaN}},"id":{id}}}"#));
    let reply = client.next();
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!("a"), &json!(-31008)));
    assert_eq!(reply["error"]["data"]["delivered"], "maybe");
    assert!(reply["error"]["data"]["tail"][0].as_str().unwrap().contains("NaN"), "{reply}");
    let call = server.next();
    server.say(&call, "hello");
    assert_eq!(text_of(&client.next()), "hello");
}

#[test]
fn a_reply_over_several_lines_fails_its_call_unless_the_real_one_follows() {
    let Stage { client, server, .. } = &mut Stage::opened("");
    for spread in [
        "{\n  \"jsonrpc\": \"2.0\",\n  \"id\": ID,\n  \"result\": {}\n}",
        "{\r\n \"result\": {\r\n  \"id\": 0\r\n },\r\n \"id\": ID,\r\n \"jsonrpc\": \"2.0\"\r\n}",
        "{ never closed\n{\"jsonrpc\":\"2.0\",\"result\":{\"text\":\"two\nlines\"},\"id\":ID}",
    ] {
        client.send(echo(1, "hello"));
        let id = server.next()["id"].to_string();
        server.send(spread.replace("ID", &id));
        assert_eq!(client.next()["error"]["data"]["kind"], "unreadable", "{spread}");

        // A server may print a reply for people to read before it sends it.
        client.send(echo(2, "hello"));
        let id = &server.next()["id"];
        let real = json!({"jsonrpc": "2.0", "id": id, "result": "real"});
        server.send(format!("{}\n{real}", spread.replace("ID", &id.to_string())));
        assert_eq!(client.next()["result"], "real", "{spread}");
    }
}

#[test]
fn bytes_that_are_not_utf8_are_replaced_in_short_and_long_replies() {
    let Stage { client, server, .. } = &mut Stage::opened("");
    for padding in [String::new(), "x".repeat(2 << 20)] {
        client.send(echo(1, "hello"));
        let start = format!(r#"{{"id":{},"result":"{padding}caf"#, server.next()["id"]);
        server.send_bytes(&[start.as_bytes(), b"\xe9\"}\n{\"method\":\"after\"}\n"].concat());
        assert!(client.next()["result"] == format!("{padding}caf\u{fffd}"));
        client.expect("after");
    }
}

#[test]
fn a_reply_that_answers_nothing_goes_to_the_log_and_not_to_the_client() {
    let Stage { client, server, home, .. } = &mut Stage::opened("");
    let strays = [
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "what?"}}),
        json!({"jsonrpc": "2.0", "id": 999, "result": {}}),
    ];
    strays.iter().for_each(|stray| server.send(stray));
    server.send(json!({"method": "after"}));
    client.expect("after");
    wait_until("both are logged", || {
        let log = home.read("sump/logs/hue.log");
        strays.iter().all(|stray| log.contains(&format!("stdout: {stray}"))).then_some(())
    });
}
