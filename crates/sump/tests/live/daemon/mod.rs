//! The daemon, through its socket and its commands.

mod commands;
mod connect;
mod incident;
mod life;
mod lists;
mod queues;
mod real_peers;
mod reload;
mod replace;
mod sharing;
mod socket_file;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::lines::{Lines, request};
use crate::support::puppet::{Puppet, Puppets};
use crate::support::served::{Served, server_table};

/// A daemon with the server `hue`, which the test plays. `more` follows its table.
fn with_puppet(more: &str) -> (Served, Puppets) {
    let sandbox = Sandbox::new();
    let puppets = Puppets::new(&sandbox, "hue");
    let config = puppet_table("hue", &puppets, more);
    (Served::start(sandbox, &config), puppets)
}

/// A puppet does not exit on EOF, so its stop is kept short.
fn puppet_table(name: &str, puppets: &Puppets, more: &str) -> String {
    server_table(name, &puppets.command(), &format!("stop_timeout = \"200ms\"\n{more}"))
}

/// The next process, once the daemon has opened it.
#[track_caller]
fn opened(puppets: &mut Puppets) -> Puppet {
    let mut puppet = puppets.next();
    puppet.accept_handshake(json!({"tools": {}, "resources": {"subscribe": true}, "logging": {}}));
    puppet
}

/// Shows that the daemon has taken all that the client sent, and has nothing more for it.
#[track_caller]
fn assert_quiet(client: &mut Lines) {
    client.send(request("quiet?", "ping", json!({})));
    assert_eq!(client.next()["id"], "quiet?");
}

fn argument(call: &Value) -> &str {
    call["params"]["arguments"]["text"].as_str().unwrap_or_else(|| panic!("{call}"))
}

/// The kind of sump's own error, and whether the call was delivered.
fn failure(reply: &Value) -> (&str, &str) {
    let field = |name| reply["error"]["data"][name].as_str().unwrap_or_else(|| panic!("{reply}"));
    (field("kind"), field("delivered"))
}

fn message(reply: &Value) -> &str {
    reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{reply}"))
}
