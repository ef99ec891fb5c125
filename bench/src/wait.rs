//! How long any one step may take.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// No healthy step takes this long, even on a machine that is busy with other work.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(60);

pub fn wait_until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < STEP_TIMEOUT {
        match check() {
            Some(found) => return Ok(found),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    bail!("gave up waiting until {what}")
}
