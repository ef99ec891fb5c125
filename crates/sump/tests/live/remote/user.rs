//! A user with a daemon and a browser.

use std::io::{BufRead, BufReader, Read};
use std::process::{ChildStderr, Stdio};

use crate::support::site::Site;
use crate::support::web::{self, Incoming};
use crate::support::{Finished, Running, Sandbox};

/// Makes one request, and follows no redirect.
pub fn fetch(method: &str, url: &str) -> Incoming {
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    Incoming::read(web::send(address, &format!("{method} /{path}"), &[], ""))
}

/// `sump login` while it runs.
pub struct Login {
    pub process: Running,
    stderr: BufReader<ChildStderr>,
    said: String,
}

impl Login {
    pub fn start(home: &Sandbox, server: &str) -> Self {
        let mut command = home.sump(&["login", server, "--no-open"]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = Running::start(&mut command);
        let stderr = BufReader::new(process.child.stderr.take().unwrap());
        Self { process, stderr, said: String::new() }
    }

    /// The next line that has `words`. `None` if the login ends first.
    pub fn wait_for(&mut self, words: &str) -> Option<String> {
        let lines = (&mut self.stderr).lines().map(Result::unwrap);
        lines.inspect(|line| self.said += line).find(|line| line.contains(words))
    }

    /// Opens the link, and gives the address that the provider sends the browser back to.
    pub fn consent(&mut self) -> Option<String> {
        let link = self.wait_for("    http")?;
        Some(fetch("GET", link.trim()).expect_status(302).header("location").unwrap().to_owned())
    }

    pub fn finish(mut self) -> Finished {
        let code = self.process.wait().code();
        self.stderr.read_to_string(&mut self.said).unwrap();
        Finished { code, stdout: String::new(), stderr: self.said }
    }
}

pub fn log_in(home: &Sandbox, server: &str) -> Finished {
    let mut login = Login::start(home, server);
    if let Some(back) = login.consent() {
        fetch("GET", &back).expect_status(200);
    }
    login.finish()
}

#[track_caller]
pub fn expect_login_needed(site: &Site, server: &str) {
    let said = site.sandbox.run(&["call", &format!("{server}.echo"), "text=hi"]).expect_code(3);
    assert!(said.stderr.contains(&format!("`sump login {server}`")), "{said:?}");
}
