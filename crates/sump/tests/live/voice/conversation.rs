//! `sump voice`, with services that work.

use rustix::process::Signal;
use serde_json::json;

use super::room::Room;
use super::sound::Sound;
use super::wyoming::{Service, text_in};
use crate::assistant::home::machines;
use crate::support::puppet::Puppets;
use crate::support::terminal::Terminal;
use crate::support::{Running, Sandbox, is_running, wait_for_exit, wait_until};

fn command_of(puppets: &Puppets) -> String {
    json!(puppets.command().map(sump_gateway::config::literal)).to_string()
}

#[test]
fn a_sentence_is_heard_and_answered_and_a_question_needs_no_second_enter() {
    let room = Room::new(Sandbox::new(), &[]);
    let mut talk = room.talk();
    talk.press_enter();
    room.listen.hear("Set the lights to 30%.");
    assert_eq!(talk.expect("Which room")["heard"], "Set the lights to 30%.");
    assert_eq!(room.speak.speak(), "Which room, for lights set: living room, kitchen, bedroom?");
    room.listen.hear("The kitchen.");
    talk.expect("The kitchen lights are at 30%.");
    room.speak.speak();
    let shown = talk.finish();
    assert!(shown.contains("Listening…\nTranscribing…\nSpeaking…\nListening…"), "{shown}");
    let played = std::fs::read(room.served.sandbox.path("sump/played.wav")).unwrap();
    assert_eq!(text_in(&played), "The kitchen lights are at 30%.");
    assert!(!room.listen.has_request());
}

#[test]
fn a_long_result_is_cut_for_the_voice_and_whole_on_the_screen() {
    let room = Room::new(Sandbox::new(), &[]);
    let config = room.served.sandbox.read("sump/sump.toml");
    let steps = json!(vec!["lights.turn_on"; 4]);
    room.served.configure(&format!("{config}[scenes.bright]\nsteps = {steps}"));
    let mut talk = room.talk();
    talk.lines.send("bright");
    assert_eq!(talk.expect("")["reply"].as_str().unwrap().lines().count(), 12);
    assert_eq!(
        room.speak.speak(),
        "The living room lights are at 100%. The kitchen lights are at 100%. \
         The rest is on the screen."
    );
}

#[test]
fn a_pause_ends_the_sentence_and_the_microphone_is_off_while_it_speaks() {
    let sandbox = Sandbox::new();
    let [mut recorders, mut players] = ["record", "play"].map(|it| Puppets::new(&sandbox, it));
    let keys = [("record", &*command_of(&recorders)), ("play", &*command_of(&players))];
    let room = Room::new(sandbox, &keys);
    let mut talk = room.talk();
    talk.press_enter();
    let recorder = recorders.next();
    let words = Sound::at(16_000).voice(0.5).silence(0.4).voice(0.5);
    recorder.send_bytes(&words.silence(1.2).voice(0.3).raw());
    let seconds = room.listen.hear("Set the lights to 30%.").len() as f64 / 16_000.0;
    assert!((2.1..2.6).contains(&seconds), "{seconds}");
    talk.expect("Which room");
    wait_for_exit(recorder.pid);
    room.speak.speak();
    let player = players.next();
    assert_eq!(recorders.started().len(), 1);

    talk.process.signal(Signal::INT);
    wait_for_exit(player.pid);
    talk.expect("I did nothing");
    talk.lines.send("turn on the tv");
    talk.expect("The TV is on.");
    assert_eq!(recorders.started().len(), 1);
}

