//! A model process: two bounded pipes around a model server, and the ways a process goes wrong.

use std::collections::VecDeque;
use std::time::Instant;

use sump_core::failure::Exit;
use sump_core::supervisor::Signal;
use sump_wire::Message;

use crate::cast::{Character, SECOND, SHORTEST_TIMEOUT};
use crate::scene::Scene;
use crate::server::Server;

/// What it takes to end a process, the mildest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum EndsOn {
    Eof,
    Terminate,
    Kill,
    Nothing,
}

/// These never pass.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Hang {
    Frozen,
    /// It works and writes, but reads no more.
    Deaf,
    /// It reads, but writes no more.
    Mute,
}

pub struct Process {
    pub pid: u32,
    pub server: Server,
    pub stdin: VecDeque<u8>,
    pub stdin_closed: bool,
    /// How many bytes it has taken from stdin.
    pub read: u64,
    pub stdout: VecDeque<u8>,
    pub stdout_closed: bool,
    pub exit: Option<Exit>,
    character: Character,
    line: Vec<u8>,
    unwritten: VecDeque<u8>,
    asleep_until: Instant,
    hang: Option<Hang>,
    ends_on: EndsOn,
    ending: Option<(Instant, Exit)>,
}

impl Process {
    pub fn start(scene: &mut Scene, character: Character) -> Self {
        let (pid, sick) = (scene.fresh() as u32, !character.healthy && !scene.calm);
        let slow = sick && scene.one_in(6);
        let delay = scene.up_to(if slow { 7 * SECOND } else { SHORTEST_TIMEOUT / 4 });
        let stubborn = [EndsOn::Eof, EndsOn::Terminate, EndsOn::Kill, EndsOn::Nothing];
        Self {
            pid,
            server: Server::new(character, pid),
            stdin: VecDeque::new(),
            stdin_closed: false,
            read: 0,
            stdout: VecDeque::new(),
            stdout_closed: false,
            exit: None,
            character,
            line: Vec::new(),
            unwritten: VecDeque::new(),
            asleep_until: scene.now + delay,
            hang: None,
            ends_on: if sick { scene.pick(&stubborn) } else { EndsOn::Eof },
            ending: (sick && scene.one_in(8)).then_some((scene.now + delay, Exit::Code(2))),
        }
    }

    pub fn room(&self) -> usize {
        self.character.pipe_bytes - self.stdin.len()
    }

    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let work = self.server.wake_at().filter(|_| self.hang != Some(Hang::Frozen));
        let times = [Some(self.asleep_until), self.ending.map(|(at, _)| at), work];
        times.into_iter().flatten().filter(|at| now < *at).min()
    }

    /// Whether it would take a request at once.
    pub fn is_idle(&self, now: Instant) -> bool {
        self.asleep_until <= now && !self.stdin_closed && self.server.is_idle()
    }

    pub fn misbehave(&mut self, scene: &mut Scene) {
        let fault = scene.random.u8(..12);
        scene.trace(format_args!("process {} has fault {fault}", self.pid));
        match fault {
            0..4 => self.end(scene, Exit::Code(3)),
            4..7 => self.asleep_until = scene.now + scene.up_to(12 * SECOND),
            7 => self.stdout_closed = true,
            8 | 9 => self.hang = Some(scene.pick(&[Hang::Frozen, Hang::Deaf, Hang::Mute])),
            _ => self.server.babble(scene),
        }
    }

    pub fn signal(&mut self, scene: &mut Scene, signal: Signal) {
        match signal {
            Signal::Terminate => self.end_soon(scene, EndsOn::Terminate, Exit::Signal(15)),
            Signal::Kill if self.ends_on <= EndsOn::Kill => self.end(scene, Exit::Signal(9)),
            // It is held in the kernel, and will never run again.
            Signal::Kill => self.hang = Some(Hang::Frozen),
        }
    }

    fn end_soon(&mut self, scene: &mut Scene, cause: EndsOn, exit: Exit) {
        if self.ends_on <= cause && self.ending.is_none() {
            self.ending = Some((scene.now + scene.up_to(SECOND / 20), exit));
        }
    }

    fn end(&mut self, scene: &mut Scene, exit: Exit) {
        self.take_unended_line(scene);
        self.exit.get_or_insert(exit);
    }

    /// A server may act on whole JSON without waiting for the end of the line.
    pub fn take_unended_line(&mut self, scene: &mut Scene) {
        if let Ok(request) = Message::parse(std::mem::take(&mut self.line)) {
            scene.ledger.received(scene.now, &request);
        }
    }

    /// Does a little of what it can do now, and says whether there was anything.
    pub fn run(&mut self, scene: &mut Scene) -> bool {
        if self.exit.is_some() {
            return false;
        }
        if let Some((_, exit)) = self.ending.filter(|(at, _)| *at <= scene.now) {
            self.end(scene, exit);
            return true;
        }
        if scene.now < self.asleep_until || self.hang == Some(Hang::Frozen) {
            return false;
        }
        let busy = self.read_some(scene) | self.server.work(scene);
        if self.server.crashed {
            self.end(scene, Exit::Code(1));
        }
        busy | self.write_some(scene)
    }

    fn read_some(&mut self, scene: &mut Scene) -> bool {
        if self.hang == Some(Hang::Deaf) || !self.server.reads() {
            return false;
        }
        if self.stdin.is_empty() && self.stdin_closed && self.ending.is_none() {
            self.end_soon(scene, EndsOn::Eof, Exit::Code(0));
            return self.ending.is_some();
        }
        let stdin = self.stdin.make_contiguous();
        // The edges of a line are where sump's count of bytes can be off by one.
        let size = match memchr::memchr(b'\n', stdin).filter(|_| scene.one_in(3)) {
            Some(end) => (end + 1).saturating_sub(scene.random.usize(..3)).max(1),
            None => scene.piece(stdin.len()),
        };
        let at_edge = stdin.get(size) == Some(&b'\n');
        self.server.crashed |=
            at_edge && !self.character.healthy && !scene.calm && scene.one_in(24);
        self.line.extend_from_slice(&stdin[..size]);
        self.stdin.drain(..size);
        self.read += size as u64;
        while let Some(end) = memchr::memchr(b'\n', &self.line) {
            let rest = self.line.split_off(end + 1);
            let message = Message::parse(std::mem::replace(&mut self.line, rest));
            let message = message.expect("sump writes whole messages");
            scene.ledger.received(scene.now, &message);
            self.server.receive(scene, message);
        }
        size > 0
    }

    fn write_some(&mut self, scene: &mut Scene) -> bool {
        for message in self.server.output.drain(..) {
            self.unwritten.extend(format!("{message}\n").as_bytes());
        }
        if self.stdout_closed || self.hang == Some(Hang::Mute) || self.exit.is_some() {
            return false;
        }
        let room = self.character.pipe_bytes - self.stdout.len();
        let size = scene.piece(room.min(self.unwritten.len()));
        pour(&mut self.unwritten, &mut self.stdout, size);
        size > 0
    }
}

pub fn pour(from: &mut VecDeque<u8>, to: &mut VecDeque<u8>, size: usize) {
    to.extend(&from.make_contiguous()[..size]);
    from.drain(..size);
}
