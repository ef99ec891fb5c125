//! A client of one server that reaches it either way, and sees errors as JSON-RPC in both.

use std::collections::HashMap;
use std::process::Stdio;

use serde_json::{Value, json};
use sump_client::{Error, Limits, Server, ToolResult};

use crate::support::background::{Background, Pending};
use crate::support::lines::{Lines, echo, initialize, notification, text_of};
use crate::support::puppet::{Puppet, Puppets};
use crate::support::{Running, Sandbox, sessions};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Library,
    Wrap,
}

pub struct Caller {
    link: Link,
    last_id: u64,
}

enum Link {
    Library {
        background: Background,
        server: Server,
        ready: Option<Pending<Result<(), Error>>>,
        calls: HashMap<u64, Pending<Result<ToolResult, Error>>>,
    },
    Wrap {
        process: Running,
        lines: Lines,
        early: HashMap<u64, Value>,
    },
}

impl Caller {
    /// Starts the server, named `hue`. `limits` is like `timeout=1s max_message=1MiB`.
    pub fn start(way: Way, home: &Sandbox, limits: &str, command: &[&str]) -> Self {
        let command = sessions::recorded(home, command);
        let limits = ["stop_timeout=200ms"].into_iter().chain(limits.split_whitespace());
        let mut limits: HashMap<_, _> = limits.map(|it| it.split_once('=').unwrap()).collect();
        let restart = limits.remove("restart").is_none_or(|restart| restart == "true");
        let secret = ("HUE_TOKEN", "hunter22-hunter22");
        let link = match way {
            Way::Library => {
                let mut set = Limits::default();
                limits.iter().for_each(|(key, value)| set.set(key, value).unwrap());
                let builder = Server::command(&command[0]).args(&command[1..]).name("hue");
                let builder = builder.current_dir(home.path("")).env(secret.0, secret.1);
                let builder = builder.limits(set).restart(restart);
                let background = Background::new();
                let (server, ready) = background.run(async { builder.spawn().unwrap() });
                let ready = Some(background.begin(ready));
                Link::Library { background, server, ready, calls: HashMap::new() }
            }
            Way::Wrap => {
                let mut wrap = home.sump(&["wrap", "--name", "hue"]);
                wrap.args(limits.iter().map(|(k, v)| format!("--{}={v}", k.replace('_', "-"))));
                wrap.args((!restart).then_some("--no-restart")).arg("--").args(command);
                // Nobody reads its stderr, as in the incident.
                let (process, lines) = Lines::start(wrap.envs([secret]).stderr(Stdio::piped()));
                lines.send(initialize(0));
                Link::Wrap { process, lines, early: HashMap::new() }
            }
        };
        Self { link, last_id: 0 }
    }

    /// Starts and opens a server that the test plays.
    pub fn with_puppet(way: Way, home: &Sandbox, limits: &str) -> (Self, Puppets, Puppet) {
        let mut puppets = Puppets::new(home, "hue");
        let mut caller = Self::start(way, home, limits, &puppets.command());
        let mut puppet = puppets.next();
        std::thread::scope(|threads| {
            threads.spawn(|| caller.ready().unwrap());
            puppet.accept_handshake(json!({"tools": {}}));
        });
        (caller, puppets, puppet)
    }

    pub fn open(way: Way, home: &Sandbox, limits: &str, command: &[&str]) -> Self {
        let mut caller = Self::start(way, home, limits, command);
        caller.ready().unwrap();
        caller
    }

    /// Waits for the end of the opening.
    pub fn ready(&mut self) -> Result<(), Value> {
        match &mut self.link {
            Link::Library { ready, .. } => ready.take().unwrap().wait().map_err(as_json),
            Link::Wrap { lines, .. } => {
                succeeded(lines.reply())?;
                lines.send(notification("notifications/initialized", json!({})));
                Ok(())
            }
        }
    }

    pub fn begin(&mut self, text: &str) -> u64 {
        self.last_id += 1;
        match &mut self.link {
            Link::Library { background, server, calls, .. } => {
                let call = server.call_tool("echo", json!({"text": text}));
                calls.insert(self.last_id, background.begin(call));
            }
            Link::Wrap { lines, .. } => lines.send(echo(self.last_id, text)),
        }
        self.last_id
    }

    pub fn end(&mut self, id: u64) -> Result<String, Value> {
        match &mut self.link {
            Link::Library { calls, .. } => {
                calls.remove(&id).unwrap().wait().map(|result| result.text()).map_err(as_json)
            }
            Link::Wrap { lines, early, .. } => loop {
                if let Some(reply) = early.remove(&id) {
                    return succeeded(reply).map(|reply| text_of(&reply).to_owned());
                }
                let reply = lines.reply();
                assert!(early.insert(reply["id"].as_u64().unwrap(), reply).is_none());
            },
        }
    }

    pub fn echo(&mut self, text: &str) -> Result<String, Value> {
        let id = self.begin(text);
        self.end(id)
    }

    pub fn cancel(&mut self, id: u64) {
        match &mut self.link {
            Link::Library { calls, .. } => calls.remove(&id).unwrap().drop_future(),
            Link::Wrap { lines, .. } => {
                lines.send(notification("notifications/cancelled", json!({"requestId": id})));
            }
        }
    }

    /// Ends in order. No answer may be left over, and no process.
    #[track_caller]
    pub fn close(self, home: &Sandbox) {
        match self.link {
            Link::Library { background, server, .. } => {
                background.run(async move { server.shutdown().await });
                sessions::expect_nothing_left(home);
            }
            Link::Wrap { mut process, mut lines, early } => {
                lines.end_input();
                let mut left = lines.rest();
                left.extend(early.into_values());
                left.retain(|message| message.get("id").is_some());
                assert_eq!(left, [] as [Value; 0]);
                process.wait();
                sessions::expect_nothing_left(home);
            }
        }
    }
}

fn succeeded(reply: Value) -> Result<Value, Value> {
    reply.get("error").cloned().map_or(Ok(reply), Err)
}

fn as_json(error: Error) -> Value {
    let Error::Failed(failure) = error else { panic!("not one of sump's errors: {error}") };
    json!({"code": failure.kind.code(), "message": failure.to_string(), "data": failure})
}

/// Checks an error's code, the members of `data` that are given, and words of its message.
#[track_caller]
pub fn expect_error<T: std::fmt::Debug>(
    outcome: Result<T, Value>,
    code: i64,
    data: Value,
    words: &str,
) {
    let error = outcome.unwrap_err();
    assert_eq!(
        (&error["code"], &error["data"]["server"]),
        (&json!(code), &json!("hue")),
        "{error}"
    );
    for (key, value) in data.as_object().unwrap() {
        assert_eq!(&error["data"][key], value, "{error}");
    }
    assert!(error["message"].as_str().unwrap().contains(words), "{error}");
}
