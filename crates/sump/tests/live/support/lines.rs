//! One end of a conversation in lines of JSON, over pipes or a socket. No wait is endless.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};

use super::Running;
use super::process::PATIENCE;

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// A call to the tool of `sump fault`.
pub fn echo(id: impl Into<Value>, text: &str) -> Value {
    request(id, "tools/call", json!({"name": "echo", "arguments": {"text": text}}))
}

pub fn initialize(id: impl Into<Value>) -> Value {
    let info = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    request(id, "initialize", params)
}

/// The same request in the stateless era.
pub fn stateless(mut request: Value) -> Value {
    let meta = &mut request["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    request
}

/// The first text in a tool call's reply.
#[track_caller]
pub fn text_of(reply: &Value) -> &str {
    let text = reply["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("no text in {reply}"))
}

pub struct Lines {
    reader: BufReader<File>,
    writer: Option<File>,
}

impl Lines {
    pub fn new(reader: impl Into<OwnedFd>, writer: impl Into<OwnedFd>) -> Self {
        let [reader, writer] = [reader.into(), writer.into()].map(|fd| {
            rustix::io::ioctl_fionbio(&fd, true).unwrap();
            File::from(fd)
        });
        Self { reader: BufReader::with_capacity(1 << 16, reader), writer: Some(writer) }
    }

    pub fn socket(socket: UnixStream) -> Self {
        Self::new(socket.try_clone().unwrap(), socket)
    }

    /// Starts a command, and talks to it on its stdin and stdout.
    pub fn start(command: &mut Command) -> (Running, Self) {
        let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let child = &mut running.child;
        let lines = Self::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        (running, lines)
    }

    #[track_caller]
    pub fn send(&self, line: impl Display) {
        self.send_bytes(format!("{line}\n").as_bytes());
    }

    #[track_caller]
    pub fn send_bytes(&self, bytes: &[u8]) {
        write_all(self.writer.as_ref().expect("the input is open"), bytes);
    }

    /// Sends from another thread, so that this one can read meanwhile, and then ends the input.
    pub fn send_all_and_end(&mut self, text: String) {
        let writer = self.writer.take().unwrap();
        std::thread::spawn(move || {
            write_all(&writer, text.as_bytes());
            end(writer);
        });
    }

    /// Ends the other side's input, and goes on reading.
    pub fn end_input(&mut self) {
        self.writer.take().into_iter().for_each(end);
    }

    /// The next line as it came, without its end. `None` once the other side has closed.
    #[track_caller]
    pub fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        while let Err(error) = self.reader.read_until(b'\n', &mut line) {
            match error.kind() {
                ErrorKind::WouldBlock => wait(self.reader.get_ref(), PollFlags::IN, "a line"),
                ErrorKind::ConnectionReset => break,
                _ => panic!("{error}"),
            }
        }
        line.pop_if(|last| *last == b'\n')?;
        Some(String::from_utf8(line).unwrap())
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        let line = self.line().expect("a message before the end");
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line}"))
    }

    /// The next message, which must have this method.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        let message = self.next();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    /// The next response. Notifications before it are passed over.
    #[track_caller]
    pub fn reply(&mut self) -> Value {
        loop {
            let message = self.next();
            if message.get("method").is_none() {
                return message;
            }
            assert!(message.get("id").is_none(), "a request came first: {message}");
        }
    }

    /// Sends a request, and gives the next response, which must be to it.
    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        self.send(&request);
        let reply = self.reply();
        assert_eq!(reply["id"], request["id"], "{reply}");
        reply
    }

    #[track_caller]
    pub fn answer(&self, request: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    #[track_caller]
    pub fn refuse(&self, request: &Value, code: i64) {
        let error = json!({"code": code, "message": "refused"});
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "error": error}));
    }

    /// Opens in the handshake era, and gives the reply to `initialize`.
    #[track_caller]
    pub fn open(&mut self) -> Value {
        let reply = self.ask(initialize("open"));
        self.send(notification("notifications/initialized", json!({})));
        reply
    }

    /// All messages until the other side closes.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.line()).map(|it| serde_json::from_str(&it).unwrap()).collect()
    }

    /// How many bytes wait in the pipe or socket, without reading them.
    pub fn unread_bytes(&self) -> u64 {
        rustix::io::ioctl_fionread(self.reader.get_ref()).unwrap()
    }
}

#[track_caller]
fn write_all(mut writer: &File, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match writer.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                wait(writer, PollFlags::OUT, "room to write");
            }
            Err(error) => panic!("cannot send: {error}"),
        }
    }
}

/// A socket stays open through its reader, so it must be told.
fn end(writer: File) {
    let _ = rustix::net::shutdown(&writer, rustix::net::Shutdown::Write);
}

#[track_caller]
fn wait(file: &File, event: PollFlags, what: &str) {
    let patience = Timespec::try_from(PATIENCE).unwrap();
    let ready = poll(&mut [PollFd::new(file, event)], Some(&patience));
    assert_ne!(ready, Ok(0), "gave up waiting for {what}");
}
