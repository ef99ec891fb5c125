//! The tool calls that the supervisor holds, by the client's ids.

use std::collections::BTreeMap;

use sump_wire::Id;

use super::rounds::ConfirmedCall;
use crate::history::RecordId;

/// A careless client may use one id for two calls at once, so the record is part of the key.
#[derive(Default)]
pub struct OpenRecords(BTreeMap<(Id, RecordId), Option<Box<ConfirmedCall>>>);

impl OpenRecords {
    /// `confirmed` is given for a call whose yes also covers its later rounds.
    pub fn add(&mut self, id: Id, record: RecordId, confirmed: Option<ConfirmedCall>) {
        self.0.insert((id, record), confirmed.map(Box::new));
    }

    /// Takes the oldest call with this id.
    pub fn take(&mut self, id: &Id) -> Option<(RecordId, Option<Box<ConfirmedCall>>)> {
        let with_id = (id.clone(), RecordId(0))..=(id.clone(), RecordId(u64::MAX));
        let ((_, record), confirmed) = self.0.extract_if(with_id, |_, _| true).next()?;
        Some((record, confirmed))
    }
}
