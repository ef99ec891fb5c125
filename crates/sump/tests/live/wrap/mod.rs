//! What only `sump wrap` does. `promises` has what it shares with the library.

mod flow;
mod log;
mod passage;
mod replay;
mod starting;
mod stopping;
mod streams;
mod unreadable;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::lines::{Lines, initialize, notification};
use crate::support::puppet::{Puppet, Puppets};
use crate::support::{Running, Sandbox, sessions};

/// `wrap` with these flags, in front of a command that is named `hue`.
fn wrap(home: &Sandbox, flags: &str, command: &[&str]) -> Command {
    let mut wrap = home.sump(&["wrap", "--name", "hue"]);
    wrap.args(flags.split_whitespace()).arg("--").args(sessions::recorded(home, command));
    wrap.stderr(Stdio::null());
    wrap
}

/// `wrap` between a client and a server that the test both plays.
struct Stage {
    wrap: Running,
    client: Lines,
    server: Puppet,
    processes: Puppets,
    home: Sandbox,
}

impl Stage {
    fn new(flags: &str) -> Self {
        let home = Sandbox::new();
        let mut processes = Puppets::new(&home, "hue");
        let flags = format!("--stop-timeout 100ms {flags}");
        let (wrap, client) = Lines::start(&mut wrap(&home, &flags, &processes.command()));
        Self { wrap, client, server: processes.next(), processes, home }
    }

    fn opened(flags: &str) -> Self {
        let mut stage = Self::new(flags);
        stage.client.send(initialize(0));
        stage.client.send(notification("notifications/initialized", json!({})));
        stage.server.accept_handshake(capabilities());
        stage.client.reply();
        stage
    }
}

fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "logging": {}, "resources": {"subscribe": true}})
}
