//! Serves one client on stdin and stdout, in place of its server. `wrap` and `connect` share it, and
//! all of its I/O runs in one task.

use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_client::internal::continue_later;
use sump_client::{Failure, FailureKind, Limits};
use sump_core::supervisor::{CallOptions, Event, Report, Supervisor};
use sump_wire::{Message, Outbox};
use tokio::sync::mpsc;

use crate::front::stream::{Incoming, Peer, READ_BYTES, Stdio};
use crate::sys::signals::StopSignals;

/// A turn takes no more lines from the client than this, so that a flood of them leaves time for
/// the server's output, for deadlines and for signals.
const LINES_PER_TURN: usize = 256;

/// After a signal, this is how long the last output may take to reach a slow stdout.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);

/// A supervisor, and the I/O that it decides about.
pub trait Upstream {
    fn supervisor(&self) -> &Supervisor;

    /// `now` is read from the system's clock once for a burst of messages.
    fn send(&mut self, now: Instant, event: Event);

    /// Does what can be done now. While `paused` it reads nothing, and its deadlines stand still.
    fn poll(&mut self, cx: &mut Context<'_>, paused: bool);

    fn next_report(&mut self, now: Instant) -> Option<Report>;

    /// Whether something waits for an answer from the client.
    fn awaits_client(&self) -> bool {
        self.supervisor().awaits_client()
    }

    /// Takes note of a request that was refused for lack of room, and so never sent.
    fn on_refused(&mut self, _request: &Message, _failure: &Failure) {}
}

/// Serves the client until it is done. Says whether the upstream ended up healthy. After a second
/// signal it returns at once, and dropping the upstream must end it.
pub async fn run(upstream: &mut impl Upstream, signals: StopSignals) -> io::Result<bool> {
    let mut signals = forward(signals);
    let settings = upstream.supervisor().settings();
    let mut proxy = Proxy {
        client: Peer::new(settings.name.clone(), settings.limits.max_message)
            .with_spare(READ_BYTES),
        upstream,
        stdio: Stdio::open()?,
        buffer: vec![0; READ_BYTES],
        reading: true,
        client_gone: false,
        closing: false,
        closed: false,
    };
    let mut signalled = tokio::select! {
        biased;
        () = proxy.serve() => false,
        _ = signals.recv() => true,
    };
    if signalled {
        proxy.close();
        // Closing takes three steps, and a client that does not read gets one more.
        let timeout = 4 * proxy.limits().stop_timeout;
        tokio::select! {
            _ = tokio::time::timeout(timeout, proxy.serve()) => {}
            _ = signals.recv() => return Ok(true),
        }
    }
    let timeout = if signalled { LAST_OUTPUT_TIMEOUT } else { Duration::MAX };
    tokio::select! {
        closed = tokio::time::timeout(timeout, proxy.stdio.close()) => closed.unwrap_or(Ok(()))?,
        _ = signals.recv() => signalled = true,
    }
    Ok(signalled || !upstream.supervisor().is_failing())
}

/// Listens in a task of its own, so that each turn looks at one channel and not at every signal.
fn forward(mut signals: StopSignals) -> mpsc::Receiver<()> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Ok(room) = sender.reserve().await {
            signals.next().await;
            room.send(());
        }
    });
    receiver
}

struct Proxy<'a, U> {
    upstream: &'a mut U,
    stdio: Stdio,
    client: Peer,
    buffer: Vec<u8>,
    reading: bool,
    /// The client has closed its end of stdout.
    client_gone: bool,
    closing: bool,
    closed: bool,
}

impl<U: Upstream> Proxy<'_, U> {
    fn limits(&self) -> &Limits {
        &self.upstream.supervisor().settings().limits
    }

    fn close(&mut self) {
        self.reading = false;
        self.closing = true;
        self.upstream.send(Instant::now(), Event::Close);
    }

    async fn serve(&mut self) {
        std::future::poll_fn(|cx| self.poll(cx)).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let blocked = self.take_input(cx);
        let paused = self.is_backed_up() && !self.closing;
        self.upstream.poll(cx, paused);
        self.take_reports(Instant::now());
        if self.client_gone || self.stdio.output.poll_flush(cx, &mut self.client.outbox).is_err() {
            self.client.outbox = Outbox::default();
            if !std::mem::replace(&mut self.client_gone, true) {
                self.close();
                cx.waker().wake_by_ref();
            }
        }
        if !self.is_backed_up() && (paused || (blocked && self.takes_more())) {
            cx.waker().wake_by_ref();
        }
        if self.closed && self.client.outbox.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn take_reports(&mut self, now: Instant) {
        while let Some(report) = self.upstream.next_report(now) {
            match report {
                Report::Answer { reply: message, .. } | Report::Message(message) => {
                    self.client.send(&message)
                }
                Report::Failed(id, failure) => self.client.send(&failure.reply(Some(&id))),
                Report::Closed => self.closed = true,
                Report::Released(_)
                | Report::LateReply
                | Report::Ready(_)
                | Report::Down
                | Report::Unavailable(_) => {}
            }
        }
    }

    /// Whether the client has left its half of `max_buffered` unread.
    fn is_backed_up(&self) -> bool {
        self.client.outbox.len() >= self.limits().max_buffered.div_ceil(2)
    }

    /// An answer that the server waits for may stand behind any number of requests.
    fn takes_more(&self) -> bool {
        !self.upstream.supervisor().is_full() || self.upstream.awaits_client()
    }

    /// Says whether it stopped for lack of room.
    fn take_input(&mut self, cx: &mut Context<'_>) -> bool {
        let mut read_at = None;
        for _ in 0..LINES_PER_TURN {
            if !self.reading {
                return false;
            }
            if self.is_backed_up() {
                return true;
            }
            match self.client.next(self.takes_more()) {
                Incoming::Message(message) => {
                    self.take_message(*read_at.get_or_insert_with(Instant::now), message);
                }
                Incoming::Refused => {}
                Incoming::Blocked => return true,
                Incoming::Nothing => match self.stdio.input.poll_read(cx, &mut self.buffer) {
                    Poll::Ready(read) => {
                        self.client.feed(&self.buffer[..read]);
                        read_at = None;
                    }
                    Poll::Pending => return false,
                },
                Incoming::Ended => {
                    self.reading = false;
                    self.upstream.send(Instant::now(), Event::InputEnded);
                }
            }
        }
        continue_later(cx);
        false
    }

    fn take_message(&mut self, now: Instant, message: Message) {
        let supervisor = self.upstream.supervisor();
        if !supervisor.is_full() || !Peer::needs_room(&message) {
            self.upstream.send(now, Event::FromClient(message, CallOptions::default()));
            // What is refused at once must count toward the client's unread output.
            self.take_reports(now);
        } else if let Some(id) = message.id() {
            let cause = "has a full queue while it waits for an answer from the client";
            let busy = Failure::new(FailureKind::Busy, &supervisor.settings().name, cause);
            let busy = busy.advise("Answer it, or raise queue_size.");
            self.upstream.on_refused(&message, &busy);
            self.client.send(&busy.reply(Some(id)));
        }
    }
}
