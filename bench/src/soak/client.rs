//! The load: a client on one of the fronts, which calls one server in bursts.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::ledger::Ledger;
use crate::line::{LineClient, request};
use crate::sandbox::Daemon;
use crate::wait::STEP_TIMEOUT;
use crate::web::{Site, stateless_meta};

const FLOOD_BYTES: u64 = 4 << 20;
/// A connection to the daemon lasts this many bursts, or fewer.
const MOST_BURSTS: u32 = 200;

pub enum Front {
    /// The stdio of `wrap` or `connect`, which lasts for the whole soak.
    Stdio(LineClient),
    Socket,
    /// The socket with no `sump/attach`, where tools are named `SERVER__TOOL`.
    SocketOfAll,
    HttpSession,
    HttpStateless,
}

pub struct Caller {
    pub ledger: Ledger,
    pub random: Rng,
    pub floods: u64,
}

/// Calls go on until the time `until`, whatever comes of them, and after that until one gets a result.
struct RoundEnd {
    until: Instant,
    results_by_then: Option<u64>,
}

impl RoundEnd {
    fn goes_on(&mut self, ledger: &Ledger) -> Result<bool> {
        if Instant::now() < self.until {
            return Ok(true);
        }
        ensure!(self.until.elapsed() < STEP_TIMEOUT, "{} does not serve again", ledger.server);
        Ok(*self.results_by_then.get_or_insert(ledger.results()) == ledger.results())
    }
}

impl Caller {
    pub fn work(&mut self, front: &mut Front, daemon: &Daemon, until: Instant) -> Result<()> {
        let (mut end, server) =
            (RoundEnd { until, results_by_then: None }, self.ledger.server.clone());
        let path = format!("/mcp/{server}");
        while end.goes_on(&self.ledger)? {
            let end = &mut end;
            match front {
                Front::Stdio(line) => self.talk(line, "echo", end),
                Front::Socket => self.talk_and_hang_up(daemon.open(Some(&server))?, "echo", end),
                Front::SocketOfAll => {
                    self.talk_and_hang_up(daemon.open(None)?, &format!("{server}__echo"), end)
                }
                Front::HttpSession => {
                    let site = daemon.site()?.open(&path)?;
                    self.post(&site, &path, None, end)?;
                    site.dial()?.fetch(&format!("DELETE {path}"), "").map(drop)
                }
                Front::HttpStateless => {
                    self.post(&daemon.site()?.stateless(), &path, Some(stateless_meta()), end)
                }
            }?;
        }
        Ok(())
    }

    /// Most calls are small. Some do not fit in a pipe, and some make the server flood its log.
    fn call(&mut self, tool: &str) -> Value {
        let padding = if self.random.u8(..200) == 0 { self.random.usize(..200_000) } else { 0 };
        // The first call floods, so that the log's buffers are full-grown by the first measurement.
        let floods = self.floods == 0 || self.random.u16(..500) == 0;
        self.floods += u64::from(floods);
        let (id, text) = self.ledger.begin(padding);
        let arguments = json!({
            "text": text,
            "padding": " ".repeat(padding),
            "work_ms": self.random.u64(..4),
            "log_bytes": if floods { FLOOD_BYTES } else { 1 },
        });
        request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
    }

    fn burst(&mut self, tool: &str) -> String {
        (0..self.random.u8(1..=8)).map(|_| format!("{}\n", self.call(tool))).collect()
    }

    fn rest(&mut self) -> Duration {
        Duration::from_millis(self.random.u64(..100))
    }

    fn talk(&mut self, line: &mut LineClient, tool: &str, end: &mut RoundEnd) -> Result<()> {
        for _ in 0..self.random.u32(1..MOST_BURSTS) {
            if !end.goes_on(&self.ledger)? {
                break;
            }
            line.send(self.burst(tool).as_bytes())?;
            let deadline = Instant::now() + STEP_TIMEOUT;
            while self.ledger.waiting > 0 {
                match line.response(deadline)? {
                    Some(reply) => self.ledger.answer(&reply),
                    None => self.ledger.give_up(Some("no reply within a minute")),
                }
            }
            // It listens as it rests, since a second answer may come at any time.
            let rested = Instant::now() + self.rest();
            while let Some(reply) = line.response(rested)? {
                self.ledger.answer(&reply);
            }
        }
        Ok(())
    }

    /// Talks, and then hangs up with calls in flight.
    fn talk_and_hang_up(
        &mut self,
        mut line: LineClient,
        tool: &str,
        end: &mut RoundEnd,
    ) -> Result<()> {
        self.talk(&mut line, tool, end)?;
        line.send(self.burst(tool).as_bytes())?;
        self.ledger.give_up(None);
        Ok(())
    }

    fn post(
        &mut self,
        site: &Site,
        path: &str,
        meta: Option<Value>,
        end: &mut RoundEnd,
    ) -> Result<()> {
        let (mut connection, target) = (site.dial()?, format!("POST {path}"));
        let body = |caller: &mut Self| {
            let mut call = caller.call("echo");
            meta.iter().for_each(|meta| call["params"]["_meta"] = meta.clone());
            call.to_string()
        };
        for _ in 0..self.random.u32(1..MOST_BURSTS) {
            if !end.goes_on(&self.ledger)? {
                break;
            }
            let messages = connection.fetch(&target, &body(self))?.messages()?;
            let replies = messages.iter().filter(|message| message["method"].is_null());
            replies.for_each(|reply| self.ledger.answer(reply));
            self.ledger.give_up(Some("its response holds no reply"));
            sleep(self.rest() / 4);
        }
        connection.send(&target, &body(self))?;
        self.ledger.give_up(None);
        Ok(())
    }
}
