//! Opens a link in the user's browser.

use std::env::var_os;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// The program that opens links.
pub struct Browser(OsString);

impl Browser {
    /// The one that `BROWSER` names, or the desktop's own if there is a screen.
    pub fn find() -> Option<Self> {
        let set = |variable| var_os(variable).filter(|value| !value.is_empty());
        let has_screen = set("DISPLAY").or(set("WAYLAND_DISPLAY")).is_some();
        let usual = if cfg!(target_os = "macos") {
            Some("open".into())
        } else {
            has_screen.then(|| "xdg-open".into())
        };
        set("BROWSER").or(usual).map(Self)
    }

    /// The link is the program's one argument, and no shell sees it.
    pub fn open(&self, link: &str) -> io::Result<()> {
        let mut command = Command::new(&self.0);
        command.arg(link).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        match command.spawn() {
            Ok(_) => Ok(()),
            Err(error) => writeln!(io::stderr(), "Open it yourself: {}: {error}", self.0.display()),
        }
    }
}
