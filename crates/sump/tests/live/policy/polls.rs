//! The incident's dashboard: a thousand clients poll one slow tool, on a lane that writes need too.

use serde_json::{Value, json};

use crate::support::confirmation::{call, history, summary, three_tools};
use crate::support::lines::{Lines, notification, request, text_of};
use crate::support::puppet::{Puppet, Puppets};
use crate::support::served::{Served, server_table};
use crate::support::{Sandbox, wait_until};

const CLIENTS: usize = 1000;

/// The test plays the server, so a poll takes as long as the test needs and no longer.
struct Dashboard {
    served: Served,
    server: Puppet,
    clients: Vec<Lines>,
}

impl Dashboard {
    fn new(cache: &str) -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        let raised = rustix::process::Rlimit { current: limit.maximum, ..limit };
        rustix::process::setrlimit(rustix::process::Resource::Nofile, raised).unwrap();

        let sandbox = Sandbox::new();
        let mut puppets = Puppets::new(&sandbox, "hue");
        // Without the cache, all but ten polls would get `busy`.
        let keys = format!(
            "cache = {cache:?}\nlane = \"bridge\"\nqueue_size = 10\nqueue_timeout = \"5m\""
        );
        let config = server_table("hue", &puppets.command(), &keys);
        let served = Served::start(sandbox, &(config + "[daemon]\nmax_connections = 2000"));
        let mut first = served.attach("hue");
        first.send(request(1, "tools/list", json!({})));
        let mut server = puppets.next();
        server.accept_handshake(json!({"tools": {"listChanged": true}}));
        let list = server.expect("tools/list");
        server.answer(&list, three_tools());
        first.reply();
        Self { clients: (0..CLIENTS).map(|_| served.attach("hue")).collect(), served, server }
    }

    /// Returns once the daemon has every poll, since it answers each ping that follows one.
    fn poll(&mut self) {
        for client in &self.clients {
            client.send(call(1, "ls", json!({})));
            client.send(request(2, "ping", json!({})));
        }
        for client in &mut self.clients {
            assert_eq!(client.reply()["id"], 2);
        }
    }

    #[track_caller]
    fn next_call(&mut self, tool: &str) -> Value {
        let mut call = self.server.next();
        while call["method"] == "tools/list" {
            self.server.answer(&call, three_tools());
            call = self.server.next();
        }
        assert_eq!(call["params"]["name"], tool);
        call
    }

    #[track_caller]
    fn expect_all_to_get(&mut self, text: &str) {
        for client in &mut self.clients {
            assert_eq!(text_of(&client.reply()), text);
        }
    }
}

#[test]
fn a_thousand_polls_cost_one_call_and_a_write_waits_for_only_that_one() {
    let mut dashboard = Dashboard::new("1h");
    dashboard.poll();
    let poll = dashboard.next_call("ls");
    let mut writer = dashboard.served.attach("hue");
    writer.send(call(1, "touch", json!({})));
    writer.ask(request(2, "ping", json!({})));
    dashboard.server.say(&poll, "off");
    let write = dashboard.next_call("touch");
    dashboard.expect_all_to_get("off");
    dashboard.server.say(&write, "done");
    writer.reply();

    dashboard.poll();
    let poll = dashboard.next_call("ls");
    dashboard.server.say(&poll, "on");
    dashboard.expect_all_to_get("on");

    for client in &dashboard.clients {
        client.send(call(1, "ls", json!({})));
    }
    dashboard.expect_all_to_get("on");
    assert_eq!(dashboard.server.unread_bytes(), 0);
    assert_eq!(dashboard.served.server("hue")["cached"], 3 * CLIENTS - 2);
    // Polls of the first round are recorded if they had to wait for the list of tools.
    let since_the_write = wait_until("the later calls are recorded", || {
        let mut calls = summary(&history(&dashboard.served.sandbox, ""));
        let later = calls.split_off(calls.iter().position(|call| call == "touch result")?);
        (later.len() > 1 && later[1] != "ls running").then_some(later)
    });
    assert_eq!(since_the_write, ["touch result", "ls result"]);
}

#[test]
fn a_result_that_has_grown_too_old_costs_one_more_call() {
    let mut dashboard = Dashboard::new("1ns");
    for round in ["one", "two", "three"] {
        dashboard.poll();
        let poll = dashboard.next_call("ls");
        dashboard.server.say(&poll, round);
        dashboard.expect_all_to_get(round);
    }
}

#[test]
fn the_late_reply_of_a_cancelled_write_empties_the_cache() {
    let sandbox = Sandbox::new();
    let mut puppets = Puppets::new(&sandbox, "hue");
    let keys = "stop_timeout = '10ms'\nmax_in_flight = 1\n\
                tools.ls = { cache = '10m', effect = 'read' }\ntools.touch.effect = 'write'";
    let served = Served::start(sandbox, &server_table("hue", &puppets.command(), keys));
    let mut client = served.attach("hue");
    client.send(call(1, "touch", json!({})));
    let mut server = puppets.next();
    server.accept_handshake(json!({"tools": {}}));
    let write = server.expect("tools/call");
    client.send(notification("notifications/cancelled", json!({"requestId": 1})));
    server.expect("notifications/cancelled");
    for (id, value) in [(2, "old"), (3, "new")] {
        // With one slot, the first poll is sent only once the write has been given up.
        client.send(call(id, "ls", json!({})));
        let poll = server.expect("tools/call");
        server.say(&poll, value);
        assert_eq!(text_of(&client.reply()), value);
        server.say(&write, "written");
        server.send(notification("notifications/after", json!({})));
        client.expect("notifications/after");
    }
}
