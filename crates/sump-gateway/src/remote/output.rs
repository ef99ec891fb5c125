//! What the relay says: messages on stdout and a log on stderr. All of it is masked here.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use sump_wire::{Id, Kind, Message, batch};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::error::RemoteError;
use super::http::host_of;
use super::mask::Mask;
use super::settings::Settings;

pub struct Output {
    name: String,
    host: String,
    mask: Arc<Mask>,
    messages: mpsc::Sender<Option<Message>>,
}

impl Output {
    /// Also gives the one writer of stdout, so that a call that is dropped cannot leave half a
    /// line.
    pub fn new(
        settings: &Settings,
        mask: Arc<Mask>,
    ) -> (Self, impl Future<Output = io::Result<()>> + use<>) {
        let (messages, mut unwritten) = mpsc::channel(1);
        let writer = async move {
            let mut stdout = tokio::io::stdout();
            while let Some(message) = unwritten.recv().await {
                if let Some(message) = message {
                    stdout.write_all(format!("{message}\n").as_bytes()).await?;
                    stdout.flush().await?;
                }
            }
            Ok(())
        };
        let host = host_of(&settings.url).to_owned();
        (Self { name: settings.name.clone(), host, mask, messages }, writer)
    }

    pub async fn send(&self, message: Message) {
        // If the writer has failed, the relay is about to exit with its error.
        let _ = self.messages.send(Some(self.mask.message(message))).await;
    }

    /// Waits until all that was sent has been written.
    pub async fn flush(&self) {
        // The channel holds one item, and the writer takes the next only when it has written the
        // last. So there is room again only once it has taken this empty one.
        let _ = self.messages.send(None).await;
        let _ = self.messages.reserve().await;
    }

    /// Answers a request with one of sump's errors.
    pub async fn fail(&self, id: Option<&Id>, error: &RemoteError) {
        self.send(error.reply(id, &self.name, &self.host)).await;
    }

    /// Passes on the messages in a body or an event, but returns the reply to `awaited`.
    pub async fn forward(&self, data: Bytes, awaited: Option<&Id>) -> Option<Message> {
        let awaited = awaited.cloned().map(Id::normalized);
        let is_awaited = |message: &Message| {
            message.kind() == Kind::Response
                && awaited.is_some()
                && message.id().cloned().map(Id::normalized) == awaited
        };
        let mut reply = None;
        for parsed in batch::split(&data).unwrap_or_else(|| vec![Message::parse(data)]) {
            match parsed {
                Ok(message) if is_awaited(&message) => reply = Some(message),
                Ok(message) => self.send(message).await,
                Err(invalid) => self.log(&format!("sent something that is no message: {invalid}")),
            }
        }
        reply
    }

    pub fn quote(&self, said: &[u8]) -> String {
        self.mask.quote(said)
    }

    /// A whole sentence from one that goes on from the server's host, as "ended the session" does.
    pub fn sentence(&self, rest: &str) -> String {
        format!("{} {}", self.host, self.mask.text(rest))
    }

    pub fn log(&self, rest: &str) {
        let _ = writeln!(io::stderr(), "{}", self.sentence(rest));
    }
}
