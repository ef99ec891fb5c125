//! A real supervisor with a model process, joined as `Driver` joins it to a real one.

use std::collections::VecDeque;
use std::time::Instant;

use sump_core::config::Scope;
use sump_core::supervisor::{Action, Event, Report, Settings, Supervisor};
use sump_wire::{Frame, Framer, Message};

use crate::cast;
use crate::process::{Process, pour};
use crate::scene::Scene;
use crate::watch::Watch;

pub struct Host {
    pub supervisor: Supervisor,
    pub process: Option<Process>,
    pub reports: VecDeque<Report>,
    pub watch: Watch,
    /// What waits for room in stdin.
    pub outbox: VecDeque<u8>,
    closes_stdin: bool,
    saw_stdout_close: bool,
    framer: Framer,
    /// The supervisor has had an event since the last poll.
    stirred: bool,
}

impl Host {
    pub fn new(settings: Settings, scope: Scope) -> Self {
        Self {
            watch: Watch::new(cast::number(&settings.name), settings.limits.clone(), scope),
            framer: Framer::new(settings.limits.max_message),
            supervisor: Supervisor::new(settings),
            process: None,
            reports: VecDeque::new(),
            outbox: VecDeque::new(),
            closes_stdin: false,
            saw_stdout_close: false,
            stirred: false,
        }
    }

    /// As in the daemon, the actions wait for the next poll.
    pub fn send(&mut self, scene: &mut Scene, event: Event) {
        if !matches!(event, Event::Written(_)) {
            scene.trace(format_args!("{} <- {event:?}", self.watch));
        }
        self.watch.on_event(scene, &event);
        self.supervisor.step(scene.now, event);
        self.stirred = true;
    }

    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let process = self.process.as_ref().and_then(|process| process.wake_at(now));
        process.into_iter().chain(self.supervisor.wake_at()).min()
    }

    /// Says whether there was anything to do.
    pub fn poll(&mut self, scene: &mut Scene) -> bool {
        self.flush(scene);
        let waiting = self.process.as_ref().map_or(0, |process| process.stdout.len());
        let size = scene.piece(waiting);
        self.read(scene, size);
        let closed = |process: &Process| process.stdout_closed && process.stdout.is_empty();
        if self.process.as_ref().is_some_and(|process| process.exit.is_some()) {
            self.end_process(scene);
        } else if self.process.as_ref().is_some_and(closed) && !self.saw_stdout_close {
            self.saw_stdout_close = true;
            self.send(scene, Event::StdoutClosed);
        }
        if self.supervisor.wake_at().is_some_and(|at| at <= scene.now) {
            self.tick(scene);
        }
        self.flush(scene);
        std::mem::take(&mut self.stirred) || size > 0
    }

    fn tick(&mut self, scene: &mut Scene) {
        self.read(scene, usize::MAX);
        self.flush(scene);
        let read = self.process.as_ref().map_or(0, |process| process.read);
        self.send(scene, Event::Tick { read });
    }

    /// With all settled, a tick that was not asked for must find nothing overdue.
    pub fn tick_early(&mut self, scene: &mut Scene) {
        self.tick(scene);
        while let Some(action) = self.supervisor.next_action() {
            let overdue = matches!(
                action,
                Action::Signal(_)
                    | Action::TakeBack
                    | Action::CloseStdin
                    | Action::Abandon
                    | Action::Report(Report::Failed(..) | Report::Released(_))
            );
            assert!(!overdue, "promise 2: {} asked for no tick before {action:?}", self.watch);
            self.perform(scene, action);
        }
    }

    fn read(&mut self, scene: &mut Scene, most: usize) {
        let Some(process) = &mut self.process else { return };
        let mut bytes = VecDeque::new();
        let size = most.min(process.stdout.len());
        pour(&mut process.stdout, &mut bytes, size);
        let mut rest = &*bytes.make_contiguous();
        while let Some(frame) = self.framer.next(&mut rest) {
            self.take_frame(scene, frame);
        }
    }

    fn take_frame(&mut self, scene: &mut Scene, frame: Frame) {
        match frame {
            Frame::TooLarge(envelope) => self.send(scene, Event::TooLarge(envelope)),
            Frame::Line(line) => {
                if let Ok(message) = Message::parse(line) {
                    self.send(scene, Event::FromServer(message));
                }
            }
        }
    }

    fn flush(&mut self, scene: &mut Scene) {
        loop {
            while let Some(action) = self.supervisor.next_action() {
                self.perform(scene, action);
            }
            let Some(process) = &mut self.process else { return };
            let size = scene.piece(process.room().min(self.outbox.len()));
            pour(&mut self.outbox, &mut process.stdin, size);
            process.stdin_closed |= self.closes_stdin && self.outbox.is_empty();
            if size == 0 {
                return;
            }
            self.send(scene, Event::Written(size));
        }
    }

    fn perform(&mut self, scene: &mut Scene, action: Action) {
        scene.trace(format_args!("{} -> {action:?}", self.watch));
        self.watch.on_action(scene, &action);
        match (action, &mut self.process) {
            (Action::Spawn, Some(_)) => panic!("a second process beside the first"),
            (Action::Spawn, None) => self.spawn(scene),
            (Action::Report(report), _) => self.reports.push_back(report),
            (Action::Note(_) | Action::Stray(_), _) | (_, None) => {}
            (Action::Write(message), Some(_)) => {
                assert!(!self.closes_stdin, "a write after stdin was closed");
                self.outbox.extend(format!("{message}\n").as_bytes());
            }
            (Action::CloseStdin, Some(_)) => self.closes_stdin = true,
            (Action::TakeBack, Some(process)) => {
                process.stdin.clear();
                process.take_unended_line(scene);
                let read = process.read;
                self.outbox.clear();
                self.closes_stdin = true;
                self.read(scene, usize::MAX);
                self.send(scene, Event::TookBack { read });
            }
            (Action::Signal(signal), Some(process)) => process.signal(scene, signal),
            (Action::Abandon, Some(_)) => {
                scene.count("abandoned process");
                self.end_process(scene);
            }
            (Action::Examine, Some(_)) => self.send(scene, Event::Examined(None)),
        }
    }

    fn spawn(&mut self, scene: &mut Scene) {
        let character = scene.ledger.servers[self.watch.server].character;
        if !character.healthy && !scene.calm && scene.one_in(12) {
            return self.send(scene, Event::Spawned(Err("could not be started".into())));
        }
        let pid = self.process.insert(Process::start(scene, character)).pid;
        (self.closes_stdin, self.saw_stdout_close) = (false, false);
        self.send(scene, Event::Spawned(Ok(pid)));
    }

    fn end_process(&mut self, scene: &mut Scene) {
        self.read(scene, usize::MAX);
        if let Some(frame) = self.framer.finish() {
            self.take_frame(scene, frame);
        }
        let Some(mut process) = self.process.take() else { return };
        process.take_unended_line(scene);
        self.outbox.clear();
        self.send(scene, Event::Ended { exit: process.exit, read: process.read });
    }
}
