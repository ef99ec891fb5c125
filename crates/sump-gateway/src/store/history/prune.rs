//! Keeps the history within its age and its size.
//!
//! Each statement deletes little, so that no other writer waits long for the lock.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, params};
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

/// Whether pruning has more to do. It stops early when a batch waits.
#[derive(PartialEq, Eq)]
pub enum Pruned {
    All,
    Some,
}

/// Removes the calls that are older than `keep`.
pub fn by_age(
    connection: &Connection,
    keep: Duration,
    must_yield: &dyn Fn() -> bool,
) -> rusqlite::Result<Pruned> {
    let delete = "
        DELETE FROM calls WHERE id IN (
            SELECT id FROM calls WHERE names_id IN (SELECT id FROM names) AND time_us < ? LIMIT ?
        )";
    let oldest = micros_since_1970(SystemTime::now()) - micros(keep);
    loop {
        match connection.execute(delete, [oldest, MAX_ROWS_AT_ONCE])? {
            0 => return Ok(Pruned::All),
            _ => release_space(connection)?,
        }
        if must_yield() {
            return Ok(Pruned::Some);
        }
    }
}

/// Makes room once the file is nearly `max_bytes` large. The rest is left to SQLite's log.
pub fn by_size(
    connection: &Connection,
    max_bytes: usize,
    must_yield: &dyn Fn() -> bool,
) -> rusqlite::Result<Pruned> {
    let sixteenth = max_bytes as i64 / 16;
    let log_bytes = sixteenth.min(4 << 20);
    connection.pragma_update(None, "journal_size_limit", log_bytes)?;
    connection.pragma_update(None, "wal_autocheckpoint", (log_bytes / 4096).max(1))?;
    if file_bytes(connection)? <= 14 * sixteenth {
        return Ok(Pruned::All);
    }
    // Even rows with the largest payloads then free no more than a part of a small file at once.
    let rows_at_once = (sixteenth / 4096).clamp(1, MAX_ROWS_AT_ONCE);
    for condition in LEAST_VALUED_FIRST {
        // The search goes on from the last id, so that what stays is passed over only once.
        let find = format!(
            "SELECT max(id) FROM (SELECT id FROM calls WHERE id > ? AND {condition} ORDER BY id LIMIT ?)"
        );
        let delete = format!("DELETE FROM calls WHERE id > ? AND id <= ? AND {condition}");
        let mut after = 0_i64;
        while let Some(last) = connection.query_row(&find, [after, rows_at_once], |it| it.get(0))? {
            connection.execute(&delete, params![after, last])?;
            after = last;
            release_space(connection)?;
            if file_bytes(connection)? <= 13 * sixteenth {
                return Ok(Pruned::All);
            }
            if must_yield() {
                return Ok(Pruned::Some);
            }
        }
    }
    Ok(Pruned::All)
}

fn release_space(connection: &Connection) -> rusqlite::Result<()> {
    let unused =
        "DELETE FROM names WHERE NOT EXISTS (SELECT 1 FROM calls WHERE names_id = names.id)";
    connection.execute(unused, [])?;
    // It frees one page for each row that is read from it.
    connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))
}

fn file_bytes(connection: &Connection) -> rusqlite::Result<i64> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(pragma("page_count")? * pragma("page_size")?)
}
