//! What the daemon adds: the state `needs_login`, and values from a command.

use serde_json::Value;

use super::hosted::Hosted;
use super::user::{expect_login_needed, log_in};
use crate::support::site::{JSON, Site};
use crate::support::web::Incoming;
use crate::support::{SUMP, Sandbox, wait_until};

fn status_of(site: &Site) -> Value {
    site.status()["servers"][0].take()
}

#[track_caller]
fn wait_for_state(site: &Site, state: &str) {
    wait_until(state, || (status_of(site)["state"] == state).then_some(()));
}

#[test]
fn the_state_is_needs_login_only_while_the_whole_server_needs_one() {
    let hosted = Hosted::start();
    let site = Site::new(&hosted.table("r", ""));
    assert_eq!(status_of(&site)["state"], "idle");
    expect_login_needed(&site, "r");
    wait_for_state(&site, "needs_login");

    log_in(&site.sandbox, "r").expect_code(0);
    site.sandbox.run(&["call", "r.write"]).expect_code(3);
    assert_eq!(status_of(&site)["state"], "ready");

    hosted.state().access.clear();
    hosted.state().refresh.clear();
    expect_login_needed(&site, "r");
    wait_for_state(&site, "needs_login");
    log_in(&site.sandbox, "r").expect_code(0);
    wait_for_state(&site, "ready");
    site.sandbox.run(&["logout", "r"]).expect_code(0);
    wait_for_state(&site, "needs_login");
}

/// It prints the file `value` from the config's folder, and counts its runs.
const COMMAND: &str = r#"["sh", "-c", "echo >> runs; cat value"]"#;

fn runs(site: &Site) -> usize {
    site.sandbox.read("sump/runs").len()
}

#[test]
fn a_variable_from_a_command_is_masked_and_kept_until_a_restart_or_an_edit() {
    let home = Sandbox::new();
    let seen = home.path("seen");
    let script =
        format!("echo $ROOM >> {}; echo got $ROOM >&2; exec {SUMP} fault none", seen.display());
    let config = |more: &str| {
        format!(
            "[servers.s]\ncommand = \"sh\"\nargs = [\"-c\", {script:?}]\n\
             env.ROOM = {{ command = {COMMAND} }}\n{more}"
        )
    };
    home.write("sump/value", "first-value\n");
    let site = Site::start(home, &config(""), &[]);
    let call = || site.sandbox.run(&["call", "s.echo", "text=hi"]).expect_code(0);
    let replace_process = || {
        let pid = status_of(&site)["pid"].as_i64().unwrap();
        let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
        wait_until("it has ended", || status_of(&site)["pid"].is_null().then_some(()));
        call();
    };
    assert_eq!(runs(&site), 0);
    call();
    site.sandbox.write("sump/value", "second-value\n");
    replace_process();
    site.sandbox.run(&["restart", "s"]).expect_code(0);
    call();
    assert_eq!(site.sandbox.read("seen"), "first-value\nfirst-value\nsecond-value\n");

    site.sandbox.replace("sump/sump.toml", config("[servers.other]\ncommand = \"true\"\n"));
    wait_until("it reloads", || site.status()["servers"].get(1).map(drop));
    replace_process();
    assert_eq!(runs(&site), 3);
    let log = wait_until("the log is written", || {
        Some(site.sandbox.read("sump/logs/s.log")).filter(|log| log.matches("got ").count() == 4)
    });
    assert!(log.contains("got ***") && !log.contains("-value"), "{log}");
}

#[test]
fn a_command_that_fails_or_hangs_fails_the_start_and_holds_up_no_other_server() {
    let server = |name: &str, more: &str| {
        format!("[servers.{name}]\ncommand = {SUMP:?}\nargs = [\"fault\", \"none\"]\n{more}\n")
    };
    let env = |script: &str| format!("env.KEY = {{ command = [\"sh\", \"-c\", {script:?}] }}");
    let fails = server("fails", &env("cat value; echo locked >&2; exit 1"));
    let hangs = server("hangs", &env("echo $$ > waiting; exec sleep 600"));
    let mut site = Site::new(&(fails + &hangs + &server("ok", "")));
    site.sandbox.write("sump/value", "half-a-secret");
    let said = site.sandbox.run(&["call", "fails.echo", "text=hi"]).expect_code(3).stderr;
    assert!(said.contains("KEY") && said.contains("locked") && !said.contains("half"), "{said}");

    let _waiting = site.begin("POST /api/servers/hangs/tools/echo", &[JSON], "{}");
    let pid = wait_until("it runs", || site.sandbox.read("sump/waiting").trim().parse().ok());
    site.sandbox.run(&["call", "ok.echo", "text=hi"]).expect_code(0);
    site.daemon.child.kill().unwrap();
    crate::support::wait_for_exit(pid);
}

#[test]
fn after_a_401_a_headers_command_runs_once_for_all_callers_and_their_calls_succeed() {
    let (hosted, home) = (Hosted::start(), Sandbox::new());
    let header = format!("headers.Authorization = {{ command = {COMMAND}, prefix = \"Bearer \" }}");
    let site = Site::start(home, &hosted.table("r", &header), &[]);
    let issue = |token: &str| {
        hosted.state().access = [(token.to_owned(), String::new())].into();
        site.sandbox.write("sump/value", format!("{token}\n"));
    };
    issue("first-value");
    assert_eq!(site.sandbox.run(&["call", "r.echo"]).expect_code(0).stdout, "Bearer ***\n");
    issue("second-value");
    let begin = |_| site.begin("POST /api/servers/r/tools/echo", &[JSON], "{}");
    for call in Vec::from_iter((0..8).map(begin)) {
        assert!(Incoming::read(call).expect_status(200).text().contains("Bearer ***"));
    }
    assert_eq!((runs(&site), hosted.state().runs), (2, 9));
}
