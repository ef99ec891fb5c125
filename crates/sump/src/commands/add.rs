//! `sump add`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sump_client::{Builder, Error, Server, Tool};
use sump_gateway::config::client::Client;
use sump_gateway::config::{NAME_RULE, ServerConfig, Transport, is_valid_name, make_valid_name};
use sump_gateway::remote::{self, oauth::Store};
use sump_gateway::store::home::Home;
use sump_wire::text::one_line;
use textwrap::WordSplitter::NoHyphenation;

use crate::adopt::{Definition, EditLock, NewServer, Record, Settings, Target, absolute_text, add};
use crate::exit::{Exit, even_if_unread, usage};
use crate::serving::record::kept_flags;

#[derive(clap::Args)]
#[command(override_usage = "sump add [OPTIONS] NAME -- CMD...\n       sump add [OPTIONS] NAME URL")]
pub struct Args {
    /// What to call the server
    name: String,
    /// The address of a remote server
    #[arg(conflicts_with_all = ["command", "env", "cwd"])]
    url: Option<String>,
    /// The command that starts the server
    #[arg(value_name = "CMD", last = true)]
    command: Vec<String>,
    /// A variable for the command
    #[arg(short, long, value_name = "NAME=VALUE", requires = "command")]
    env: Vec<String>,
    /// A header for the remote server
    #[arg(long, value_name = "NAME: VALUE", requires = "url", conflicts_with = "command")]
    header: Vec<String>,
    /// The command's working directory [default: this one, if the command names a relative path]
    #[arg(long, value_name = "DIR", requires = "command")]
    cwd: Option<PathBuf>,
    /// Who shares one process of the server [default: shared]
    #[arg(long, value_parser = ["shared", "directory", "client"])]
    scope: Option<String>,
    /// Also add it to these clients' configs. With no URL or CMD, only do that
    #[arg(long, value_name = "CLIENT", value_delimiter = ',', value_parser = client_parser())]
    to: Vec<Client>,
    /// Add the server without trying it
    #[arg(long)]
    no_try: bool,
    /// Show the changes, and neither make them nor try the server
    #[arg(long)]
    dry_run: bool,
}

fn client_parser() -> impl TypedValueParser<Value = Client> {
    PossibleValuesParser::new(Client::ALL.map(|(_, word, _)| word)).try_map(|word| {
        let known = Client::ALL.iter().find(|known| known.1 == word);
        known.map(|known| known.0).ok_or("there is no such client")
    })
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let name = &args.name;
    if !is_valid_name(name) {
        return Err(usage(format!("{NAME_RULE}; try `{}`", make_valid_name(name))));
    }
    let home = Home::from_env().map_err(usage)?;
    let settings = Settings::from_env()?;
    let new = new_server(&args, &settings)?;
    let mut clients = Client::ALL.map(|known| known.0).to_vec();
    clients.retain(|client| args.to.contains(client));
    if new.is_none() && clients.is_empty() {
        return Err(usage(format!("give the URL of {name}, or its command after --")));
    }
    let make_plan = || {
        let record = Record::load(&home)?;
        let plan = add(name, new.as_ref(), &clients, &record, &home.config_file(), &settings)?;
        plan.check().map(|()| plan)
    };
    // A mistake shows before the server's start, which can take a minute and so holds no lock.
    let mut plan = make_plan()?;
    let mut last_words = String::new();
    if !args.dry_run {
        if let Some(new) = new.as_ref().filter(|_| !args.no_try) {
            last_words = match list_tools(name, new, &settings) {
                Ok(tools) => describe(name, &tools),
                Err(_) if needs_login(name, new, &home) => {
                    format!("{name} needs a login. Run: sump login {name}\n")
                }
                Err(error) => return Err(error),
            };
        }
        let lock = EditLock::acquire(&home)?;
        plan = make_plan()?;
        plan.apply(&lock)?;
        if let Some(other) = kept_flags(&home).config.filter(|it| *it != home.config_file()) {
            last_words += &format!(
                "The daemon serves {}, and so does not have {name}. To serve your own config \
                 again: sump stop\n",
                other.display()
            );
        }
        if !clients.is_empty() {
            last_words += "Restart those clients. ";
        }
        last_words += &match new {
            Some(_) => format!("To go back: sump remove {name}\n"),
            None => format!("To go back, delete {name} from their configs.\n"),
        };
    }
    let mut out = anstream::stdout();
    even_if_unread(plan.show(&mut out, |file| settings.title(file)))?;
    even_if_unread(write!(out, "{last_words}"))?;
    Ok(Exit::Fine)
}

