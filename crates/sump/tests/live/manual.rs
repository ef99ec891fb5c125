//! What is generated from the definitions of the commands.

use crate::support::{Sandbox, finish, repository};

#[test]
fn bash_completes_a_command_and_its_flags() {
    let home = Sandbox::new();
    home.write("sump.bash", home.run(&["completions", "bash"]).expect_code(0).stdout);
    let script = r#"source ./sump.bash
        COMP_WORDS=(sump ado) COMP_CWORD=1; _sump sump ado sump; echo "${COMPREPLY[@]}"
        COMP_WORDS=(sump adopt --sh) COMP_CWORD=2; _sump sump --sh adopt; echo "${COMPREPLY[@]}""#;
    assert_eq!(finish(home.command("bash").args(["-c", script])).stdout, "adopt\n--share\n");
}

#[test]
fn every_command_in_the_help_has_a_man_page() {
    let home = Sandbox::new();
    home.run(&["manual", "--man", "share/man1"]).expect_code(0);
    let help = home.run(&["--help"]).stdout;
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        assert!(home.read(&format!("share/man1/sump-{name}.1")).contains(".SH SYNOPSIS"), "{name}");
    }
    assert!(home.read("share/man1/sump-adopt.1").contains(r"\-\-dry\-run"));
}

#[test]
fn the_command_reference_is_up_to_date() {
    let generated = Sandbox::new().run(&["manual"]).expect_code(0).stdout;
    let committed = std::fs::read_to_string(repository("docs/commands.md")).unwrap();
    let difference = generated.lines().zip(committed.lines()).find(|(new, old)| new != old);
    assert!(
        generated == committed,
        "run: cargo run -q -p sump -- manual > docs/commands.md\nfirst difference: {difference:?}"
    );
}

#[test]
fn a_commands_own_timeout_is_not_taken_for_the_limit() {
    let manual = Sandbox::new().run(&["manual"]).stdout;
    let section = |name| manual.split("\n## ").find(|it| it.starts_with(name)).unwrap();
    let (wrap, check) = (section("sump wrap"), section("sump check server"));
    assert!(wrap.contains("config.md#limits") && !wrap.contains("| `--timeout"));
    assert!(check.contains("| `--timeout") && !check.contains("config.md#limits"));
}
