//! A temporary home for sump, and the processes that run in it.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

use crate::line::LineClient;
use crate::wait::wait_until;
use crate::web::Site;

pub const BENCH: &str = env!("CARGO_MANIFEST_DIR");

pub fn find_sump(given: Option<PathBuf>) -> Result<PathBuf> {
    let sump = match given {
        Some(path) => path.canonicalize().with_context(|| path.display().to_string())?,
        None => build(&Path::new(BENCH).join(".."), "sump")?,
    };
    drop_from_page_cache(&sump).with_context(|| sump.display().to_string())?;
    Ok(sump)
}

/// Linux caches a file that was just written in large pieces, and maps those whole. A program's
/// resident memory would then depend on how its file came to be.
fn drop_from_page_cache(path: &Path) -> std::io::Result<()> {
    let file = File::open(path)?;
    file.sync_all()?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

/// Makes a release build of a package's binary, and gives its path.
pub fn build(workspace: &Path, package: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--message-format=json-render-diagnostics"]);
    let messages = output(cargo.args(["--package", package]).current_dir(workspace))?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().rev().find_map(executable).context("cargo built no executable")
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// A server's table for a config.
pub fn server_table(name: &str, command: &str) -> String {
    let words: Vec<_> = command.split(' ').collect();
    format!("[servers.{name}]\ncommand = {}\nargs = {}\n", json!(words[0]), json!(words[1..]))
}

/// Commands run in its folder, which links `./sump` and `./bench`. So no word needs quoting.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new(sump: &Path) -> Result<Self> {
        let sandbox = Self(tempfile::Builder::new().prefix("sump-bench-").tempdir()?);
        symlink(sump, sandbox.path("sump"))?;
        symlink(std::env::current_exe()?, sandbox.path("bench"))?;
        Ok(sandbox)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Leaves the folder in place.
    pub fn keep(self) -> PathBuf {
        self.0.keep()
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("HOME", self.0.path()).env("SUMP_HOME", self.0.path());
        command.stdin(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn command(&self, words: &str) -> Command {
        let mut words = words.split(' ');
        let mut command = self.program(words.next().unwrap_or_default());
        command.args(words);
        command
    }

    pub fn serve(&self, config: &str) -> Result<Daemon> {
        fs::write(self.path("sump.toml"), config)?;
        let mut command = self.command("./sump serve");
        let process = Running::start(command.stderr(File::create(self.path("said"))?))?;
        let daemon = Daemon { process, folder: self.0.path().into() };
        wait_until("the daemon listens", || daemon.dial().ok()).with_context(|| daemon.said())?;
        Ok(daemon)
    }
}

/// The part of a config that turns the history off.
pub const WITHOUT_HISTORY: &str = "[defaults]\nhistory = \"off\"\n";
/// The part of a config that turns HTTP on.
pub const WITH_HTTP: &str = "[daemon]\nhttp = \"127.0.0.1:0\"\n";

pub struct Daemon {
    pub process: Running,
    folder: PathBuf,
}

impl Daemon {
    fn said(&self) -> String {
        fs::read_to_string(self.folder.join("said")).unwrap_or_default()
    }

    pub fn socket(&self) -> Result<UnixStream> {
        Ok(UnixStream::connect(self.folder.join("sump.sock"))?)
    }

    pub fn dial(&self) -> Result<LineClient> {
        let socket = self.socket()?;
        Ok(LineClient::new(socket.try_clone()?, socket))
    }

    /// An opened connection to one server, or to all as one.
    pub fn open(&self, server: Option<&str>) -> Result<LineClient> {
        let mut line = self.dial()?;
        if let Some(server) = server {
            line.ask("sump/attach", json!({"server": server}))?;
        }
        line.open()
    }

    pub fn site(&self) -> Result<Site> {
        let address = || Some(self.said().split_once("http://")?.1.split_once('/')?.0.to_owned());
        let address = wait_until("the daemon serves HTTP", address)?.parse()?;
        let token = fs::read_to_string(self.folder.join("token"))?;
        Ok(Site { address, headers: vec![format!("authorization: Bearer {}", token.trim())] })
    }
}

/// A child, which is asked to end when this is dropped, and killed if it does not.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot run {:?}", command.get_program()))
    }

    /// Starts a program that takes lines and gives lines.
    pub fn with_lines(command: &mut Command) -> Result<(Self, LineClient)> {
        let mut running = Self::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let pipes = running.0.stdout.take().zip(running.0.stdin.take());
        let (from, to) = pipes.context("the child has no pipes")?;
        Ok((running, LineClient::new(from, to)))
    }

    /// Starts a stdio server, and opens it.
    pub fn open(command: &mut Command) -> Result<(Self, LineClient)> {
        let (running, line) = Self::with_lines(command)?;
        Ok((running, line.open().with_context(|| format!("{command:?}"))?))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = wait_until("it ends", || self.0.try_wait().transpose());
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
