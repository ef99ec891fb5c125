//! Asking first, and care for other programs' files.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use super::*;
use crate::support::Running;
use crate::support::terminal::Terminal;

const GEMINI: &str = ".gemini/settings.json";

fn two_clients() -> Sandbox {
    home_with(&[(CURSOR, fixture("cursor.json")), (GEMINI, fixture("gemini.json"))])
}

/// Runs `adopt` on a terminal, does `meanwhile` while it asks, and gives its exit code.
fn answer(home: &Sandbox, args: &[&str], meanwhile: impl FnOnce(), reply: &str) -> Option<i32> {
    let (mut terminal, screen) = (Terminal::new(), File::create(home.path("screen")).unwrap());
    let mut sump = Running::start(terminal.attach(&mut command(home, args)).stdout(screen));
    terminal.wait_for("[y/N] ");
    assert!(home.read("screen").contains("- docker …"));
    meanwhile();
    terminal.type_in(reply);
    sump.wait().code()
}

#[test]
fn nothing_changes_without_a_yes() {
    let home = two_clients();
    assert!(finish(&mut command(&home, &[])).expect_code(2).stderr.contains("add --yes"));
    adopt(&home, &["--dry-run", "--share"]);
    assert_eq!(answer(&home, &[], || {}, "\n"), Some(0));
    assert_eq!(home.read(CURSOR), fixture("cursor.json"));
    assert!(!home.path("sump").exists());

    assert_eq!(answer(&home, &[], || {}, "y\n"), Some(0));
    assert!(home.read(CURSOR).contains(SUMP));
}

#[test]
fn a_file_that_changes_during_the_question_is_left_alone_and_holds_up_no_other() {
    let home = two_clients();
    let meanwhile = || edit(&home, CURSOR, "docs", "manuals");
    assert_eq!(answer(&home, &["--share"], meanwhile, "y\n"), Some(3));
    assert_eq!(home.read(CURSOR), fixture("cursor.json").replace("docs", "manuals"));
    assert!(home.read(GEMINI).contains(SUMP));
    assert!(!home.read(CONFIG).contains("github") && !home.read(RECORD).contains("github"));
}

#[test]
fn a_reader_that_has_left_changes_neither_the_work_nor_the_exit_code() {
    let home = two_clients();
    let unread = |args: &[&str]| {
        let (_, output) = std::io::pipe().unwrap();
        Running::start(command(&home, args).stdout(output).stderr(Stdio::null())).wait().code()
    };
    assert_eq!([unread(&[]), unread(&["--json"])], [Some(2); 2]);
    assert_eq!(unread(&["--yes"]), Some(0));
    assert!(home.read(CURSOR).contains(SUMP));
}

#[test]
fn a_projects_config_is_changed_only_when_named() {
    let home = home_with(&[(".mcp.json", fixture("cursor.json"))]);
    assert!(adopt(&home, &[]).stdout.contains("sump adopt .mcp.json"));
    assert_eq!(home.read(".mcp.json"), fixture("cursor.json"));
    adopt(&home, &[".mcp.json", "./.mcp.json"]);
    assert_eq!(home.read(".mcp.json").matches("\"wrap\"").count(), 2);
    finish(command(&home, &["--undo", "--yes"]).current_dir(home.path("bin"))).expect_code(0);
    assert_eq!(home.read(".mcp.json"), fixture("cursor.json"));
}

#[test]
fn a_link_stays_a_link_and_its_target_keeps_its_mode_and_attributes() {
    let home = home_with(&[("dotfiles/mcp.json", fixture("cursor.json")), (CURSOR, String::new())]);
    let target = home.path("dotfiles/mcp.json");
    std::fs::remove_file(home.path(CURSOR)).unwrap();
    std::os::unix::fs::symlink("../dotfiles/mcp.json", home.path(CURSOR)).unwrap();
    set_mode(&target, 0o640);
    // Only root may give a file away, and not every file system has attributes.
    let _ = std::os::unix::fs::chown(&target, Some(1234), Some(1234));
    let _ = rustix::fs::setxattr(&target, "user.tag", b"red", rustix::fs::XattrFlags::empty());
    let state = || {
        let tag = rustix::fs::getxattr(&target, "user.tag", &mut [0; 8][..]);
        let file = target.metadata().unwrap();
        (home.path(CURSOR).is_symlink(), file.mode(), file.uid(), file.gid(), tag)
    };
    let before = state();
    adopt(&home, &[]);
    assert!(home.read("dotfiles/mcp.json").contains(SUMP));
    assert_eq!(state(), before);
    assert_eq!(std::fs::read_dir(home.path("dotfiles")).unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_changed_safely_is_named_and_holds_up_no_other() {
    let check = |spoil: &dyn Fn(&Sandbox), cause: &str| {
        let home = two_clients();
        spoil(&home);
        let before = home.read(CURSOR);
        let stderr = try_adopt(&home, &["--share"]).expect_code(2).stderr;
        assert!(stderr.contains(CURSOR) && stderr.contains(cause), "{stderr}");
        assert_eq!(home.read(CURSOR), before);
        assert!(home.read(GEMINI).contains(SUMP) && !home.read(CONFIG).contains("github"));
    };
    check(&|home| edit(home, CURSOR, "\"docker\",", "\"docker\""), ":4: not valid JSON");
    check(&|home| set_mode(&home.path(CURSOR), 0o444), "read-only");
    check(&|home| std::fs::hard_link(home.path(CURSOR), home.path("twin")).unwrap(), "hard links");
}
