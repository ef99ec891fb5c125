//! `wrap` on each kind of stdin and stdout that clients give it.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::fs::{OFlags, fcntl_getfl};

use super::wrap;
use crate::support::lines::{Lines, echo, text_of};
use crate::support::terminal::Terminal;
use crate::support::{Running, SUMP, Sandbox, finish, sessions};

const HEALTHY: [&str; 3] = [SUMP, "fault", "none"];

#[track_caller]
fn check(mut client: Lines, stdin: OwnedFd, stdout: OwnedFd) {
    let (home, shared) = (Sandbox::new(), [&stdin, &stdout].map(|fd| fd.try_clone().unwrap()));
    let mut wrap = Running::start(wrap(&home, "", &HEALTHY).stdin(stdin).stdout(stdout));
    let long = "x".repeat(1 << 20);
    assert!(text_of(&client.ask(echo(1, &long))) == long);
    // Whoever shares the descriptors would get errors from reads that used to wait.
    assert!(shared.iter().all(|fd| !fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK)));
    client.send_bytes(echo(2, "with no line end").to_string().as_bytes());
    client.end_input();
    assert_eq!(text_of(&client.next()), "with no line end");
    assert!(wrap.wait().success());
}

#[test]
fn pipes_work_and_keep_their_mode() {
    let (input, output) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    check(Lines::new(output.0, input.1), input.0.into(), output.1.into());
}

#[test]
fn a_socket_for_each_as_node_gives_works_and_keeps_its_mode() {
    let (input, output) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    check(Lines::new(output.0, input.1), input.0.into(), output.1.into());
}

#[test]
fn one_socket_for_both_works_and_keeps_its_mode() {
    let (ours, its) = UnixStream::pair().unwrap();
    check(Lines::socket(ours), its.try_clone().unwrap().into(), its.into());
}

fn requests(home: &Sandbox) -> File {
    let lines: String = (0..2000).map(|id| format!("{}\n", echo(id, "hello"))).collect();
    File::open(home.write("requests", lines)).unwrap()
}

#[test]
fn files_work() {
    let home = Sandbox::new();
    let finished = finish(wrap(&home, "", &HEALTHY).stdin(requests(&home))).expect_code(0);
    assert_eq!(finished.stdout.matches("\"hello\"").count(), 2000);
}

#[test]
fn an_output_file_that_cannot_be_written_is_a_failure() {
    let home = Sandbox::new();
    let mut command = wrap(&home, "", &HEALTHY);
    command.stdin(requests(&home)).stdout(File::create("/dev/full").unwrap());
    let mut wrap = Running::start(command.stderr(File::create(home.path("stderr")).unwrap()));
    assert_eq!(wrap.wait().code(), Some(3));
    assert!(home.read("stderr").contains("cannot write to stdout: No space left"));
    sessions::expect_nothing_left(&home);
}

#[test]
fn a_server_that_prompts_on_the_terminal_fails_at_once() {
    let (home, mut terminal) = (Sandbox::new(), Terminal::new());
    let prompt = "read -r password < /dev/tty";
    // `setsid --ctty` gives wrap the terminal to control, as a shell would.
    let mut command = home.command("setsid");
    command.args(["--ctty", "--wait", SUMP, "wrap", "--", "sh", "-c", prompt]);
    let mut wrap = Running::start(terminal.attach(&mut command));
    terminal.type_in(&format!("{}\n", echo(1, "hello")));
    terminal.wait_for("-31001");
    terminal.wait_for("/dev/tty: No such device");
    terminal.type_in("\x04");
    assert_eq!(wrap.wait().code(), Some(3));
}
