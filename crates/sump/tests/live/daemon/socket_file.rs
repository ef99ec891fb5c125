//! A daemon whose socket is deleted under it.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::served::Served;
use crate::support::{Sandbox, wait_until};

#[test]
fn a_deleted_socket_or_folder_is_made_again_and_still_keeps_a_second_daemon_out() {
    let served = Served::start(Sandbox::new(), "");
    let pid = served.daemon.as_ref().unwrap().pid();
    let socket = served.sandbox.path("sump/sump.sock");
    let assert_comes_back = || {
        wait_until("the socket is back", || UnixStream::connect(&socket).ok());
        assert_eq!(served.status()["pid"], pid);
    };
    fs::remove_file(&socket).unwrap();
    assert_comes_back();
    fs::rename(served.sandbox.path("sump"), served.sandbox.path("trash")).unwrap();
    assert_comes_back();
    let said = served.sandbox.run(&["serve"]).stderr;
    assert!(said.contains("already serves"), "{said}");
}

#[test]
fn a_daemon_whose_place_was_taken_stops_and_leaves_the_new_socket() {
    let mut served = Served::start(Sandbox::new(), "");
    let mut first = served.daemon.take().unwrap();
    served.status();
    first.signal(Signal::STOP);
    fs::rename(served.sandbox.path("sump"), served.sandbox.path("trash")).unwrap();
    let mut second = served.sandbox.sump(&["serve"]);
    second.stdin(Stdio::null());
    served.run(second);
    first.signal(Signal::CONT);
    assert_eq!(first.wait().code(), Some(0));
    assert_eq!(served.status()["pid"], served.daemon.as_ref().unwrap().pid());
}
