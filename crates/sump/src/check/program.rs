//! The process of a program under check.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use sump_doctor::{Finding, Severity};

use crate::exit::usage;
use crate::sys::process::{Ending, Signal, peek_ending, signal_group};

/// The leader of a new process group, all of which is killed when this is dropped.
pub struct Program {
    pub child: Child,
}

impl Program {
    pub fn start(
        words: &[OsString],
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(&words[0]);
        match prepare(command.args(&words[1..]).process_group(0)).spawn() {
            Ok(child) => Ok(Self { child }),
            Err(error) => {
                let problem = format!("cannot start `{}`: {error}", words[0].display());
                Err(match error.kind() {
                    ErrorKind::NotFound | ErrorKind::PermissionDenied => usage(problem),
                    _ => anyhow::anyhow!(problem),
                })
            }
        }
    }

    /// How the leader ended. It is left unreaped, so that nobody else can be given the group's id.
    pub fn ending(&self) -> Option<Ending> {
        peek_ending(&self.child)
    }

    pub fn signal_group(&self, signal: Signal) {
        signal_group(self.child.id(), signal);
    }

    /// The group's living processes, by id and name. `None` where there is no /proc.
    pub fn group(&self) -> Option<Vec<(u32, String)>> {
        sump_doctor::group_members(self.child.id())
    }

    /// What the doctor makes of the program and its descendants.
    pub fn findings(&self) -> Vec<String> {
        let pid = self.child.id();
        let findings = sump_doctor::examine(pid).map(|report| report.findings).unwrap_or_default();
        let group = self.group().unwrap_or_default();
        // The doctor follows pipes, and through this process they lead to the other checks.
        let is_ours = |finding: &Finding| {
            finding.severity != Severity::Note
                && group.iter().any(|(pid, _)| finding.pids.contains(pid))
        };
        let summaries: Vec<_> =
            findings.into_iter().filter(is_ours).map(|found| found.summary).collect();
        match summaries.is_empty() {
            true => sump_doctor::describe_process(pid)
                .map(|doing| format!("the program {doing}"))
                .into_iter()
                .collect(),
            false => summaries,
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
        // The leader may have moved to another group.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
