//! A conversation with one process of the server, down to the bytes.
//!
//! `sump_client` would hide the very faults that are looked for here.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use sump_wire::era::{ClientIdentity, Era};
use sump_wire::{Frame, Framer, Id, Kind, Message, code};

use crate::check::output::{Source, Tail, quoted, wait_for};
use crate::check::program::Program;
use crate::check::runner::check_interrupt;
use crate::check::{Job, Row, roughly};
use crate::sys::pipe::{Interest, set_nonblocking};

/// A server that asks without reading the answers gets no more past this.
const MOST_UNSENT_BYTES: usize = 4 << 20;
/// The end of stdout comes a moment before the exit that causes it.
const EXIT_DELAY: Duration = Duration::from_secs(1);

/// Why a conversation cannot go on.
pub enum CheckError {
    /// What the server did wrong, as the rest of a sentence: "exited with code 3".
    Server(String),
    /// The check itself failed.
    Own(anyhow::Error),
}

impl From<anyhow::Error> for CheckError {
    fn from(error: anyhow::Error) -> Self {
        Self::Own(error)
    }
}

impl CheckError {
    /// Says at what point the server went wrong.
    pub fn when(self, when: &str) -> Self {
        match self {
            Self::Server(what) => Self::Server(format!("{what} {when}")),
            own @ Self::Own(_) => own,
        }
    }
}

pub struct Reply {
    pub message: Message,
    pub at: Instant,
}

pub struct Connection {
    pub program: Program,
    pub era: Era,
    pub timeout: Duration,
    pub log: Tail,
    /// How many lines on stdout were no messages, and the first of them.
    pub stray: Option<(usize, String)>,
    stdin: Option<ChildStdin>,
    stdout: Source,
    stderr: Source,
    framer: Framer,
    unsent: Vec<u8>,
    /// Each request that was sent, with its reply once that has come.
    replies: HashMap<Id, Option<Reply>>,
    last_id: u64,
    has_stalled: bool,
}

