//! A daemon in a sandbox.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::lines::{Lines, request};
use super::{Running, SUMP, Sandbox, wait_for_exit, wait_until};

/// A `[servers.NAME]` table that runs `command`, with more keys after it.
pub fn server_table(name: &str, command: &[&str], keys: &str) -> String {
    // A `$` in the config would name a variable.
    let words: Vec<String> =
        command.iter().map(|word| sump_gateway::config::literal(word)).collect();
    format!(
        "[servers.{name}]\ncommand = {}\nargs = {}\n{keys}\n",
        json!(words[0]),
        json!(words[1..])
    )
}

/// The same for `sump fault`.
pub fn fault_table(name: &str, fault: &str, keys: &str) -> String {
    server_table(name, &[SUMP, "fault", fault], keys)
}

/// A call to a tool, with `text` as its argument.
pub fn call(id: impl Into<Value>, tool: &str, text: &str) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": {"text": text}}))
}

/// Whichever daemon serves the sandbox when this is dropped is killed, even one that a client started.
pub struct Served {
    pub sandbox: Sandbox,
    pub daemon: Option<Running>,
}

impl Served {
    /// Writes the config, and starts nothing.
    pub fn configured(sandbox: Sandbox, config: &str) -> Self {
        let served = Self { sandbox, daemon: None };
        served.configure(config);
        served
    }

    pub fn start(sandbox: Sandbox, config: &str) -> Self {
        let mut served = Self::configured(sandbox, config);
        served.run(served.sandbox.sump(&["serve"]));
        served
    }

    /// Starts a daemon by `command`, and waits until it listens.
    pub fn run(&mut self, mut command: Command) {
        self.daemon = Some(Running::start(command.stderr(Stdio::null())));
        wait_until("the daemon listens", || self.try_socket());
    }

    pub fn configure(&self, config: &str) {
        self.sandbox.replace("sump/sump.toml", config);
    }

    fn try_socket(&self) -> Option<UnixStream> {
        UnixStream::connect(self.sandbox.path("sump/sump.sock")).ok()
    }

    #[track_caller]
    pub fn socket(&self) -> UnixStream {
        self.try_socket().expect("the daemon listens")
    }

    /// A client of all servers as one.
    #[track_caller]
    pub fn client(&self) -> Lines {
        Lines::socket(self.socket())
    }

    #[track_caller]
    pub fn attach(&self, server: &str) -> Lines {
        let mut client = self.client();
        let reply = client.ask(request(0, "sump/attach", json!({"server": server})));
        assert!(reply["result"].is_object(), "{reply}");
        client
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.sandbox.run(&["status", "--json"]).expect_code(0).json()
    }

    /// Waits until `field` in the status of `server` is `value`, and gives that status.
    #[track_caller]
    pub fn wait_for(&self, server: &str, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        wait_until(&format!("{server} has {field} {value}"), || {
            Some(self.server(server)).filter(|it| it[field] == value)
        })
    }

    #[track_caller]
    pub fn server(&self, name: &str) -> Value {
        let status = self.status();
        let found = status["servers"].as_array().unwrap().iter().find(|it| it["name"] == name);
        found.cloned().unwrap_or_default()
    }

    /// Kills the daemon that has the socket, and waits until it is dead.
    pub fn kill(&self) {
        let Some(socket) = self.try_socket() else { return };
        let pid: Pid = rustix::net::sockopt::socket_peercred(socket).unwrap().pid;
        let _ = kill_process(pid, Signal::KILL);
        wait_for_exit(pid.as_raw_nonzero().get() as u32);
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.kill();
    }
}
