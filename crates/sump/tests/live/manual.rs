//! What is generated from the definitions of the commands.

use crate::support::{Sandbox, finish};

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
