//! The daemon's HTTP under wrk, beside the three common gateways, each in its fastest mode.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::bench::{Bench, ECHO};
use super::figure::{Figure, Target, Unit};
use crate::sandbox::{BENCH, Running, Sandbox, WITH_HTTP, output, server_table};
use crate::wait::wait_until;
use crate::web::{MCP_HEADERS, Site, stateless_meta};

/// What wrk needs to load one gateway.
struct Endpoint {
    site: Site,
    path: &'static str,
    body: String,
}

fn body(meta: Option<serde_json::Value>) -> String {
    let mut params = json!({"name": "echo", "arguments": {"text": "call ID"}});
    meta.into_iter().for_each(|meta| params["_meta"] = meta);
    format!(r#"{{"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{params}}}"#)
}

impl Endpoint {
    fn session(site: Site, path: &'static str) -> Result<Self> {
        Ok(Self { site: site.open(path)?, path, body: body(None) })
    }

    /// A session lasts for all turns, so each turn has ids of its own.
    fn rate(&self, seconds: u32, turn: u64) -> Result<f64> {
        let mut wrk = Command::new("wrk");
        wrk.args([
            "--threads=1",
            "--connections=32",
            &format!("--duration={seconds}s"),
            "--script",
        ]);
        wrk.arg(Path::new(BENCH).join("src/measure/calls.lua"));
        wrk.args([&format!("http://{}{}", self.site.address, self.path), "--", &self.body]);
        wrk.args(MCP_HEADERS).args(&self.site.headers);
        let said = output(wrk.env("FIRST_ID", (turn * 10_000_000).to_string()))?;
        let counts = said.lines().last().and_then(|line| line.split_once('\t'));
        let (rate, wrong) = counts.with_context(|| format!("wrk said {said}"))?;
        ensure!(wrong == "0", "{wrong} replies from {} were wrong", self.site.address);
        // The calls that wrk left behind would take from the next gateway's turn.
        std::thread::sleep(std::time::Duration::from_millis(200));
        Ok(rate.parse()?)
    }
}

/// Starts a gateway on a free port of loopback. In `words`, SERVER stands for the server's command.
fn start_peer(sandbox: &Sandbox, words: &str, path: &'static str) -> Result<(Running, Endpoint)> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let words = words.replace("PORT", &address.port().to_string());
    let mut words = words.split(' ').map(|word| if word == "SERVER" { ECHO } else { word });
    let mut command = sandbox.program(words.next().unwrap_or_default());
    // supergateway exits when its stdin ends.
    let process = Running::start(command.args(words).stdin(Stdio::piped()).stdout(Stdio::null()))?;
    let site = Site { address, headers: Vec::new() };
    wait_until("a gateway listens", || site.dial().ok()).with_context(|| format!("{command:?}"))?;
    Ok((process, Endpoint::session(site, path)?))
}

pub fn calls(bench: &Bench) -> Result<Vec<Figure>> {
    let (sandbox, peers) = (bench.sandbox()?, Path::new(BENCH).join("peers"));
    output(&mut Command::new(peers.join("install")))?;
    std::os::unix::fs::symlink(peers, sandbox.path("peers"))?;
    let (node, python) = ("peers/installed/node_modules/.bin", "peers/installed/venv/bin");
    let listen = "--host 127.0.0.1 --port PORT";
    let npm = format!("node {node}/mcp-proxy {listen} --server stream --no-eventStore -- {ECHO}");
    let pypi = format!("{python}/mcp-proxy {listen} --log-level ERROR -- {ECHO}");
    let supergateway = format!(
        "node --require ./peers/loopback.cjs {node}/supergateway --port PORT --stdio SERVER \
         --outputTransport streamableHttp --stateful --logLevel none"
    );
    let (_npm, npm) = start_peer(&sandbox, &npm, "/mcp")?;
    let (_pypi, pypi) = start_peer(&sandbox, &format!("./{pypi}"), "/mcp/")?;
    let (_supergateway, supergateway) = start_peer(&sandbox, &supergateway, "/mcp")?;

    let (daemon, path) =
        (sandbox.serve(&(WITH_HTTP.to_owned() + &server_table("echo", ECHO)))?, "/mcp/echo");
    let session = Endpoint::session(daemon.site()?, path)?;
    let stateless =
        Endpoint { site: daemon.site()?.stateless(), path, body: body(Some(stateless_meta())) };

    let (endpoints, mut turn) = ([session, stateless, npm, pypi, supergateway], 0);
    let mut rate = |endpoint: &Endpoint| {
        turn += 1;
        Ok([endpoint.rate(if bench.quick { 1 } else { 2 }, turn)?])
    };
    // Node compiles as it goes, so the first turn is not counted.
    endpoints.iter().try_for_each(|endpoint| rate(endpoint).map(drop))?;
    let [[session], [stateless], [npm], [pypi], [supergateway]] =
        bench.medians(1, endpoints, rate)?;

    let figure = |what, ours| Figure::new(what, Unit::CallsASecond, ours);
    let in_session = || figure("HTTP, calls in a session", session);
    let fastest = npm.max(pypi).max(supergateway);
    let judged =
        |it: Figure| it.beside("the fastest gateway", fastest).target(Target::AtLeast(25.0));
    Ok(vec![
        judged(figure("HTTP, stateless calls", stateless)),
        judged(in_session()),
        in_session().beside("npm `mcp-proxy`", npm),
        in_session().beside("`supergateway`", supergateway),
        in_session().beside("PyPI `mcp-proxy`", pypi),
    ])
}
