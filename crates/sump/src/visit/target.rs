//! Which server a visit is to: a command, or one of the daemon's.
//!
//! The daemon is reached by running `sump connect` as the server, so both take one path.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, anyhow};
use sump_client::{Builder, Error, Exit, FailureKind, Limits, Server};

use crate::exit::usage;
use crate::limit_flags::LimitFlags;

/// The flags that `tools` and `call` share.
#[derive(clap::Args)]
pub struct Options {
    /// Print the server's answer, or the error, as JSON
    #[arg(long)]
    pub json: bool,
    /// A command to run as the server, in place of one of the daemon's
    #[arg(value_name = "CMD", last = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub limits: LimitFlags,
}

pub enum Target {
    /// The command in the [`Options`].
    Command,
    /// One of the daemon's servers, or all of them as one.
    Daemon(Option<String>),
}

/// The codes of sump's own errors.
pub const FAILURES: RangeInclusive<i64> = -31006..=-31001;

impl Target {
    pub(super) fn builder(&self, options: &Options) -> anyhow::Result<Builder> {
        match (self, &options.command[..]) {
            (Self::Command, []) => Err(usage("give the server's command after --")),
            (Self::Command, [program, args @ ..]) => {
                let builder = Server::command(program).args(args).examine(sump_doctor::glance);
                Ok(builder.limits(options.limits.0.clone()))
            }
            (Self::Daemon(server), _) => {
                let sump = std::env::current_exe().context("cannot find sump's own program")?;
                let builder = Server::command(sump).args(["connect", "--"]).args(server);
                let builder = builder.name(server.as_deref().unwrap_or("the daemon"));
                Ok(builder.limits(options.limits.over(left_to_the_daemon())?))
            }
        }
    }

    /// Puts an error in the words of whoever knows its cause.
    pub(super) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match (self, error.downcast_ref()) {
            (_, Some(Error::Rpc(error))) if FAILURES.contains(&error.code) => {
                anyhow!("{}", error.message)
            }
            (Self::Daemon(_), Some(Error::Failed(failure)))
                if failure.kind == FailureKind::StartFailed && !failure.tail.is_empty() =>
            {
                let said = failure.tail.join("\n");
                let said = said.strip_prefix("sump: ").unwrap_or(&said);
                match failure.exit {
                    Some(Exit::Code(2)) => usage(said),
                    _ => anyhow!("{said}"),
                }
            }
            _ => error,
        }
    }
}

/// The daemon has each server's own limits, which ours must not undercut.
fn left_to_the_daemon() -> Limits {
    let (mut limits, year) = (Limits::default(), Duration::from_secs(365 * 24 * 3600));
    (limits.start_timeout, limits.timeout, limits.max_timeout) = (year, year, year);
    (limits.max_message, limits.max_buffered) = (1 << 30, 1 << 31);
    // At the end of its input `connect` finishes its calls, which nobody waits for by then.
    limits.stop_timeout = Duration::from_millis(100);
    limits
}
