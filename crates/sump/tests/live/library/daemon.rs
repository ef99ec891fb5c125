//! The library as a client of the daemon.

use serde_json::{Value, json};
use sump_client::{Attach, Daemon, DaemonError, Error, Server};

use crate::support::background::Background;
use crate::support::served::{Served, fault_table};
use crate::support::{SUMP, Sandbox};

fn handle(served: &Served) -> Daemon {
    Daemon::at(served.sandbox.path("sump")).program(SUMP)
}

#[test]
fn it_starts_a_daemon_calls_its_server_and_outlives_it() {
    let served = Served::configured(Sandbox::new(), &fault_table("hue", "none", ""));
    let (background, daemon) = (Background::new(), handle(&served));
    let builder = Server::daemon(&daemon, Attach::new().servers(["hue"]));
    let server = background.run(builder.start()).unwrap();
    let echo = || background.run(server.call_tool("echo", json!({"text": "hi"})));
    assert_eq!(echo().unwrap().text(), "hi");
    let first = served.status()["pid"].clone();

    served.kill();
    crate::support::wait_until("it sees the end", || server.status().pid.is_none().then_some(()));
    assert_eq!(echo().unwrap().text(), "hi");
    assert_ne!(served.status()["pid"], first);

    background.run(async move { server.shutdown().await });
    assert_eq!(served.server("hue")["state"], "ready");
}

#[test]
fn each_reason_for_having_no_daemon_is_told_apart() {
    let served = Served::configured(Sandbox::new(), "\noops =\n");
    let (background, daemon) = (Background::new(), handle(&served));
    let start = |daemon: &Daemon, name: &str| match background
        .run(Server::daemon(daemon, Attach::new().servers([name])).start())
    {
        Err(Error::Daemon(DaemonError::Rejected(problem))) => problem,
        other => panic!("{other:?}"),
    };
    let asked = daemon.clone();
    let status = background.run(async move { asked.status::<Value>().await });
    assert_eq!(status, Err(DaemonError::NotRunning));
    assert!(start(&daemon, "hue").contains("sump.toml:2"));
    assert!(start(&daemon.clone().program("/no/sump"), "hue").starts_with("cannot run /no/sump"));
    served.configure(&fault_table("hue", "none", ""));
    assert!(start(&daemon, "huh").contains("there are: hue"));
}
