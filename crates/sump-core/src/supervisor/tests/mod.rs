//! Exact times and the traps of era detection. The simulator checks the rest.

mod deadlines;
mod opening;
mod replies;
mod status;

use std::time::Duration;

use sump_wire::era::{ClientIdentity, Era, STATELESS_VERSION};
use sump_wire::{Frame, Id, code};

use super::*;
use crate::failure::Exit;
use crate::limits::Limits;
use crate::stdout::{Decoded, decode};

/// A supervisor whose process does only what the test says. Times are in milliseconds.
struct Bench {
    supervisor: Supervisor,
    began: Instant,
    now: u64,
    spawns: usize,
    /// What was written to the current process.
    input: Vec<Message>,
    /// Whether the process takes its input as it comes.
    reads: bool,
    read: u64,
    failures: Vec<(u64, Id, Failure)>,
    era: Option<Era>,
    /// The ids under which the client got the server's requests.
    asks: Vec<Id>,
    answers: Vec<Message>,
    strays: Vec<Message>,
}

impl Bench {
    fn new() -> Self {
        let second = Duration::from_secs(1);
        let limits = Limits { timeout: 10 * second, max_timeout: 60 * second, ..Limits::default() };
        let opener = Opener::Sump(ClientIdentity::sump("{}"));
        let settings = Settings { name: "hue".into(), limits, restart: true, opener };
        Self {
            supervisor: Supervisor::new(settings),
            began: Instant::now(),
            now: 0,
            spawns: 0,
            input: Vec::new(),
            reads: true,
            read: 0,
            failures: Vec::new(),
            era: None,
            asks: Vec::new(),
            answers: Vec::new(),
            strays: Vec::new(),
        }
    }

    fn ready() -> Self {
        let mut bench = Self::new();
        bench.step(Event::Start);
        bench.refuse("server/discover", code::METHOD_NOT_FOUND);
        bench.answer("initialize", "{}");
        bench
    }

    fn step(&mut self, event: Event) {
        let now = self.began + Duration::from_millis(self.now);
        self.supervisor.step(now, event);
        while let Some(action) = self.supervisor.next_action() {
            match action {
                Action::Spawn => {
                    (self.spawns, self.read, self.input) = (self.spawns + 1, 0, Vec::new());
                    self.supervisor.step(now, Event::Spawned(Ok(7)));
                }
                Action::Write(message) => {
                    self.read += if self.reads { message.size() as u64 + 1 } else { 0 };
                    self.supervisor.step(now, Event::Written(message.size() + 1));
                    self.input.push(message);
                }
                Action::Report(Report::Failed(id, why)) => self.failures.push((self.now, id, *why)),
                Action::Report(Report::Ready(greeting)) => self.era = greeting.map(|it| it.era),
                Action::Report(Report::Message(message)) => self.asks.extend(message.id().cloned()),
                Action::Report(Report::Answer { reply, .. }) => self.answers.push(reply),
                Action::Stray(message) => self.strays.push(message),
                _ => {}
            }
        }
    }

    /// Gives only the ticks that are asked for.
    fn wait_until(&mut self, time: u64) {
        let millis = |bench: &Self| Some((bench.supervisor.wake_at()? - bench.began).as_millis());
        while let Some(wake_at) = millis(self).filter(|at| *at <= time.into()) {
            self.now = wake_at as u64;
            self.step(Event::Tick { read: self.read });
        }
        self.now = time;
    }

    /// The method is also the progress token.
    fn call(&mut self, id: u64, method: &str) {
        let params = format!(r#"{{"_meta":{{"progressToken":"{method}"}}}}"#);
        self.step(Event::FromClient(Message::request(id, method, &params), CallOptions::default()));
    }

    fn id_of(&self, method: &str) -> Id {
        self.input.iter().rfind(|it| it.method() == method).unwrap().id().unwrap().clone()
    }

    fn answer(&mut self, method: &str, result: &str) {
        self.step(Event::FromServer(Message::result(&self.id_of(method), result)));
    }

    fn refuse(&mut self, method: &str, code: i64) {
        self.step(Event::FromServer(Message::error(Some(&self.id_of(method)), code, "no", None)));
    }

    fn discovered(&mut self) {
        self.answer(
            "server/discover",
            &format!(r#"{{"supportedVersions":["{STATELESS_VERSION}"]}}"#),
        );
    }

    fn progress(&mut self, token: &str) {
        let params = format!(r#"{{"progressToken":"{token}"}}"#);
        self.step(Event::FromServer(Message::notification("notifications/progress", &params)));
    }

    /// The server writes a line, in which `@` is the id of the last request with this method.
    fn print(&mut self, method: &str, line: &str) {
        let line = line.replace('@', &self.id_of(method).to_string());
        match decode(Frame::Line(line.into()), usize::MAX) {
            Decoded::Event(event) => self.step(event),
            Decoded::Events(events) | Decoded::Stray(_, events) => {
                events.into_iter().for_each(|event| self.step(event));
            }
        }
    }

    fn status(&self) -> Status {
        self.supervisor.status(self.began + Duration::from_millis(self.now))
    }

    fn exit(&mut self) {
        self.step(Event::Ended { exit: Some(Exit::Code(3)), read: self.read });
    }

    fn methods(&self) -> Vec<&str> {
        self.input.iter().map(Message::method).collect()
    }

    /// When each call failed, with its id.
    fn failed(&self) -> Vec<(u64, u64)> {
        self.failures.iter().map(|(at, id, _)| (*at, id.number().unwrap())).collect()
    }
}
