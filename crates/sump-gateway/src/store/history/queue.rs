//! The entries that wait to be written. A call that begins and ends between two batches is one
//! change, and so one insert.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use sump_core::history::{Call, End, Entry, RecordId};
use sump_wire::Message;

/// At 10,000 calls a second, this outlasts a disk that stalls for a second and a half.
pub const MAX_CHANGES: usize = 16 * 1024;

/// The payloads that may wait. One more message is taken while they are below it.
const MAX_BYTES: usize = 8 << 20;

/// A confirmed call fails if it is not recorded, so a flood of others leaves it this much more room.
const CONFIRMED_FACTOR: usize = 4;

/// What has happened to one call since the last batch.
pub struct Change {
    pub id: RecordId,
    pub began_at: Instant,
    pub call: Option<Call>,
    pub is_confirmed: bool,
    /// With the time since the call began.
    pub end: Option<(End, Duration)>,
}

#[derive(Default)]
pub struct Queue {
    changes: Vec<Change>,
    /// The calls that were taken and have not ended. The end of any other is of no use.
    open: FxHashMap<RecordId, OpenCall>,
    batch_number: u64,
    bytes: usize,
    has_confirmed: bool,
}

struct OpenCall {
    began_at: Instant,
    /// Its latest change is at `index` in the batch of this number.
    batch_number: u64,
    index: usize,
}

/// The queue had no room for a call.
pub struct Full;

impl Queue {
    pub fn push(&mut self, now: Instant, entry: Entry) -> Result<(), Full> {
        match entry {
            Entry::Began(call) => self.push_call(now, call, 1).map(drop),
            Entry::Confirmed(call) => {
                self.push_call(now, call, CONFIRMED_FACTOR)?.is_confirmed = true;
                self.has_confirmed = true;
                Ok(())
            }
            Entry::Ended(end) => {
                self.push_end(now, end);
                Ok(())
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn has_confirmed(&self) -> bool {
        self.has_confirmed
    }

    /// Whether a call waits for this batch, or it holds on to much memory.
    pub fn is_urgent(&self) -> bool {
        self.has_confirmed || self.bytes >= MAX_BYTES / 8
    }

    pub fn take(&mut self) -> Vec<Change> {
        self.batch_number += 1;
        self.bytes = 0;
        self.has_confirmed = false;
        std::mem::take(&mut self.changes)
    }

    fn push_call(&mut self, now: Instant, call: Call, factor: usize) -> Result<&mut Change, Full> {
        if self.changes.len() >= factor * MAX_CHANGES || self.bytes >= factor * MAX_BYTES {
            return Err(Full);
        }
        self.bytes += call.tool.len() + call.request.as_deref().map_or(0, Message::size);
        let change = self.change_of(call.id, now);
        change.call = Some(call);
        Ok(change)
    }

    /// An end always has room, since a call without one would seem to have been interrupted.
    fn push_end(&mut self, now: Instant, mut end: End) {
        let id = end.id;
        if !self.open.contains_key(&id) {
            return;
        }
        if self.bytes >= 2 * MAX_BYTES {
            end.reply = None;
        }
        self.bytes += end.reply.as_deref().map_or(0, Message::size);
        let change = self.change_of(id, now);
        change.end = Some((end, now - change.began_at));
        self.open.remove(&id);
    }

    fn change_of(&mut self, id: RecordId, now: Instant) -> &mut Change {
        let (batch_number, index) = (self.batch_number, self.changes.len());
        let open = self.open.entry(id).or_insert(OpenCall { began_at: now, batch_number, index });
        if open.batch_number != batch_number {
            *open = OpenCall { batch_number, index, ..*open };
        }
        if open.index == index {
            let began_at = open.began_at;
            self.changes.push(Change { id, began_at, call: None, is_confirmed: false, end: None });
        }
        &mut self.changes[open.index]
    }
}
