//! `sump voice --serve`.

use serde_json::json;

use super::room::Talk;
use super::wyoming::Peer;
use crate::assistant::home::{config, home, machines};
use crate::support::served::Served;
use crate::support::wait_until;

/// Starts the service on a free port, and gives its `HOST:PORT`.
pub fn serve<'a>(served: &'a Served, flags: &[&str]) -> (Talk<'a>, String) {
    let args = [&["voice", "--serve", "tcp://127.0.0.1:0"], flags].concat();
    let talk = Talk::start(&served.sandbox, &args);
    let address = wait_until("it tells its address", || {
        let stderr = served.sandbox.read("stderr");
        Some(stderr.split_once("tcp://")?.1.split_once('\n')?.0.to_owned())
    });
    (talk, address)
}

/// Says one sentence on a connection of its own, and gives the answer as `KIND: TEXT`.
#[track_caller]
fn say(address: &str, conversation: &str, text: &str) -> String {
    let mut peer = Peer::connect(address);
    peer.send("transcript", json!({"text": text, "context": {"conversation_id": conversation}}));
    let answer = peer.next().unwrap();
    format!("{}: {}", answer.kind, answer.data["text"].as_str().unwrap())
}

/// Whether a room was taken as the answer to "Set the lights to 30%".
#[track_caller]
fn is_answer(reply: String) -> bool {
    assert!(!reply.contains("not available") && !reply.contains("Too many"), "{reply}");
    reply.ends_with("lights are at 30%.")
}

#[test]
fn a_conversation_with_no_id_goes_by_its_device_or_else_its_connection() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    let ask = |peer: &mut Peer, text: &str, context: &serde_json::Value| {
        peer.send("transcript", json!({"text": text, "context": context}));
        peer.next().unwrap().data["text"].as_str().unwrap().to_owned()
    };
    for context in [json!({"satellite_id": "a"}), json!({"device_id": "b"}), json!(null)] {
        let mut first = Peer::connect(&at);
        ask(&mut first, "Set the lights to 30%.", &context);
        let is_shared = is_answer(ask(&mut Peer::connect(&at), "The kitchen.", &context));
        assert_eq!(is_shared, !context.is_null());
        assert!(is_shared || is_answer(ask(&mut first, "The kitchen.", &context)));
    }
}

#[test]
fn no_phrase_confirms_what_is_kept_for_the_owner_or_once_the_key_is_off() {
    let profile = "[profiles.guests]\nconfirm_by = 'owner'";
    let served = home(&format!("[assistant.voice]\nconfirm_by_voice = true\n{profile}"));
    let check = |at: &str, sentence| {
        assert!(say(at, "a", sentence).ends_with("Use sump approve or the dashboard."));
        assert_eq!(say(at, "a", "Confirm this action."), "not-handled: No question is open.");
    };
    let (guests, at) = serve(&served, &["--profile", "guests"]);
    check(&at, "Delete the sandbox.");
    drop(guests);

    let (_service, at) = serve(&served, &[]);
    assert_eq!(say(&at, "a", "Turn on the TV."), "handled: The TV is on.");
    served.configure(&config(""));
    check(&at, "Delete preprod.");
    assert_eq!(machines(&served), "preprod: running\nsandbox: stopped\n");
}

#[test]
fn a_conversation_outlives_its_connections_and_is_apart_from_the_others() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    assert!(say(&at, "hall", "Set the lights to 30%.").starts_with("handled: Which room"));
    assert!(!is_answer(say(&at, "attic", "The bedroom.")));
    assert_eq!(say(&at, "hall", "The kitchen."), "handled: The kitchen lights are at 30%.");
    assert!(say(&at, "hall", "Order a pizza.").starts_with("not-handled: I did not understand"));
    assert!(say(&at, "hall", &"é".repeat(2001)).contains("2000 characters"));
}

#[test]
fn the_idle_conversation_that_was_used_longest_ago_makes_room() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    // This is the oldest, but it is not idle.
    assert!(say(&at, "waiting", "Delete the sandbox.").contains("needs a yes"));
    for number in 0..=15 {
        assert!(say(&at, &number.to_string(), "Set the lights to 30%.").contains("Which room"));
    }
    assert!(is_answer(say(&at, "1", "The kitchen.")));
    assert!(!is_answer(say(&at, "0", "The kitchen.")));
}