fn new_server(args: &Args, settings: &Settings) -> anyhow::Result<Option<NewServer>> {
    // The error does not quote the pair, since it may be a secret.
    let pairs = |pairs: &[String], separator, form: &str| {
        let split = |pair: &String| pair.split_once(separator).map(|(a, b)| (a.into(), b.into()));
        let pairs: Option<Vec<(String, String)>> = pairs.iter().map(split).collect();
        pairs.ok_or_else(|| usage(format!("write {form}")))
    };
    let scope = args.scope.clone();
    if let Some(url) = &args.url {
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Err(usage(
                "a URL starts with http:// or https://, and a command comes after --",
            ));
        }
        let headers = pairs(&args.header, ':', "a header as --header 'NAME: VALUE'")?.into_iter();
        let values = headers.map(|(name, value)| (name, value.trim().into())).collect();
        let definition = Definition { target: Target::Url(url.clone()), values };
        return Ok(Some(NewServer { definition, cwd: None, scope }));
    }
    if args.command.is_empty() && scope.is_some() {
        return Err(usage("--scope is for a new server; for another, set `scope` in sump.toml"));
    }
    if args.command.is_empty() {
        return Ok(None);
    }
    // A client with a short PATH may be the one that starts the daemon.
    let path = [("PATH".into(), settings.path.clone())].into_iter();
    let values = path.chain(pairs(&args.env, '=', "a variable as --env NAME=VALUE")?).collect();
    let cwd = match &args.cwd {
        Some(cwd) => Some(absolute_text(cwd)?),
        None if is_shared(scope.as_deref()) && names_relative_path(&args.command, &args.env) => {
            Some(absolute_text(".".as_ref())?)
        }
        None => None,
    };
    let definition = Definition { target: Target::Command(args.command.clone()), values };
    Ok(Some(NewServer { definition, cwd, scope }))
}

/// Under the other scopes, a server runs in its client's directory.
fn is_shared(scope: Option<&str>) -> bool {
    scope.is_none_or(|scope| scope == "shared")
}

fn names_relative_path(command: &[String], variables: &[String]) -> bool {
    let program = command.iter().take(1).filter(|program| program.contains('/'));
    // `NODE_ENV=test` names no path, even beside a folder `test`.
    let variables = variables.iter().filter(|variable| variable.contains(['/', '.']));
    let words = program.chain(&command[1..]).chain(variables);
    let mut paths = words.filter_map(|word| word.rsplit('=').next()).map(Path::new);
    // A server may create its file, as in `--db ./new.db`.
    paths.any(|path| {
        path.is_relative() && (path.exists() || path.parent().is_some_and(Path::exists))
    })
}

fn runs_at_home(new: &NewServer) -> bool {
    matches!(new.definition.target, Target::Command(_))
        && new.cwd.is_none()
        && is_shared(new.scope.as_deref())
}

/// Starts the server as the daemon would, with no daemon.
fn builder(name: &str, new: &NewServer, settings: &Settings) -> Builder {
    let Definition { target, values } = new.definition.clone();
    let builder = match target {
        Target::Command(argv) => {
            let builder = Server::command(&argv[0]).args(&argv[1..]);
            let builder = values.iter().fold(builder, |builder, it| builder.env(it.0, it.1));
            match &new.cwd {
                Some(cwd) => builder.current_dir(cwd),
                None if runs_at_home(new) => builder.current_dir(&settings.user_home),
                None => builder,
            }
        }
        Target::Url(url) => {
            let server = ServerConfig::new(name, Transport::Url { url, headers: values });
            let relay = remote::launch(&server);
            let builder = Server::command(relay.program).args(relay.args);
            relay.env.into_iter().fold(builder, |builder, it| builder.env(it.0, it.1))
        }
    };
    builder.name(name).restart(false).examine(sump_doctor::describe_process)
}

fn list_tools(name: &str, new: &NewServer, settings: &Settings) -> anyhow::Result<Vec<Tool>> {
    let _ = writeln!(io::stderr(), "Trying {name}…");
    let builder = builder(name, new, settings);
    let listed = crate::runtime::run(async move {
        let server = builder.start().await?;
        let listed = server.list_tools().await;
        server.shutdown().await;
        match listed {
            // A server with only prompts or resources may not know the method.
            Err(Error::Rpc(error)) if error.code == sump_wire::code::METHOD_NOT_FOUND => Ok(vec![]),
            listed => Ok(listed?),
        }
    });
    let is_elsewhere = std::env::current_dir().is_ok_and(|here| here != settings.user_home);
    let advice = if runs_at_home(new) && is_elsewhere {
        "It was tried in your home folder. If it needs the current one, give `--cwd .`\n"
    } else {
        ""
    };
    listed.map_err(|error| {
        anyhow!("{error:#}\n{advice}Nothing was added. To add it anyway, give --no-try.")
    })
}

/// Whether the trial has left a note in the server's store that it was turned away.
fn needs_login(name: &str, new: &NewServer, home: &Home) -> bool {
    let Definition { target: Target::Url(url), values } = new.definition.clone() else {
        return false;
    };
    let server = ServerConfig::new(name, Transport::Url { url, headers: values });
    let settings = remote::Settings::of(&server).ok().filter(remote::Settings::may_use_oauth);
    settings.is_some_and(|it| Store::of(home, &it).read().is_ok_and(|record| record.needs_login))
}

fn describe(name: &str, tools: &[Tool]) -> String {
    if tools.is_empty() {
        return format!("{name} works, and has no tools.\n");
    }
    let names: Vec<_> = tools.iter().map(|tool| one_line(&tool.name)).collect();
    let options = textwrap::Options::new(100).initial_indent("  ").subsequent_indent("  ");
    let names =
        textwrap::fill(&names.join(", "), options.break_words(false).word_splitter(NoHyphenation));
    format!("{name} works. Its tools, which `sump tools {name}` describes:\n{names}\n")
}
