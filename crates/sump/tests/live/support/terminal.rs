//! A real terminal to run a command on.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::wait_until;

pub struct Terminal {
    ours: File,
    its: OwnedFd,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn new() -> Self {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
        rustix::io::ioctl_fionbio(&ours, true).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let its = rustix::fs::open(ptsname(&ours, []).unwrap(), flags, Mode::empty()).unwrap();
        Self { ours: ours.into(), its, screen: Vec::new() }
    }

    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let [stdin, stdout, stderr] = [(); 3].map(|()| self.its.try_clone().unwrap());
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        command.stdin(stdin).stdout(stdout).stderr(stderr)
    }

    pub fn type_in(&mut self, keys: &str) {
        self.ours.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until `text` has been written, and gives all that has.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        wait_until(&format!("the terminal shows {text:?}"), || {
            // It ends with an error once nothing more is waiting.
            let _ = self.ours.read_to_end(&mut self.screen);
            Some(String::from_utf8_lossy(&self.screen).into_owned()).filter(|it| it.contains(text))
        })
    }
}
