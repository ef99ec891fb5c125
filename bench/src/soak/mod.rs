//! The soak: rounds of faults under load, each followed by a pause in which its usage is measured.

mod chaos;
mod client;
mod ledger;
mod neighbours;
mod verdict;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fastrand::Rng;

use crate::sandbox::{Daemon, Running, Sandbox, WITH_HTTP, server_table};
use crate::usage::Usage;
use chaos::Signals;
use client::{Caller, Front};
use ledger::Ledger;

#[derive(clap::Args)]
pub struct Args {
    /// How long the faults go on, in all
    #[arg(long, default_value = "20m", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Seeds the calls and the faults, though not the kernel's scheduling [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

const ROUND: Duration = Duration::from_secs(60);
/// Longer than `stop_timeout`, for which an abandoned call keeps its place.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const LOOKS: usize = 5;
const LOOK_PERIOD: Duration = Duration::from_millis(100);

/// Short enough that each of them passes many times in a soak.
const LIMITS: [(&str, &str); 7] = [
    ("start_timeout", "3s"),
    ("queue_timeout", "2s"),
    ("write_timeout", "1s"),
    ("timeout", "1s"),
    ("max_timeout", "10s"),
    ("stop_timeout", "500ms"),
    ("max_log", "1MiB"),
];

/// Each of the daemon's servers, with the rest of its table.
const SHARED: [(&str, &str); 3] = [
    ("plain", ""),
    ("serial", "lane = \"one\"\nmax_in_flight = 1\n"),
    ("laned", "lane = \"one\"\n"),
];
const WRAPPED: [&str; 2] = ["wrapped1", "wrapped2"];

struct Soak<'a> {
    sandbox: &'a Sandbox,
    random: Rng,
    clients: Vec<(Caller, Front)>,
    /// The processes of `wrap` and `connect`, by name.
    proxies: Vec<(String, Running)>,
    daemon: Daemon,
    signals: Vec<Signals>,
    /// How many requests of each kind the neighbours have made.
    neighbours: BTreeMap<&'static str, usize>,
}

fn servers() -> impl Iterator<Item = &'static str> {
    SHARED.map(|(name, _)| name).into_iter().chain(WRAPPED)
}

fn server_command(name: &str) -> String {
    format!("./bench server --journal {name}")
}

impl<'a> Soak<'a> {
    fn start(sandbox: &'a Sandbox, random: Rng) -> Result<Self> {
        let limits = LIMITS.map(|(key, value)| format!("{key} = \"{value}\"\n")).concat();
        let flags = LIMITS.map(|(key, value)| format!("--{}={value}", key.replace('_', "-")));
        let tables = SHARED.map(|(name, rest)| server_table(name, &server_command(name)) + rest);
        let tables = tables.concat() + &neighbours::server_tables();
        let daemon = sandbox.serve(&format!("{WITH_HTTP}[defaults]\n{limits}{tables}"))?;
        let (clients, proxies, signals, neighbours) = Default::default();
        let mut soak = Self { sandbox, random, clients, proxies, daemon, signals, neighbours };
        for name in WRAPPED {
            let words = format!("--name {name} {} -- {}", flags.join(" "), server_command(name));
            soak.start_proxy("wrap", &words, name)?;
        }
        for (name, _) in SHARED {
            soak.start_proxy("connect", name, name)?;
            for front in
                [Front::Socket, Front::SocketOfAll, Front::HttpSession, Front::HttpStateless]
            {
                soak.add(name, front);
            }
        }
        Ok(soak)
    }

    fn start_proxy(&mut self, command: &str, words: &str, server: &str) -> Result<()> {
        let mut proxy = self.sandbox.command(&format!("./sump {command} {words}"));
        // Nobody ever reads this pipe.
        let (process, line) = Running::open(proxy.stderr(std::process::Stdio::piped()))?;
        self.proxies.push((format!("{command} {server}"), process));
        self.add(server, Front::Stdio(line));
        Ok(())
    }

