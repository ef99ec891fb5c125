//! What an entry needs in order to find this sump, its config and the user's programs.

use std::path::{Path, PathBuf};

use anyhow::Context;
use sump_gateway::config::client::{Launch, user_files};
use sump_gateway::config::own_variable;

use crate::exit::usage;

pub struct Settings {
    /// The absolute path of this program.
    pub sump: String,
    /// The `PATH` that the user has now.
    pub path: String,
    pub user_home: PathBuf,
    /// The variable without which sump would look for its config elsewhere.
    pub finds_config: Option<(&'static str, String)>,
}

impl Settings {
    pub fn from_env() -> anyhow::Result<Self> {
        let user_home = std::env::home_dir().context("there is no home folder; set HOME")?;
        let path = std::env::var("PATH").unwrap_or_default();
        // A package manager's link on the PATH outlives an upgrade; the file behind it may not.
        let real = std::env::current_exe()?.canonicalize()?;
        let mut links = std::env::split_paths(&path).map(|folder| folder.join("sump"));
        let link = links.find(|link| link.canonicalize().is_ok_and(|target| target == real));

        let path_in = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let xdg = path_in("XDG_CONFIG_HOME").filter(|folder| *folder != user_home.join(".config"));
        let finds_config = match (path_in("SUMP_HOME"), xdg) {
            (Some(folder), _) => Some(("SUMP_HOME", absolute_text(&folder)?)),
            (None, Some(folder)) => Some(("XDG_CONFIG_HOME", absolute_text(&folder)?)),
            (None, None) => None,
        };
        Ok(Self { sump: absolute_text(&link.unwrap_or(real))?, path, user_home, finds_config })
    }

    /// A file's name for the user to read: `~` for the home folder, and whose file it is.
    pub fn title(&self, file: &Path) -> String {
        let in_home = file.strip_prefix(&self.user_home).map(|rest| Path::new("~").join(rest));
        let short = in_home.as_deref().unwrap_or(file).display();
        match user_files(&self.user_home, &own_variable).iter().find(|(_, path)| path == file) {
            Some((client, _)) => format!("{short} ({})", client.name()),
            None => short.to_string(),
        }
    }

    /// Whether a client's entry names another `SUMP_HOME`, and so reaches another daemon's servers.
    pub fn is_for_another_home(&self, launch: &Launch<'_>) -> bool {
        let named = launch.table.get(launch.env_key()).and_then(|env| env.get("SUMP_HOME")?.text());
        let own = self.finds_config.as_ref().filter(|(name, _)| *name == "SUMP_HOME");
        let real = |path: &str| Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
        // Only the client knows what a relative path or a variable of its own stands for.
        let named = named.filter(|path| path.starts_with('/'));
        named.is_some_and(|named| own.is_none_or(|(_, own)| real(own) != real(named)))
    }

    /// What to tell the user if this program lies where it will not stay.
    pub fn warning(&self) -> Option<String> {
        let sump = &self.sump;
        let is_cached = Path::new(sump).iter().any(|it| it == ".cache" || it == "Caches");
        is_cached.then(|| {
            format!(
                "{sump} lies in a cache, and your servers will not start once that is cleaned. \
                 Install sump, as with `uv tool install` or `pipx install`, and run that one."
            )
        })
    }
}

/// A path as it is written into a config.
pub fn absolute_text(path: &Path) -> anyhow::Result<String> {
    let path = std::path::absolute(path)?.into_os_string().into_string();
    path.map_err(|path| usage(format!("{} is not UTF-8, as a config must be", path.display())))
}
