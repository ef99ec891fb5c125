//! `sump service`

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sump_gateway::config::document::Document;
use sump_gateway::config::{from_document, own_variable};
use sump_gateway::store::home::Home;
use sump_wire::text::one_line;

use crate::adopt::{EditLock, Rewrite, Settings, absolute_text, read_if_present};
use crate::exit::{Exit, even_if_unread, usage};
use crate::service::{Manager, ServiceSpec, is_ours};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start the daemon now and at each login, and restart it if it fails
    ///
    /// The service gets your present PATH. Run this again to change that, or the flags.
    Install(InstallArgs),
    /// Stop the service and remove it. Clients start a daemon again when they need one
    Uninstall,
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// The config: TOML, or a client's file [default: your sump.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also serve HTTP on this address [default: the config's daemon.http]
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Print the service's file, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(action: Action) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let settings = Settings::from_env()?;
    let said = match action {
        Action::Install(args) => install(&args, &home, &settings)?,
        Action::Uninstall => uninstall(&home, &settings)?,
    };
    even_if_unread(write!(io::stdout(), "{said}"))?;
    Ok(Exit::Fine)
}

fn install(args: &InstallArgs, home: &Home, settings: &Settings) -> anyhow::Result<String> {
    let (manager, spec) = (Manager::native(), spec(args, settings)?);
    spec.check().map_err(usage)?;
    check_config(args, home, &spec)?;
    let text = manager.text(&spec);
    if args.dry_run {
        return Ok(text);
    }
    let _lock = EditLock::acquire(home)?;
    let path = manager.file(&settings.user_home);
    let title = settings.title(&path);
    let before = own_text(&path)?;
    Rewrite { path: path.clone(), before, after: Some(text), private: false }.save()?;
    let started = manager.enable(&path);
    started.with_context(|| format!("{title} was written, but the service did not start"))?;

    let mut said = format!("Wrote {title}. The daemon runs now, and from each login on.\n");
    if manager == Manager::Systemd {
        said += "To keep it running while you are logged out: loginctl enable-linger\n";
    }
    said.extend(settings.warning().map(|warning| format!("Note: {warning}\n")));
    Ok(said)
}

fn uninstall(home: &Home, settings: &Settings) -> anyhow::Result<String> {
    let _lock = EditLock::acquire(home)?;
    let manager = Manager::native();
    let path = manager.file(&settings.user_home);
    let title = settings.title(&path);
    let Some(before) = own_text(&path)? else { return Ok("No service is installed.\n".into()) };
    // The file goes even where no manager answers, since it would start the daemon at a later login.
    let disabled = manager.disable();
    Rewrite { path, before: Some(before), after: None, private: false }.save()?;
    let stopped = disabled.and_then(|()| manager.forget());
    stopped.with_context(|| format!("{title} was removed, but the service may still run"))?;
    Ok(format!("Stopped the service, and removed {title}.\n"))
}

/// The text of the service's file, if there is one. It is an error if sump did not write it.
fn own_text(path: &Path) -> anyhow::Result<Option<String>> {
    let text = read_if_present(path).map_err(usage)?;
    if text.as_deref().is_some_and(|text| !is_ours(text)) {
        let problem = "was not written by `sump service install`; remove it yourself first";
        return Err(usage(format!("{} {problem}", path.display())));
    }
    Ok(text)
}

fn spec(args: &InstallArgs, settings: &Settings) -> anyhow::Result<ServiceSpec> {
    let mut argv = vec![settings.sump.clone(), "serve".into(), "--service".into()];
    if let Some(config) = &args.config {
        argv.extend(["--config".into(), absolute_text(config)?]);
    }
    if let Some(address) = args.http {
        argv.extend(["--http".into(), address.to_string()]);
    }
    let mut env = vec![("PATH", settings.path.clone())];
    env.extend(settings.finds_config.clone());
    if let Some(state) = std::env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()) {
        env.push(("XDG_STATE_HOME", absolute_text(state.as_ref())?));
    }
    Ok(ServiceSpec { argv, env, home: absolute_text(&settings.user_home)? })
}

/// Reads the config as the service will: without the variables of the user's shell.
fn check_config(args: &InstallArgs, home: &Home, spec: &ServiceSpec) -> anyhow::Result<()> {
    let file = args.config.clone().unwrap_or_else(|| home.config_file());
    if args.config.is_none() && !file.exists() {
        return Ok(());
    }
    let variable = |name: &str| match name {
        "HOME" | "USER" | "LOGNAME" | "SHELL" | "LANG" | "XDG_RUNTIME_DIR" => own_variable(name),
        _ => spec.env.iter().find(|it| it.0 == name).map(|it| it.1.clone()),
    };
    let document = Document::read(&file).map_err(usage)?;
    let with_shell = from_document(&document, &own_variable).map_err(usage)?;
    // The manager may have been given further variables, so a missing one is not an error here.
    let warnings = match from_document(&document, &variable) {
        Ok(config) if config.warnings == with_shell.warnings => return Ok(()),
        Ok(config) => config.warnings,
        Err(error) => vec![error.to_string()],
    };
    let mut stderr = io::stderr();
    let _ = writeln!(stderr, "sump: a service does not get the variables of your shell:");
    for warning in warnings {
        let _ = writeln!(stderr, "  {}", one_line(&warning));
    }
    Ok(())
}
