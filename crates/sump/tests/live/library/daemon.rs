//! The library as a client of the daemon.

use serde_json::{Value, json};
use sump_client::{Attach, Daemon, DaemonError, Error, QuestionEvent, Server};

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

#[test]
fn a_guest_is_told_of_its_pending_call_and_may_say_yes_ahead_of_it() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let daemon = handle(&served);
    Background::new().run(async move {
        let server =
            Server::daemon(&daemon, Attach::new().assistant().guest()).start().await.unwrap();
        let tool = server.list_tools().await.unwrap().remove(0);
        assert_eq!((tool.effect(), tool.asks()), (Some("destructive"), true));
        let (mut questions, arguments) = (server.questions(), json!({"text": "hi"}));
        server.confirm(&tool.name, &arguments).await.unwrap();
        assert_eq!(server.call_tool(&tool.name, &arguments).await.unwrap().text(), "hi");

        let second = tokio::spawn(server.call_tool(&tool.name, &arguments).into_future());
        let Some(QuestionEvent::Asked(call)) = questions.next().await else { panic!("not asked") };
        assert_eq!((call.tool.as_str(), call.arguments.get()), ("echo", r#"{"text":"hi"}"#));
        daemon.refuse(&call.id).await.unwrap();
        assert!(matches!(questions.next().await, Some(QuestionEvent::Ended(id)) if id == call.id));
        assert!(matches!(second.await.unwrap(), Err(Error::Rpc(error)) if error.code == -31007));
        assert!(matches!(daemon.approve(&call.id).await, Err(DaemonError::Rejected(_))));
    });
}
