//! A server that the test itself plays.
//!
//! Its process only sleeps. The test opens that process's own pipes through /proc, so it decides
//! what is read and written and when, and nothing depends on time.

use std::fs::File;
use std::io::Write;
use std::ops::{Deref, DerefMut};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::lines::Lines;
use super::{Sandbox, wait_for_exit, wait_until};

/// The processes of one server, in the order in which they start.
pub struct Puppets {
    pids: String,
    taken: usize,
}

impl Puppets {
    pub fn new(sandbox: &Sandbox, name: &str) -> Self {
        Self { pids: sandbox.write(&format!("{name}.pids"), "").display().to_string(), taken: 0 }
    }

    /// The server's command. The subshell keeps the redirection off the pipes that the test opens.
    pub fn command(&self) -> [&str; 4] {
        ["sh", "-c", r#"(echo $$ >> "$0"); exec sleep 600"#, &self.pids]
    }

    /// The ids of all that have started.
    pub fn started(&self) -> Vec<u32> {
        let pids = std::fs::read_to_string(&self.pids).unwrap();
        pids.lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Waits for the next process, and takes over its pipes.
    #[track_caller]
    pub fn next(&mut self) -> Puppet {
        let pid = wait_until("a process starts", || self.started().get(self.taken).copied());
        self.taken += 1;
        let [stdin, stdout, stderr] = [0, 1, 2].map(|fd| {
            File::options()
                .read(fd == 0)
                .write(fd > 0)
                .open(format!("/proc/{pid}/fd/{fd}"))
                .unwrap()
        });
        Puppet { pid, lines: Lines::new(stdin, stdout), stderr }
    }
}

pub struct Puppet {
    pub pid: u32,
    lines: Lines,
    stderr: File,
}

impl Puppet {
    pub fn log(&mut self, text: &str) {
        self.stderr.write_all(text.as_bytes()).unwrap();
    }

    /// Answers `initialize`, and takes `initialized`. It gives the request.
    #[track_caller]
    pub fn accept_handshake(&mut self, capabilities: Value) -> Value {
        let mut request = self.next();
        if request["method"] == "server/discover" {
            self.refuse(&request, -32601);
            request = self.next();
        }
        assert_eq!(request["method"], "initialize");
        let info = json!({"name": "puppet", "version": "1"});
        let result = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info});
        self.answer(&request, result);
        self.expect("notifications/initialized");
        request
    }

    /// Answers `server/discover` as a stateless server.
    pub fn discovered(&self, request: &Value, capabilities: Value) {
        let result = json!({
            "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
            "supportedVersions": ["2026-07-28"], "capabilities": capabilities,
        });
        self.answer(request, result);
    }

    #[track_caller]
    pub fn accept_stateless(&mut self, capabilities: Value) {
        let request = self.expect("server/discover");
        self.discovered(&request, capabilities);
    }

    /// Answers a tool call with text.
    pub fn say(&self, call: &Value, text: &str) {
        self.answer(call, json!({"content": [{"type": "text", "text": text}]}));
    }

    /// Kills the process, which must still be running, and waits until it is dead.
    pub fn die(self) {
        kill_process(Pid::from_raw(self.pid as i32).unwrap(), Signal::KILL).unwrap();
        wait_for_exit(self.pid);
    }
}

impl Deref for Puppet {
    type Target = Lines;

    fn deref(&self) -> &Lines {
        &self.lines
    }
}

impl DerefMut for Puppet {
    fn deref_mut(&mut self) -> &mut Lines {
        &mut self.lines
    }
}
