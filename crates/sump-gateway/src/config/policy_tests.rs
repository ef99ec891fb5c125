use std::time::Duration;

use sump_core::policy::{Confirm, ConfirmBy, Effect, HistoryLevel};

use super::document::Document;
use super::{Config, ConfigError, from_document};

fn load(text: &str) -> Result<Config, ConfigError> {
    let text = format!("[servers.git]\ncommand = 'x'\n{text}");
    from_document(&Document::parse("s.toml".as_ref(), text)?, &|_| None)
}

#[test]
fn a_tools_policy_comes_from_the_nearest_place_and_the_profile() {
    let config = load(
        "cache = '2s'\nhistory = 'results'\n\
         tools.log = { confirm = 'never', effect = 'read' }\n\
         tools.now = { cache = 'off', effect = 'read', history = 'off' }\n\
         [defaults]\nconfirm = 'writes'\nhistory = 'arguments'\nconfirm_timeout = '5s'\n\
         [daemon]\nmax_history = '2MiB'\nkeep_history = '1d'\n\
         [profiles.strict]\nconfirm = 'always'\nconfirm_by = 'owner'\ndeny = ['git.reset']",
    )
    .unwrap();
    let (git, strict) = (&config.servers[0], &config.profiles["strict"]);
    let [reset, log, now] = ["reset", "log", "now"].map(|it| git.policy(it, Default::default()));
    assert_eq!((reset.confirm, reset.history), (Confirm::Writes, HistoryLevel::Results));
    assert_eq!((log.confirm, log.effect(Some(Effect::Write))), (Confirm::Never, Effect::Read));
    assert_eq!(log.cache_time(Effect::Read), Some(Duration::from_secs(2)));
    assert_eq!((now.cache_time(Effect::Read), now.history), (None, HistoryLevel::Off));
    assert_eq!(strict.rules.confirm_by, Some(ConfirmBy::Owner));
    assert!(strict.offers("git", "log") && !strict.offers("git", "reset"));
    assert_eq!(git.limits.confirm_timeout, Duration::from_secs(5));
    let history = &config.daemon.history;
    assert_eq!((history.max_bytes, history.keep.as_secs()), (2 << 20, 86_400));
    assert_eq!(config.warnings, [""; 0]);
}

#[test]
fn a_mistyped_value_or_pattern_is_refused_with_its_line() {
    for (text, expected) in [
        ("confirm = 'write'", r#"3: servers.git.confirm: must be one of "never", "#),
        ("confirm = true", "3: servers.git.confirm: must be one of"),
        ("tools.t.cache = 2", r#"3: servers.git.tools.t.cache: "2" is not a duration"#),
        ("tools.'rm_*'.confirm = 'always'", "3: servers.git.tools.rm_*: must be one tool's name"),
        ("[defaults]\neffect = 'read'", "4: defaults.effect: unknown key"),
        ("[daemon]\nmax_history = 1000", "4: daemon.max_history: must be at least 1MiB"),
        ("[profiles.p]\nalow = []", "4: profiles.p.alow: unknown key; did you mean `allow`?"),
        ("[profiles.p]\ndeny = ['git']", "4: profiles.p.deny: `git` is not SERVER.TOOL"),
        ("[profiles.p]\ndeny = ['git.{a,b}']", "4: profiles.p.deny: `git.{a,b}` is no pattern"),
        ("[profiles.'a b']", "3: profiles.a b: a name has"),
    ] {
        let error = load(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("s.toml:{expected}")), "{error}");
    }
}

#[test]
fn a_pattern_that_matches_no_server_or_no_listed_tool_is_warned_of_with_its_line() {
    let config = load(
        "\n[servers.off]\nenabled = false\n\
         [profiles.p]\ndeny = ['gti.*', 'off.*', 'git.psuh', 'git.reset', '*.rm']",
    )
    .unwrap();
    let no_server = "s.toml:7: profiles.p.deny: `gti.*` matches no server; did you mean `git`?";
    assert_eq!(config.warnings, [no_server]);
    let expected = ["s.toml:7: profiles.p.deny: `git.psuh` matches none of the tools of git"];
    assert_eq!(config.profile_warnings("git", &["reset", "push"]), expected);
}

#[test]
fn a_key_that_would_not_do_what_it_seems_to_is_warned_of_with_its_line() {
    for (text, expected) in [
        (
            "tools.rm = { cache = '2s', effect = 'destructive' }",
            "3: servers.git.tools.rm: has `cache`",
        ),
        ("effect = 'write'\ntools.add.cache = '2s'", "4: servers.git.tools.add: has `cache`"),
        ("pass_env = ['A']", "3: servers.git.pass_env: does nothing for a shared server"),
        ("exclusive = true", "3: servers.git.exclusive: does nothing for a shared server"),
    ] {
        let warnings = load(text).unwrap().warnings;
        let is_expected = |it: &String| it.starts_with(&format!("s.toml:{expected}"));
        assert!(warnings.len() == 1 && is_expected(&warnings[0]), "{warnings:?}");
    }
    for text in [
        "effect = 'write'\ntools.log = { cache = '2s', effect = 'read' }\ntools.rm.cache = 'off'",
        "tools.log.cache = '2s'\nexclusive = false",
        "scope = 'directory'\npass_env = ['A']\nexclusive = true",
    ] {
        assert_eq!(load(text).unwrap().warnings, [""; 0]);
    }
}
