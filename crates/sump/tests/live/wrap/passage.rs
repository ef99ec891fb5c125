//! While the server is healthy, `wrap` changes nothing.

use serde_json::{Value, json};

use super::{Stage, wrap};
use crate::support::lines::{Lines, echo, notification, request, stateless, text_of};
use crate::support::{SUMP, Sandbox};

#[test]
fn ten_thousand_requests_and_then_the_end_of_input_all_get_their_results() {
    let home = Sandbox::new();
    let (mut wrap, mut client) = Lines::start(&mut wrap(&home, "", &[SUMP, "fault", "none"]));
    client.send_all_and_end(
        (0..10_000).map(|id| format!("{}\n", echo(id, &id.to_string()))).collect(),
    );
    let replies = client.rest();
    assert_eq!(replies.len(), 10_000);
    for (id, reply) in replies.iter().enumerate() {
        assert_eq!((&reply["id"], text_of(reply)), (&json!(id), id.to_string().as_str()));
    }
    assert!(wrap.wait().success());
}

#[test]
fn ids_key_order_spacing_and_unknown_members_come_back_untouched() {
    let Stage { client, server, .. } = &mut Stage::new("");
    let asked =
        r#"{"z":1.50, "params":{"b":"\u00e9\ud83d","a":1e400},"id":@,"method":"x/unknown"}"#;
    let answered = r#"{"result":{"z":[ ],"a":123456789012345678901234567890},"x":null,"id":@}"#;
    for id in ["0", "-1", "9007199254740993", "184467440737095516160", r#""""#, r#""\u00e9 1""#] {
        client.send(asked.replace('@', id));
        let seen = server.line().unwrap();
        let (before, after) = asked.split_once('@').unwrap();
        let wire_id = seen.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        server.send(answered.replace('@', wire_id.expect(&seen)));
        assert_eq!(client.line().unwrap(), answered.replace('@', id));
    }
}

#[test]
fn the_first_thing_that_a_server_hears_is_the_clients_in_the_clients_era() {
    let Stage { client, server, .. } = &mut Stage::new("");
    let call = stateless(echo("a", "hello"));
    client.send(&call);
    let seen = server.next();
    assert_eq!(seen["params"], call["params"]);
    let result = json!({"resultType": "input_required", "requestState": "opaque"});
    server.answer(&seen, result.clone());
    assert_eq!(client.next(), json!({"jsonrpc": "2.0", "id": "a", "result": result}));
}

#[test]
fn the_servers_requests_and_notifications_pass_and_so_do_the_answers() {
    let Stage { client, server, .. } = &mut Stage::opened("");
    for method in ["sampling/createMessage", "elicitation/create", "roots/list", "ping", "x/y"] {
        server.send(request(method, method, json!({"n": 1})));
        let seen = client.expect(method);
        assert_eq!(seen["params"], json!({"n": 1}));
        client.answer(&seen, json!({"n": 2}));
        assert_eq!(server.next(), json!({"jsonrpc": "2.0", "id": method, "result": {"n": 2}}));
    }
    let progress =
        notification("notifications/progress", json!({"progressToken": 7, "progress": 1}));
    for sent in [progress, notification("notifications/x", json!({"n": 3}))] {
        server.send(&sent);
        assert_eq!(client.next(), sent);
        client.send(&sent);
        assert_eq!(server.next(), sent);
    }
}

#[test]
fn a_cancellation_names_the_request_as_its_receiver_knows_it() {
    let Stage { client, server, .. } = &mut Stage::opened("");
    let cancel =
        |id| notification("notifications/cancelled", json!({"requestId": id, "reason": "r"}));
    client.send(echo("mine", "hello"));
    client.send(cancel(json!("mine")));
    let call = server.next();
    assert_eq!(server.next(), cancel(call["id"].clone()));
    server.say(&call, "too late");
    server.send(request("its", "roots/list", json!({})));
    server.send(cancel(json!("its")));
    let ask = client.expect("roots/list");
    assert_eq!(client.next(), cancel(ask["id"].clone()));
}

#[test]
fn a_batch_is_split_for_the_server_and_answered_on_one_line() {
    let Stage { client, server, .. } = &mut Stage::opened("");
    client.send(json!([
        echo("a", "1"),
        notification("notifications/x", json!({})),
        echo("b", "2")
    ]));
    let [first, _, second] =
        ["tools/call", "notifications/x", "tools/call"].map(|it| server.expect(it));
    server.say(&second, "2");
    server.say(&first, "1");
    let Value::Array(replies) = client.next() else { panic!("the replies were not grouped") };
    let replies: Vec<_> =
        replies.iter().map(|it| (it["id"].as_str().unwrap(), text_of(it))).collect();
    assert_eq!(replies, [("b", "2"), ("a", "1")]);
}

#[test]
fn a_bad_line_from_the_client_gets_an_error_and_the_next_one_works() {
    let home = Sandbox::new();
    let (_wrap, mut client) = Lines::start(&mut wrap(&home, "", &[SUMP, "fault", "none"]));
    for (line, code) in [("{oops", -32700), ("[]", -32600), (r#"{"id":1}"#, -32600)] {
        client.send(line);
        assert_eq!(client.next()["error"]["code"], code, "{line}");
    }
    client.send(format!("\u{feff}{}\r\n", echo(2, "from Windows")));
    assert_eq!(text_of(&client.next()), "from Windows");
}
