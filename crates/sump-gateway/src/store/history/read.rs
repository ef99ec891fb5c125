//! Reads the history. It needs no daemon, and delays no writer.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};
use serde::Serialize;
use serde_json::value::RawValue;

use super::batch::{micros, micros_since_1970};
use super::database::{self, FileId};
use super::error::HistoryError;
use super::writers;
use crate::store::home::Home;

/// The outcome of a call that has not ended.
pub const RUNNING: &str = "running";

/// The outcome of a call whose sump was killed. The call may have run.
pub const INTERRUPTED: &str = "interrupted";

/// Which calls to list. Each name may be a pattern with `*` and `?`.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Duration>,
    pub server: Option<String>,
    /// A tool's own name, or `SERVER.TOOL`.
    pub tool: Option<String>,
    pub client: Option<String>,
    pub failed: bool,
}

/// One call, as `sump history --json` prints it. The fields are stable.
#[derive(Debug, Serialize)]
pub struct Record {
    pub id: i64,
    /// When it arrived, in RFC 3339 and UTC.
    pub time: String,
    pub client: String,
    pub server: String,
    pub tool: String,
    /// JSON, or a string if cutting has left no JSON.
    pub arguments: Option<Box<RawValue>>,
    pub outcome: String,
    pub duration_ms: Option<f64>,
    pub effect: Option<String>,
    /// Whether a person said yes to it.
    pub confirmed: bool,
    pub error: Option<String>,
    /// Like `arguments`.
    pub result: Option<Box<RawValue>>,
}

impl Record {
    pub fn has_failed(&self) -> bool {
        !["result", "input_required", RUNNING].contains(&self.outcome.as_str())
    }
}

pub struct Reader {
    path: PathBuf,
    file_id: Option<FileId>,
    connection: Connection,
}

impl Reader {
    /// `None` if nothing has been recorded yet.
    pub fn open(home: &Home) -> Result<Option<Self>, HistoryError> {
        let path = home.history_file();
        if !path.try_exists()? {
            return Ok(None);
        }
        let (file_id, connection) = (FileId::of(&path), database::connect(&path)?);
        let has_tables = database::check_version(&connection)? > 0;
        Ok(has_tables.then_some(Self { path, file_id, connection }))
    }

    /// Whether the file has been deleted or set aside since it was opened.
    pub fn is_stale(&self) -> bool {
        FileId::of(&self.path) != self.file_id
    }

    /// The ids of the last `limit` calls that pass the filter, oldest first.
    pub fn last(&self, filter: &Filter, limit: usize) -> Result<Vec<i64>, HistoryError> {
        // SQLite walks the index backwards for each row of `names`, and leaves it after `limit` calls.
        let (condition, values) = self.condition(filter);
        let index = if filter.failed { "calls_without_result" } else { "calls_by_names" };
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let query = format!(
            "SELECT id FROM calls INDEXED BY {index} WHERE {condition}
             ORDER BY time_us DESC, id DESC LIMIT {limit}"
        );
        let mut ids = self.ids(&query, values)?;
        ids.reverse();
        Ok(ids)
    }

    /// The ids of the calls that pass the filter, from those after `after` up to `last`.
    pub fn between(
        &self,
        filter: &Filter,
        after: i64,
        last: i64,
    ) -> Result<Vec<i64>, HistoryError> {
        let (condition, values) = self.condition(filter);
        let query = format!(
            "SELECT id FROM calls NOT INDEXED WHERE id > {after} AND id <= {last} AND {condition}
             ORDER BY time_us, id"
        );
        self.ids(&query, values)
    }

    /// The ids up to `last` of the calls that pass the filter and have no end on record.
    pub fn unended(&self, filter: &Filter, last: i64) -> Result<Vec<i64>, HistoryError> {
        let (condition, values) = self.condition(filter);
        let query = format!(
            "SELECT id FROM calls INDEXED BY calls_without_result
             WHERE outcome IS NOT 'result' AND outcome IS NULL AND id <= {last} AND {condition}"
        );
        self.ids(&query, values)
    }

