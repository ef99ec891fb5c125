//! What only the library does. `promises` has what it shares with `wrap`.

mod calls;
mod daemon;
mod eras;
mod requests;

use serde_json::{Value, json};
use sump_client::{Builder, Error, Limits, Server};

use crate::support::Sandbox;
use crate::support::background::{Background, Pending};
use crate::support::puppet::{Puppet, Puppets};

/// The library, and a server that the test plays.
struct Stage {
    background: Background,
    processes: Puppets,
    _home: Sandbox,
}

impl Stage {
    fn new() -> Self {
        let home = Sandbox::new();
        Self { background: Background::new(), processes: Puppets::new(&home, "hue"), _home: home }
    }

    fn builder(&self, limits: &[(&str, &str)]) -> Builder {
        let ([program, args @ ..], mut set) = (self.processes.command(), Limits::default());
        for (key, value) in [("stop_timeout", "100ms")].iter().chain(limits) {
            set.set(key, value).unwrap();
        }
        Server::command(program).args(args).name("hue").limits(set)
    }

    fn start(&mut self, builder: Builder) -> (Pending<Result<Server, Error>>, Puppet) {
        (self.background.begin(builder.start()), self.processes.next())
    }

    fn handshake(&mut self, builder: Builder) -> (Server, Puppet) {
        let (starting, mut puppet) = self.start(builder);
        puppet.accept_handshake(json!({"tools": {}}));
        (starting.wait().unwrap(), puppet)
    }

    fn stateless(&mut self, builder: Builder, capabilities: Value) -> (Server, Puppet) {
        let (starting, mut puppet) = self.start(builder);
        puppet.accept_stateless(capabilities);
        (starting.wait().unwrap(), puppet)
    }

    fn opened() -> (Self, Server, Puppet) {
        let mut stage = Self::new();
        let (server, puppet) = stage.handshake(stage.builder(&[]));
        (stage, server, puppet)
    }
}
