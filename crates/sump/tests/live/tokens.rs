//! `sump token`. What a token can reach is tested in `http`.

use std::os::unix::fs::PermissionsExt;

use crate::support::Sandbox;

fn home() -> Sandbox {
    let home = Sandbox::new();
    home.write("sump/sump.toml", "[profiles.household]\n");
    home
}

fn names(home: &Sandbox) -> Vec<String> {
    let listed = home.run(&["token", "list", "--json"]).expect_code(0).json();
    let tokens = listed["tokens"].as_array().unwrap().iter();
    tokens.map(|token| token["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_token_is_printed_alone_and_kept_only_as_a_hash() {
    let home = home();
    let printed = home.run(&["token", "add", "phone", "--profile", "household"]).expect_code(0);
    let secret = printed.stdout.strip_suffix('\n').unwrap();
    assert!(secret.len() > 32 && !secret.contains(char::is_whitespace), "{secret}");
    let (stored, listed) = (home.read("sump/tokens.json"), home.run(&["token", "list"]).stdout);
    for text in [stored, listed] {
        assert!(text.contains("phone") && text.contains("household"), "{text}");
        assert!(!text.contains(&secret[secret.len() - 16..]));
    }
    assert_eq!(home.path("sump/tokens.json").metadata().unwrap().permissions().mode(), 0o100600);
    home.run(&["token", "revoke", "phone"]).expect_code(0);
    assert_eq!(names(&home), [""; 0]);
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let home = home();
    home.run(&["token", "add", "phone", "--profile", "household"]).expect_code(0);
    let before = home.read("sump/tokens.json");
    for (args, cause) in [
        ("token add phone --profile household", "already a token named phone"),
        ("token add tablet --profile houshold", "household"),
        ("token add ../a --profile household", "cannot name a token"),
        ("token add tablet", "--profile"),
        ("token revoke tablet", "no token named tablet"),
    ] {
        let refused = home.run(&args.split(' ').collect::<Vec<_>>()).expect_code(2);
        assert!(refused.stderr.contains(cause) && refused.stdout.is_empty(), "{refused:?}");
    }
    assert_eq!(home.read("sump/tokens.json"), before);
}

#[test]
fn a_damaged_or_newer_file_is_named_and_left_as_it_is() {
    for (text, cause) in [(r#"{"version":1,"tok"#, "is damaged"), (r#"{"version":2}"#, "newer")] {
        let home = home();
        home.write("sump/tokens.json", text);
        let refused = home.run(&["token", "add", "a", "--profile", "household"]).expect_code(2);
        assert!(refused.stderr.contains("tokens.json") && refused.stderr.contains(cause));
        assert_eq!(home.read("sump/tokens.json"), text);
    }
}

#[test]
fn tokens_added_at_once_are_all_kept() {
    let home = &home();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f", "g", "h"] {
            scope.spawn(move || {
                home.run(&["token", "add", name, "--profile", "household"]).expect_code(0)
            });
        }
    });
    assert_eq!(names(home).len(), 8);
}
