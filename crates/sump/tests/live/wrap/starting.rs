//! How a server's process is started, and what becomes of the processes around it.

#![allow(unsafe_code, reason = "leases and subreapers have no safe interface")]

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::{Stage, wrap};
use crate::support::lines::{Lines, echo, notification, text_of};
use crate::support::puppet::Puppets;
use crate::support::served::{Served, call, fault_table, server_table};
use crate::support::{SUMP, Sandbox, wait_for_exit, wait_until};

/// Writes an executable file. A shell does it, since a descriptor for writing that is open here could
/// be copied into another test's child, and keep the file from being run.
fn script(home: &Sandbox, text: &str) -> String {
    let path = home.path("server");
    let written = home.command("sh").args(["-c", r#"printf %s "$0" > server"#, text]).status();
    assert!(written.unwrap().success());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

/// While this is held, loading the file blocks, as on a stalled network mount.
struct Lease(File);

impl Lease {
    fn take(path: &str) -> Self {
        const F_SETSIG: libc::c_int = 10;
        let lease = Self(File::open(path).unwrap());
        // The usual signal for a lease that is wanted would end the tests.
        assert_eq!(lease.control(F_SETSIG, libc::SIGURG), 0);
        assert_eq!(lease.control(libc::F_SETLEASE, libc::F_WRLCK), 0);
        lease
    }

    fn control(&self, command: libc::c_int, value: libc::c_int) -> libc::c_int {
        // SAFETY: the descriptor is open, and these commands take a number.
        unsafe { libc::fcntl(self.0.as_raw_fd(), command, value) }
    }

    fn wait_until_wanted(&self) {
        let wanted = || (self.control(libc::F_GETLEASE, 0) != libc::F_WRLCK).then_some(());
        wait_until("the program is being loaded", wanted);
    }

    /// Whether loading still blocks. The kernel ends that after 45 s, which lets a frozen sump go on.
    fn is_held(&self) -> bool {
        let path = format!("/proc/self/fd/{}", self.0.as_raw_fd());
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        opened.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn release(self) {
        assert_eq!(self.control(libc::F_SETLEASE, libc::F_UNLCK), 0);
    }
}

fn children(parent: u32) -> Vec<u32> {
    let child = |entry: fs::DirEntry| {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        status.contains(&format!("\nPPid:\t{parent}\n")).then_some(pid)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
}

#[test]
fn a_program_that_does_not_load_delays_no_other_server() {
    let home = Sandbox::new();
    let program = script(&home, &format!("#!/bin/sh\nexec {SUMP} fault none"));
    let lease = Lease::take(&program);
    let config = server_table("slow", &[&program], "") + &fault_table("fine", "none", "");
    let served = Served::start(home, &config);
    let (mut slow, mut fine) = (served.attach("slow"), served.attach("fine"));
    slow.send(call(1, "echo", "late"));
    lease.wait_until_wanted();
    assert_eq!(text_of(&fine.ask(call(1, "echo", "now"))), "now");
    assert!(lease.is_held());
    lease.release();
    assert_eq!(text_of(&slow.reply()), "late");
}

#[test]
fn a_program_that_does_not_load_is_killed_after_start_timeout() {
    let home = Sandbox::new();
    let program = script(&home, "#!/bin/sh\nsleep 600");
    let lease = Lease::take(&program);
    let mut command =
        home.sump(&["wrap", "--no-restart", "--start-timeout", "300ms", "--", &program]);
    let (wrap, mut client) = Lines::start(command.stderr(Stdio::null()));
    let error = client.ask(echo(1, "hello"))["error"].take();
    assert!(error["message"].as_str().unwrap().contains("took more than 300ms"), "{error}");
    wait_until("all children are reaped", || children(wrap.pid()).is_empty().then_some(()));
    assert!(lease.is_held());
}

#[test]
fn a_program_that_is_still_loading_ends_when_sump_is_killed() {
    let home = Sandbox::new();
    let program = script(&home, "#!/bin/sh\nsleep 600");
    let lease = Lease::take(&program);
    let (wrap, _client) = Lines::start(&mut home.sump(&["wrap", "--", &program]));
    lease.wait_until_wanted();
    let started = children(wrap.pid());
    assert_eq!(started.len(), 2, "the watchdog and the server");
    wrap.signal(Signal::KILL);
    started.into_iter().for_each(wait_for_exit);
    assert!(lease.is_held());
}

#[test]
fn a_script_without_an_interpreter_line_is_found_on_the_path_and_run_by_the_shell() {
    let home = Sandbox::new();
    script(&home, r#"exec "$1" fault none"#);
    home.write("first/server", "not executable");
    let path = format!("/missing:{}:{}", home.path("first").display(), home.path("").display());
    let mut command = home.sump(&["wrap", "--", "server", SUMP]);
    let (_wrap, mut client) = Lines::start(command.env("PATH", path).stderr(Stdio::null()));
    assert_eq!(text_of(&client.ask(echo(1, "hello"))), "hello");
}

#[test]
fn a_server_gets_only_the_descriptors_that_its_command_names_and_the_usual_sigpipe() {
    let home = Sandbox::new();
    let mut processes = Puppets::new(&home, "hue");
    let mut command = home.command("sh");
    command.args([
        "-c",
        r#"exec "$@" 7</dev/null 8</dev/null 9</dev/null"#,
        "sh",
        SUMP,
        "wrap",
        "--",
    ]);
    let _wrap = Lines::start(
        command.args(processes.command()).arg("--config=/dev/fd/8").stderr(Stdio::null()),
    );
    let pid = processes.next().pid;
    let is_open = |fd: &u32| fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok();
    // The loader of `sleep` uses 3 for a moment.
    assert_eq!((4..64).filter(is_open).collect::<Vec<_>>(), [8]);
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let ignored = status.split("SigIgn:\t").nth(1).unwrap();
    let ignored = u64::from_str_radix(&ignored[..16], 16).unwrap();
    assert_eq!(ignored & 1 << (libc::SIGPIPE - 1), 0);
}

#[test]
fn as_a_containers_first_process_sump_reaps_orphans() {
    let home = Sandbox::new();
    let server = r#"(true & echo $! > orphan); exec "$0" fault none"#;
    let mut command = wrap(&home, "", &["sh", "-c", server, SUMP]);
    let adopt = || Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?);
    // SAFETY: the closure only makes two system calls.
    let (_wrap, mut client) = Lines::start(unsafe { command.pre_exec(adopt) });
    client.ask(echo(1, "hello"));
    let orphan = format!("/proc/{}", home.read("orphan").trim().parse::<u32>().unwrap());
    wait_until("the orphan is reaped", || (!fs::exists(&orphan).unwrap()).then_some(()));
    assert_eq!(text_of(&client.ask(echo(2, "still there"))), "still there");
}

#[test]
fn the_time_for_which_sump_itself_was_stopped_is_not_held_against_the_server() {
    let Stage { wrap, client, server, .. } = &mut Stage::opened("--timeout 4s");
    client.send(echo(1, "hello"));
    let call = server.next();
    // Once a later message has passed, the call's timer is set.
    let pass = |client: &mut Lines, server: &Lines| {
        server.send(notification("notifications/x", json!({})));
        client.expect("notifications/x");
    };
    pass(client, server);
    wrap.signal(Signal::STOP);
    std::thread::sleep(Duration::from_millis(4500));
    wrap.signal(Signal::CONT);
    pass(client, server);
    pass(client, server);
    server.say(&call, "hello");
    assert_eq!(text_of(&client.next()), "hello");
}
