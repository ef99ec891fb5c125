//! Shows what `--serve` hears and replies. A thread prints it, so that an output which nobody
//! reads cannot freeze the service.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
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
pub struct Log {
    sender: SyncSender<Entry>,
    dropped: Arc<AtomicU64>,
}

impl Log {
    pub fn start(mut screen: Screen) -> Self {
        let (sender, entries) = sync_channel(MAX_WAITING);
        let dropped = Arc::new(AtomicU64::new(0));
        let untold = dropped.clone();
        std::thread::spawn(move || {
            for entry in entries {
                if let count @ 1.. = untold.swap(0, Ordering::Relaxed) {
                    screen.notice(&format!("{count} messages were dropped while nobody read them"));
                }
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
        Self { sender, dropped }
    }

    pub fn add(&self, entry: Entry) {
        if self.sender.try_send(entry).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}
