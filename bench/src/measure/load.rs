//! Calls of `echo` that cost the caller next to nothing, and whose replies are all checked.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::figure::median;
use crate::line::LineClient;

/// How many calls a pipelining client keeps in flight, and how many it writes at once.
#[derive(Clone, Copy)]
pub struct Pace {
    pub window: u64,
    pub batch: u64,
}

pub const ONE_AT_A_TIME: Pace = Pace { window: 1, batch: 1 };
/// All of it fits in a pipe. With more, socat would deadlock in a write.
pub const PIPELINED: Pace = Pace { window: 256, batch: 64 };

pub struct Client {
    line: LineClient,
    /// In each text, so that no client can take another's reply for its own.
    number: usize,
    sent: u64,
    answered: u64,
    scratch: Vec<u8>,
}

impl Client {
    pub fn new(line: LineClient, number: usize) -> Self {
        Self { line, number, sent: 0, answered: 0, scratch: Vec::new() }
    }

    pub fn calls_sent(&self) -> u64 {
        self.sent
    }

    /// Sends some calls at once, and waits for all of their replies.
    pub fn call_many(&mut self, calls: u64) -> Result<()> {
        self.send(calls, "")?;
        (0..calls).try_for_each(|_| self.receive(""))
    }

    fn send(&mut self, calls: u64, padding: &str) -> Result<()> {
        self.scratch.clear();
        for id in self.sent + 1..=self.sent + calls {
            writeln!(
                self.scratch,
                r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"{}{padding}"}}}}}}"#,
                self.number
            )?;
        }
        self.sent += calls;
        self.line.send(&self.scratch)
    }

    fn receive(&mut self, padding: &str) -> Result<()> {
        const END: &[u8] = b"\"}]}}\n";
        self.answered += 1;
        self.scratch.clear();
        write!(
            self.scratch,
            r#"{{"jsonrpc":"2.0","id":{},"result":{{"content":[{{"type":"text","text":"{}"#,
            self.answered, self.number
        )?;
        let reply = self.line.next()?;
        let rest = reply.strip_prefix(&self.scratch[..]).and_then(|rest| rest.strip_suffix(END));
        let is_right = rest == Some(padding.as_bytes());
        ensure!(is_right, "call {} got {:.300}", self.answered, String::from_utf8_lossy(reply));
        Ok(())
    }

    /// The seconds that one call takes, with `asked` after its text and `given` after the reply's.
    pub fn time(&mut self, asked: &str, given: &str) -> Result<f64> {
        let began = Instant::now();
        self.send(1, asked)?;
        self.receive(given)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// The median, in seconds.
    pub fn round_trip(&mut self, span: Duration) -> Result<f64> {
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || began.elapsed() < span {
            times.push(self.time("", "")?);
        }
        Ok(median(times))
    }
}

/// Serves the clients in turn while `goes_on` with the calls so far. Gives the calls a second.
pub fn rate(clients: &mut [Client], pace: Pace, goes_on: impl Fn(u64) -> bool) -> Result<f64> {
    let (began, mut calls) = (Instant::now(), pace.window * clients.len() as u64);
    clients.iter_mut().try_for_each(|client| client.send(pace.window, ""))?;
    while goes_on(calls) {
        for client in &mut *clients {
            (0..pace.batch).try_for_each(|_| client.receive(""))?;
            client.send(pace.batch, "")?;
            calls += pace.batch;
        }
    }
    for client in clients {
        (0..pace.window).try_for_each(|_| client.receive(""))?;
    }
    Ok(calls as f64 / began.elapsed().as_secs_f64())
}

pub fn rate_for(span: Duration, clients: &mut [Client], pace: Pace) -> Result<f64> {
    let began = Instant::now();
    rate(clients, pace, |_| began.elapsed() < span)
}
