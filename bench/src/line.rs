//! A client of newline-delimited MCP. It shares no code with sump, so that it can judge it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use crate::wait::STEP_TIMEOUT;

pub const VERSION: &str = "2025-06-18";
pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn initialize_params() -> Value {
    let info = json!({"name": "sump-bench", "version": "0"});
    json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": info})
}

pub struct LineClient {
    from: BufReader<File>,
    to: File,
    line: Vec<u8>,
}

impl LineClient {
    pub fn new(from: impl Into<OwnedFd>, to: impl Into<OwnedFd>) -> Self {
        let from = BufReader::with_capacity(64 << 10, from.into().into());
        Self { from, to: to.into().into(), line: Vec::new() }
    }

    pub fn open(mut self) -> Result<Self> {
        self.ask("initialize", initialize_params())?;
        self.send(format!("{INITIALIZED}\n").as_bytes())?;
        Ok(self)
    }

    pub fn send(&mut self, lines: &[u8]) -> Result<()> {
        Ok(self.to.write_all(lines)?)
    }

    /// The next line, at the cost of no system call but `read`.
    pub fn next(&mut self) -> Result<&[u8]> {
        self.line.clear();
        ensure!(self.from.read_until(b'\n', &mut self.line)? > 0, "the other side hung up");
        Ok(&self.line)
    }

    /// The next response, unless none has begun to arrive by `deadline`.
    pub fn response(&mut self, deadline: Instant) -> Result<Option<Value>> {
        loop {
            let left = deadline.saturating_duration_since(Instant::now()).try_into()?;
            let mut watched = [PollFd::new(self.from.get_ref(), PollFlags::IN)];
            if self.from.buffer().is_empty() && poll(&mut watched, Some(&left))? == 0 {
                return Ok(None);
            }
            let message: Value = serde_json::from_slice(self.next()?)?;
            if message["method"].is_null() {
                return Ok(Some(message));
            }
        }
    }

    /// The result of one request.
    pub fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(format!("{}\n", request(0, method, params)).as_bytes())?;
        let reply = self.response(Instant::now() + STEP_TIMEOUT)?;
        let mut reply = reply.with_context(|| format!("{method} got no reply"))?;
        ensure!(reply["id"] == 0 && reply["error"].is_null(), "{method} got {reply}");
        Ok(reply["result"].take())
    }
}