#[test]
fn at_a_terminal_enter_ends_a_sentence_and_interrupts_its_reply() {
    let sandbox = Sandbox::new();
    let [mut recorders, mut players] = ["record", "play"].map(|it| Puppets::new(&sandbox, it));
    let keys = [("record", &*command_of(&recorders)), ("play", &*command_of(&players))];
    let room = Room::new(sandbox, &keys);
    let mut terminal = Terminal::new();
    let mut voice = Running::start(terminal.attach(&mut room.sump(&["voice"])));
    terminal.wait_for("Press Enter to talk.");
    terminal.type_in("\n");
    let recorder = recorders.next();
    // This is more than a pipe holds, so sump has read some of it.
    recorder.send_bytes(&Sound::at(16_000).voice(4.0).raw());
    terminal.type_in("\n");
    room.listen.hear("Turn on the TV.");
    terminal.wait_for("Heard: Turn on the TV.\r\nThe TV is on.");
    room.speak.speak();
    let player = players.next();
    terminal.type_in("\n");
    let recorder = recorders.next();
    wait_for_exit(player.pid);
    terminal.type_in("\x04");
    assert!(voice.wait().success());
    assert!(!is_running(recorder.pid));
}

#[test]
fn speech_past_a_minute_is_refused_and_never_transcribed() {
    let room = Room::new(Sandbox::new(), &[]);
    room.served.sandbox.write("sump/said.wav", Sound::at(16_000).voice(1.0).raw().repeat(62));
    let mut talk = room.talk();
    talk.press_enter();
    talk.expect("longer than a minute");
    assert!(!room.listen.has_request());
}

#[test]
fn a_spoken_yes_confirms_nothing_and_the_keyboard_or_approve_does() {
    let room = Room::new(Sandbox::new(), &[]);
    let mut talk = room.talk();
    for text in ["Delete the sandbox.", "Yes.", "Confirm this action."] {
        talk.press_enter();
        room.listen.hear(text);
        talk.expect("Run vm.destroy name=sandbox?");
        assert!(room.speak.speak().contains("I take no yes by voice"));
    }
    assert!(machines(&room.served).contains("sandbox"));
    talk.lines.send("yes");
    talk.expect("sandbox is deleted.");
    room.speak.speak();

    talk.press_enter();
    room.listen.hear("Delete preprod.");
    talk.expect("sump approve or the dashboard");
    room.speak.speak();
    let id = room.served.status()["pending"][0]["id"].to_string();
    room.served.sandbox.run(&["approve", id.trim_matches('"')]).expect_code(0);
    assert_eq!(room.speak.speak(), "preprod is deleted.");
}

#[test]
fn confirm_by_voice_wants_its_phrase_after_the_call_was_read_back() {
    let room = Room::new(Sandbox::new(), &[("confirm_by_voice", "true")]);
    let mut talk = room.talk();
    talk.press_enter();
    room.listen.hear("Delete the sandbox.");
    talk.expect("Run vm.destroy name=sandbox?");
    // The question is never heard, so the phrase cannot be its answer.
    drop(room.speak.request("synthesize"));
    talk.press_enter();
    for text in ["Confirm this action.", "Yes."] {
        room.listen.hear(text);
        talk.expect("Run vm.destroy name=sandbox?");
        assert!(room.speak.speak().starts_with("Run vm destroy name sandbox? Say “confirm this"));
    }
    room.listen.hear("Now.");
    talk.expect("Not run");
    room.speak.speak();
    assert!(machines(&room.served).contains("sandbox"));

    talk.press_enter();
    room.listen.hear("Delete the sandbox.");
    talk.expect("Run vm.destroy");
    room.speak.speak();
    room.listen.hear("Confirm this action.");
    talk.expect("sandbox is deleted.");
}