    /// The id of the call that was recorded last, or 0.
    pub fn last_id(&self) -> Result<i64, HistoryError> {
        Ok(self
            .connection
            .query_row("SELECT coalesce(max(id), 0) FROM calls", [], |it| it.get(0))?)
    }

    /// The calls with these ids, in the same order, without those that have been removed.
    pub fn get(&self, ids: &[i64]) -> Result<Vec<Record>, HistoryError> {
        let mut query = self.connection.prepare(
            "SELECT calls.id, time_us, client, server, tool, arguments, outcome, duration_us, effect,
                    confirmed, error, result, writer
             FROM calls JOIN names ON names.id = names_id WHERE calls.id = ?",
        )?;
        let mut records = Vec::with_capacity(ids.len());
        for id in ids {
            let mut read = |writer_may_live| {
                let found = query.query_map([id], |row| record(row, &self.path, writer_may_live));
                found?.next().transpose()
            };
            // A writer may end the call and exit between the reading of the row and that of its lock.
            match read(true)? {
                Some(record) if record.outcome == INTERRUPTED => records.extend(read(false)?),
                record => records.extend(record),
            }
        }
        Ok(records)
    }

    /// How many calls could not be recorded, over the life of the file.
    pub fn dropped(&self) -> Result<i64, HistoryError> {
        Ok(self.connection.query_row("SELECT dropped FROM state", [], |row| row.get(0))?)
    }

    fn ids(&self, query: &str, values: Vec<Value>) -> Result<Vec<i64>, HistoryError> {
        let mut query = self.connection.prepare(query)?;
        let ids = query.query_map(params_from_iter(values), |row| row.get(0))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }

    /// The SQL of a filter, and the values of its parameters.
    fn condition(&self, filter: &Filter) -> (String, Vec<Value>) {
        let mut condition = String::from(
            "names_id IN (SELECT id FROM names WHERE server GLOB ?1 AND client GLOB ?3
                 AND (tool GLOB ?2 OR (instr(?2, '.') AND server || '.' || tool GLOB ?2)))
             AND time_us >= ?4",
        );
        // To GLOB a bracket opens a set, and sump's patterns have none.
        let glob =
            |name: &Option<String>| name.as_deref().unwrap_or("*").replace('[', "[[]").into();
        let mut values = Vec::from([&filter.server, &filter.tool, &filter.client].map(glob));
        let now = micros_since_1970(SystemTime::now());
        values.push(filter.since.map_or(i64::MIN, |since| now - micros(since)).into());
        if filter.failed {
            let alive: Vec<_> = writers::alive(&self.path).iter().map(u32::to_string).collect();
            condition += &format!(
                " AND outcome IS NOT 'result' AND outcome IS NOT 'input_required'
                  AND (outcome IS NOT NULL OR writer NOT IN ({}))",
                alive.join(",")
            );
        }
        (condition, values)
    }
}

/// The corrupt files that were set aside.
pub fn files_set_aside(home: &Home) -> Vec<PathBuf> {
    database::files_set_aside(&home.history_file())
}

fn record(row: &Row<'_>, path: &Path, writer_may_live: bool) -> rusqlite::Result<Record> {
    // Formatting panics past the year 9999, which a damaged row could name.
    let micros = row.get::<_, i64>(1)?.clamp(0, 253_402_300_799_000_000);
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(micros as u64);
    let outcome = match row.get(6)? {
        Some(outcome) => outcome,
        None if writer_may_live && writers::is_alive(path, row.get(12)?) => RUNNING.into(),
        None => INTERRUPTED.into(),
    };
    Ok(Record {
        id: row.get(0)?,
        time: humantime::format_rfc3339_millis(time).to_string(),
        client: row.get(2)?,
        server: row.get(3)?,
        tool: row.get(4)?,
        arguments: json(row.get(5)?),
        outcome,
        duration_ms: row.get::<_, Option<i64>>(7)?.map(|micros| micros as f64 / 1000.0),
        effect: row.get(8)?,
        confirmed: row.get(9)?,
        error: row.get(10)?,
        result: json(row.get(11)?),
    })
}

fn json(text: Option<String>) -> Option<Box<RawValue>> {
    let text = text?;
    serde_json::from_str(&text).or_else(|_| serde_json::value::to_raw_value(&text)).ok()
}
