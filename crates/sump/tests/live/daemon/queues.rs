//! Waiting for a slot or a lane: fairly, and never without end.

use serde_json::json;

use super::{argument, assert_quiet, failure, message, opened, puppet_table, with_puppet};
use crate::support::Sandbox;
use crate::support::lines::{echo, notification, request, text_of};
use crate::support::puppet::Puppets;
use crate::support::served::{Served, call, fault_table};

#[test]
fn a_greedy_client_cannot_starve_another() {
    for keys in ["max_in_flight = 1", "lane = \"home\""] {
        let (served, mut puppets) = with_puppet(keys);
        let (mut greedy, mut modest) = (served.attach("hue"), served.attach("hue"));
        (0..100).for_each(|id| greedy.send(echo(id, "greedy")));
        let mut hue = opened(&mut puppets);
        let mut current = hue.expect("tools/call");
        modest.send(echo(0, "modest"));
        assert_quiet(&mut greedy);
        assert_quiet(&mut modest);
        let mut serve = || {
            assert_eq!(hue.unread_bytes(), 0);
            hue.say(&current, "");
            current = hue.expect("tools/call");
            argument(&current).to_owned()
        };
        assert_eq!([serve(), serve(), serve()], ["greedy", "modest", "greedy"]);
    }
}

#[test]
fn a_lane_holds_up_only_its_own_tool_calls_and_a_timeout_names_the_holder() {
    let lane = "lane = \"home\"\nqueue_timeout = \"200ms\"\n";
    let others = fault_table("tv", "none", lane) + &fault_table("clock", "none", "");
    let (served, mut puppets) = with_puppet(&format!("{lane}{others}"));
    let (holder, mut other) = (served.client(), served.client());
    holder.send(call(1, "hue__sunrise", ""));
    let mut hue = opened(&mut puppets);
    let sunrise = hue.expect("tools/call");

    let refused = other.ask(call(1, "tv__echo", ""));
    assert_eq!(
        (failure(&refused), &refused["error"]["data"]["phase"]),
        (("timeout", "no"), &json!("queue"))
    );
    assert!(message(&refused).contains("hue.sunrise") && message(&refused).contains("lane `home`"));
    assert_eq!(served.status()["lanes"][0]["holder"]["tool"], "sunrise");
    assert_eq!(text_of(&other.ask(call(2, "clock__echo", "outside"))), "outside");
    assert!(
        served.attach("tv").ask(request(1, "tools/list", json!({})))["result"]["tools"].is_array()
    );

    hue.say(&sunrise, "");
    served.wait_for("hue", "in_flight", 0);
    assert_eq!(text_of(&other.ask(call(3, "tv__echo", "free"))), "free");
}

#[test]
fn behind_its_own_calls_a_client_outlasts_the_queue_timeout() {
    let (served, mut puppets) = with_puppet("max_in_flight = 1\nqueue_timeout = \"100ms\"");
    let (mut patient, mut other) = (served.attach("hue"), served.attach("hue"));
    patient.send(echo(1, "first"));
    patient.send(echo(2, "second"));
    let mut hue = opened(&mut puppets);
    let first = hue.expect("tools/call");
    assert_eq!(failure(&other.ask(echo(1, "later"))).0, "timeout");
    assert_quiet(&mut patient);
    hue.say(&first, "");
    assert_eq!(argument(&hue.expect("tools/call")), "second");
}

#[test]
fn a_poll_that_was_abandoned_or_cancelled_never_runs() {
    let (served, mut puppets) = with_puppet("lane = \"home\"");
    let [holder, gone, mut cancels, last] = [(); 4].map(|()| served.attach("hue"));
    holder.send(echo(1, "holder"));
    let mut hue = opened(&mut puppets);
    let held = hue.expect("tools/call");
    gone.send(echo(1, "abandoned"));
    cancels.send(echo(1, "cancelled"));
    served.wait_for("hue", "queued", 2);
    drop(gone);
    cancels.send(notification("notifications/cancelled", json!({"requestId": 1})));
    served.wait_for("hue", "queued", 0);
    last.send(echo(1, "last"));
    hue.say(&held, "");
    assert_eq!(argument(&hue.expect("tools/call")), "last");
    assert_quiet(&mut cancels);
}

#[test]
fn a_full_queue_refuses_newcomers_as_busy() {
    let (served, mut puppets) = with_puppet("max_in_flight = 1\nqueue_size = 2");
    let [holder, first, second, mut late] = [(); 4].map(|()| served.attach("hue"));
    holder.send(echo(1, ""));
    let mut hue = opened(&mut puppets);
    hue.expect("tools/call");
    [&first, &second].into_iter().for_each(|client| client.send(echo(1, "")));
    served.wait_for("hue", "queued", 2);
    let refused = late.ask(echo(1, ""));
    assert_eq!((failure(&refused), &refused["error"]["code"]), (("busy", "no"), &json!(-31004)));
}

#[test]
fn a_client_that_pipelines_and_ends_its_input_is_slowed_down_and_fully_answered() {
    let served = Served::start(
        Sandbox::new(),
        &fault_table("hue", "none", "queue_size = 4\nmax_in_flight = 2"),
    );
    let mut client = served.client();
    client.send_all_and_end(
        (0..5000).map(|id| format!("{}\n", call(id, "hue__echo", &id.to_string()))).collect(),
    );
    let replies = client.rest();
    assert_eq!(replies.len(), 5000);
    assert!(replies.iter().all(|reply| text_of(reply).parse().ok() == reply["id"].as_u64()));
}

#[test]
fn a_server_that_is_still_starting_takes_no_lane_and_runs_no_queue_clock() {
    let sandbox = Sandbox::new();
    let mut slow = Puppets::new(&sandbox, "slow");
    let keys = "lane = \"home\"\nqueue_timeout = \"1ms\"\n";
    let config = puppet_table("slow", &slow, keys) + &fault_table("tv", "none", keys);
    let served = Served::start(sandbox, &config);
    let (mut waiter, mut other) = (served.client(), served.client());
    waiter.send(call(1, "slow__echo", ""));
    served.wait_for("slow", "state", "starting");
    assert_eq!(text_of(&other.ask(call(1, "tv__echo", "on"))), "on");
    let mut puppet = opened(&mut slow);
    let call = puppet.expect("tools/call");
    puppet.say(&call, "at last");
    assert_eq!(text_of(&waiter.reply()), "at last");
}

#[test]
fn a_tool_has_its_own_deadline() {
    let (served, mut puppets) = with_puppet("[servers.hue.tools.quick]\ntimeout = \"100ms\"");
    let mut client = served.attach("hue");
    client.send(call(1, "usual", ""));
    client.send(call(2, "quick", ""));
    let _hue = opened(&mut puppets);
    let reply = client.reply();
    assert_eq!((&reply["id"], failure(&reply).0), (&json!(2), "timeout"));
    assert_quiet(&mut client);
}
