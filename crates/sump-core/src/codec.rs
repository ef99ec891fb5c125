//! A client's bytes as messages, and messages as its bytes. No I/O.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::failure::Failure;
use sump_wire::batch::{self, Batches};
use sump_wire::{Frame, Framer, Invalid, Kind, Message, Outbox};

/// Lines are parsed as they are taken, since a read of tiny ones would swell a hundredfold.
pub struct Peer {
    pub outbox: Outbox,
    /// Whom errors name.
    server: Arc<str>,
    max_message: usize,
    framer: Framer,
    /// What was read and not framed yet, from `framed` on.
    unframed: Vec<u8>,
    framed: usize,
    /// How large a buffer for that may be kept while it is empty.
    spare_bytes: usize,
    inbox: VecDeque<Message>,
    batches: Batches,
    ended: bool,
}

pub enum Incoming {
    Message(Message),
    /// A request or notification comes next, and there is no room for it.
    Blocked,
    /// A bad line was answered with an error. It counts towards the work of a turn like a message.
    Refused,
    /// More must be read.
    Nothing,
    Ended,
}

impl Peer {
    pub fn new(server: Arc<str>, max_message: usize) -> Self {
        Self {
            outbox: Outbox::default(),
            server,
            max_message,
            framer: Framer::new(max_message),
            unframed: Vec::new(),
            framed: 0,
            spare_bytes: 0,
            inbox: VecDeque::new(),
            batches: Batches::default(),
            ended: false,
        }
    }

    /// Keeps buffers of up to this size for the next burst of messages, in both directions.
    pub fn with_spare(self, spare_bytes: usize) -> Self {
        Self { outbox: Outbox::with_spare(spare_bytes), spare_bytes, ..self }
    }

    /// Changes whom errors name, and the limit for the lines to come.
    pub fn bind(&mut self, server: Arc<str>, max_message: usize) {
        self.server = server;
        self.max_message = max_message;
        self.framer.set_max_bytes(max_message);
    }

    /// Takes what was read after [`Incoming::Nothing`]. No bytes are the end of the input.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        self.ended = bytes.is_empty();
        let frame = if self.ended { self.framer.finish() } else { self.framer.next(&mut bytes) };
        self.clear_unframed();
        self.unframed.extend_from_slice(bytes);
        if let Some(frame) = frame {
            self.take_frame(frame);
        }
    }

    /// The next message. Responses and cancellations need no room. Bad lines are answered here.
    pub fn next(&mut self, has_room: bool) -> Incoming {
        if self.inbox.is_empty() {
            let mut rest = &self.unframed[self.framed..];
            let Some(frame) = self.framer.next(&mut rest) else {
                self.clear_unframed();
                return if self.ended { Incoming::Ended } else { Incoming::Nothing };
            };
            self.framed = self.unframed.len() - rest.len();
            self.take_frame(frame);
            if self.inbox.is_empty() {
                return Incoming::Refused;
            }
        }
        let passes = |message: &mut Message| has_room || !Self::needs_room(message);
        let Some(message) = self.inbox.pop_front_if(passes) else { return Incoming::Blocked };
        if let Some(id) = message.cancels() {
            self.batches.cancel(&id, &mut self.outbox);
        }
        Incoming::Message(message)
    }

    pub fn needs_room(message: &Message) -> bool {
        message.kind() != Kind::Response && message.cancels().is_none()
    }

    pub fn send(&mut self, message: &Message) {
        self.batches.write(message, &mut self.outbox);
        if self.batches.held() > self.max_message {
            self.batches.release(&mut self.outbox);
        }
    }

    /// What is held beside the outbox: input that was not taken yet, and parts of batches.
    pub fn held_bytes(&self) -> usize {
        let parsed: usize = self.inbox.iter().map(Message::size).sum();
        self.framer.held() + self.unframed.len() + parsed + self.batches.held()
    }

    fn clear_unframed(&mut self) {
        self.unframed.clear();
        self.unframed.shrink_to(self.spare_bytes);
        self.framed = 0;
    }

    fn take_frame(&mut self, frame: Frame) {
        let line = match frame {
            Frame::Line(line) => line,
            Frame::TooLarge(envelope) => {
                let too_large =
                    Failure::too_large(&self.server, "the client's message", self.max_message);
                let error = too_large.reply(envelope.id.as_ref());
                return match envelope.kind() {
                    // The server gets the error in place of the answer that it waits for.
                    Some(Kind::Response) => self.inbox.push_back(error),
                    Some(Kind::Request | Kind::Notification) | None => self.outbox.push(&error),
                };
            }
        };
        match batch::split(&line) {
            None => self.take_parsed(Message::parse(line)),
            Some(messages) => {
                self.batches.open(messages.iter().flatten());
                messages.into_iter().for_each(|parsed| self.take_parsed(parsed));
            }
        }
    }

    fn take_parsed(&mut self, parsed: Result<Message, Invalid>) {
        match parsed {
            Ok(message) => self.inbox.push_back(message),
            Err(invalid) => self.outbox.push(&invalid.reply()),
        }
    }
}
