//! One attached connection to the daemon: its bytes in and out.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use sump_core::supervisor::Event;
use sump_wire::{Frame, Framer, Kind, Message, Outbox};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;

use super::dial::Dialed;
use super::handover::{Handover, Verdict};
use crate::journal::{Journal, Source};
use crate::sys::pipe::READ_BYTES;

pub(super) struct Connection {
    stream: UnixStream,
    /// Where the messages are traced, if anywhere.
    journal: Option<Arc<Journal>>,
    buffer: Vec<u8>,
    /// What came in the same read as the reply to `sump/attach`.
    early_input: Vec<u8>,
    framer: Framer,
    outbox: Outbox,
    handover: Handover,
    /// The bytes that were reported as written, which include the withheld ones.
    written: u64,
    /// The bytes of requests that were withheld, and not yet reported as written.
    withheld: usize,
}

impl Connection {
    pub fn new(dialed: Dialed, max_line: usize, journal: Option<Arc<Journal>>) -> Self {
        Self {
            stream: dialed.stream,
            journal,
            buffer: vec![0; READ_BYTES],
            early_input: dialed.rest,
            framer: Framer::new(max_line),
            outbox: Outbox::default(),
            handover: Handover::new(&dialed.reply),
            written: 0,
            withheld: 0,
        }
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// How much of what was written the daemon may have acted on.
    pub fn taken_bytes(&self) -> u64 {
        self.handover.taken_bytes(self.written)
    }

    /// Once the daemon is stopping, the time by which it must have closed this connection.
    pub fn stop_deadline(&self) -> Option<Instant> {
        self.handover.deadline()
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn push(&mut self, message: &Message) {
        if self.handover.outgoing(message) == Verdict::Withhold {
            self.withheld += message.size() + 1;
            return;
        }
        if let Some(journal) = &self.journal {
            journal.trace(Source::Sent, message);
        }
        self.outbox.push(message);
    }

    /// Gives the number of bytes that have gone. A failed write is left for the read to find.
    pub fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<usize> {
        let mut gone = std::mem::take(&mut self.withheld);
        if !self.outbox.is_empty()
            && let Poll::Ready(Ok(written)) =
                Pin::new(&mut self.stream).poll_write(cx, self.outbox.front())
        {
            self.outbox.advance(written);
            gone += written;
        }
        self.written += gone as u64;
        if gone > 0 { Poll::Ready(gone) } else { Poll::Pending }
    }

    /// Reads once, and passes on what arrived. It gives `None` at the end of the stream.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        mut deliver: impl FnMut(Event),
    ) -> Poll<Option<()>> {
        let (early_input, mut buffer) =
            (std::mem::take(&mut self.early_input), ReadBuf::new(&mut self.buffer));
        let mut bytes = &early_input[..];
        if bytes.is_empty() {
            let read = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer));
            if read.is_err() || buffer.filled().is_empty() {
                return Poll::Ready(None);
            }
            bytes = buffer.filled();
        }
        let now = Instant::now();
        while let Some(frame) = self.framer.next(&mut bytes) {
            let line = match frame {
                Frame::Line(line) => line,
                Frame::TooLarge(envelope) => {
                    if envelope.kind() == Some(Kind::Response) {
                        self.handover.forget(envelope.id.as_ref());
                    }
                    deliver(Event::TooLarge(envelope));
                    continue;
                }
            };
            let Ok(message) = Message::parse(line) else { continue };
            if let Some(journal) = &self.journal {
                journal.trace(Source::Received, &message);
            }
            if self.handover.incoming(now, &message) == Verdict::Pass {
                deliver(Event::FromServer(message));
            }
        }
        Poll::Ready(Some(()))
    }
}
