//! Where sump keeps its files.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

/// sump's folders: one under `SUMP_HOME`, or else the platform's.
#[derive(Clone, Debug)]
pub struct Home {
    config: PathBuf,
    state: PathBuf,
    /// What processes find each other by. Clients strip the `XDG_` variables from their servers'
    /// environment, so this depends on `HOME` alone.
    meeting: PathBuf,
}

impl Home {
    /// The folders that this process's environment names.
    pub fn from_env() -> io::Result<Self> {
        if let Some(folder) = std::env::var_os("SUMP_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(&std::path::absolute(folder)?));
        }
        let platform = etcetera::base_strategy::choose_native_strategy()
            .map_err(|_| io::Error::other("there is no home folder; set HOME or SUMP_HOME"))?;
        Ok(match platform.state_dir() {
            Some(state) => Self {
                config: platform.config_dir().join("sump"),
                state: state.join("sump"),
                meeting: platform.home_dir().join(".local/state/sump"),
            },
            None => Self::at(&platform.data_dir().join("sump")),
        })
    }

    /// Everything in one folder.
    pub fn at(folder: &Path) -> Self {
        Self { config: folder.into(), state: folder.into(), meeting: folder.into() }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("sump.toml")
    }

    pub fn socket(&self) -> PathBuf {
        self.meeting.join("sump.sock")
    }

    /// The folder in which each running `wrap` keeps its status.
    pub fn wraps(&self) -> PathBuf {
        self.meeting.join("wraps")
    }

    /// The lock under which the config, the clients' configs and the undo record are changed.
    pub fn edit_lock(&self) -> PathBuf {
        self.meeting.join("edit.lock")
    }

    pub fn state_file(&self) -> PathBuf {
        self.state.join("state.json")
    }

    pub fn token_file(&self) -> PathBuf {
        self.state.join("token")
    }

    pub fn profile_tokens_file(&self) -> PathBuf {
        self.state.join("tokens.json")
    }

    /// The daemon and every `wrap` must find the same file, whatever their clients strip.
    pub fn history_file(&self) -> PathBuf {
        self.meeting.join("history.db")
    }

    /// The folder of the arguments that are too long for a question of `wrap`.
    pub fn long_arguments(&self) -> PathBuf {
        self.state.join("arguments")
    }

    /// The lines that were typed in `sump chat`.
    pub fn chat_history(&self) -> PathBuf {
        self.state.join("chat-history")
    }

    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    /// The folder of the servers' cached lists.
    pub fn cache(&self) -> PathBuf {
        self.state.join("cache")
    }

    /// The lock that lets one command at a time give a value of `env` or `headers`.
    pub fn value_commands_lock(&self) -> PathBuf {
        self.state.join("value-commands.lock")
    }

    /// The folder of remote servers' logins, and of the pauses that they have asked for.
    pub fn remote(&self) -> PathBuf {
        self.state.join("remote")
    }

    /// The folder of `adopt`'s undo records.
    pub fn undo_records(&self) -> PathBuf {
        self.state.join("adopted")
    }
}

/// Makes the folder that `file` lies in, with any missing parents, for this user alone.
pub fn make_folder_for(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    Ok(folder)
}

/// Replaces `file` in one step with `contents`, readable by this user alone.
pub fn write_private(file: &Path, contents: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(make_folder_for(file)?)?;
    draft.write_all(contents)?;
    draft.persist(file)?;
    Ok(())
}

/// The path of sump's own program. After an upgrade it is the new one's.
pub fn own_program() -> PathBuf {
    let program = std::env::current_exe().unwrap_or_else(|_| "sump".into());
    // That is how Linux shows a file that was replaced while it ran.
    program
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or(program.clone(), Into::into)
}
