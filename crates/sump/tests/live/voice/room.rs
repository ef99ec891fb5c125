//! `sump voice` in a pretend home, whose speech services the test plays.

use std::fs::File;
use std::process::Command;

use serde_json::Value;

use super::sound::{Layout, Sound};
use super::wyoming::Service;
use crate::assistant::home::config;
use crate::support::lines::Lines;
use crate::support::served::Served;
use crate::support::{Running, Sandbox, wait_until};

pub struct Room {
    pub served: Served,
    pub listen: Service,
    pub speak: Service,
}

impl Room {
    /// Each of `keys` adds to `[assistant.voice]`, or replaces a default.
    pub fn new(sandbox: Sandbox, keys: &[(&str, &str)]) -> Self {
        let ((listen, listen_at), (speak, speak_at)) =
            (Service::on_loopback(), Service::on_loopback());
        sandbox.write("sump/said.wav", Sound::sentence(16_000).wav(Layout::PLAIN));
        let defaults = [
            ("listen", &*listen_at),
            ("speak", &*speak_at),
            ("record", "['cat', 'said.wav']"),
            ("play", "['dd', 'of=played.wav']"),
        ];
        let kept = defaults.iter().filter(|default| keys.iter().all(|key| key.0 != default.0));
        let lines = kept.chain(keys).map(|(key, value)| format!("{key} = {value}\n"));
        let table = format!("[assistant.voice]\n{}", lines.collect::<String>());
        let served = Served::start(sandbox, &config(&table));
        // A server that has yet to start could make a call slow, which has a reply of its own.
        served.sandbox.run(&["ask", "--dry-run", "turn on the tv"]).expect_code(0);
        Self { served, listen, speak }
    }

    pub fn sump(&self, args: &[&str]) -> Command {
        self.served.sandbox.sump(args)
    }

    pub fn talk(&self) -> Talk<'_> {
        Talk::start(&self.served.sandbox, &["voice", "--json"])
    }
}

/// A command whose stdin is the keyboard, and whose stderr goes to a file.
pub struct Talk<'a> {
    pub process: Running,
    pub lines: Lines,
    sandbox: &'a Sandbox,
}

impl<'a> Talk<'a> {
    pub fn start(sandbox: &'a Sandbox, args: &[&str]) -> Self {
        let stderr = File::create(sandbox.path("stderr")).unwrap();
        let temporary = sandbox.path("t");
        std::fs::create_dir_all(&temporary).unwrap();
        let mut command = sandbox.sump(args);
        let (process, lines) = Lines::start(command.stderr(stderr).env("TMPDIR", temporary));
        Self { process, lines, sandbox }
    }

    pub fn press_enter(&self) {
        self.lines.send("");
    }

    /// The next reply, whose text must hold `words`.
    #[track_caller]
    pub fn expect(&mut self, words: &str) -> Value {
        let reply = self.lines.next();
        let fits = reply["reply"].as_str().unwrap().contains(words);
        assert!(fits, "{reply}\n{}", self.sandbox.read("stderr"));
        reply
    }

    /// Waits until stderr holds `words`, and gives all of it.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        wait_until(&format!("stderr holds {words:?}"), || {
            Some(self.sandbox.read("stderr")).filter(|text| text.contains(words))
        })
    }

    /// Ends the input, and gives stderr.
    #[track_caller]
    pub fn finish(mut self) -> String {
        self.lines.end_input();
        assert!(self.process.wait().success(), "{}", self.sandbox.read("stderr"));
        assert_eq!(std::fs::read_dir(self.sandbox.path("t")).unwrap().count(), 0);
        self.sandbox.read("stderr")
    }
}
