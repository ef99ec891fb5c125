//! The command that starts a server, and why it may not.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sump_wire::secrets::{self, LateSecrets, Secrets};

use crate::sys::spawn::Program;

/// Variables whose values are found out only when a process starts.
pub trait LateEnv: Send + Sync {
    /// It is called on the thread that starts the process, and may block. An error fails the start.
    fn variables(&self) -> Result<Vec<(OsString, OsString)>, String>;

    /// Holds the secrets among the values by the time that they are given.
    fn secrets(&self) -> Arc<LateSecrets>;
}

#[derive(Clone, Default)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Variables on top of sump's own.
    pub env: Vec<(OsString, OsString)>,
    /// Variables of sump's own environment that the process must not get. `env` may set them again.
    pub env_remove: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    /// Patterns of files, relative to the working directory, whose change restarts the server.
    pub watch: Vec<String>,
    /// Values to mask, besides those that the variables and arguments show to be secret.
    pub secrets: Vec<String>,
    /// Variables on top of `env`.
    pub late_env: Option<Arc<dyn LateEnv>>,
}

impl Launch {
    /// A name for a server that was given none: its script or package rather than its launcher.
    pub fn default_name(&self) -> String {
        const LAUNCHERS: [&str; 16] = [
            "npx", "bunx", "uvx", "uv", "pipx", "run", "node", "deno", "bun", "python", "env",
            "sh", "bash", "java", "sump", "fault",
        ];
        let stem = |word: &OsString| {
            let word = word.to_string_lossy();
            let file = word.rsplit('/').next().unwrap_or_default();
            file.split(['@', '.', '=']).next().unwrap_or_default().to_owned()
        };
        let is_name = |stem: &String| {
            !stem.is_empty()
                && !stem.starts_with('-')
                && !LAUNCHERS.contains(&stem.trim_end_matches(|c: char| c.is_ascii_digit()))
        };
        // What follows `-c` or `-e` is a program's text.
        let args = self.args.iter().take_while(|arg| *arg != "-c" && *arg != "-e");
        let secrets = Secrets::new(self.secret_arguments());
        let args =
            args.filter(|arg| secrets.mask(arg.as_encoded_bytes()) == arg.as_encoded_bytes());
        let name = [&self.program].into_iter().chain(args).map(stem).find(is_name);
        name.or(Some(stem(&self.program)))
            .filter(|name| !name.is_empty())
            .unwrap_or("server".into())
    }

    /// The launch with its late variables in `env`. It may block.
    pub(crate) fn completed(&self) -> Result<Self, String> {
        let mut launch = self.clone();
        if let Some(late_env) = launch.late_env.take() {
            launch.env.extend(late_env.variables()?);
        }
        Ok(launch)
    }

    pub(crate) fn program(&self) -> Program {
        let inherited = std::env::vars_os().filter(|(name, _)| !self.env_remove.contains(name));
        let env: BTreeMap<_, _> = inherited.chain(self.env.iter().cloned()).collect();
        let words = self.args.iter().chain(env.values());
        Program {
            name: self.program.clone(),
            args: self.args.clone(),
            passed_descriptors: words.filter_map(named_descriptor).collect(),
            env: env.into_iter().collect(),
            cwd: self.cwd.clone(),
        }
    }

    /// All that must be masked in what is said by or about this server.
    pub fn all_secrets(&self) -> Secrets {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().chain(self.env.iter().cloned());
        let mut values =
            secrets::in_variables(variables.map(|(name, value)| (text(name), text(value))));
        values.extend(self.secret_arguments());
        let late = self.late_env.as_ref().map(|late_env| late_env.secrets());
        Secrets::new(values.iter().chain(&self.secrets)).with_late(late)
    }

    fn secret_arguments(&self) -> Vec<String> {
        secrets::in_arguments(
            &self.args.iter().map(|arg| arg.to_string_lossy()).collect::<Vec<_>>(),
        )
    }

    /// The system says "not found" for a missing folder, program or interpreter alike.
    pub(crate) fn explain(&self, error: &io::Error) -> String {
        let program = Path::new(&self.program);
        let shown = program.display();
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            return format!(
                "could not start: its working directory {} does not exist",
                cwd.display()
            );
        }
        if error.kind() != io::ErrorKind::NotFound {
            return format!("could not start `{shown}`: {error}");
        }
        let own = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let path = own.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let is_searched = !self.program.as_encoded_bytes().contains(&b'/');
        let exists = if is_searched {
            std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
        } else {
            self.cwd.clone().unwrap_or_default().join(program).is_file()
        };
        match (exists, is_searched) {
            (true, _) => format!(
                "could not start `{shown}`: the interpreter on its first line was not found"
            ),
            (false, true) => {
                format!("command not found: `{shown}`; the PATH searched was {}", path.display())
            }
            (false, false) => format!("command not found: there is no file `{shown}`"),
        }
    }
}

/// The descriptor in a word that ends like `/dev/fd/63`, which a shell makes of `<(command)`.
fn named_descriptor(word: &OsString) -> Option<RawFd> {
    let (folder, number) = word.to_str()?.rsplit_once("/fd/")?;
    (folder.ends_with("/dev") || folder.ends_with("/proc/self")).then(|| number.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_name_looks_past_the_launcher() {
        for (command, name) in [
            ("npx -y @modelcontextprotocol/server-memory@1.2", "server-memory"),
            ("/usr/bin/python3.11 -u home/hue_server.py", "hue_server"),
            ("uvx mcp-server-time==1.0 --local-timezone UTC", "mcp-server-time"),
            ("sh -c exit", "sh"),
            ("npx --token hunter22 notes", "notes"),
            ("./lights serve", "lights"),
        ] {
            let mut words = command.split(' ').map(OsString::from);
            let program = words.next().unwrap();
            let launch = Launch { program, args: words.collect(), ..Launch::default() };
            assert_eq!(launch.default_name(), name);
        }
    }
}
