//! The list of commands.

mod adopt;
mod call;
mod check;
mod completions;
mod connect;
mod dashboard;
mod demo;
mod doctor;
mod fault;
mod logs;
mod manual;
mod relay;
mod restart;
mod serve;
mod status;
mod stop;
mod tools;
mod wrap;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stand in for a server's command, so that the server cannot freeze its client
    Wrap(wrap::Args),
    Tools(tools::Args),
    Call(call::Args),
    Serve(serve::Args),
    Connect(connect::Args),
    Status(status::Args),
    Logs(logs::Args),
    Dashboard(dashboard::Args),
    Restart(restart::Args),
    Stop(stop::Args),
    Adopt(adopt::Args),
    Completions(completions::Args),
    Manual(manual::Args),
    /// Watch a real freeze, its diagnosis and its cure, in about ten seconds
    Demo(demo::Args),
    /// Explain a frozen process, or examine all of yours
    Doctor(doctor::Args),
    /// Find out in seconds whether a client or a server can freeze
    Check(check::Args),
    /// Run a small MCP server that misbehaves on purpose
    Fault(fault::Args),
    /// Stand in on stdio for the remote server that the environment names
    #[command(hide = true)]
    Relay,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Wrap(args) => wrap::run(args),
            Self::Tools(args) => tools::run(args),
            Self::Call(args) => call::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Connect(args) => connect::run(args),
            Self::Status(args) => status::run(args),
            Self::Logs(args) => logs::run(args),
            Self::Dashboard(args) => dashboard::run(args),
            Self::Restart(args) => restart::run(args),
            Self::Stop(args) => stop::run(args),
            Self::Adopt(args) => adopt::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Manual(args) => manual::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Check(args) => check::run(args),
            Self::Fault(args) => fault::run(args),
            Self::Relay => relay::run(),
        }
    }
}
