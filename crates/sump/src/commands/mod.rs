//! The list of commands.

mod add;
mod adopt;
mod approve;
mod ask;
mod call;
mod chat;
mod check;
mod completions;
mod connect;
mod dashboard;
mod demo;
mod doctor;
mod fault;
mod history;
mod login;
mod logs;
mod manual;
mod prompt;
mod read;
mod relay;
mod remove;
mod restart;
mod serve;
mod service;
mod status;
mod stop;
mod token;
mod tools;
mod voice;
mod wrap;

use crate::exit::Exit;

// Only the command that runs builds its flags, which `wrap` would otherwise wait for. So a doc
// comment on an `Args`, or on a struct flattened into one, would replace the description here.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Stand in for a server's command, so that the server cannot freeze its client
    Wrap(wrap::Args),
    /// List a server's tools with their parameters, or show one in full
    Tools(tools::Args),
    /// Call a tool and print its result
    Call(call::Args),
    /// List a server's resources, or print one
    Read(read::Args),
    /// List a server's prompts, or print one
    Prompt(prompt::Args),
    /// Let a call that waits for a yes run, or go through all that wait
    Approve(approve::Args),
    /// Fail a call that waits for a yes
    Refuse(approve::RefuseArgs),
    /// Say what you want in a sentence, and the right tool runs
    ///
    /// The assistant acts on what was said, asks back, or says that it cannot. It needs no model.
    Ask(ask::Args),
    /// Talk with the assistant. From a pipe, each line is a turn
    Chat(chat::Args),
    /// Talk with the assistant by microphone and speaker, or serve it to Home Assistant
    ///
    /// Enter, or the wake word, starts a sentence. Enter also interrupts the reply, and Ctrl-C stops
    /// what is going on. `[assistant.voice]` in sump.toml names the speech services.
    Voice(voice::Args),
    /// Run the daemon, which shares one process of each server among many clients
    Serve(serve::Args),
    /// Stand in on stdio for one of the daemon's servers, or for all as one
    ///
    /// The daemon is started if none runs. If it goes away, calls in flight fail and later ones work.
    Connect(connect::Args),
    /// Show the daemon's servers and the wrapped ones: their state, calls, lanes and last failures
    Status(status::Args),
    /// Show the log of a wrapped server, or of one of the daemon's
    Logs(logs::Args),
    /// List the tool calls that were made through the daemon or `wrap`, or show one
    History(history::Args),
    /// Add, list or revoke the HTTP tokens that reach only a profile's tools
    #[command(subcommand)]
    Token(token::Action),
    /// Open the daemon's dashboard in a browser, and print a link that logs in
    ///
    /// A link works once, within five minutes. The daemon must serve HTTP. BROWSER names the program
    /// that opens the link, in place of the desktop's own.
    Dashboard(dashboard::Args),
    /// Replace the process of one of the daemon's servers, and wait until the new one is ready
    ///
    /// Its calls in flight fail. A server that was stopped, or has failed, takes calls again.
    Restart(restart::Args),
    /// Stop one of the daemon's servers, or the daemon itself
    ///
    /// A server's calls fail, now and until `sump restart`. The daemon first lets live calls finish,
    /// for up to 10 s.
    Stop(stop::Args),
    /// Run the daemon as a service of your user, under systemd or launchd
    #[command(subcommand)]
    Service(service::Action),
    /// Try a server, and add it to your sump.toml and to clients
    ///
    /// A server that does not start is not added, unless you give --no-try.
    Add(add::Args),
    /// Remove a server from your sump.toml, and from the clients that connect to it
    Remove(remove::Args),
    /// Log in to a remote server by OAuth, once for all clients
    ///
    /// It opens the provider's page in a browser, which BROWSER can name. With no browser on this
    /// machine, open the link elsewhere and paste the address that it ends on.
    Login(login::Args),
    /// Revoke and delete the tokens of a remote server
    Logout(login::Server),
    /// Put sump in front of the servers in other programs' configs
    ///
    /// Finds your configs of Claude Desktop, Claude Code, Cursor, VS Code, Windsurf, Zed, Codex CLI,
    /// Gemini CLI, opencode, Cline and Copilot CLI, shows what would change, and asks. Comments and layout stay.
    Adopt(adopt::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
    /// Print the reference of all commands as Markdown, or write it as man pages
    Manual(manual::Args),
    /// Watch a real freeze, its diagnosis and its cure, in about ten seconds
    Demo(demo::Args),
    /// Explain a frozen process, or examine all of yours
    Doctor(doctor::Args),
    /// Find out in seconds whether a client or a server can freeze
    #[command(subcommand)]
    Check(check::Side),
    /// Run a small MCP server that misbehaves on purpose
    Fault(fault::Args),
    /// Stand in on stdio for the remote server that the environment names
    #[command(hide = true)]
    Relay,
    /// Be one device of the pretend home of `sump chat --demo`
    #[command(hide = true)]
    Pretend { device: String },
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Wrap(args) => wrap::run(args),
            Self::Tools(args) => tools::run(args),
            Self::Call(args) => call::run(args),
            Self::Read(args) => read::run(args),
            Self::Prompt(args) => prompt::run(args),
            Self::Approve(args) => approve::run(args),
            Self::Refuse(args) => approve::refuse(args),
            Self::Ask(args) => ask::run(args),
            Self::Chat(args) => chat::run(args),
            Self::Voice(args) => voice::run(args),
            Self::Pretend { device } => crate::pretend::serve(&device),
            Self::Serve(args) => serve::run(args),
            Self::Connect(args) => connect::run(args),
            Self::Status(args) => status::run(args),
            Self::Logs(args) => logs::run(args),
            Self::History(args) => history::run(args),
            Self::Token(action) => token::run(action),
            Self::Dashboard(args) => dashboard::run(args),
            Self::Restart(args) => restart::run(args),
            Self::Stop(args) => stop::run(args),
            Self::Service(action) => service::run(action),
            Self::Add(args) => add::run(args),
            Self::Remove(args) => remove::run(args),
            Self::Login(args) => login::login(args),
            Self::Logout(args) => login::logout(args),
            Self::Adopt(args) => adopt::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Manual(args) => manual::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Check(side) => check::run(side),
            Self::Fault(args) => fault::run(args),
            Self::Relay => relay::run(),
        }
    }
}
