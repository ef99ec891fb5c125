//! `sump wrap`: stands in for a server's command.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sump_client::internal::Launch;
use sump_core::policy::{Confirm, HistoryLevel, Keyword};
use sump_core::wrap::WrapRules;
use sump_gateway::config::make_valid_name;
use sump_gateway::front::stdio::wrap::{self, Plan};
use sump_gateway::store::home::Home;

use crate::exit::{Exit, usage};
use crate::limit_flags::LimitFlags;

#[derive(clap::Args)]
pub struct Args {
    /// What errors, logs and status call the server [default: taken from the command]
    #[arg(long)]
    name: Option<String>,
    /// Once the server has failed, fail calls instead of starting a new process
    #[arg(long)]
    no_restart: bool,
    /// Restart the server when these files change, as in 'src/**'; the flag may be repeated
    #[arg(long, value_name = "FILES", value_parser = watch_pattern)]
    watch: Vec<String>,
    /// Log every message too
    #[arg(long)]
    trace: bool,
    /// Which calls need a yes, which the client asks for: never, destructive, writes (all but reads) or always
    #[arg(long, value_name = "WHEN", default_value = "never", value_parser = keyword::<Confirm>(), hide_possible_values = true)]
    confirm: Confirm,
    /// Offer only the tools that match; * and ? make a pattern, and the flag may be repeated
    #[arg(long, value_name = "TOOL", value_delimiter = ',', value_parser = pattern)]
    allow: Vec<String>,
    /// Never offer the tools that match; it wins over --allow
    #[arg(long, value_name = "TOOL", value_delimiter = ',', value_parser = pattern)]
    deny: Vec<String>,
    /// What the history keeps of each tool call: off, calls, arguments or results
    #[arg(long, value_name = "LEVEL", default_value = "calls", value_parser = keyword::<HistoryLevel>(), hide_possible_values = true)]
    history: HistoryLevel,
    /// The server's command and its arguments
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    limits: LimitFlags,
}

fn keyword<K: Keyword + Default + Send + Sync>() -> impl TypedValueParser<Value = K> {
    let words = PossibleValuesParser::new(K::WORDS.iter().map(|(word, _)| word));
    words.map(|word| K::from_word(&word).unwrap_or_default())
}

/// Taken literally, another kind of pattern would match nothing, and so quietly deny nothing.
fn pattern(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if text.is_empty() || text.contains(['[', '{', '}', '|', ' ']) {
        return Err("a pattern is a tool's name, in which only * and ? are special");
    }
    Ok(text.to_owned())
}

fn watch_pattern(text: &str) -> Result<String, &'static str> {
    sump_core::config::check_watch_pattern(text).map(|()| text.to_owned())
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut words = args.command.into_iter();
    let program = words.next().unwrap_or_default();
    let launch = Launch { program, args: words.collect(), watch: args.watch, ..Launch::default() };
    let name = make_valid_name(&args.name.unwrap_or_else(|| launch.default_name()));
    let (restart, trace) = (!args.no_restart, args.trace);
    let Args { confirm, history, allow, deny, .. } = args;
    let rules = WrapRules { confirm, history, allow, deny };
    let plan = Plan { name, launch, limits: args.limits.0, rules, restart, trace };
    let home = Home::from_env().map_err(usage)?;
    let healthy = crate::runtime::run(async move { Ok(wrap::run(&home, plan).await?) })?;
    Ok(if healthy { Exit::Fine } else { Exit::Failed })
}
