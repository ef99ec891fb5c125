//! `/metrics`, in the text format of Prometheus. Every label's values come from the config or from
//! a fixed list, so no client can make them grow.

use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use sump_client::State as ServerState;

use super::state::Front;
use sump_core::overview::{Overview, ServerStatus};
use sump_core::tally::{Histogram, Tally};

type Reading = fn(&ServerStatus) -> u64;

const OF_SERVERS: [(&str, &str, Reading); 8] = [
    ("server_ready", "Whether a process runs and takes calls.", |it| {
        (it.state == ServerState::Ready).into()
    }),
    ("server_memory_bytes", "Resident memory of its processes.", |it| it.memory_bytes.unwrap_or(0)),
    ("calls_in_flight", "Calls at the server.", |it| it.in_flight as u64),
    ("calls_queued", "Calls that wait for a slot, a lane or a start.", |it| it.queued as u64),
    ("calls_cached_total", "Calls that got the result of an equal call.", |it| it.cached),
    ("restarts_total", "Processes started in place of another.", |it| it.restarts),
    ("log_bytes_total", "Bytes that the server logged.", |it| it.log_bytes),
    ("log_dropped_lines_total", "Log lines that were not stored.", |it| it.log_dropped_lines),
];

pub async fn serve(State(front): State<Arc<Front>>) -> Response {
    let overview = front.daemon.status().await;
    let tallies = front.daemon.tallies();
    let mut page = Page::default();
    page.daemon(&overview, &tallies);
    page.gauge(
        "http_sessions",
        "Open sessions of the handshake era.",
        front.sessions.count().await,
    );
    page.gauge(
        "http_parked_calls",
        "Stateless calls that wait for input.",
        front.parked.count().await,
    );
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0).into_response()
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn daemon(&mut self, overview: &Overview, tallies: &[(String, Tally)]) {
        self.gauge("connections", "Open connections.", overview.connections);
        self.gauge("max_connections", "Their limit.", overview.max_connections.unwrap_or(0));
        let is_broken = u8::from(overview.config_error.is_some());
        self.gauge("config_error", "Whether the config's last edit was refused.", is_broken);
        for (name, help, reading) in OF_SERVERS {
            self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
            // Wrapped servers come and go under any name, and are not this daemon's.
            for server in overview.servers.iter().filter(|server| server.wrap_pid.is_none()) {
                self.sample(name, &[("server", &server.name)], reading(server));
            }
        }
        self.family("calls_pending", "gauge", "Calls that wait for a person's yes.");
        for (server, _) in tallies {
            let pending = overview.pending.iter().filter(|call| call.server == *server);
            self.sample("calls_pending", &[("server", server)], pending.count());
        }
        self.family("history_dropped_total", "counter", "Calls that could not be recorded.");
        self.sample("history_dropped_total", &[], overview.history_dropped);
        self.family("lane_queued", "gauge", "Calls that wait for the lane.");
        for lane in &overview.lanes {
            self.sample("lane_queued", &[("lane", &lane.name)], lane.queued);
        }
        self.family("calls_total", "counter", "Calls that have ended.");
        for (server, tally) in tallies {
            // Each is there from the start, or `increase()` would miss its first call.
            for (outcome, count) in tally.every_outcome() {
                self.sample("calls_total", &[("server", server), ("outcome", outcome)], count);
            }
        }
        self.family("call_seconds", "histogram", "From leaving the queue to the answer.");
        tallies.iter().for_each(|(server, it)| self.histogram("call_seconds", server, &it.latency));
        self.family("queue_wait_seconds", "histogram", "Time in the queue.");
        for (server, tally) in tallies {
            self.histogram("queue_wait_seconds", server, &tally.queue_wait);
        }
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP sump_{name} {help}\n# TYPE sump_{name} {kind}");
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample(name, &[], value);
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs: Vec<_> =
            labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escape(text))).collect();
        let labels =
            if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(self.0, "sump_{name}{labels} {value}");
    }

    /// The bounds are powers of four of microseconds, at which the histogram's counts are exact.
    fn histogram(&mut self, name: &str, server: &str, times: &Histogram) {
        let bucket = format!("{name}_bucket");
        for bound in (4..=15).map(|power| Duration::from_micros(4u64.pow(power))) {
            let below = times.cumulative().take_while(|(own, _)| *own <= bound).last();
            let le = (bound.as_micros() as f64 / 1e6).to_string();
            self.sample(&bucket, &[("server", server), ("le", &le)], below.map_or(0, |it| it.1));
        }
        self.sample(&bucket, &[("server", server), ("le", "+Inf")], times.count);
        self.sample(&format!("{name}_sum"), &[("server", server)], times.sum.as_secs_f64());
        self.sample(&format!("{name}_count"), &[("server", server)], times.count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_count_exactly_the_times_below_their_bounds() {
        let mut times = Histogram::default();
        [255, 257, 1023, 5000].map(Duration::from_micros).into_iter().for_each(|t| times.record(t));
        let mut page = Page::default();
        page.histogram("t", "a\"b", &times);
        assert!(page.0.starts_with("sump_t_bucket{server=\"a\\\"b\",le=\"0.000256\"} 1\n"));
        let counts: Vec<_> = page.0.lines().filter_map(|line| line.rsplit(' ').next()).collect();
        assert_eq!(counts[..5], ["1", "3", "3", "4", "4"]);
    }
}
