//! Many clients of the daemon's socket on one thread, as load for the calls that are measured.
//!
//! They never block, so that they can be stopped whatever the daemon does with them.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use crate::line::LineClient;
use crate::sandbox::Daemon;
use crate::wait::STEP_TIMEOUT;

/// This much of a line tells a result from an error or a notification.
const HEAD_BYTES: usize = 64;
const TICK: Duration = Duration::from_millis(20);

/// A request without its opening brace and its id.
pub fn request(method: &str, params: Value) -> String {
    format!("\"method\":\"{method}\",\"params\":{params}}}\n")
}

pub fn call(tool: &str, arguments: Value) -> String {
    request("tools/call", json!({"name": tool, "arguments": arguments}))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// Every request must get a result, and the clients wait for the last of them.
    Results,
    /// The clients read whatever comes, and leave when the time is up.
    Anything,
    /// The clients never read.
    Nothing,
}

pub struct Crowd {
    /// The server that the clients attach to, or `None` for all servers as one.
    pub server: Option<&'static str>,
    pub clients: usize,
    /// How many requests each client keeps in flight.
    pub window: usize,
    /// Each client sends these in turn, over and over.
    pub requests: Vec<String>,
    pub expect: Expect,
}

struct Member {
    socket: UnixStream,
    unsent: Vec<u8>,
    written: usize,
    /// The start of the line that is being read.
    head: Vec<u8>,
    requests: usize,
    results: usize,
    errors: usize,
    hung_up: bool,
}

impl Member {
    fn connect(daemon: &Daemon, server: Option<&str>) -> Result<Self> {
        let socket = daemon.socket()?;
        if let Some(server) = server {
            let mut client = LineClient::new(socket.try_clone()?, socket.try_clone()?);
            client.ask("sump/attach", json!({"server": server}))?;
        }
        socket.set_nonblocking(true)?;
        let (unsent, head) = (Vec::new(), Vec::new());
        Ok(Self {
            socket,
            unsent,
            written: 0,
            head,
            requests: 0,
            results: 0,
            errors: 0,
            hung_up: false,
        })
    }

    fn in_flight(&self) -> usize {
        self.requests.saturating_sub(self.results + self.errors)
    }

    fn fill_window(&mut self, crowd: &Crowd) -> Result<()> {
        while self.in_flight() < crowd.window {
            let request = &crowd.requests[self.requests % crowd.requests.len()];
            self.requests += 1;
            write!(self.unsent, r#"{{"jsonrpc":"2.0","id":{},{request}"#, self.requests)?;
        }
        Ok(())
    }

    fn interest(&self, expect: Expect) -> PollFlags {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, expect != Expect::Nothing);
        flags.set(PollFlags::OUT, !self.unsent.is_empty());
        flags
    }

    fn write(&mut self) {
        match self.socket.write(&self.unsent[self.written..]) {
            Ok(count) => self.written += count,
            Err(error) => self.hung_up |= error.kind() != ErrorKind::WouldBlock,
        }
        if self.written == self.unsent.len() {
            self.unsent.clear();
            self.written = 0;
        }
    }

    fn read(&mut self, buffer: &mut [u8]) {
        match self.socket.read(buffer) {
            Ok(0) => self.hung_up = true,
            Ok(count) => self.count_replies(&buffer[..count]),
            Err(error) => self.hung_up |= error.kind() != ErrorKind::WouldBlock,
        }
    }

    fn count_replies(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes);
            let (part, rest) = bytes.split_at(end.map_or(bytes.len(), |at| at + 1));
            self.head.extend(part.iter().take(HEAD_BYTES - self.head.len()));
            bytes = rest;
            if end.is_some() {
                let has = |member: &[u8]| memchr::memmem::find(&self.head, member).is_some();
                self.results += usize::from(has(br#""result":"#));
                self.errors += usize::from(has(br#""error":"#));
                self.head.clear();
            }
        }
    }
}

impl Crowd {
    /// Connects the clients, and has them send requests until `until`. Gives how many they sent.
    pub fn run(&self, daemon: &Daemon, until: Instant) -> Result<usize> {
        let connect = |_| Member::connect(daemon, self.server);
        let mut members: Vec<Member> = (0..self.clients).map(connect).collect::<Result<_>>()?;
        members.iter_mut().try_for_each(|member| member.fill_window(self))?;
        let (mut buffer, mut sent_by_dropped) = (vec![0; 256 << 10], 0);
        loop {
            let waiting: usize = members.iter().map(Member::in_flight).sum();
            if Instant::now() < until {
                members.iter_mut().try_for_each(|member| member.fill_window(self))?;
            } else if self.expect != Expect::Results || waiting == 0 {
                return Ok(sent_by_dropped + members.iter().map(|it| it.requests).sum::<usize>());
            }
            ensure!(until.elapsed() < STEP_TIMEOUT, "{waiting} requests of a crowd got no answer");
            let watch = |it: &Member| it.interest(self.expect);
            let mut watched: Vec<_> =
                members.iter().map(|it| PollFd::new(&it.socket, watch(it))).collect();
            poll(&mut watched, Some(&TICK.try_into()?))?;
            let events: Vec<PollFlags> = watched.iter().map(PollFd::revents).collect();
            for (member, events) in members.iter_mut().zip(events) {
                member.hung_up |= events.contains(PollFlags::HUP);
                if events.contains(PollFlags::OUT) {
                    member.write();
                }
                if events.contains(PollFlags::IN) {
                    member.read(&mut buffer);
                }
                if self.expect == Expect::Results {
                    ensure!(!member.hung_up, "the daemon hung up on a client that reads");
                    ensure!(member.errors == 0, "a request of a crowd got an error");
                }
            }
            sent_by_dropped +=
                members.extract_if(.., |it| it.hung_up).map(|it| it.requests).sum::<usize>();
        }
    }
}
