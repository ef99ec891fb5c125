//! The manual, and what is generated from the definitions of the commands.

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

#[test]
fn every_link_between_the_pages_leads_to_a_file_and_a_heading() {
    let pages = std::fs::read_dir(repository("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = pages.chain(["README.md", "ARCHITECTURE.md"].map(repository));
    let mut broken = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let prose = text.split("```").step_by(2);
        let links =
            prose.flat_map(|it| it.split("](").skip(1)).filter_map(|it| it.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let as_anchor = |heading: &str| {
                let keeps = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
                heading
                    .chars()
                    .filter(keeps)
                    .collect::<String>()
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-")
            };
            let linked = std::fs::read_to_string(&target).unwrap_or_default();
            let mut headings = linked.lines().filter(|line| line.starts_with('#'));
            if !target.exists()
                || !(anchor.is_empty() || headings.any(|it| as_anchor(it) == anchor))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_help_lists_every_command_once_in_its_group() {
    let home = Sandbox::new();
    let help = home.run(&["--help"]).expect_code(0).stdout;
    let manual = home.run(&["manual"]).stdout;
    let commands = manual.lines().filter_map(|line| line.strip_prefix("## sump "));
    for name in commands.filter(|name| !name.contains(' ')) {
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in {help}");
    }
    let ungrouped = help.split("\nMore:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names: Vec<_> = ungrouped.lines().filter_map(|line| line[2..].split(' ').next()).collect();
    assert_eq!(names, ["completions", "manual"], "give each new command a group in help.rs");
    assert!(!home.run(&["call", "--help"]).stdout.contains("More:"));
}
