//! One connection to the socket: its bytes in, and its messages out.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_client::Failure;
use sump_client::internal::{Timer, method, now};
use sump_core::router::FrontBytes;
use sump_wire::{Kind, Message, code};
use tokio::net::UnixStream;
use tokio::sync::OwnedSemaphorePermit;

use super::stop_notice::StopNotice;
use super::{attach, control};
use crate::daemon::{Daemon, Link, Membership, Origin, Room, Ticket};
use crate::front::stream::{Endpoint, Incoming, Peer, READ_BYTES};

/// A connection that sends no request is closed after this, or after `write_timeout` if less.
const FIRST_REQUEST_WAIT: Duration = Duration::from_secs(10);

/// However small `max_message` is, a client must be able to attach, or to ask for the status.
const FIRST_REQUEST_BYTES: usize = 64 * 1024;

/// After this many messages or reads the others come first, so that a greedy client delays nobody.
const MESSAGES_PER_TURN: usize = 16;
const READS_PER_TURN: usize = 2;

/// More stays in the link's mailbox, where notifications can still be dropped.
const OUTBOX_BYTES: usize = 64 * 1024;

thread_local! {
    /// All connections read into one buffer, so an idle one costs none.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]);
}

pub(super) enum Admission {
    Admitted {
        _ticket: Ticket,
    },
    /// It gets one answer.
    InLobby {
        _place: OwnedSemaphorePermit,
        wait: Duration,
        busy: Box<Failure>,
    },
}

/// What a request waits for before it can be answered or passed on.
type Wait = Pin<Box<dyn Future<Output = Waited> + Send>>;

enum Waited {
    /// The answer to one of sump's own methods.
    Reply(Message),
    /// Who the client is, with the first request, which may be `sump/attach`.
    Identified(Result<Origin, String>, Message),
}

/// What a client has said of itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It has made no request yet, apart from those that steer the daemon.
    Unknown,
    Owner,
    /// It relays for an MCP client that has a profile, so it reaches nothing but that profile's tools.
    Confined,
}

pub(super) struct Connection {
    daemon: Daemon,
    socket: Endpoint,
    pid: Option<i32>,
    admission: Admission,
    peer: Peer,
    /// Made when first needed, which is also when something must count towards `max_buffered`.
    link: Option<Link>,
    standing: Standing,
    /// The group that it must move to, now that it has said what it wants.
    next_group: Option<Membership>,
    /// Only for a client that has said that it `reconnects`.
    stop_notice: Option<StopNotice>,
    /// Nothing more is read until this has ended.
    wait: Option<Wait>,
    reading: bool,
    /// Until the first request, the time by which that must come.
    speak_by: Option<Instant>,
    /// While the client leaves too much unread, the time by which it must read some.
    read_by: Option<Instant>,
    write_timeout: Duration,
    held: FrontBytes,
    /// How much of the outbox did not come through the link: answers to bad lines and to sump's
    /// own methods.
    unlinked_bytes: usize,
    timer: Timer,
}

impl Connection {
    pub fn new(
        daemon: Daemon,
        stream: UnixStream,
        pid: Option<i32>,
        admission: Admission,
    ) -> io::Result<Self> {
        let limits = daemon.limits_for(&Origin::default()).map_err(io::Error::other)?;
        let wait = match &admission {
            Admission::Admitted { .. } => FIRST_REQUEST_WAIT.min(limits.write_timeout),
            Admission::InLobby { wait, .. } => *wait,
        };
        Ok(Self {
            daemon,
            socket: Endpoint::socket(stream.into_std()?)?,
            pid,
            admission,
            peer: Peer::new("sump".into(), limits.max_message.max(FIRST_REQUEST_BYTES)),
            link: None,
            standing: Standing::Unknown,
            next_group: None,
            stop_notice: None,
            wait: None,
            reading: true,
            speak_by: Some(now() + wait),
            read_by: None,
            write_timeout: limits.write_timeout,
            held: FrontBytes::default(),
            unlinked_bytes: 0,
            timer: Timer::default(),
        })
    }

    /// Serves the connection to its end, beginning in this group.
    pub fn spawn(self: Box<Self>, group: Membership) {
        let (daemon, mut connection) = (self.daemon.clone(), self);
        daemon.spawn(group, async move {
            if let Some(next_group) = poll_fn(|cx| connection.poll_in_group(cx)).await {
                connection.spawn(next_group);
            }
        });
    }

