//! `sump service`, with a stand-in for systemctl, so that no real service is touched.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::lines::echo;
use crate::support::served::{Served, server_table};
use crate::support::{Finished, SUMP, Sandbox, finish, repository};

const UNIT: &str = ".config/systemd/user/sump.service";

/// A home whose systemctl notes its arguments in `calls`, and then runs `then`.
fn home_with_systemctl(then: &str) -> Sandbox {
    let home = Sandbox::new();
    let script = format!("#!/bin/sh\necho \"$@\" >> \"$HOME/calls\"\n{then}\n");
    let path = home.write("bin/systemctl", script);
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    home
}

fn command(home: &Sandbox, args: &[&str]) -> Command {
    let mut command = home.sump(&["service"]);
    command.args(args).env("PATH", home.path("bin"));
    command
}

fn service(home: &Sandbox, args: &[&str]) -> Finished {
    finish(&mut command(home, args))
}

#[test]
fn a_unit_is_written_started_stopped_and_removed() {
    let home = home_with_systemctl("");
    let printed = service(&home, &["install", "--dry-run"]).expect_code(0).stdout;
    assert!(!home.path(UNIT).exists() && !home.path("calls").exists());

    service(&home, &["install"]).expect_code(0);
    assert_eq!(home.read(UNIT), printed);
    for line in [
        format!("\nExecStart={SUMP} serve"),
        format!("\nEnvironment=PATH={}\n", home.path("bin").display()),
        format!("\nEnvironment=SUMP_HOME={}\n", home.path("sump").display()),
        "\nOOMPolicy=continue\n".into(),
    ] {
        assert!(printed.contains(&line), "{line} is not in {printed}");
    }
    service(&home, &["uninstall"]).expect_code(0);
    assert!(!home.path(UNIT).exists());
    let calls = "daemon-reload\nenable sump.service\nrestart sump.service\n\
                 disable --now sump.service\ndaemon-reload\n";
    assert_eq!(home.read("calls").replace("--user ", ""), calls);
    assert_eq!(service(&home, &["uninstall"]).expect_code(0).stdout, "No service is installed.\n");
}

#[test]
fn a_path_stays_one_word_in_the_unit_and_cannot_add_a_line() {
    let home = home_with_systemctl("");
    let name = r#"my "50%" $HOME\.toml"#;
    home.write(name, "");
    service(&home, &["install", "--config", name]).expect_code(0);
    assert!(
        home.read(UNIT).contains("/my \\\"50%%\\\" $$HOME\\\\.toml\"\n"),
        "{}",
        home.read(UNIT)
    );
    let stderr = service(&home, &["install", "--config", "a\nExecStop=x"]).expect_code(2).stderr;
    assert!(stderr.contains("control character"), "{stderr}");
}

#[test]
fn the_users_own_unit_and_a_broken_config_stop_the_installation() {
    let home = home_with_systemctl("");
    home.write("bad.toml", "[servers.a]\ncomand = 'x'");
    assert!(
        service(&home, &["install", "--config", "bad.toml"]).expect_code(2).stderr.contains(":2:")
    );
    home.write(UNIT, "[Service]\n");
    for action in ["install", "uninstall"] {
        assert!(service(&home, &[action]).expect_code(2).stderr.contains("was not written by"));
    }
    assert_eq!((&*home.read(UNIT), &*home.read("calls")), ("[Service]\n", ""));
}

#[test]
fn a_variable_that_only_the_shell_has_is_pointed_out() {
    let home = home_with_systemctl("");
    home.write("sump/sump.toml", "[servers.a]\ncommand = 'x'\nenv.K = '${KEY}'");
    let stderr = finish(command(&home, &["install"]).env("KEY", "s3cret")).expect_code(0).stderr;
    assert!(stderr.contains("the variable KEY is not set"), "{stderr}");
    assert!(!home.read(UNIT).contains("s3cret"));
}

#[test]
fn what_systemctl_complains_of_is_shown() {
    let home = home_with_systemctl("echo Failed to connect to bus >&2; exit 1");
    for action in ["install", "uninstall"] {
        let stderr = service(&home, &[action]).expect_code(3).stderr;
        assert!(stderr.contains("failed: Failed to connect to bus"), "{stderr}");
    }
    assert!(!home.path(UNIT).exists());
}

#[test]
fn a_server_does_not_inherit_the_daemons_line_to_systemd() {
    let script = format!("env > \"$HOME/seen\"; exec '{SUMP}' fault none");
    let mut served =
        Served::configured(Sandbox::new(), &server_table("a", &["sh", "-c", &script], ""));
    let mut serve = served.sandbox.sump(&["serve"]);
    serve.env("NOTIFY_SOCKET", served.sandbox.path("notify")).env("WATCHDOG_USEC", "30000000");
    served.run(serve);
    served.attach("a").ask(echo(1, ""));
    let seen = served.sandbox.read("seen");
    assert!(
        seen.contains("SUMP_HOME=") && !seen.contains("NOTIFY_") && !seen.contains("WATCHDOG_")
    );
}

#[test]
fn the_example_unit_has_the_settings_of_an_installed_one() {
    let settings = |unit: &str| -> Vec<String> {
        let is_personal =
            |line: &str| ["#", "ExecStart=", "Environment="].iter().any(|it| line.starts_with(it));
        unit.lines().filter(|line| !is_personal(line)).map(String::from).collect()
    };
    let installed = service(&home_with_systemctl(""), &["install", "--dry-run"]).stdout;
    let example = std::fs::read_to_string(repository("examples/sump.service")).unwrap();
    assert_eq!(settings(&example), settings(&installed));
}

#[test]
fn replacing_a_services_daemon_restarts_the_service() {
    let mut served = Served::configured(home_with_systemctl(""), "");
    served.run(served.sandbox.sump(&["serve", "--service"]));
    let mut replace = served.sandbox.sump(&["serve", "--replace"]);
    finish(replace.env("PATH", served.sandbox.path("bin"))).expect_code(0);
    assert_eq!(served.sandbox.read("calls"), "--user restart sump.service\n");
}
