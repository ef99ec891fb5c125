//! `GET /api/trends`: each server's calls in each minute of the last hour, so that a page has its
//! plots as soon as it opens.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Extension, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use sump_core::overview::{Overview, ServerStatus};
use tokio::sync::Mutex;

use crate::daemon::Daemon;
use crate::front::http::reply;
use crate::front::http::state::Front;

const PERIOD: Duration = Duration::from_secs(60);
const WINDOW_MS: u64 = 60 * 60 * 1000;

#[derive(Clone, Default)]
pub struct Trends(Arc<Mutex<Table>>);

/// Times are the daemon's uptime in milliseconds.
#[derive(Clone, Default, Serialize)]
struct Table {
    /// When the last reading was taken.
    at: u64,
    /// By the server's name, which for a wrapped server is followed by `@` and the wrap's pid.
    servers: BTreeMap<String, Trend>,
}

#[derive(Clone, Default, Serialize)]
struct Trend {
    #[serde(skip)]
    totals: Counts,
    /// Only those in which a call ended.
    intervals: VecDeque<Interval>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    calls: u64,
    failed: u64,
    /// The calls that the server itself answered, and how long those took together.
    answered: u64,
    millis: f64,
}

#[derive(Clone, Serialize)]
struct Interval {
    from: u64,
    to: u64,
    #[serde(flatten)]
    counts: Counts,
}

impl Counts {
    fn of(server: &ServerStatus) -> Self {
        let ended_in = |outcome: &str| server.outcomes.get(outcome).copied().unwrap_or(0);
        let calls = server.outcomes.values().sum::<u64>();
        Self {
            calls,
            failed: calls - ended_in("result") - ended_in("cancelled"),
            answered: ended_in("result") + ended_in("error"),
            millis: server.latency_sum_ms,
        }
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(earlier.calls),
            failed: self.failed.saturating_sub(earlier.failed),
            answered: self.answered.saturating_sub(earlier.answered),
            millis: (self.millis - earlier.millis).max(0.0),
        }
    }
}

impl Table {
    /// Ends an interval at this reading. Servers that it does not have are forgotten.
    fn add(&mut self, overview: &Overview) {
        let (from, to) = (self.at, overview.uptime_ms.unwrap_or_default());
        let mut before = std::mem::take(&mut self.servers);
        for server in &overview.servers {
            let pid = server.wrap_pid.map(|pid| format!("@{pid}")).unwrap_or_default();
            let (key, totals) = (format!("{}{pid}", server.name), Counts::of(server));
            let mut trend = before.remove(&key).unwrap_or_else(|| {
                // A wrap that is older than the interval made its calls at unknown times.
                let is_older = server.uptime_ms.is_some_and(|up| up > to.saturating_sub(from));
                let totals = if is_older { totals } else { Counts::default() };
                Trend { totals, intervals: VecDeque::new() }
            });
            let counts = totals.since(std::mem::replace(&mut trend.totals, totals));
            trend.intervals.retain(|interval| interval.to + WINDOW_MS > to);
            if counts.calls > 0 {
                trend.intervals.push_back(Interval { from, to, counts });
            }
            self.servers.insert(key, trend);
        }
        self.at = to;
    }
}

impl Trends {
    /// Takes a reading each minute, for as long as the daemon runs.
    pub fn start(daemon: Daemon) -> Self {
        let trends = Self::default();
        let table = trends.0.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(PERIOD).await;
                let overview = daemon.status().await;
                table.lock().await.add(&overview);
            }
        });
        trends
    }
}

pub async fn serve(
    State(front): State<Arc<Front>>,
    Extension(trends): Extension<Trends>,
) -> Response {
    let overview = front.daemon.status().await;
    let mut table = trends.0.lock().await.clone();
    // The minute that has begun is added to the copy alone.
    table.add(&overview);
    reply::json(StatusCode::OK, serde_json::json!(table).to_string())
}

#[cfg(test)]
mod tests {
    use sump_core::tally::Tally;

    use super::*;

    #[test]
    fn only_the_busy_minutes_of_the_last_hour_are_kept() {
        let mut table = Table::default();
        for minute in 1..=100_u64 {
            let mut server = ServerStatus::new("a", &Tally::default());
            server.outcomes.insert("result".into(), minute / 2 * 5);
            let uptime_ms = Some(minute * 60_000);
            table.add(&Overview { uptime_ms, servers: vec![server], ..Overview::default() });
        }
        let intervals = &table.servers["a"].intervals;
        assert_eq!((intervals.len(), intervals[0].to), (30, 42 * 60_000));
        assert!(intervals.iter().all(|it| it.counts.calls == 5 && it.to - it.from == 60_000));
    }
}
