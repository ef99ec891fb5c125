//! The soak: rounds of faults under load, each followed by a calm in which sump is weighed.

mod chaos;
mod client;
mod ledger;
mod verdict;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fastrand::Rng;

use crate::stage::{Daemon, Running, Stage, WITH_HTTP, server_table};
use crate::usage::Usage;
use chaos::Blows;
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
const CALM: Duration = Duration::from_secs(2);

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
    stage: &'a Stage,
    random: Rng,
    clients: Vec<(Caller, Front)>,
    /// The processes of `wrap` and `connect`, by name.
    stand_ins: Vec<(String, Running)>,
    daemon: Daemon,
    blows: Vec<Blows>,
}

fn servers() -> impl Iterator<Item = &'static str> {
    SHARED.map(|(name, _)| name).into_iter().chain(WRAPPED)
}

fn server_command(name: &str) -> String {
    format!("./bench server --journal {name}")
}

impl<'a> Soak<'a> {
    fn start(stage: &'a Stage, random: Rng) -> Result<Self> {
        let limits = LIMITS.map(|(key, value)| format!("{key} = \"{value}\"\n")).concat();
        let flags = LIMITS.map(|(key, value)| format!("--{}={value}", key.replace('_', "-")));
        let tables = SHARED.map(|(name, rest)| server_table(name, &server_command(name)) + rest);
        let daemon = stage.serve(&format!("{WITH_HTTP}[defaults]\n{limits}{}", tables.concat()))?;
        let (clients, stand_ins, blows) = Default::default();
        let mut soak = Self { stage, random, clients, stand_ins, daemon, blows };
        for name in WRAPPED {
            let words = format!("--name {name} {} -- {}", flags.join(" "), server_command(name));
            soak.stand_in("wrap", &words, name)?;
        }
        for (name, _) in SHARED {
            soak.stand_in("connect", name, name)?;
            for front in
                [Front::Socket, Front::SocketOfAll, Front::HttpSession, Front::HttpStateless]
            {
                soak.add(name, front);
            }
        }
        Ok(soak)
    }

    fn stand_in(&mut self, command: &str, words: &str, server: &str) -> Result<()> {
        let mut stand_in = self.stage.command(&format!("./sump {command} {words}"));
        // Nobody ever reads this pipe.
        let (process, line) = Running::open(stand_in.stderr(std::process::Stdio::piped()))?;
        self.stand_ins.push((format!("{command} {server}"), process));
        self.add(server, Front::Stdio(line));
        Ok(())
    }

    fn add(&mut self, server: &str, front: Front) {
        let ledger = Ledger::new(self.clients.len(), server);
        self.clients.push((Caller { ledger, random: self.random.fork(), floods: 0 }, front));
    }

    fn round(&mut self, span: Duration) -> Result<()> {
        let Self { stage, random, clients, daemon, blows, .. } = self;
        let (stage, until) = (*stage, Instant::now() + span);
        std::thread::scope(|threads| {
            let strike = |server| {
                let random = random.fork();
                threads.spawn(move || chaos::strike(stage, server, random, until))
            };
            let strikers: Vec<_> = servers().map(strike).collect();
            let daemon = &*daemon;
            let work = |(caller, front): &'_ mut (Caller, Front)| {
                let client = caller.ledger.client;
                caller.work(front, daemon, until).with_context(|| format!("client {client}"))
            };
            let callers: Vec<_> =
                clients.iter_mut().map(|client| threads.spawn(move || work(client))).collect();
            for striker in strikers {
                blows.push(striker.join().map_err(|_| anyhow!("a thread panicked"))?);
            }
            callers
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?)
        })
    }

    /// With no faults, every client gets a result. So each server has a process, which is idle.
    fn weigh(&mut self) -> Result<Vec<(String, Usage)>> {
        self.round(Duration::ZERO)?;
        std::thread::sleep(CALM);
        let stand_ins = self.stand_ins.iter().map(|(name, process)| (name.as_str(), process));
        let processes = [("serve", &self.daemon.process)].into_iter().chain(stand_ins);
        processes.map(|(name, process)| Ok((name.to_owned(), Usage::of(process.pid())?))).collect()
    }
}

fn soak(stage: &Stage, args: &Args, seed: u64) -> Result<bool> {
    let mut soak = Soak::start(stage, Rng::with_seed(seed))?;
    let rounds = args.time.div_duration_f64(ROUND).ceil().max(2.0) as u32;
    let mut weights = Vec::new();
    for round in 1..=rounds {
        soak.round(args.time / rounds)?;
        let weight = soak.weigh()?;
        let breaches = soak.clients.iter().map(|(caller, _)| caller.ledger.breaches.len());
        verdict::show_round(round, rounds, breaches.sum(), &weight);
        weights.push(weight);
    }
    let Soak { clients, stand_ins, daemon, blows, .. } = soak;
    let callers = clients.into_iter().map(|(caller, _)| caller).collect();
    drop((stand_ins, daemon));
    verdict::judge(stage, callers, &blows, &weights)
}

/// Says whether every promise held.
pub fn run(sump: &Path, args: &Args) -> Result<bool> {
    let (stage, seed) =
        (Stage::new(sump)?, args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)));
    println!("seed {seed}");
    let held = soak(&stage, args, seed);
    if !matches!(held, Ok(true)) {
        println!("The logs and journals are in {}", stage.keep().display());
    }
    held
}
