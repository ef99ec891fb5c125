//! `sump voice --serve`.

use serde_json::json;

use super::room::Talk;
use super::wyoming::Peer;
use crate::assistant::home::{home, machines};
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

#[test]
fn a_conversation_outlives_its_connections_and_is_apart_from_the_others() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    assert!(say(&at, "hall", "Set the lights to 30%.").starts_with("handled: Which room"));
    assert!(!say(&at, "attic", "The bedroom.").contains("30%"));
    assert_eq!(say(&at, "hall", "The kitchen."), "handled: The kitchen lights are at 30%.");
    assert!(say(&at, "hall", "Order a pizza.").starts_with("not-handled: I did not understand"));
    assert!(say(&at, "hall", &"é".repeat(2001)).contains("2000 characters"));
}

#[test]
fn the_conversation_that_was_used_longest_ago_makes_room() {
    let served = home("");
    let (_service, at) = serve(&served, &[]);
    for number in 0..=16 {
        assert!(say(&at, &number.to_string(), "Set the lights to 30%.").contains("Which room"));
    }
    assert!(say(&at, "1", "The kitchen.").contains("30%"));
    assert!(!say(&at, "0", "The kitchen.").contains("30%"));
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
fn with_confirm_by_voice_only_the_same_conversation_can_say_the_phrase() {
    let served = home("[assistant.voice]\nconfirm_by_voice = true");
    let (_service, at) = serve(&served, &[]);
    assert!(say(&at, "a", "Delete the sandbox.").contains("Say “confirm this action”"));
    assert!(say(&at, "a", "Yes.").contains("Say “confirm this action”"));
    assert_eq!(say(&at, "b", "Confirm this action."), "not-handled: No question is open.");
    assert_eq!(say(&at, "a", "Confirm this action."), "handled: sandbox is deleted.");
}

#[test]
fn a_profile_hides_the_other_tools() {
    let served = home("[profiles.kids]\nallow = ['tv.*']");
    let (_service, at) = serve(&served, &["--profile", "kids"]);
    assert_eq!(say(&at, "a", "Turn on the TV."), "handled: The TV is on.");
    assert!(say(&at, "b", "Turn on the kitchen lights.").starts_with("not-handled"));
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
