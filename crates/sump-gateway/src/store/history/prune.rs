//! Keeps the history within its age and its size.
//!
//! Each statement deletes little, so that no other writer waits long for the lock.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, Params};
use sump_core::config::HistoryConfig;

use super::batch::{micros, micros_since_1970};

const MAX_ROWS_AT_ONCE: i64 = 2000;

/// What is removed from a full file, in this order, and the oldest of each first.
const LEAST_VALUED_FIRST: [&str; 3] = ["effect = 'read' AND NOT confirmed", "NOT confirmed", "1"];

/// Stores the daemon's bounds, for every `wrap` to follow.
pub fn store_bounds(connection: &Connection, bounds: HistoryConfig) -> rusqlite::Result<()> {
    let values = [bounds.max_bytes as i64, micros(bounds.keep) / 1000];
    connection.execute("UPDATE state SET max_bytes = ?, keep_ms = ?", values).map(drop)
}

pub fn stored_bounds(connection: &Connection) -> rusqlite::Result<HistoryConfig> {
    connection.query_row("SELECT max_bytes, keep_ms FROM state", [], |row| {
        let stored: Option<(i64, i64)> = Option::zip(row.get(0)?, row.get(1)?);
        Ok(stored.map_or_else(HistoryConfig::default, |(max_bytes, keep_ms)| HistoryConfig {
            max_bytes: max_bytes as usize,
            keep: Duration::from_millis(keep_ms as u64),
        }))
    })
}

/// Whether pruning has more to do.
#[derive(PartialEq, Eq)]
pub enum Pruned {
    All,
    Some,
}

/// What waits for the pruning to pause.
#[derive(PartialEq, Eq)]
pub enum Waiting {
    Nothing,
    /// These may wait while the file is past its size, or a flood of them would make it grow.
    Records,
    ConfirmedCall,
}

/// For each of [`LEAST_VALUED_FIRST`], the id up to which no such call is left. The search goes on
/// from there, so the calls that stay are passed over only once.
pub type SearchedTo = [i64; LEAST_VALUED_FIRST.len()];

/// Removes the calls that are older than `keep`.
pub fn by_age(
    connection: &Connection,
    keep: Duration,
    waiting: &dyn Fn() -> Waiting,
) -> rusqlite::Result<Pruned> {
    let too_old = "id IN (
        SELECT id FROM calls WHERE names_id IN (SELECT id FROM names) AND time_us < ? LIMIT ?
    )";
    let oldest = micros_since_1970(SystemTime::now()) - micros(keep);
    while delete(connection, too_old, [oldest, MAX_ROWS_AT_ONCE])? == MAX_ROWS_AT_ONCE {
        if waiting() != Waiting::Nothing {
            return Ok(Pruned::Some);
        }
    }
    Ok(Pruned::All)
}

/// Makes room once the file is nearly `max_bytes` large. The rest is left to SQLite's log.
pub fn by_size(
    connection: &Connection,
    max_bytes: usize,
    searched_to: &mut SearchedTo,
    waiting: &dyn Fn() -> Waiting,
) -> rusqlite::Result<Pruned> {
    let sixteenth = max_bytes as i64 / 16;
    let (low_mark, high_mark) = (13 * sixteenth, 14 * sixteenth);
    let log_bytes = sixteenth.min(4 << 20);
    connection.pragma_update(None, "journal_size_limit", log_bytes)?;
    connection.pragma_update(None, "wal_autocheckpoint", (log_bytes / 4096).max(1))?;
    let mut bytes = file_bytes(connection)?;
    if bytes <= high_mark {
        return Ok(Pruned::All);
    }
    let newest: i64 =
        connection.query_row("SELECT coalesce(max(id), 0) FROM calls", [], |it| it.get(0))?;
    for (condition, after) in LEAST_VALUED_FIRST.iter().zip(searched_to) {
        let find = format!(
            "SELECT max(id) FROM (SELECT id FROM calls WHERE id > ? AND {condition} ORDER BY id LIMIT ?)"
        );
        while *after < newest {
            // Even rows with the largest payloads then free little more than is needed.
            let rows = ((bytes - low_mark) / 8192).clamp(8, MAX_ROWS_AT_ONCE);
            let last: Option<i64> = connection.query_row(&find, [*after, rows], |it| it.get(0))?;
            if let Some(last) = last {
                delete(connection, &format!("id > ? AND id <= ? AND {condition}"), [*after, last])?;
            }
            *after = last.unwrap_or(newest);
            bytes = file_bytes(connection)?;
            match waiting() {
                _ if bytes <= low_mark => return Ok(Pruned::All),
                Waiting::ConfirmedCall => return Ok(Pruned::Some),
                Waiting::Records if bytes <= high_mark => return Ok(Pruned::Some),
                Waiting::Records | Waiting::Nothing => {}
            }
        }
    }
    Ok(Pruned::All)
}

/// Deletes calls and the names that only they had, gives their space back, and counts them.
fn delete(connection: &Connection, condition: &str, values: impl Params) -> rusqlite::Result<i64> {
    let mut calls =
        connection.prepare(&format!("DELETE FROM calls WHERE {condition} RETURNING names_id"))?;
    let names_ids: Vec<i64> =
        calls.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?;
    if !names_ids.is_empty() {
        let list: BTreeSet<String> = names_ids.iter().map(i64::to_string).collect();
        let unused = format!(
            "DELETE FROM names
             WHERE id IN ({}) AND NOT EXISTS (SELECT 1 FROM calls WHERE names_id = names.id)",
            Vec::from_iter(list).join(",")
        );
        connection.execute(&unused, [])?;
        // It frees one page for each row that is read from it.
        connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    }
    Ok(names_ids.len() as i64)
}

fn file_bytes(connection: &Connection) -> rusqlite::Result<i64> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(pragma("page_count")? * pragma("page_size")?)
}