#[test]
fn the_wake_word_begins_a_sentence_and_what_came_before_it_is_not_transcribed() {
    let sandbox = Sandbox::new();
    let (mut recorders, (wake, wake_at)) = (Puppets::new(&sandbox, "r"), Service::on_loopback());
    let keys = [("record", &*command_of(&recorders)), ("wake", &wake_at), ("wake_word", "'nabu'")];
    let room = Room::new(sandbox, &keys);
    let mut talk = room.talk();
    let (mut peer, _) = wake.request("describe");
    peer.send("info", json!({"wake": [{"models": [{"name": "nabu_v0.1"}]}]}));
    assert_eq!(peer.expect("detect")["names"], json!(["nabu"]));
    let recorder = recorders.next();
    recorder.send_bytes(&Sound::at(16_000).voice(1.5).raw());
    // The service is half a second late, and that half second must not be lost.
    let mut bytes = 0;
    wait_until("all of the sound has come", || {
        bytes += peer.next().unwrap().payload.len();
        (bytes == 48_000).then_some(())
    });
    peer.send("detection", json!({"name": "nabu", "timestamp": 1000}));
    talk.wait_for("Listening…");
    recorder.send_bytes(&Sound::at(16_000).silence(1.5).raw());
    let sound = room.listen.hear("Turn on the TV.");
    let voiced = sound.iter().rposition(|level| *level != 0.0).unwrap();
    assert!(voiced.abs_diff(8000) < 10, "{voiced}");
    talk.expect("The TV is on.");
    room.speak.speak();
    let _listening = wake.request("describe");
    // A service has no keyboard, and goes on listening.
    talk.lines.end_input();
    talk.wait_for("Say “nabu”.");
    wake.request("describe");
}

#[test]
fn a_steady_hum_after_the_words_does_not_keep_the_microphone_open() {
    let room = Room::new(Sandbox::new(), &[]);
    room.served.sandbox.write("sump/said.wav", Sound::at(16_000).voice(1.0).hum(10.0).raw());
    let talk = room.talk();
    talk.press_enter();
    let seconds = room.listen.hear("Turn on the TV.").len() as f64 / 16_000.0;
    assert!(seconds < 3.5, "{seconds}");
}

#[test]
fn it_stops_listening_by_itself_after_five_questions_or_eight_seconds_of_silence() {
    let room = Room::new(Sandbox::new(), &[]);
    let mut talk = room.talk();
    talk.press_enter();
    for _ in 0..=5 {
        room.listen.hear("Set the lights to 30%.");
        talk.expect("Which room");
        room.speak.speak();
    }
    talk.wait_for("Speaking…\nPress Enter to talk.");
    room.served.sandbox.write("sump/said.wav", Sound::at(16_000).silence(8.1).voice(1.0).raw());
    talk.press_enter();
    talk.expect("I heard no speech.");
    assert!(!room.listen.has_request());
}

#[test]
fn ctrl_c_drops_a_question_for_a_yes_and_never_says_that_its_call_may_have_run() {
    let room = Room::new(Sandbox::new(), &[("confirm_by_voice", "true")]);
    let mut talk = room.talk();
    talk.lines.send("delete the sandbox");
    talk.expect("confirm this action");
    room.speak.speak();
    let _unanswered = room.listen.request("transcribe");
    talk.process.signal(Signal::INT);
    talk.expect("Not run");
    talk.press_enter();
    room.listen.hear("Confirm this action.");
    talk.expect("No question is open.");
    room.speak.speak();

    talk.lines.send("delete the sandbox");
    talk.expect("confirm this action");
    drop(room.speak.request("synthesize"));
    talk.wait_for("closed the connection\nPress Enter to talk.");
    talk.process.signal(Signal::INT);
    talk.expect("Not run");
    talk.lines.send("delete the sandbox");
    talk.expect("confirm this action");
    talk.process.signal(Signal::TERM);
    assert!(talk.process.wait().success());
    assert!(machines(&room.served).contains("sandbox"));
}

#[test]
fn a_no_that_is_typed_during_the_transcription_wins() {
    let room = Room::new(Sandbox::new(), &[("confirm_by_voice", "true")]);
    let mut terminal = Terminal::new();
    let _voice = Running::start(terminal.attach(&mut room.sump(&["voice"])));
    terminal.wait_for("Press Enter to talk.");
    terminal.type_in("delete the sandbox\n");
    room.speak.speak();
    let _unanswered = room.listen.request("transcribe");
    terminal.type_in("\nno\n");
    let screen = terminal.wait_for("Not run");
    assert!(!screen.contains("could not hear") && screen.matches("Listening").count() == 1);
}
