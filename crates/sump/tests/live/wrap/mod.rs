//! What only `sump wrap` does. `promises` has what it shares with the library.

mod confirm;
mod confirm_stateless;
mod flow;
mod history;
mod log;
mod passage;
mod replay;
mod starting;
mod stopping;
mod streams;
mod unreadable;
mod watch;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::lines::{Lines, initialize, notification, request, text_of};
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
        Self::opened_by(flags, initialize(0))
    }

    fn opened_by(flags: &str, opening: Value) -> Self {
        let mut stage = Self::new(flags);
        stage.client.send(opening);
        stage.client.send(notification("notifications/initialized", json!({})));
        stage.server.accept_handshake(capabilities());
        stage.client.reply();
        stage
    }

    /// Lets a list of tools pass, and gives it as the client gets it.
    fn list(&mut self, tools: Value) -> Value {
        self.client.send(request("list", "tools/list", json!({})));
        let list = self.server.expect("tools/list");
        self.server.answer(&list, tools);
        self.client.reply()["result"]["tools"].take()
    }

    /// The next thing that the server gets must be this call. The client must get its answer.
    #[track_caller]
    fn expect_run(&mut self, tool: &str) -> Value {
        let call = self.server.expect("tools/call");
        assert_eq!(call["params"]["name"], tool);
        self.server.say(&call, "done");
        assert_eq!(text_of(&self.client.reply()), "done");
        call
    }

    /// Shows that nothing is on its way to the server, since a ping comes next.
    #[track_caller]
    fn expect_nothing_sent(&mut self) {
        self.client.send(request("last", "ping", json!({})));
        let ping = self.server.expect("ping");
        self.server.answer(&ping, json!({}));
        assert_eq!(self.client.reply()["id"], "last");
    }
}

fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "logging": {}, "resources": {"subscribe": true}})
}