    /// Ready with the group to go on in, or with `None` at the connection's end.
    fn poll_in_group(&mut self, cx: &mut Context<'_>) -> Poll<Option<Membership>> {
        match self.poll(cx) {
            Poll::Ready(()) => Poll::Ready(None),
            Poll::Pending if self.next_group.is_some() => Poll::Ready(self.next_group.take()),
            Poll::Pending => Poll::Pending,
        }
    }

    fn room(&self) -> Room {
        match &self.link {
            _ if self.unlinked_bytes >= OUTBOX_BYTES => Room::BackedUp,
            Some(link) => link.room(),
            None => Room::Plenty,
        }
    }

    /// Gives the lack of room that stopped it, if any.
    fn take_input(&mut self, cx: &mut Context<'_>) -> Room {
        let mut reads = 0;
        for _ in 0..MESSAGES_PER_TURN {
            let room = self.room();
            if !self.reading || self.wait.is_some() || room == Room::BackedUp {
                return room;
            }
            let before = self.peer.outbox.len();
            match self.peer.next(room == Room::Plenty) {
                Incoming::Message(message) => self.take_message(message),
                Incoming::Refused => {}
                Incoming::Blocked => return room,
                Incoming::Nothing if reads == READS_PER_TURN => break,
                Incoming::Nothing if self.poll_read(cx).is_ready() => reads += 1,
                Incoming::Nothing => return Room::Plenty,
                Incoming::Ended => self.end_input(),
            }
            self.unlinked_bytes += self.peer.outbox.len() - before;
        }
        cx.waker().wake_by_ref();
        Room::Plenty
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        BUFFER.with_borrow_mut(|buffer| {
            self.socket.poll_read(cx, buffer).map(|read| self.peer.feed(&buffer[..read]))
        })
    }

    fn end_input(&mut self) {
        (self.reading, self.speak_by) = (false, None);
        self.link.iter().for_each(Link::input_ended);
    }

    fn take_message(&mut self, message: Message) {
        let is_request = message.kind() == Kind::Request;
        let is_control =
            is_request && control::serves(message.method()) && self.standing != Standing::Confined;
        if is_request {
            if self.stop_notice.as_mut().is_some_and(|notice| !notice.admits(&message)) {
                return;
            }
            if self.speak_by.take().is_some() {
                // A timer that was used holds memory, which thousands of idle connections would add up.
                self.timer = Timer::default();
            }
            if let Admission::InLobby { busy, .. } = &self.admission {
                match self.daemon.admit() {
                    Ok(ticket) => self.admission = Admission::Admitted { _ticket: ticket },
                    Err(_) if is_control => self.end_input(),
                    Err(_) => {
                        self.peer.send(&busy.reply(message.id()));
                        return self.end_input();
                    }
                }
            }
        }
        let (daemon, pid) = (&self.daemon, self.pid);
        let is_attach = is_request && message.method() == method::ATTACH;
        if is_control {
            let reply = control::answer(daemon.clone(), pid, message);
            self.wait = Some(Box::pin(async { Waited::Reply(reply.await) }));
        } else if is_request && self.standing == Standing::Unknown {
            let daemon = daemon.clone();
            self.wait = Some(Box::pin(async move {
                let origin = attach::origin(&daemon, pid, is_attach.then_some(&message)).await;
                Waited::Identified(origin, message)
            }));
        } else if is_attach {
            let problem = format!("{} must be the connection's first request", method::ATTACH);
            self.peer.send(&Message::error(message.id(), code::INVALID_PARAMS, &problem, None));
        } else if let Some(link) = self.link() {
            link.send(message);
        }
    }

    fn link(&mut self) -> Option<&Link> {
        if self.link.is_none() {
            self.link = Link::open(&self.daemon, attach::unattached(self.pid)).ok();
        }
        self.link.as_ref()
    }

    fn end_wait(&mut self, waited: Waited) {
        let reply = match waited {
            Waited::Reply(reply) => reply,
            Waited::Identified(origin, request) => match origin.and_then(|it| self.identify(it)) {
                Err(problem) => Message::error(request.id(), code::INVALID_PARAMS, &problem, None),
                Ok(_) if request.method() != method::ATTACH => return self.take_message(request),
                Ok(result) if request.get(&["reconnects"]) == Some("true") => {
                    self.stop_notice = Some(StopNotice::default());
                    request.answer(&result).with(&["reconnects"], "true")
                }
                Ok(result) => request.answer(&result),
            },
        };
        self.unlinked_bytes += reply.size();
        self.peer.send(&reply);
    }