impl Connection {
    pub fn start(job: &Job, era: Era) -> anyhow::Result<Self> {
        let mut program = Program::start(&job.command, |command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())
        })?;
        let child = &mut program.child;
        let stdin = child.stdin.take().context("no stdin")?;
        set_nonblocking(&stdin)?;
        Ok(Self {
            era,
            timeout: job.timeout,
            log: Tail::default(),
            stray: None,
            stdin: Some(stdin),
            stdout: Source::new(child.stdout.take().context("no stdout")?)?,
            stderr: Source::new(child.stderr.take().context("no stderr")?)?,
            framer: Framer::new(sump_client::Limits::default().max_message),
            unsent: Vec::new(),
            replies: HashMap::new(),
            last_id: 0,
            has_stalled: false,
            program,
        })
    }

    /// Queues a line. All that is queued goes out together at the next wait.
    pub fn send(&mut self, line: impl ToString) {
        self.unsent.extend(line.to_string().into_bytes());
        self.unsent.push(b'\n');
    }

    pub fn request(&mut self, method: &str, params: &str) -> Id {
        self.request_in(self.era, method, params)
    }

    fn request_in(&mut self, era: Era, method: &str, params: &str) -> Id {
        self.last_id += 1;
        let request = Message::request(self.last_id, method, params);
        self.send(match era {
            Era::Handshake => request,
            Era::Stateless => ClientIdentity::sump("{}").stamp(&request),
        });
        self.replies.insert(self.last_id.into(), None);
        self.last_id.into()
    }

    /// The request that opens a conversation in `era`.
    pub fn request_opening(&mut self, era: Era) -> Id {
        match era {
            Era::Handshake => {
                self.request_in(era, "initialize", &ClientIdentity::sump("{}").initialize_params())
            }
            Era::Stateless => self.request_in(era, "server/discover", "{}"),
        }
    }

    /// The cheapest request of the era.
    pub fn request_ping(&mut self) -> Id {
        match self.era {
            Era::Handshake => self.request("ping", "{}"),
            Era::Stateless => self.request_opening(Era::Stateless),
        }
    }

    pub fn open(&mut self) -> Result<(), CheckError> {
        let id = self.request_opening(self.era);
        let reply = self.reply(&id)?.message;
        if reply.is_error() {
            return Err(CheckError::Server(format!(
                "refused with {}",
                quoted(reply.body().as_bytes())
            )));
        }
        if self.era == Era::Handshake {
            self.send(Message::notification("notifications/initialized", "{}"));
        }
        Ok(())
    }

    pub fn ask(&mut self, method: &str, params: &str) -> Result<Message, CheckError> {
        let id = self.request(method, params);
        Ok(self.reply(&id)?.message)
    }

    /// Any reply will do, even an error: it shows that the server still listens.
    pub fn ping(&mut self) -> Result<(), CheckError> {
        let id = self.request_ping();
        self.reply(&id).map(drop)
    }

    pub fn has_reply(&self, id: &Id) -> bool {
        matches!(self.replies.get(id), Some(Some(_)))
    }

    pub fn is_gone(&self) -> bool {
        self.program.ending().is_some() || !self.stdout.is_open()
    }

    pub fn reply(&mut self, id: &Id) -> Result<Reply, CheckError> {
        self.wait(self.timeout, |connection| connection.has_reply(id) || connection.is_gone())?;
        if !self.has_reply(id) && self.is_gone() {
            self.wait(EXIT_DELAY, |connection| {
                connection.program.ending().is_some() && !connection.stdout.is_open()
            })?;
        }
        if let Some(reply) = self.replies.remove(id).flatten() {
            return Ok(reply);
        }
        self.has_stalled = !self.is_gone();
        Err(CheckError::Server(match self.program.ending() {
            Some(ending) => ending.to_string(),
            None if self.is_gone() => "closed its stdout".into(),
            None => format!("gave no answer in {}", roughly(self.timeout)),
        }))
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// Whether the server's first process exits within `time_limit`.
    pub fn exits(&mut self, time_limit: Duration) -> anyhow::Result<bool> {
        let exited = self.wait(time_limit, |connection| connection.program.ending().is_some())?;
        self.exchange();
        Ok(exited)
    }

    /// Keeps every pipe moving until `done`, and says whether that came within `time_limit`.
    pub fn wait(
        &mut self,
        time_limit: Duration,
        done: impl Fn(&Self) -> bool,
    ) -> anyhow::Result<bool> {
        let began = Instant::now();
        loop {
            check_interrupt()?;
            self.exchange();
            if done(self) {
                return Ok(true);
            } else if began.elapsed() > time_limit {
                return Ok(false);
            }
            let stdin = self.stdin.iter().filter(|_| !self.unsent.is_empty());
            let stdin = stdin.map(|stdin| Interest::Write(stdin.as_fd()));
            wait_for(stdin.chain(self.stdout.watch()).chain(self.stderr.watch()));
        }
    }

    /// Adds the end of the log to a row, and the doctor's findings if the server fell silent.
    pub fn explain(&self, row: Row) -> Row {
        let findings = if self.has_stalled { self.program.findings() } else { Vec::new() };
        Row { output: self.log.last_lines(), findings, ..row }
    }

    fn exchange(&mut self) {
        if let Some(stdin) = self.stdin.as_mut().filter(|_| !self.unsent.is_empty()) {
            match stdin.write(&self.unsent) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => self.close_input(),
            }
        }
        let mut frames = Vec::new();
        self.stdout
            .drain(|mut bytes| frames.extend(std::iter::from_fn(|| self.framer.next(&mut bytes))));
        if !self.stdout.is_open() {
            frames.extend(self.framer.finish());
        }
        frames.into_iter().for_each(|frame| self.take(frame));
        // Read last, so that what was logged before a reply is counted with it.
        self.stderr.drain(|bytes| self.log.push(bytes));
    }

    fn take(&mut self, frame: Frame) {
        let line = match frame {
            Frame::Line(line) => line,
            Frame::TooLarge(_) => "(a line past max_message)".into(),
        };
        let message = match Message::parse(line) {
            Ok(message) => message,
            Err(stray) => return self.stray.get_or_insert_with(|| (0, quoted(&stray.line))).0 += 1,
        };
        match (message.kind(), message.id().cloned()) {
            (Kind::Response, Some(id)) => {
                if let Some(slot) = self.replies.get_mut(&id) {
                    *slot = Some(Reply { message, at: Instant::now() });
                }
            }
            (Kind::Request, Some(id)) if self.unsent.len() < MOST_UNSENT_BYTES => {
                self.send(match message.method() {
                    "ping" => Message::result(&id, "{}"),
                    _ => {
                        Message::error(Some(&id), code::METHOD_NOT_FOUND, "Method not found", None)
                    }
                });
            }
            _ => {}
        }
    }
}
