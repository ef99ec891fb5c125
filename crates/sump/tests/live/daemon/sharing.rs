//! One process for many clients: each gets its own messages and no other's.

use serde_json::{Value, json};

use super::{argument, assert_quiet, message, opened, with_puppet};
use crate::support::lines::{Lines, echo, initialize, notification, request, text_of};
use crate::support::served::{Served, call, fault_table, server_table};
use crate::support::{SUMP, Sandbox, is_running, wait_for_exit, wait_until};

fn capable(served: &Served) -> Lines {
    let (client, mut opening) = (served.attach("hue"), initialize("open"));
    opening["params"]["capabilities"] = json!({"sampling": {}, "roots": {}});
    client.send(opening);
    client.send(notification("notifications/initialized", json!({})));
    client
}

#[test]
fn fifty_clients_with_the_same_ids_and_tokens_share_one_process_and_get_only_their_own() {
    let (served, mut puppets) = with_puppet("");
    let mut clients: Vec<Lines> = (0..50).map(|_| served.attach("hue")).collect();
    for (number, client) in clients.iter().enumerate() {
        let mut call = echo(1, &number.to_string());
        call["params"]["_meta"] = json!({"progressToken": "same"});
        client.send(call);
    }
    let mut hue = opened(&mut puppets);
    let calls: Vec<Value> = (0..50).map(|_| hue.expect("tools/call")).collect();
    for call in calls.iter().rev() {
        let token = &call["params"]["_meta"]["progressToken"];
        let progress = json!({"progressToken": token, "progress": 1, "message": argument(call)});
        hue.send(notification("notifications/progress", progress));
        hue.say(call, argument(call));
    }
    for (number, client) in clients.iter_mut().enumerate() {
        let progress =
            json!({"progressToken": "same", "progress": 1, "message": number.to_string()});
        assert_eq!(client.next()["params"], progress);
        let reply = client.next();
        assert_eq!((&reply["id"], text_of(&reply)), (&json!(1), &*number.to_string()));
        assert_quiet(client);
    }
    assert_eq!(puppets.started().len(), 1);
}

#[test]
fn a_cancellation_reaches_only_its_senders_call() {
    let (served, mut puppets) = with_puppet("");
    let (mut a, mut b) = (served.attach("hue"), served.attach("hue"));
    a.send(echo(1, "a"));
    let mut hue = opened(&mut puppets);
    let of_a = hue.expect("tools/call");
    b.send(echo(1, "b"));
    let of_b = hue.expect("tools/call");
    b.send(notification("notifications/cancelled", json!({"requestId": 1})));
    assert_eq!(hue.expect("notifications/cancelled")["params"]["requestId"], of_b["id"]);
    hue.say(&of_b, "late");
    hue.say(&of_a, "a");
    assert_eq!(text_of(&a.next()), "a");
    assert_quiet(&mut b);
}

#[test]
fn a_servers_request_goes_to_the_one_caller_and_is_refused_when_there_are_two() {
    let (served, mut puppets) = with_puppet("");
    let (mut a, mut b) = (capable(&served), capable(&served));
    let mut hue = puppets.next();
    let declared = hue.accept_handshake(json!({"tools": {}}));
    assert!(declared["params"]["capabilities"].get("roots").is_none());
    let sample =
        |id| request(id, "sampling/createMessage", json!({"messages": [], "maxTokens": 1}));
    let _openings = (a.reply(), b.reply());

    a.send(echo(1, "a"));
    hue.expect("tools/call");
    hue.send(sample("first"));
    let asked = a.expect("sampling/createMessage");
    b.answer(&asked, json!({"from": "b"}));
    assert_quiet(&mut b);
    a.answer(&asked, json!({"from": "a"}));
    assert_eq!(hue.next(), json!({"jsonrpc": "2.0", "id": "first", "result": {"from": "a"}}));
    assert!(message(&hue.ask(request("roots", "roots/list", json!({})))).contains("shared"));

    b.send(echo(1, "b"));
    hue.expect("tools/call");
    assert!(message(&hue.ask(sample("second"))).contains("several clients"));
    assert_quiet(&mut a);
    assert_quiet(&mut b);
    let advice =
        || served.sandbox.read("sump/logs/hue.log").contains("max_in_flight = 1").then_some(());
    wait_until("the log gives advice", advice);
}

#[test]
fn updates_go_to_subscribers_and_the_server_is_unsubscribed_after_the_last() {
    let (served, mut puppets) = with_puppet("");
    let [mut a, mut b, mut bystander] = [(); 3].map(|()| served.attach("hue"));
    let about = |method| request(1, method, json!({"uri": "hue://lamp"}));
    a.send(about("resources/subscribe"));
    let mut hue = opened(&mut puppets);
    b.send(about("resources/subscribe"));
    bystander.send(echo(1, "seated"));
    for _ in 0..3 {
        let request = hue.next();
        hue.say(&request, "");
    }
    let _replies = [&mut a, &mut b, &mut bystander].map(Lines::reply);
    let update = notification("notifications/resources/updated", json!({"uri": "hue://lamp"}));
    hue.send(&update);
    assert_eq!([a.next(), b.next()], [update.clone(), update.clone()]);

    a.ask(about("resources/unsubscribe"));
    hue.send(&update);
    assert_eq!((b.next(), hue.unread_bytes()), (update, 0));
    assert_quiet(&mut a);
    assert_quiet(&mut bystander);
    drop(b);
    hue.expect("resources/unsubscribe");
}

