//! The official clients confirm and refuse calls of the real filesystem and git servers.

use serde_json::{Value, json};

use crate::support::confirmation::{ended_calls, summary};
use crate::support::peers::{node, npm, pypi, python, script};
use crate::support::served::{Served, server_table};
use crate::support::site::Site;
use crate::support::{SUMP, Sandbox, finish};

const ERAS: [(&str, &str); 2] = [("handshake", "2025-11-25"), ("stateless", "2026-07-28")];

#[derive(Clone, Copy)]
enum RealServer {
    Files,
    Git,
}

impl RealServer {
    /// Makes the folder `project`, which both servers work in.
    fn command(self, home: &Sandbox) -> Vec<String> {
        home.write("project/README", "hello");
        let project = home.path("project").display().to_string();
        let script = "cd project && git init -q && git add README && \
                      git -c user.name=test -c user.email=test@example.com commit -qm first";
        finish(home.command("sh").args(["-c", script])).expect_code(0);
        match self {
            Self::Files => vec![node(), npm("mcp-server-filesystem"), project],
            Self::Git => vec![pypi("mcp-server-git"), "--repository".into(), project],
        }
    }

    /// Under this, its read is not asked about and its write is.
    fn confirm(self) -> &'static str {
        match self {
            Self::Files => "destructive",
            Self::Git => "writes",
        }
    }

    fn tools(self) -> [&'static str; 2] {
        match self {
            Self::Files => ["list_directory", "write_file"],
            Self::Git => ["git_status", "git_create_branch"],
        }
    }

    /// The arguments of the read, or of the write that makes `name`.
    fn arguments(self, home: &Sandbox, name: Option<&str>) -> Value {
        let project = home.path("project");
        match (self, name) {
            (Self::Files, None) => json!({"path": project}),
            (Self::Files, Some(name)) => json!({"path": project.join(name), "content": "new"}),
            (Self::Git, None) => json!({"repo_path": project}),
            (Self::Git, Some(name)) => json!({"repo_path": project, "branch_name": name}),
        }
    }

    fn has_made(self, home: &Sandbox, name: &str) -> bool {
        let folder = match self {
            Self::Files => "project",
            Self::Git => "project/.git/refs/heads",
        };
        home.path(folder).join(name).exists()
    }

    /// Both clients read, refuse a write and confirm one. `recorded` counts the calls so far.
    fn check(
        self,
        home: &Sandbox,
        target: &Value,
        (era, version): (&str, &str),
        recorded: &mut usize,
    ) {
        let [read, write] = self.tools();
        for (program, client) in [(python(), "confirm/client.py"), (node(), "confirm/client.mjs")] {
            let [refused, confirmed] = ["refused", "confirmed"].map(|it| format!("{it}{recorded}"));
            let calls = json!([
                {"name": read, "arguments": self.arguments(home, None), "yes": false},
                {"name": write, "arguments": self.arguments(home, Some(&refused)), "yes": false},
                {"name": write, "arguments": self.arguments(home, Some(&confirmed)), "yes": true},
            ]);
            let args = [script(client), era.into(), target.to_string(), calls.to_string()];
            let said = finish(home.command(program).args(args)).expect_code(0).stdout;
            assert_eq!(said, format!("{version}\n0 result\n1 -31007\n1 result\n"), "{client}");
            assert!(!self.has_made(home, &refused) && self.has_made(home, &confirmed));

            let calls = ended_calls(home, *recorded + 3).split_off(*recorded);
            let ends =
                [format!("{read} result"), format!("{write} refused"), format!("{write} result")];
            assert_eq!(summary(&calls), ends, "{client} {era}");
            assert_eq!(
                Vec::from_iter(calls.iter().map(|it| &it["confirmed"])),
                [false, false, true]
            );
            assert_eq!(calls[2]["arguments"], self.arguments(home, Some(&confirmed)));
            *recorded += 3;
        }
    }

    fn table(self, home: &Sandbox, more: &str) -> String {
        let command = self.command(home);
        server_table("real", &Vec::from_iter(command.iter().map(String::as_str)), more)
    }

    /// Checks both eras through a daemon. `target` says how a client reaches the server.
    fn check_daemon(self, target: impl Fn(&Site) -> Value) {
        let (home, mut recorded) = (Sandbox::new(), 0);
        let config = self.table(&home, &format!("confirm = {:?}", self.confirm()));
        let site = Site::start(home, &config, &[]);
        for era in ERAS {
            self.check(&site.sandbox, &target(&site), era, &mut recorded);
        }
    }

    fn wrapped(self, command: &[String]) -> Value {
        let wrap = [SUMP, "wrap", "--confirm", self.confirm(), "--"].map(String::from);
        json!({"command": ([&wrap, command].concat())})
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn the_official_clients_confirm_and_refuse_through_wrap() {
    // `wrap` does not translate, and the filesystem server speaks only the handshake era.
    for (server, eras) in [(RealServer::Files, &ERAS[..1]), (RealServer::Git, &ERAS)] {
        let (home, mut recorded) = (Sandbox::new(), 0);
        let target = server.wrapped(&server.command(&home));
        for era in eras {
            server.check(&home, &target, *era, &mut recorded);
        }
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn a_stateless_client_confirms_through_wrap_with_the_daemon_to_translate() {
    let (server, home) = (RealServer::Files, Sandbox::new());
    let config = server.table(&home, r#"history = "off""#);
    let served = Served::start(home, &config);
    let target = server.wrapped(&[SUMP, "connect", "real"].map(String::from));
    server.check(&served.sandbox, &target, ERAS[1], &mut 0);
}

#[test]
#[ignore = "needs Node and Python"]
fn the_official_clients_confirm_and_refuse_through_connect() {
    for server in [RealServer::Files, RealServer::Git] {
        server.check_daemon(|_| json!({"command": [SUMP, "connect", "real"]}));
    }
}

#[test]
#[ignore = "needs Node and Python"]
fn the_official_clients_confirm_and_refuse_over_http() {
    for server in [RealServer::Files, RealServer::Git] {
        server.check_daemon(|site| json!({"url": site.url("/mcp/real"), "token": site.token}));
    }
}
