//! `sump read` and `sump prompt`.

use serde_json::{Value, json};

use super::authoring::{reply, scripted};
use crate::support::puppet::Puppet;
use crate::support::{Finished, Sandbox};

fn run(words: &str, play: impl FnOnce(&mut Puppet)) -> Finished {
    scripted(&Sandbox::new(), words, play)
}

fn read(home: &Sandbox, words: &str, contents: Value) -> Finished {
    scripted(home, words, |puppet| {
        let params = reply(puppet, "resources/read", json!({"contents": contents}));
        assert_eq!(params["uri"], "hue://map.png");
    })
}

#[test]
fn resources_are_listed_from_every_page_with_the_templates() {
    let listed = run("read", |puppet| {
        let lamp = json!({"uri": "hue://lamp", "name": "Lamp", "mimeType": "text/plain"});
        reply(puppet, "resources/list", json!({"resources": [lamp], "nextCursor": "2"}));
        reply(puppet, "resources/list", json!({"resources": [{"uri": "hue://\x1b"}]}));
        let templates = json!({"resourceTemplates": [{"uriTemplate": "hue://{room}"}]});
        reply(puppet, "resources/templates/list", templates);
    });
    let expected =
        "hue://lamp\n  [text/plain]\n  Lamp\nhue://\\u{1b}\nhue://{room}\n  [template]\n";
    assert_eq!(listed.expect_code(0).stdout, expected);

    let none = run("read", |puppet| {
        for _ in 0..2 {
            let request = puppet.next();
            puppet.refuse(&request, -32601);
        }
    });
    assert!(none.expect_code(0).stderr.ends_with("has no resources.\n"));
}

#[test]
fn a_single_resource_is_printed_byte_for_byte_or_saved() {
    let printed = |contents| read(&Sandbox::new(), "read hue://map.png", contents).stdout;
    assert_eq!(printed(json!([{"text": "a\r\n\x1bb"}])), "a\r\n\x1bb");
    assert_eq!(printed(json!([{"blob": "AAE="}])), "\0\x01");
    assert_eq!(printed(json!([{"text": "a"}, {"text": "b"}])), "a\nb\n");
    let (home, image) = (Sandbox::new(), json!([{"blob": "aGk=", "mimeType": "image/png"}]));
    read(&home, "read hue://map.png --save out", image).expect_code(0);
    assert_eq!(home.read("out/map-1.png"), "hi");
}

#[test]
fn a_resource_that_the_server_refuses_exits_1() {
    let refused = run("read hue://gone --json", |puppet| {
        let request = puppet.expect("resources/read");
        puppet.refuse(&request, -32002);
    });
    assert_eq!(refused.expect_code(1).json()["error"]["code"], -32002);
}

fn offer_prompt(puppet: &mut Puppet) {
    let arguments = json!([{"name": "room", "required": true}, {"name": "level"}]);
    let prompt = json!({"name": "mood", "description": "Sets a mood.", "arguments": arguments});
    reply(puppet, "prompts/list", json!({"prompts": [prompt]}));
}

#[test]
fn prompts_are_listed_with_their_arguments() {
    let expected = "mood\n  Sets a mood.\n    room   string, required\n    level  string\n";
    assert_eq!(run("prompt", offer_prompt).expect_code(0).stdout, expected);
}

#[test]
fn a_prompt_gets_its_arguments_as_strings_and_a_dialogue_shows_its_roles() {
    let message = |role, text| json!({"role": role, "content": {"type": "text", "text": text}});
    for (messages, expected) in [
        (json!([message("user", "Dim it.")]), "Dim it.\n"),
        (json!([message("user", "a"), message("assistant", "b")]), "[user]\na\n\n[assistant]\nb\n"),
    ] {
        let finished = run("prompt mood room=hall level=5", |puppet| {
            offer_prompt(puppet);
            let params = reply(puppet, "prompts/get", json!({"messages": messages}));
            assert_eq!(params["arguments"], json!({"room": "hall", "level": "5"}));
        });
        assert_eq!(finished.expect_code(0).stdout, expected);
    }
}

#[test]
fn a_slip_in_a_prompt_exits_2_and_gets_nothing() {
    for (words, advice) in [
        ("prompt mod", "did you mean `mood`?"),
        ("prompt mood rom=hall", "did you mean `room`?"),
        ("prompt mood level=1", "mood needs room=…"),
    ] {
        let finished = run(words, |puppet| {
            offer_prompt(puppet);
            assert_eq!(puppet.line(), None);
        });
        assert!(finished.stderr.contains(advice), "{finished:?}");
        finished.expect_code(2);
    }
}