#[test]
fn a_dangerous_call_waits_for_the_owner_whatever_is_said() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    assert!(say(&at, "a", "Delete the sandbox.").ends_with("Use sump approve or the dashboard."));
    for yes in ["Yes.", "Confirm this action."] {
        assert_eq!(say(&at, "a", yes), "not-handled: No question is open.");
    }
    assert!(machines(&served).contains("sandbox"));
    let id = served.status()["pending"][0]["id"].to_string();
    served.sandbox.run(&["approve", id.trim_matches('"')]).expect_code(0);
    wait_until("it is deleted", || (!machines(&served).contains("sandbox")).then_some(()));
}

#[test]
fn a_taught_sentence_may_end_in_a_preposition() {
    let served = home("[scenes.night]\nexamples = ['tuck me in']\nsteps = ['tv.turn_on']");
    let (_service, at) = serve(&served, &[]);
    assert_eq!(say(&at, "a", "Tuck me in."), "handled: The TV is on.");
}

#[test]
fn a_no_withdraws_a_call_that_waits_for_the_owner() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    assert!(say(&at, "a", "Delete the sandbox.").contains("needs a yes"));
    assert!(!say(&at, "a", "No.").contains("No question is open"));
    wait_until("nothing is pending", || served.status()["pending"][0].is_null().then_some(()));
    assert!(machines(&served).contains("sandbox"));
}

#[test]
fn with_confirm_by_voice_only_the_same_conversation_can_say_the_phrase() {
    let served = home("[assistant.voice]\nconfirm_by_voice = true");
    let (_service, at) = serve(&served, &[]);
    assert!(say(&at, "a", "Delete the sandbox.").contains("Say “confirm this action”"));
    assert!(say(&at, "a", "Yes.").contains("Say “confirm this action”"));
    assert_eq!(say(&at, "b", "Confirm this action."), "not-handled: No question is open.");
    assert_eq!(say(&at, "a", "Confirm this action."), "handled: sandbox is deleted.");
}

#[test]
fn a_broken_edit_of_the_config_stops_no_new_conversation() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    served.sandbox.replace("sump/sump.toml", served.sandbox.read("sump/sump.toml") + "\nbad=");
    assert_eq!(say(&at, "new", "Turn on the TV."), "handled: The TV is on.");
}

#[test]
fn a_profile_hides_the_other_tools() {
    let served = home("[profiles.kids]\nallow = ['tv.*']");
    let (_service, at) = serve(&served, &["--profile", "kids"]);
    assert_eq!(say(&at, "a", "Turn on the TV."), "handled: The TV is on.");
    assert!(say(&at, "b", "Turn on the kitchen lights.").starts_with("not-handled: I did n"));
}

#[test]
fn a_bad_client_is_told_why_and_costs_only_its_own_connection() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    // A web page can make a browser send this to any port.
    let post = "POST / HTTP/1.1\r\n\r\n{\"type\":\"transcript\",\"data\":{\"text\":\"tv on\"}}\n";
    for (bytes, cause) in [
        (post, "not a Wyoming event"),
        ("{\"type\":\"transcript\",\"data_length\":65536}\n", "more than 64 KiB"),
    ] {
        let mut peer = Peer::connect(&at);
        peer.send_bytes(bytes.as_bytes());
        assert!(peer.expect("error")["text"].as_str().unwrap().contains(cause));
        assert!(peer.next().is_none());
    }
    assert_eq!(say(&at, "a", "Is the TV on?"), "handled: The TV is off.");
}

#[test]
fn connections_past_the_limit_are_refused_until_one_ends() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    let mut idle: Vec<Peer> = (0..64).map(|_| Peer::connect(&at)).collect();
    assert_eq!(Peer::connect(&at).expect("error")["text"], "there are already 64 connections");
    idle.pop();
    wait_until("there is room", || {
        let mut peer = Peer::connect(&at);
        peer.send("describe", json!({}));
        peer.next().filter(|answer| answer.kind == "info")
    });
}
