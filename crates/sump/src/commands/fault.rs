//! `sump fault`: a server that misbehaves on purpose.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use clap::ValueEnum;
use serde_json::json;

use crate::exit::{Exit, usage};
use crate::fault::{Era, Fault, Plan, Witness, serve};

#[derive(clap::Args)]
pub struct Args {
    /// The fault. Without one, the faults are listed
    #[arg(value_name = "NAME")]
    fault: Option<Fault>,
    /// Speak only this era, and refuse the other
    #[arg(long, requires = "fault")]
    era: Option<Era>,
    /// Strike only if FILE does not exist yet, and create it: once, across all processes
    #[arg(long, value_name = "FILE", requires = "fault")]
    once: Option<PathBuf>,
    /// How late replies-late is [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = sump_core::limits::parse_duration_or_zero, requires = "fault")]
    delay: Option<Duration>,
    /// How much a flood or huge-reply writes each time, such as 1MiB
    #[arg(long, value_name = "SIZE", requires = "fault")]
    size: Option<ByteSize>,
    /// Report to `sump check client` at this socket
    #[arg(long, hide = true, requires = "fault")]
    witness: Option<PathBuf>,
    /// List the faults as JSON
    #[arg(long, conflicts_with = "fault")]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let Some(fault) = args.fault else {
        list(args.json)?;
        return Ok(Exit::Fine);
    };
    if args.delay.is_some() && fault != Fault::RepliesLate {
        return Err(usage("--delay is only for replies-late"));
    }
    if args.size.is_some() && fault.usual_size().is_none() {
        return Err(usage(format!("--size does not apply to {}", fault.name())));
    }
    let usual = Plan::of(fault);
    serve(&Plan {
        era: args.era,
        once: args.once,
        delay: args.delay.unwrap_or(usual.delay),
        size: args.size.map_or(usual.size, |size| size.as_u64() as usize),
        witness: args
            .witness
            .as_deref()
            .map(Witness::connect)
            .transpose()
            .context("the check is over")?,
        ..usual
    })?;
    Ok(Exit::Fine)
}

fn list(json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mut faults =
        Fault::value_variants().iter().map(|fault| (fault.name(), fault.description()));
    if json {
        let faults = faults.map(|(name, does)| json!({"name": name, "description": does}));
        return writeln!(out, "{:#}", json!({"faults": faults.collect::<Vec<_>>()}));
    }
    faults.try_for_each(|(name, does)| writeln!(out, "{name:<24}{does}"))
}