#[test]
fn a_task_belongs_to_the_client_that_began_it() {
    let (served, mut puppets) = with_puppet("");
    let (mut owner, mut other) = (served.attach("hue"), served.attach("hue"));
    owner.send(request(1, "tools/call", json!({"name": "slow", "task": {}})));
    let mut hue = opened(&mut puppets);
    let begin = hue.next();
    hue.answer(&begin, json!({"task": {"taskId": "t1", "status": "working"}}));
    owner.reply();

    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        assert!(
            message(&other.ask(request(2, method, json!({"taskId": "t1"}))))
                .contains("no such task")
        );
    }
    other.send(request(3, "tasks/list", json!({})));
    let list = hue.expect("tasks/list");
    hue.send(notification("notifications/tasks/status", json!({"taskId": "t1"})));
    hue.answer(&list, json!({"tasks": [{"taskId": "t1"}]}));
    assert_eq!(other.next()["result"]["tasks"], json!([]));
    owner.expect("notifications/tasks/status");
    owner.send(request(4, "tasks/result", json!({"taskId": "t1"})));
    hue.expect("tasks/result");
}

#[test]
fn a_log_message_goes_to_the_caller_at_its_own_level() {
    let (served, mut puppets) = with_puppet("");
    let (mut verbose, mut terse) = (served.attach("hue"), served.attach("hue"));
    verbose.ask(request(1, "logging/setLevel", json!({"level": "debug"})));
    terse.ask(request(1, "logging/setLevel", json!({"level": "error"})));
    verbose.send(echo(2, ""));
    let mut hue = opened(&mut puppets);
    assert_eq!(hue.expect("logging/setLevel")["params"]["level"], "debug");
    let log = |level| notification("notifications/message", json!({"level": level, "data": level}));
    for (client, expected) in [(&mut verbose, vec!["debug", "error"]), (&mut terse, vec!["error"])]
    {
        if expected.len() == 1 {
            client.send(echo(2, ""));
        }
        let call = hue.expect("tools/call");
        ["debug", "error"].into_iter().for_each(|level| hue.send(log(level)));
        hue.say(&call, "");
        expected.into_iter().for_each(|level| assert_eq!(client.next(), log(level)));
        assert_eq!(client.next()["id"], 2);
    }
    assert_quiet(&mut verbose);
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody_and_is_disconnected() {
    let limits =
        "[defaults]\nmax_buffered = \"8MiB\"\nmax_message = \"1MiB\"\nwrite_timeout = \"5s\"\n";
    let served = Served::start(Sandbox::new(), &(fault_table("hue", "none", "") + limits));
    let mut other = served.attach("hue");
    let (text, mut answered) = ("x".repeat(100_000), 0);
    let lines: String = (0..400).map(|id| format!("{}\n", echo(id, &text))).collect();
    let socket = served.socket();
    let sender = std::thread::spawn(move || {
        use std::io::Write;
        let attach = request(0, "sump/attach", json!({"server": "hue"}));
        (&socket).write_all(format!("{attach}\n{lines}").as_bytes()).is_err()
    });
    while !sender.is_finished() || answered < 20 {
        assert_eq!(text_of(&other.ask(echo(answered, "served"))), "served");
        answered += 1;
    }
    assert!(sender.join().unwrap(), "the daemon held all 40 MB");
}

#[test]
fn one_message_may_be_larger_than_max_buffered() {
    let config = fault_table("hue", "none", "[defaults]\nmax_buffered = \"256KiB\"");
    let (served, text) = (Served::start(Sandbox::new(), &config), "x".repeat(1 << 20));
    assert!(text_of(&served.attach("hue").ask(echo(1, &text))) == text);
}

#[test]
fn clients_that_each_hold_half_a_line_cannot_fill_the_memory() {
    let served = Served::start(Sandbox::new(), "[defaults]\nmax_buffered = \"1MiB\"");
    let mut hoarders: Vec<Lines> = (0..8).map(|_| served.client()).collect();
    for hoarder in &mut hoarders {
        hoarder.ask(request(1, "ping", json!({})));
        hoarder.send_bytes(&vec![b' '; 300_000]);
    }
    wait_until("some are disconnected", || {
        (served.status()["connections"].as_u64()? <= 5).then_some(())
    });
}

#[test]
fn scopes_give_a_process_to_each_directory_or_client() {
    let command = ["sh", "-c", r#"echo "$$ $PWD" >> "$HOME/$1"; exec "$0" fault none"#, SUMP];
    let table = |scope: &str| {
        server_table(scope, &[&command[..], &[scope]].concat(), &format!("scope = {scope:?}"))
    };
    let served = Served::start(Sandbox::new(), &(table("directory") + &table("client")));
    let mut clients = ["one", "one", "two"].map(|folder| {
        let marker = served.sandbox.write(&format!("{folder}/marker"), "");
        let (running, mut client) =
            Lines::start(served.sandbox.sump(&["connect"]).current_dir(marker.parent().unwrap()));
        for tool in ["directory__echo", "client__echo"] {
            assert_eq!(text_of(&client.ask(call(1, tool, "hi"))), "hi");
        }
        (running, client)
    });
    let started = |scope| -> Vec<(u32, String)> {
        let parse = |line: &str| {
            line.split_once(' ')
                .map(|(pid, dir)| (pid.parse().unwrap(), dir[dir.len() - 3..].into()))
        };
        served.sandbox.read(scope).lines().filter_map(parse).collect()
    };
    let folders = |scope| started(scope).into_iter().map(|(_, folder)| folder).collect::<Vec<_>>();
    assert_eq!(
        (folders("directory"), folders("client")),
        (vec!["one".into(), "two".into()], vec!["one".into(), "one".into(), "two".into()])
    );

    clients[0].1.end_input();
    wait_for_exit(started("client")[0].0);
    assert!(is_running(started("client")[1].0) && is_running(started("directory")[0].0));
}
