//! The commands that speech needs, which sump guards as it does a server.

use std::path::Path;
use std::time::Duration;

use sump_client::Exit;
use sump_client::internal::{Launch, Piped, Pipes};
use sump_core::assistant::{CommandLine, SpeechService};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

use super::error::{Problem, SpeechError, within};
use super::wav::Audio;

#[derive(Clone)]
pub struct Command {
    /// What errors call it.
    pub name: String,
    pub launch: Launch,
}

impl Command {
    /// `key` is its key in `[assistant.voice]`.
    pub fn new(key: &str, line: &CommandLine) -> Self {
        let launch = Launch {
            program: line.program.clone().into(),
            args: line.args.iter().map(Into::into).collect(),
            cwd: line.folder.clone(),
            ..Launch::default()
        };
        let args = line.args.iter().filter(|arg| !arg.contains(SpeechService::PLACEHOLDER));
        let name = Launch { args: args.map(Into::into).collect(), ..launch.clone() }.default_name();
        Self { name: format!("{key} ({name})"), launch }
    }

    /// The first of these command lines whose program is on the PATH.
    pub fn first_installed(key: &str, lines: &[&str]) -> Option<Self> {
        let path = std::env::var_os("PATH")?;
        lines.iter().find_map(|line| {
            let mut words = line.split(' ').map(str::to_owned);
            let line = CommandLine { program: words.next()?, args: words.collect(), folder: None };
            let mut folders = std::env::split_paths(&path);
            folders.any(|it| it.join(&line.program).is_file()).then(|| Self::new(key, &line))
        })
    }

    pub fn is(&self, program: &str) -> bool {
        Path::new(&self.launch.program) == Path::new(program)
    }

    pub async fn start(&self) -> Result<(Piped, Pipes), SpeechError> {
        let started = Piped::start(self.launch.clone()).await;
        started.map_err(|cause| SpeechError::new(&self.name, Problem::CannotStart(cause)))
    }

    /// The error for a problem with one of its processes.
    pub fn failure(&self, process: &Piped, mut problem: Problem) -> SpeechError {
        if let Problem::Reported(text) = &mut problem {
            *text = self.launch.all_secrets().mask_text(text);
        }
        SpeechError { last_output: process.last_output(), ..SpeechError::new(&self.name, problem) }
    }

    /// Runs it to its end, and gives its stdout. Dropping this future kills it.
    pub async fn run(&self, input: &[u8], limit: Duration) -> Result<Vec<u8>, SpeechError> {
        let (mut process, Pipes { mut stdin, stdout }) = self.start().await?;
        let feed = async move {
            let _ = stdin.write_all(input).await;
            drop(stdin);
            std::future::pending().await
        };
        let finish = async {
            let output = read_all(stdout).await?;
            match process.ended().await {
                Some(Exit::Code(0)) => Ok(output),
                exit => Err(Problem::Ended(exit)),
            }
        };
        let outcome = tokio::select! {
            never = feed => never,
            outcome = within(limit, finish) => outcome,
        };
        outcome.map_err(|problem| self.failure(&process, problem))
    }
}

async fn read_all(mut stdout: pipe::Receiver) -> Result<Vec<u8>, Problem> {
    let mut output = Vec::new();
    while let Ok(1..) = stdout.read_buf(&mut output).await {
        if output.len() > Audio::MAX_BYTES {
            return Err(Problem::TooMuch);
        }
    }
    Ok(output)
}
