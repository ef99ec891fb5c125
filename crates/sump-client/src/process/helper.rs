//! Runs a short command to its end, guarded as a server is: it has no terminal, and it leaves no
//! process of its group behind, even if sump is killed.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use sump_core::failure::Exit;

use super::group::{Group, Lifeline, Reaper};
use super::launch::Launch;
use crate::sys::pipe::unread_bytes;

const POLL: Duration = Duration::from_millis(5);

/// How a command ended.
pub enum Ending {
    /// `None` if its status is unknown.
    Exited(Option<Exit>),
    TimedOut,
    /// It wrote more than it may to stdout or to stderr.
    TooMuchOutput,
}

pub struct HelperOutput {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Blocks until the command ends or `deadline` passes. An error says why it could not be run.
pub fn run_helper(
    launch: &Launch,
    deadline: Instant,
    max_bytes: usize,
) -> Result<HelperOutput, String> {
    run(launch, deadline, max_bytes).map_err(|error| launch.explain(&error))
}

fn run(launch: &Launch, deadline: Instant, max_bytes: usize) -> io::Result<HelperOutput> {
    // Dropping the reaper waits for the group, so it is declared first and dropped last.
    let mut reaper = Reaper::default();
    let stdin = File::open("/dev/null")?;
    let (mut stdout_pipe, its_stdout) = io::pipe()?;
    let (mut stderr_pipe, its_stderr) = io::pipe()?;
    let stdio = [stdin.as_fd(), its_stdout.as_fd(), its_stderr.as_fd()];
    let group = Group::start(&launch.program(), stdio, Lifeline::new()?, &mut reaper)?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    // The end of the pipes is not awaited, since an agent that the command starts may hold them.
    let ending = loop {
        let has_exited = group.leader_has_exited();
        read_waiting(&mut stdout_pipe, &mut stdout)?;
        read_waiting(&mut stderr_pipe, &mut stderr)?;
        if stdout.len().max(stderr.len()) > max_bytes {
            break Ending::TooMuchOutput;
        } else if has_exited {
            break Ending::Exited(group.exit());
        } else if Instant::now() >= deadline {
            break Ending::TimedOut;
        }
        std::thread::sleep(POLL);
    };
    Ok(HelperOutput { ending, stdout, stderr })
}

fn read_waiting(pipe: &mut PipeReader, bytes: &mut Vec<u8>) -> io::Result<()> {
    let start = bytes.len();
    bytes.resize(start + unread_bytes(&*pipe), 0);
    pipe.read_exact(&mut bytes[start..])
}
