//! Writes one batch of changes in one transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use rustc_hash::FxHashMap;
use sump_core::history::{Call, RecordId};
use sump_core::policy::Keyword;
use sump_wire::secrets::Secrets;

use super::database::check_version;
use super::error::HistoryError;
use super::payload::{self, Ending};
use super::queue::Change;

const MAX_NAME_BYTES: usize = 200;

const INSERT: &str = "
    INSERT INTO calls (
        time_us, names_id, writer, effect, confirmed, outcome, duration_us, arguments, error, result
    ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

const UPDATE: &str = "
    UPDATE calls
    SET effect = coalesce(?, effect), confirmed = max(?, confirmed), outcome = ?, duration_us = ?,
        arguments = coalesce(?, arguments), error = ?, result = ?
    WHERE id = ?";

/// What each server's payloads are masked with.
pub type SecretsByServer = HashMap<Arc<str>, Arc<Secrets>>;

/// The calls that are in the file and have not ended.
pub type OpenRows = FxHashMap<RecordId, OpenRow>;

pub struct OpenRow {
    row_id: i64,
    server: Arc<str>,
}

pub struct Batch<'a> {
    pub changes: &'a [Change],
    pub secrets: &'a SecretsByServer,
    pub writer: u32,
    /// Records that were lost since the last batch that was written.
    pub dropped: u64,
}

impl Batch<'_> {
    /// Changes `open_rows` only if all of the batch was written.
    pub fn write(
        &self,
        connection: &mut Connection,
        open_rows: &mut OpenRows,
    ) -> Result<(), HistoryError> {
        // Masking a large payload takes a while, so it comes before the lock that all writers share.
        let texts = self.texts(open_rows);
        // Either level survives a kill. Only `FULL` also waits for the disk itself.
        let must_sync = self.changes.iter().any(|change| change.is_confirmed);
        connection.pragma_update(None, "synchronous", if must_sync { "FULL" } else { "NORMAL" })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        check_version(&transaction)?;
        let opened = self.write_rows(&transaction, &texts, open_rows)?;
        if self.dropped > 0 {
            transaction.execute("UPDATE state SET dropped = dropped + ?", [self.dropped as i64])?;
        }
        transaction.commit()?;
        for ended in self.changes.iter().filter(|change| change.end.is_some()) {
            open_rows.remove(&ended.id);
        }
        open_rows.extend(opened);
        Ok(())
    }

    /// The payloads of those changes that have any.
    fn texts(&self, open_rows: &OpenRows) -> FxHashMap<RecordId, Texts> {
        let of_change = |change: &Change| {
            let request = change.call.as_ref().and_then(|call| call.request.as_deref());
            let end = change.end.as_ref().map(|(end, _)| end).filter(|end| end.reply.is_some());
            if request.is_none() && end.is_none() {
                return None;
            }
            let server = match &change.call {
                Some(call) => &call.server,
                None => &open_rows.get(&change.id)?.server,
            };
            let secrets = self.secrets_of(server);
            let arguments = request.map(|request| payload::arguments(request, &secrets));
            let ending = end.map(|end| Ending::of(end, &secrets)).unwrap_or_default();
            Some((change.id, Texts { arguments, ending }))
        };
        self.changes.iter().filter_map(of_change).collect()
    }

    fn write_rows(
        &self,
        connection: &Connection,
        texts: &FxHashMap<RecordId, Texts>,
        open_rows: &OpenRows,
    ) -> rusqlite::Result<Vec<(RecordId, OpenRow)>> {
        let (mut insert, mut update) = (connection.prepare(INSERT)?, connection.prepare(UPDATE)?);
        let (now, now_us) = (Instant::now(), micros_since_1970(SystemTime::now()));
        let (mut names_ids, mut opened, no_texts) = (HashMap::new(), Vec::new(), Texts::default());
        for Change { id, began_at, call, is_confirmed, end } in self.changes {
            let Texts { arguments, ending: Ending { error, result } } =
                texts.get(id).unwrap_or(&no_texts);
            let effect = call.as_ref().and_then(|call| call.effect).map(Keyword::word);
            let outcome = end.as_ref().map(|(end, _)| end.outcome.name());
            let took = end.as_ref().map(|(_, took)| micros(*took));
            if let Some(OpenRow { row_id, .. }) = open_rows.get(id) {
                let values =
                    params![effect, is_confirmed, outcome, took, arguments, error, result, row_id];
                // The row may have been pruned meanwhile.
                if update.execute(values)? == 1 {
                    continue;
                }
            }
            let Some(call) = call else { continue };
            let names = (&call.server, &call.tool, &call.client);
            let names_id = match names_ids.get(&names) {
                Some(names_id) => *names_id,
                None => *names_ids.entry(names).or_insert(self.names_id(connection, call)?),
            };
            let time = now_us - micros(now - *began_at);
            let row_id = insert.insert(params![
                time,
                names_id,
                self.writer,
                effect,
                is_confirmed,
                outcome,
                took,
                arguments,
                error,
                result
            ])?;
            if end.is_none() {
                opened.push((*id, OpenRow { row_id, server: call.server.clone() }));
            }
        }
        Ok(opened)
    }

    fn names_id(&self, connection: &Connection, call: &Call) -> rusqlite::Result<i64> {
        let secrets = self.secrets_of(&call.server);
        let [tool, client] =
            [&call.tool, &call.client].map(|it| secrets.excerpt(it, MAX_NAME_BYTES));
        let names = [&*call.server, &tool, &client];
        let find = "SELECT id FROM names WHERE server = ? AND tool = ? AND client = ?";
        if let Some(id) = connection.query_row(find, names, |row| row.get(0)).optional()? {
            return Ok(id);
        }
        connection.execute("INSERT INTO names (server, tool, client) VALUES (?, ?, ?)", names)?;
        Ok(connection.last_insert_rowid())
    }

    fn secrets_of(&self, server: &str) -> Arc<Secrets> {
        self.secrets.get(server).cloned().unwrap_or_default()
    }
}

#[derive(Default)]
struct Texts {
    arguments: Option<String>,
    ending: Ending,
}

pub fn micros(time: Duration) -> i64 {
    i64::try_from(time.as_micros()).unwrap_or(i64::MAX)
}

pub fn micros_since_1970(time: SystemTime) -> i64 {
    micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
