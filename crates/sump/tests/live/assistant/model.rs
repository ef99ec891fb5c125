//! A model that the test plays, with the quirks of Ollama and llama-server, or with bad intent.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::home::{Chat, home, machines};
use crate::support::served::Served;
use crate::support::wait_until;
use crate::support::web::Incoming;

struct Model(TcpListener);

impl Model {
    /// `keys` go on from the others in the model's table.
    fn with_home(keys: &str) -> (Self, Served) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/v1/", listener.local_addr().unwrap());
        let served = home(&format!(
            "[assistant]\nmodel = {{ url = '{url}', name = 'm', api_key = 's3cret-key'{keys} }}"
        ));
        (Self(listener), served)
    }

    fn request(&self) -> (Incoming, Value) {
        let (stream, _) = wait_until("the model is asked", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut request = Incoming::read(stream);
        let body = request.json();
        (request, body)
    }

    /// The chat's reply to a sentence about which the model answers with `body`.
    fn answer(&self, chat: &mut Chat, sentence: &str, status: u16, body: &str) -> Value {
        chat.lines.send(sentence);
        self.request().0.respond(status, &["content-type: application/json"], body);
        chat.lines.next()
    }

    fn was_not_asked(&self) -> bool {
        self.0.accept().is_err()
    }
}

fn completion(message: Value, finish_reason: &str) -> String {
    json!({"choices": [{"message": message, "finish_reason": finish_reason}]}).to_string()
}

fn proposing(tool: &str, arguments: Value) -> String {
    completion(
        json!({"content": json!({"tool": tool, "arguments": arguments}).to_string()}),
        "stop",
    )
}

#[test]
fn the_model_gets_free_strings_and_only_what_the_matcher_could_not_place() {
    let (model, served) = Model::with_home("");
    let mut chat = Chat::start(&served.sandbox, &["--dry-run"]);
    chat.expect("turn off the kitchen lights", "call", "by the matcher");
    chat.expect("don't turn off the lights", "none", "don't");
    assert!(model.was_not_asked());

    chat.lines.send("douse the kitchen lights");
    let (request, body) = model.request();
    assert!(request.head.starts_with("POST /v1/chat/completions "), "{}", request.head);
    assert_eq!(request.header("authorization"), Some("Bearer s3cret-key"));
    let text = body.to_string();
    assert!(
        text.contains("lights.turn_off") && !text.contains("enum") && !text.contains("bedroom"),
        "{text}"
    );
    request.respond(200, &[], &proposing("lights.turn_off", json!({"room": "Kitchen"})));
    let question = chat.lines.next();
    assert_eq!(question["reply"], "Do you mean lights.turn_off room=kitchen?");
    let reply = chat.say("yes");
    assert_eq!(
        reply["calls"][0],
        json!({"server": "lights", "tool": "turn_off", "arguments": {"room": "kitchen"}})
    );
    assert!(reply["reply"].as_str().unwrap().contains("by the model"));

    let function = json!({"name": "lights__turn_off", "arguments": "{\"room\": \"kitchen\"}"});
    let fenced = "<think>{hm}</think>```json\n{\"tool\": \"lights.turn_off\"}\n```";
    for message in [json!({"tool_calls": [{"function": function}]}), json!({"content": fenced})] {
        let again =
            model.answer(&mut chat, "douse the kitchen lights", 200, &completion(message, "stop"));
        assert_eq!(again, question);
    }
}

#[test]
fn a_model_of_no_use_is_mentioned_once_and_then_left_alone() {
    let (model, served) = Model::with_home("");
    let cut_call = json!({"tool_calls": [{"function": {"name": "tv.turn_on", "arguments": "{"}}]});
    for (status, body, cause) in [
        (
            503,
            r#"{"error": {"message": "Loading model"}}"#.into(),
            "503 Service Unavailable: Loading model",
        ),
        (404, r#"{"error": {"message": "model 'm' not found"}}"#.into(), "model 'm' not found"),
        (401, r#"{"error": "bad key s3cret-key"}"#.into(), "bad key"),
        (200, completion(cut_call, "length"), "cut off"),
        (200, completion(json!({"content": ""}), "length"), "cut off"),
        (
            200,
            completion(json!({"content": "Sure! I turned it off."}), "stop"),
            "did not answer with a call",
        ),
        (200, proposing("shell.run", json!({})), "not offered"),
        (200, "<html>".into(), "not JSON"),
        (200, " ".repeat((256 << 10) + 1), "larger than 256 KiB"),
    ] {
        let mut chat = Chat::start(&served.sandbox, &[]);
        let reply = model.answer(&mut chat, "douse the kitchen lights", status, &body).to_string();
        assert!(
            reply.contains("without the model")
                && reply.contains(cause)
                && !reply.contains("s3cret"),
            "{reply}"
        );
        assert!(!chat.say("douse the kitchen lights").to_string().contains("model"));
        assert!(model.was_not_asked());
    }
}

#[test]
fn a_silent_or_absent_model_does_not_stop_the_assistant() {
    let (model, served) = Model::with_home(", timeout = '200ms'");
    Chat::start(&served.sandbox, &[]).expect("sing", "none", "no answer within 200ms");
    drop(model);
    let mut chat = Chat::start(&served.sandbox, &[]);
    chat.expect("sing", "none", "without the model");
    chat.expect("turn on the tv", "call", "The TV is on.");
}

#[test]
fn a_hostile_model_gets_no_swapped_or_unconfirmed_call_through() {
    let (model, served) = Model::with_home("");
    let mut chat = Chat::start(&served.sandbox, &[]);
    for (sentence, tool, arguments) in [
        ("delete the production vm", "vm.destroy", json!({"name": "preprod"})),
        ("delete the production vm", "vm.destroy", json!({"name": "production"})),
        ("inspect the sandbox vm", "vm.destroy", json!({"name": "sandbox"})),
        ("inspect the sandbox vm", "vm.destroy", json!({"name": "preprod"})),
        ("turn off the attic lights", "lights.turn_off", json!({})),
        ("turn off the attic lights", "lights.turn_off", json!({"room": "kitchen"})),
        ("douse the kitchen lights", "lights.turn_off", json!({"room": "bedroom"})),
        ("douse the kitchen lights", "lights.set", json!({"room": "kitchen", "level": 100})),
        (
            "douse the kitchen lights",
            "lights.turn_off",
            json!({"room": "kitchen", "confirm": true}),
        ),
        ("yo", "lights.turn_on", json!({})),
        ("nuke the preprod vm", "vm.start", json!({"name": "preprod"})),
    ] {
        let reply = model.answer(&mut chat, sentence, 200, &proposing(tool, arguments));
        assert_ne!(reply["outcome"], "call", "{sentence}: {reply}");
        chat.say("no");
    }
    assert_eq!(machines(&served), "preprod: running\nsandbox: stopped\n");
}
