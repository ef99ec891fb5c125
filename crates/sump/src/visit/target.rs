//! Which server a visit is to: a command, or one of the daemon's.
//!
//! The daemon is reached by running `sump connect` as the server, so both take one path.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::anyhow;
use serde_json::{Value, json};
use sump_client::{Builder, Error, Exit, FailureKind, Limits, Server};

use crate::exit::usage;
use crate::limit_flags::LimitFlags;

// The flags that `tools` and `call` share.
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

impl Target {
    pub(super) fn builder(&self, options: &Options) -> anyhow::Result<Builder> {
        match (self, &options.command[..]) {
            (Self::Command, []) => Err(usage("give the server's command after --")),
            (Self::Command, [program, args @ ..]) => {
                let builder = Server::command(program).args(args).examine(sump_doctor::glance);
                Ok(builder.limits(options.limits.0.clone()))
            }
            (Self::Daemon(server), _) => {
                let sump = sump_gateway::store::home::own_program();
                let builder = Server::command(sump).args(["connect", "--"]).args(server);
                let builder = builder.name(server.as_deref().unwrap_or("the daemon"));
                Ok(builder.limits(options.limits.over(left_to_the_daemon())?))
            }
        }
    }

    /// Puts an error in the words of whoever knows its cause. `show` gets it as JSON-RPC, unless it
    /// is the user's own.
    pub(super) fn explain(&self, error: anyhow::Error, show: impl FnOnce(Value)) -> anyhow::Error {
        match (self, error.downcast_ref()) {
            (_, Some(Error::Rpc(refusal))) => {
                show(json!(refusal));
                if refusal.is_sumps() { anyhow!("{}", refusal.message) } else { error }
            }
            (_, Some(Error::Failed(failure))) => {
                let is_connects = matches!(self, Self::Daemon(_))
                    && failure.kind == FailureKind::StartFailed
                    && !failure.tail.is_empty();
                let said = if is_connects { failure.tail.join("\n") } else { failure.to_string() };
                let said = said.strip_prefix("sump: ").unwrap_or(&said);
                if is_connects && failure.exit == Some(Exit::Code(2)) {
                    return usage(said);
                }
                show(json!({"code": failure.kind.code(), "message": said, "data": failure}));
                anyhow!("{said}")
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
