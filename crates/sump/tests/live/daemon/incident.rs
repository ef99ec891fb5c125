//! The incident, replayed: a tool hangs holding a lane while thousands of clients poll.

use std::collections::BTreeMap;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::{failure, opened, puppet_table};
use crate::support::lines::{Lines, request, text_of};
use crate::support::puppet::Puppets;
use crate::support::served::{Served, call, fault_table};
use crate::support::{SUMP, Sandbox, wait_until};

fn count(pid: u32, what: &str) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count()
}

fn with_descriptor_limit(sandbox: Sandbox, config: &str, limit: usize) -> Served {
    let mut served = Served::configured(sandbox, config);
    let mut shell = served.sandbox.command("sh");
    shell.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" serve"#), SUMP]);
    served.run(shell);
    served
}

#[test]
fn two_thousand_pollers_behind_a_hung_lane_are_all_answered_and_leave_nothing_behind() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let sandbox = Sandbox::new();
    let mut puppets = Puppets::new(&sandbox, "hue");
    let lane = "lane = \"home\"\nqueue_timeout = \"3s\"\n";
    let config = puppet_table("hue", &puppets, lane)
        + &fault_table("tv", "none", lane)
        + &fault_table("clock", "none", "");
    let served = with_descriptor_limit(sandbox, &config, 1024);
    let daemon = served.daemon.as_ref().unwrap().pid();

    let (holder, mut outsider) = (served.client(), served.client());
    for tool in ["tv__echo", "clock__echo"] {
        outsider.ask(call(0, tool, ""));
    }
    holder.send(call(1, "hue__sunrise", ""));
    let mut hue = opened(&mut puppets);
    hue.expect("tools/call");
    // The log and status files are open only for moments.
    let fewest_descriptors = || (0..50).map(|_| count(daemon, "fd")).min().unwrap();
    let (threads, descriptors) = (count(daemon, "task"), fewest_descriptors());

    let mut pollers = Vec::new();
    for number in 0..2000 {
        let socket = served.socket();
        // One that is past the limit and slow to speak may already have been refused.
        let _ = std::io::Write::write_all(
            &mut &socket,
            format!("{}\n", call(1, "tv__echo", "")).as_bytes(),
        );
        pollers.push(socket);
        if number % 250 == 0 {
            assert_eq!(served.status()["lanes"][0]["holder"]["tool"], "sunrise");
            assert_eq!(text_of(&outsider.ask(call(number, "clock__echo", "tick"))), "tick");
            assert_eq!(count(daemon, "task"), threads);
        }
    }
    assert_eq!(served.status()["lanes"][0]["holder"]["server"], "hue");
    let mut outcomes = BTreeMap::new();
    for poller in pollers {
        *outcomes.entry(failure(&Lines::socket(poller).reply()).0.to_owned()).or_insert(0) += 1;
    }
    assert_eq!(outcomes.keys().collect::<Vec<_>>(), ["busy", "timeout"], "{outcomes:?}");
    wait_until("the descriptors are back", || (fewest_descriptors() <= descriptors).then_some(()));
    assert_eq!(count(daemon, "task"), threads);
}

#[test]
fn past_max_connections_a_call_is_busy_and_the_status_still_comes() {
    let config = fault_table("hue", "none", "[daemon]\nmax_connections = 2");
    let served = Served::start(Sandbox::new(), &config);
    wait_until("the first connection is gone", || {
        (served.status()["connections"] == 1).then_some(())
    });
    let admitted = [served.attach("hue"), served.attach("hue")];
    assert_eq!(failure(&served.client().ask(call("mine", "hue__echo", ""))), ("busy", "no"));
    let silent: Vec<_> = (0..300).map(|_| served.socket()).collect();
    assert_eq!(served.status()["connections"], 2);
    drop((admitted, silent));
    wait_until("there is room", || (served.status()["connections"] == 1).then_some(()));
    assert_eq!(text_of(&served.client().ask(call(1, "hue__echo", "room"))), "room");
}

#[test]
fn max_connections_is_sized_to_the_descriptor_limit() {
    let served = with_descriptor_limit(Sandbox::new(), &fault_table("hue", "none", ""), 200);
    assert!((100..170).contains(&served.status()["max_connections"].as_u64().unwrap()));
}

#[test]
fn a_connection_that_never_sends_a_request_is_closed_and_an_idle_one_is_not() {
    let served = Served::start(Sandbox::new(), "[defaults]\nwrite_timeout = \"2s\"");
    let mut idle = served.client();
    idle.ask(request(1, "ping", json!({})));
    assert_eq!(served.client().line(), None);
    idle.ask(request(2, "ping", json!({})));
}