    fn add(&mut self, server: &str, front: Front) {
        let ledger = Ledger::new(self.clients.len(), server);
        self.clients.push((Caller { ledger, random: self.random.fork(), floods: 0 }, front));
    }

    fn round(&mut self, span: Duration) -> Result<()> {
        let Self { sandbox, random, clients, daemon, signals, neighbours, .. } = self;
        let (sandbox, until) = (*sandbox, Instant::now() + span);
        std::thread::scope(|threads| {
            let strike = |server| {
                let random = random.fork();
                threads.spawn(move || chaos::strike(sandbox, server, random, until))
            };
            let signallers: Vec<_> = servers().map(strike).collect();
            let daemon = &*daemon;
            let work = |(caller, front): &'_ mut (Caller, Front)| {
                let client = caller.ledger.client;
                caller.work(front, daemon, until).with_context(|| format!("client {client}"))
            };
            let callers: Vec<_> =
                clients.iter_mut().map(|client| threads.spawn(move || work(client))).collect();
            let crowds = neighbours::crowds()
                .map(|(what, crowd)| (what, threads.spawn(move || crowd.run(daemon, until))));
            for (what, crowd) in crowds {
                let sent = crowd.join().map_err(|_| anyhow!("a thread panicked"))?;
                *neighbours.entry(what).or_default() += sent.context(what)?;
            }
            for signaller in signallers {
                signals.push(signaller.join().map_err(|_| anyhow!("a thread panicked"))?);
            }
            callers
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?)
        })
    }

    /// With no faults, every client gets a result. So each server has a process, which is idle.
    fn measure_usage(&mut self) -> Result<Vec<(String, Usage)>> {
        self.round(Duration::ZERO)?;
        std::thread::sleep(SETTLING_TIME);
        let proxies = self.proxies.iter().map(|(name, process)| (name.as_str(), process));
        let processes = [("serve", &self.daemon.process)].into_iter().chain(proxies);
        processes.map(|(name, process)| Ok((name.to_owned(), resting_usage(process)?))).collect()
    }
}

/// The look with the fewest descriptors. Even an idle process opens a file for a moment, such as
/// the one for its status, while a leaked descriptor is in every look.
fn resting_usage(process: &Running) -> Result<Usage> {
    let mut least = Usage::of(process.pid())?;
    for _ in 1..LOOKS {
        std::thread::sleep(LOOK_PERIOD);
        least = std::cmp::min_by_key(least, Usage::of(process.pid())?, |usage| usage.descriptors);
    }
    Ok(least)
}

fn soak(sandbox: &Sandbox, args: &Args, seed: u64) -> Result<bool> {
    let mut soak = Soak::start(sandbox, Rng::with_seed(seed))?;
    let rounds = args.time.div_duration_f64(ROUND).ceil().max(2.0) as u32;
    let mut samples = Vec::new();
    for round in 1..=rounds {
        soak.round(args.time / rounds)?;
        let usages = soak.measure_usage()?;
        let breaches = soak.clients.iter().map(|(caller, _)| caller.ledger.breaches.len());
        verdict::show_round(round, rounds, breaches.sum(), &usages);
        samples.push(usages);
    }
    let Soak { clients, proxies, daemon, signals, neighbours, .. } = soak;
    for (what, count) in neighbours {
        println!("{count} {what} got their results");
    }
    let callers = clients.into_iter().map(|(caller, _)| caller).collect();
    drop((proxies, daemon));
    verdict::judge(sandbox, &servers().collect::<Vec<_>>(), callers, &signals, &samples)
}

/// Says whether every promise held.
pub fn run(sump: &Path, args: &Args) -> Result<bool> {
    let (sandbox, seed) =
        (Sandbox::new(sump)?, args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)));
    println!("seed {seed}");
    let held = soak(&sandbox, args, seed);
    if !matches!(held, Ok(true)) {
        println!("The logs and journals are in {}", sandbox.keep().display());
    }
    held
}
