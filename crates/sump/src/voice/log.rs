//! Shows what `--serve` hears and replies. A thread prints it, so that an output which nobody
//! reads cannot freeze the service.

use std::sync::mpsc::{SyncSender, sync_channel};

use sump_assistant::Reply;

use crate::talk::Screen;

/// Entries past this many are dropped until some have been printed.
const MAX_WAITING: usize = 64;

pub enum Entry {
    /// A reply, with the transcript that it answers unless it is late.
    Reply(Option<String>, Reply),
    Notice(String),
}

#[derive(Clone)]
pub struct Log(SyncSender<Entry>);

impl Log {
    pub fn start(mut screen: Screen) -> Self {
        let (sender, entries) = sync_channel(MAX_WAITING);
        std::thread::spawn(move || {
            for entry in entries {
                match entry {
                    Entry::Notice(text) => screen.notice(&text),
                    Entry::Reply(transcript, reply) => {
                        if let Some(transcript) = transcript {
                            screen.heard(&transcript);
                        }
                        let _ = screen.format(&reply).and_then(|text| screen.print(&text));
                    }
                }
            }
        });
        Self(sender)
    }

    pub fn add(&self, entry: Entry) {
        let _ = self.0.try_send(entry);
    }
}
