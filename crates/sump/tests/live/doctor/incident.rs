//! The incident, rebuilt.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};

use super::{DEADLOCK, Tree, says};
use crate::support::wait_until;

/// Sends one call, unless the listen queue is full.
fn call(path: &Path) -> Option<UnixStream> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).unwrap();
    connect(&socket, &SocketAddrUnix::new(path).unwrap()).ok()?;
    let mut stream = UnixStream::from(socket);
    stream.write_all(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\"}\n").unwrap();
    Some(stream)
}

#[test]
#[ignore = "needs Python"]
fn the_incident_is_explained_and_undone() {
    let tree = Tree::script("python3", "incident.py", "");
    let socket = tree.sandbox.path("daemon.sock");
    for _ in 0..9 {
        wait_until("the daemon accepts", || call(&socket));
    }
    tree.comes_to(DEADLOCK);
    let has = |fd| Path::new(&format!("/proc/{}/fd/{fd}", tree.pid())).is_symlink();
    wait_until("the daemon is swamped", || {
        (call(&socket).is_none() && (0..48).all(has)).then_some(())
    });
    while call(&socket).is_some() {}

    let report = tree.comes_to(&[
        "frozen unread_pipe",
        "frozen deadlock",
        "frozen thread_pileup",
        "frozen fd_exhaustion",
        "frozen listen_overflow",
    ]);
    says(&report, "does not read the stderr of hue_server.py");
    assert!(report.to_string().contains("is blocked reading the output of hue_server.py (fd 7)"));
    let by_socket = tree.sandbox.run(&["doctor", "./daemon.sock", "--json"]).expect_code(1).json();
    assert_eq!(by_socket["findings"].as_array().unwrap().len(), report.findings.len());

    let _rescue = tree.rescue();
    let stream = wait_until("the daemon accepts again", || call(&socket));
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(90))).unwrap();
    let mut reply = String::new();
    BufReader::new(stream).read_line(&mut reply).unwrap();
    assert!(reply.contains("result"), "{reply}");
}
