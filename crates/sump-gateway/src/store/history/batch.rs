//! Writes one batch of changes in one transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, OptionalExtension, ToSql, TransactionBehavior, params_from_iter};
use rustc_hash::FxHashMap;
use sump_core::history::{Call, RecordId};
use sump_core::policy::Keyword;
use sump_wire::secrets::Secrets;

use super::database::check_version;
use super::error::HistoryError;
use super::payload::{self, Ending};
use super::queue::Change;

const MAX_NAME_BYTES: usize = 200;

/// Much of a statement's time goes to opening the table and its indexes, so one inserts many rows.
const ROWS_PER_INSERT: usize = 32;

/// A failure rolls the whole batch back, and `OR FAIL` spares SQLite a journal for each statement.
const INSERT: &str = "
    INSERT OR FAIL INTO calls (
        time_us, names_id, writer, effect, confirmed, outcome, duration_us, arguments, error, result
    ) VALUES ";
const ROW: &str = "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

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
        let (mut update, no_texts) = (connection.prepare(UPDATE)?, Texts::default());
        let (now, now_us) = (Instant::now(), micros_since_1970(SystemTime::now()));
        let (mut names_ids, mut new_rows) = (HashMap::new(), Vec::new());
        for change in self.changes {
            let values = Values::of(change, texts.get(&change.id).unwrap_or(&no_texts));
            // The row may have been pruned meanwhile.
            if let Some(OpenRow { row_id, .. }) = open_rows.get(&change.id)
                && update
                    .execute(params_from_iter(values.all().into_iter().chain([row_id as _])))?
                    == 1
            {
                continue;
            }
            let Some(call) = &change.call else { continue };
            let names = (&call.server, &call.tool, &call.client);
            let names_id = match names_ids.get(&names) {
                Some(names_id) => *names_id,
                None => *names_ids.entry(names).or_insert(self.names_id(connection, call)?),
            };
            let time_us = now_us - micros(now - change.began_at);
            new_rows.push(NewRow { call, time_us, names_id, values });
        }
        let (many, rest) = new_rows.split_at(new_rows.len() / ROWS_PER_INSERT * ROWS_PER_INSERT);
        let mut opened = self.insert(connection, many, ROWS_PER_INSERT)?;
        opened.extend(self.insert(connection, rest, 1)?);
        Ok(opened)
    }

    /// Inserts the rows, `at_once` to a statement. Gives those whose calls have not ended.
    fn insert(
        &self,
        connection: &Connection,
        rows: &[NewRow],
        at_once: usize,
    ) -> rusqlite::Result<Vec<(RecordId, OpenRow)>> {
        let mut opened = Vec::new();
        if rows.is_empty() {
            return Ok(opened);
        }
        let mut insert = connection.prepare(&[INSERT, &vec![ROW; at_once].join(",")].concat())?;
        for rows in rows.chunks(at_once) {
            let values = rows.iter().flat_map(|row| {
                let fixed: [&dyn ToSql; 3] = [&row.time_us, &row.names_id, &self.writer];
                fixed.into_iter().chain(row.values.all())
            });
            insert.execute(params_from_iter(values))?;
            // The rows of one statement get ids that follow each other.
            let first_id = connection.last_insert_rowid() + 1 - rows.len() as i64;
            let open = rows.iter().zip(first_id..).filter(|(row, _)| row.values.outcome.is_none());
            opened.extend(open.map(|(NewRow { call, .. }, row_id)| {
                (call.id, OpenRow { row_id, server: call.server.clone() })
            }));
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

/// What a change says of its call, in the order of the statements.
struct Values<'a> {
    effect: Option<&'static str>,
    is_confirmed: bool,
    outcome: Option<&'static str>,
    duration_us: Option<i64>,
    texts: &'a Texts,
}

impl<'a> Values<'a> {
    fn of(Change { call, is_confirmed, end, .. }: &Change, texts: &'a Texts) -> Self {
        Self {
            effect: call.as_ref().and_then(|call| call.effect).map(Keyword::word),
            is_confirmed: *is_confirmed,
            outcome: end.as_ref().map(|(end, _)| end.outcome.name()),
            duration_us: end.as_ref().map(|(_, took)| micros(*took)),
            texts,
        }
    }

    fn all(&self) -> [&dyn ToSql; 7] {
        let Self { effect, is_confirmed, outcome, duration_us, texts } = self;
        let Texts { arguments, ending: Ending { error, result } } = texts;
        [effect, is_confirmed, outcome, duration_us, arguments, error, result]
    }
}

struct NewRow<'a> {
    call: &'a Call,
    time_us: i64,
    names_id: i64,
    values: Values<'a>,
}

pub fn micros(time: Duration) -> i64 {
    i64::try_from(time.as_micros()).unwrap_or(i64::MAX)
}

pub fn micros_since_1970(time: SystemTime) -> i64 {
    micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