    /// It must come before the next request is taken, and before the connection is closed.
    fn announce_stop(&mut self) {
        let due = self.stop_notice.as_mut().filter(|_| self.daemon.is_stopping());
        if let Some(notice) = due.and_then(StopNotice::take) {
            self.unlinked_bytes += notice.size();
            self.peer.send(&notice);
        }
    }

    /// Opens the client's own link. Gives the result of `sump/attach`.
    fn identify(&mut self, origin: Origin) -> Result<String, String> {
        let max_message = self.daemon.limits_for(&origin).map_err(|it| it.to_string())?.max_message;
        let (result, name) = (attach::result(&origin, max_message), origin.server.clone());
        let is_confined = origin.profile.is_some() && !origin.is_guest;
        self.link = Some(Link::open(&self.daemon, origin).map_err(|it| it.to_string())?);
        self.next_group = Some(Membership::Socket(name.clone()));
        self.peer.bind(name.unwrap_or("sump".into()), max_message);
        self.standing = if is_confined { Standing::Confined } else { Standing::Owner };
        self.held = FrontBytes::default();
        Ok(result)
    }

    /// Writes what there is room for. Says whether all is written and no more will come.
    fn send_output(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        if let Some(Poll::Ready(waited)) = self.wait.as_mut().map(|wait| wait.as_mut().poll(cx)) {
            self.wait = None;
            self.end_wait(waited);
            self.announce_stop();
            cx.waker().wake_by_ref();
        }
        let mut ended = self.link.is_none() && !self.reading;
        let is_full = |peer: &Peer| peer.outbox.len() >= OUTBOX_BYTES;
        if let Some(link) = self.link.as_mut().filter(|_| !is_full(&self.peer)) {
            let end = link.poll_take(cx, |message| {
                self.peer.send(&message);
                if is_full(&self.peer) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            ended = end.is_ready();
        }
        let more = self.link.is_some() && is_full(&self.peer);
        let unwritten = self.peer.outbox.len();
        self.socket.poll_flush(cx, &mut self.peer.outbox)?;
        if self.peer.outbox.len() < unwritten {
            self.read_by = None;
            self.unlinked_bytes = self.unlinked_bytes.min(self.peer.outbox.len());
        }
        // A client that reads as fast as it is written to must not keep the thread to itself.
        if more && !is_full(&self.peer) {
            cx.waker().wake_by_ref();
        }
        Ok(ended && self.wait.is_none() && self.peer.outbox.is_empty())
    }

    /// Counts what is held here towards `max_buffered`. Says whether the client may stay.
    fn account(&mut self, cx: &mut Context<'_>) -> bool {
        let held =
            FrontBytes { incoming: self.peer.held_bytes(), outgoing: self.peer.outbox.len() };
        if std::mem::replace(&mut self.held, held) != held
            && let Some(link) = self.link()
        {
            link.hold(held);
        }
        self.link.as_mut().is_none_or(|link| link.poll_watch(cx))
    }

    /// Takes a turn. Ready at the connection's end.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.announce_stop();
        let lacked = self.take_input(cx);
        if self.send_output(cx).unwrap_or(true) || !self.account(cx) {
            return Poll::Ready(());
        }
        if lacked != Room::Plenty {
            match self.room() {
                room if room != lacked => cx.waker().wake_by_ref(),
                Room::BackedUp => {
                    self.read_by.get_or_insert(now() + self.write_timeout);
                }
                Room::Full | Room::Plenty => {}
            }
        }
        if !self.timer.poll(cx, self.speak_by.or(self.read_by)) {
            return Poll::Pending;
        }
        match (&self.admission, self.speak_by) {
            (Admission::InLobby { busy, .. }, _) => {
                self.peer.send(&busy.reply(None));
                let _ = self.socket.poll_flush(cx, &mut self.peer.outbox);
            }
            (Admission::Admitted { .. }, Some(_)) => {}
            (Admission::Admitted { .. }, None) => {
                let label = attach::unattached(self.pid).label;
                self.daemon.say(&format!("disconnected {label}, which has stopped reading"));
            }
        }
        Poll::Ready(())
    }
}
