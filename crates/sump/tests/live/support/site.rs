//! A daemon that serves HTTP on a port of its own.

use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use super::puppet::Puppets;
use super::served::server_table;
use super::web::{self, Incoming};
use super::{Running, Sandbox, wait_until};

pub const JSON: &str = "content-type: application/json";
pub const EITHER: &str = "accept: application/json, text/event-stream";

pub struct Site {
    pub daemon: Running,
    pub sandbox: Sandbox,
    pub address: String,
    pub token: String,
}

impl Site {
    pub fn new(config: &str) -> Self {
        Self::start(Sandbox::new(), config, &[])
    }

    /// With the server `p`, which the test plays. `more` goes on from its table.
    pub fn with_puppet(more: &str) -> (Self, Puppets) {
        let sandbox = Sandbox::new();
        let puppets = Puppets::new(&sandbox, "p");
        (Self::start(sandbox, &server_table("p", &puppets.command(), more), &[]), puppets)
    }

    pub fn start(sandbox: Sandbox, config: &str, flags: &[&str]) -> Self {
        let mut command = Self::command(&sandbox, config);
        Self::run(sandbox, command.args(flags))
    }

    pub fn command(sandbox: &Sandbox, config: &str) -> Command {
        sandbox.write("sump/sump.toml", config);
        let mut command = sandbox.sump(&["serve", "--http", "127.0.0.1:0"]);
        command.stderr(std::fs::File::create(sandbox.path("said")).unwrap());
        command
    }

    pub fn run(sandbox: Sandbox, command: &mut Command) -> Self {
        let mut daemon = Running::start(command);
        let address = wait_until("the daemon listens", || {
            let said = sandbox.read("said");
            assert!(daemon.child.try_wait().unwrap().is_none(), "{said}");
            Some(said.split_once("http://")?.1.split_once('/')?.0.to_owned())
        });
        let token = sandbox.read("sump/token").trim().to_owned();
        Self { daemon, sandbox, address, token }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Sends a request with the token, and does not wait for the response.
    pub fn begin(&self, line: &str, headers: &[&str], body: &str) -> TcpStream {
        let bearer = format!("authorization: Bearer {}", self.token);
        web::send(&self.address, line, &[headers, &[&bearer]].concat(), body)
    }

    pub fn fetch(&self, line: &str, headers: &[&str], body: &str) -> Incoming {
        Incoming::read(self.begin(line, headers, body))
    }

    /// Posts a stateless request with the headers that mirror it.
    pub fn begin_stateless(&self, path: &str, request: &Value) -> TcpStream {
        let method = format!("mcp-method: {}", request["method"].as_str().unwrap());
        let name = request["params"]["name"].as_str().map(|name| format!("mcp-name: {name}"));
        let mut headers = vec![JSON, EITHER, "mcp-protocol-version: 2026-07-28", &method];
        headers.extend(name.as_deref());
        self.begin(&format!("POST {path}"), &headers, &request.to_string())
    }

    pub fn post_stateless(&self, path: &str, request: &Value) -> Incoming {
        Incoming::read(self.begin_stateless(path, request))
    }

    pub fn status(&self) -> Value {
        self.fetch("GET /api/status", &[], "").expect_status(200).json()
    }
}
