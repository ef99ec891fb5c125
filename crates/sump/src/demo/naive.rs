//! The daemon of the incident: a thread per connection, one lock around calls, and a stderr pipe
//! that nobody reads. Every flaw here is on purpose.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;

use crate::sys::{pipe, process};

pub const NAIVE_DAEMON: &str = "home_daemon";
pub const NAIVE_SOCKET: &str = "home.sock";
pub const SERVER: &str = "hue_server";
pub const SERVER_ARGUMENTS: [&str; 4] = ["fault", "stderr-flood", "--size", "4KiB"];
const BACKLOG: i32 = 5;

type Server = Mutex<(ChildStdin, BufReader<ChildStdout>)>;

/// The limit that most systems give a service.
pub fn descriptor_limit() -> u64 {
    process::hard_descriptor_limit().min(1024)
}

/// Serves in the working directory until it is killed.
pub fn serve() -> anyhow::Result<()> {
    process::set_descriptor_limit(descriptor_limit());
    let mut command = Command::new(format!("./{SERVER}"));
    command.args(SERVER_ARGUMENTS).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let server = Arc::new(Mutex::new((stdin, BufReader::new(stdout))));

    let listener = UnixListener::bind(NAIVE_SOCKET)?;
    pipe::set_backlog(&listener, BACKLOG)?;
    loop {
        let accepted = listener.accept().and_then(|(connection, _)| {
            let server = Arc::clone(&server);
            let thread = std::thread::Builder::new().stack_size(128 << 10);
            thread.spawn(move || relay(&connection, &server))
        });
        if accepted.is_err() {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

#[allow(clippy::disallowed_methods, reason = "it shows what goes wrong without limits")]
fn relay(mut connection: &UnixStream, server: &Server) -> std::io::Result<()> {
    let (mut request, mut reply) = (String::new(), String::new());
    if BufReader::new(connection).read_line(&mut request)? > 0 {
        let (stdin, stdout) = &mut *server.lock().unwrap_or_else(PoisonError::into_inner);
        stdin.write_all(request.as_bytes())?;
        stdout.read_line(&mut reply)?;
    }
    connection.write_all(reply.as_bytes())
}
