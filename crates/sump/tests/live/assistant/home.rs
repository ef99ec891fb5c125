//! A daemon with pretend devices, and a chat with it.

use serde_json::Value;

use crate::support::lines::Lines;
use crate::support::served::{Served, server_table};
use crate::support::{Running, SUMP, Sandbox};

pub fn device(name: &str, keys: &str) -> String {
    server_table(name, &[SUMP, "pretend", name], keys)
}

/// `more` comes first in the config.
pub fn config(more: &str) -> String {
    let vm = device("vm", "tools.destroy.values.name = 'vm.list'");
    [more, "\n", &device("lights", ""), &device("tv", ""), &vm].concat()
}

pub fn home(more: &str) -> Served {
    Served::start(Sandbox::new(), &config(more))
}

#[track_caller]
pub fn machines(served: &Served) -> String {
    served.sandbox.run(&["call", "vm.list"]).expect_code(0).stdout
}

pub struct Chat {
    pub process: Running,
    pub lines: Lines,
}

impl Chat {
    pub fn start(sandbox: &Sandbox, flags: &[&str]) -> Self {
        let (process, lines) = Lines::start(sandbox.sump(&["chat", "--json"]).args(flags));
        Self { process, lines }
    }

    /// The reply, however long the machine takes over the call.
    #[track_caller]
    pub fn say(&mut self, sentence: &str) -> Value {
        self.lines.send(sentence);
        let reply = self.lines.next();
        if reply["running"] == true { self.lines.next() } else { reply }
    }

    #[track_caller]
    pub fn expect(&mut self, sentence: &str, outcome: &str, words: &str) {
        let reply = self.say(sentence);
        let fits = reply["outcome"] == outcome && reply["reply"].as_str().unwrap().contains(words);
        assert!(fits, "{sentence}: {reply}");
    }
}
