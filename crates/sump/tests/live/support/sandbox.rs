//! A temporary `HOME` and `SUMP_HOME` to run commands in.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Running;

/// The binary under test.
pub const SUMP: &str = env!("CARGO_BIN_EXE_sump");

/// A path from the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub struct Sandbox {
    folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// A path in the temporary `HOME`. `SUMP_HOME` is its folder `sump`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Changes a config that a daemon may be watching, in one step. With `write`, a busy disk can
    /// leave the file empty for so long that the daemon takes the empty config.
    pub fn replace(&self, name: &str, contents: impl AsRef<[u8]>) {
        let new = self.write(&format!("{name}.new"), contents);
        std::fs::rename(new, self.path(name)).unwrap();
    }

    /// The file's text, or nothing if it does not exist yet.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("HOME", self.folder.path()).env("SUMP_HOME", self.path("sump"));
        for variable in ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "NOTIFY_SOCKET"] {
            command.env_remove(variable);
        }
        // These would lead `adopt` to the developer's own configs.
        for variable in [
            "CLAUDE_CONFIG_DIR",
            "CLINE_DATA_DIR",
            "CLINE_DIR",
            "CLINE_MCP_SETTINGS_PATH",
            "CODEX_HOME",
            "COPILOT_HOME",
            "GEMINI_CLI_HOME",
            "MCP_TIMEOUT",
            "MCP_TOOL_TIMEOUT",
            "OPENCODE_CONFIG",
            "OPENCODE_CONFIG_DIR",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn sump(&self, args: &[&str]) -> Command {
        let mut command = self.command(SUMP);
        command.args(args);
        command
    }

    /// Runs sump to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        finish(&mut self.sump(args))
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Runs a command to its end. Output goes to files, which a leftover descendant cannot hold up.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
    let code = Running::start(command).wait().code();
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    Finished { code, stdout, stderr }
}
