//! Each fault of a speech service, the recorder or the player costs one sentence.

use std::fs::File;
use std::io::Write;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::room::{Room, Talk};
use super::sound::Sound;
use super::wyoming::{Peer, Service, ServiceProcesses};
use crate::support::{Sandbox, is_running, wait_for_exit, wait_until};

/// What a service does in place of its answer, and what sump must then say of it.
type Fault = (fn(&Peer), &'static str);

/// Only these wait for the `timeout`, which the good sentence after each must keep too.
const HANGS: [Fault; 2] = [
    (|_| {}, "did not finish within 5s"),
    (|peer| while peer.send_bytes(b"{\"type\":\"a\"}\n") {}, "did not finish within 5s"),
];

const BREAKAGES: [Fault; 5] = [
    (|peer| assert!(peer.send_bytes(b"Traceback\n")), "is not a Wyoming event: \"Traceback\""),
    (|peer| while peer.send_bytes(&[b'{'; 1 << 16]) {}, "sent an event of more than 4096 KiB"),
    (
        |peer| assert!(peer.send_bytes(b"{\"type\":\"a\",\"payload_length\":99999999999}\n")),
        "sent an event of more than 4096 KiB",
    ),
    (
        |peer| peer.send("error", json!({"text": "no\x1b[2J\nsump: forged"})),
        "reported an error: no",
    ),
    (
        |peer| {
            peer.send("transcript", json!({}));
            peer.send("audio-chunk", json!({}));
        },
        "without the fields that it needs",
    ),
];

#[track_caller]
fn one_good_sentence(talk: &mut Talk, listen: &Service, speak: &Service) {
    talk.press_enter();
    listen.hear("Turn on the TV.");
    talk.expect("The TV is on.");
    assert_eq!(speak.speak(), "The TV is on.");
}

/// The messages on stderr must be these, in their order, and each about `key`.
#[track_caller]
fn assert_messages(stderr: &str, key: &str, expected: &[&str]) {
    let messages: Vec<_> = stderr.lines().filter(|line| line.starts_with("sump: ")).collect();
    let fits = |(line, words): (&&str, &&str)| {
        line.starts_with(&format!("sump: {key} (")) && line.contains(words)
    };
    assert!(
        messages.len() == expected.len() && messages.iter().zip(expected).all(fits),
        "{stderr}"
    );
    assert!(!stderr.contains('\x1b'));
}

fn check_listen(faults: &[Fault], timeout: &str) {
    let room = Room::new(Sandbox::new(), &[("timeout", timeout)]);
    let mut talk = room.talk();
    for (fault, _) in faults {
        talk.press_enter();
        let (mut peer, _) = room.listen.request("transcribe");
        peer.take_sound();
        fault(&peer);
        assert_eq!(talk.expect("could not hear")["failed"], true);
        room.speak.speak();
        one_good_sentence(&mut talk, &room.listen, &room.speak);
    }
    assert_messages(&talk.finish(), "listen", &faults.iter().map(|it| it.1).collect::<Vec<_>>());
}

fn check_speak(faults: &[Fault], timeout: &str) {
    let room = Room::new(Sandbox::new(), &[("timeout", timeout)]);
    let mut talk = room.talk();
    for (fault, _) in faults {
        talk.lines.send("turn off the tv");
        talk.expect("The TV is off.");
        let (peer, _) = room.speak.request("synthesize");
        fault(&peer);
        one_good_sentence(&mut talk, &room.listen, &room.speak);
    }
    let expected: Vec<_> = faults.iter().map(|fault| fault.1).collect();
    assert_messages(&talk.finish(), "speak", &expected);
}

#[test]
fn a_listen_service_that_hangs_costs_one_sentence() {
    check_listen(&HANGS, "'5s'");
}

#[test]
fn a_broken_listen_service_costs_one_sentence() {
    check_listen(&BREAKAGES, "'3m'");
}

#[test]
fn a_speak_service_that_hangs_costs_the_sound_of_one_reply() {
    check_speak(&HANGS, "'5s'");
}

#[test]
fn a_broken_speak_service_costs_the_sound_of_one_reply() {
    let endless: Fault = (|peer| while peer.send_sound(&[0; 1 << 20]) {}, "gave more than 16 MiB");
    check_speak(&[&BREAKAGES[..], &[endless]].concat(), "'3m'");
}

#[test]
fn a_command_is_drained_replaced_when_it_fails_and_stopped_at_the_end() {
    let sandbox = Sandbox::new();
    let mut processes = ServiceProcesses::new(&sandbox);
    let room = Room::new(sandbox, &[("listen", &processes.command()), ("timeout", "'5s'")]);
    let mut talk = room.talk();
    let write_to = |pid: u32, fd: u8, text: &str| {
        let pipe = File::options().write(true).open(format!("/proc/{pid}/fd/{fd}"));
        pipe.unwrap().write_all(text.as_bytes()).unwrap();
    };

    let (flooding, listen) = processes.next();
    for fd in [1, 2] {
        write_to(flooding, fd, &"loading a very large model\n".repeat(100_000));
    }
    one_good_sentence(&mut talk, &listen, &room.speak);

    talk.press_enter();
    let _hanging = listen.request("transcribe");
    talk.expect("could not hear");
    room.speak.speak();
    wait_for_exit(flooding);

    let (dying, listen) = processes.next();
    talk.press_enter();
    let (mut peer, _) = listen.request("transcribe");
    peer.take_sound();
    write_to(dying, 2, "MemoryError\n");
    kill_process(Pid::from_raw(dying as i32).unwrap(), Signal::KILL).unwrap();
    wait_for_exit(dying);
    drop(peer);
    talk.expect("could not hear");
    room.speak.speak();

    let (broken, listen) = processes.next();
    talk.press_enter();
    let (mut peer, _) = listen.request("transcribe");
    peer.take_sound();
    peer.send("error", json!({"text": "no memory"}));
    talk.expect("could not hear");
    room.speak.speak();
    wait_for_exit(broken);

    let (last, listen) = processes.next();
    one_good_sentence(&mut talk, &listen, &room.speak);
    let expected = [
        "raise `timeout`. Last output: \"loading",
        "SIGKILL. Last output: \"MemoryError\"",
        "no memory",
    ];
    assert_messages(&talk.finish(), "listen", &expected);
    assert!(!is_running(last));
}

#[test]
fn neither_a_command_nor_its_files_outlive_a_killed_sump() {
    let sandbox = Sandbox::new();
    let mut processes = ServiceProcesses::new(&sandbox);
    let room = Room::new(sandbox, &[("speak", &processes.command())]);
    let talk = room.talk();
    let (pid, _service) = processes.next();
    talk.wait_for("Press Enter");
    let folders = || std::fs::read_dir(room.served.sandbox.path("t")).unwrap().count();
    assert_eq!(folders(), 1);
    talk.process.signal(Signal::KILL);
    wait_for_exit(pid);
    wait_until("its folder is gone", || (folders() == 0).then_some(()));
}

#[test]
fn a_service_that_cannot_start_is_named_with_its_cause() {
    for (listen, cause) in [
        ("['sh', '-c', 'echo no module >&2; exit 4', '{uri}']", "code 4. Last output: \"no module"),
        ("['sh', '-c', 'exec sleep 600', '{uri}']", "took no connection within 5s"),
        ("'unix:///nowhere/socket'", "listen (unix:///nowhere/socket): cannot be reached"),
    ] {
        let room = Room::new(Sandbox::new(), &[("listen", listen), ("start_timeout", "'5s'")]);
        let done = room.served.sandbox.run(&["ask", "--audio", "sump/said.wav"]).expect_code(3);
        assert!(done.stderr.contains(cause), "{done:?}");
    }
}

#[test]
fn a_faulty_recorder_or_player_costs_one_sentence() {
    let keys = [("record", "['sh', 'record']"), ("play", "['sh', 'play']"), ("timeout", "'5s'")];
    let room = Room::new(Sandbox::new(), &keys);
    let sandbox = &room.served.sandbox;
    let mut talk = room.talk();
    sandbox.write("sump/play", "cat >/dev/null");
    sandbox.write("sump/said.raw", Sound::sentence(16_000).raw());
    // The first has recorded speech, but its end may be missing.
    for script in
        ["cat said.raw; echo unplugged >&2; exit 1", "exec sleep 600", "echo fLaC and more bytes"]
    {
        sandbox.write("sump/record", script);
        talk.press_enter();
        talk.expect("could not hear");
        room.speak.speak();
    }
    sandbox.write("sump/record", "cat said.raw");
    one_good_sentence(&mut talk, &room.listen, &room.speak);
    assert_messages(
        &talk.finish(),
        "record",
        &["\"unplugged\"", "gave no sound for 5s", "is FLAC"],
    );

    for (script, cause) in [("exec sleep 600", "did not finish"), ("exit 1", "exited with code 1")]
    {
        sandbox.write("sump/play", script);
        let mut talk = room.talk();
        one_good_sentence(&mut talk, &room.listen, &room.speak);
        one_good_sentence(&mut talk, &room.listen, &room.speak);
        assert_messages(&talk.finish(), "play", &[cause, cause]);
    }
}

#[test]
fn a_missing_program_or_wake_word_ends_the_voice() {
    let room = Room::new(Sandbox::new(), &[("listen", "['./nope', '{uri}']")]);
    let stderr = room.served.sandbox.run(&["voice"]).expect_code(3).stderr;
    assert!(stderr.contains("command not found") && !stderr.contains("{uri}"), "{stderr}");

    let (wake, wake_at) = Service::on_loopback();
    let keys = [("wake", &*wake_at), ("wake_word", "'hey jarvis'"), ("record", "['sleep', '600']")];
    let room = Room::new(Sandbox::new(), &keys);
    let mut talk = room.talk();
    let (peer, _) = wake.request("describe");
    peer.send("info", json!({"wake": [{"models": [{"name": "hey_jarvis_v0.1"}]}]}));
    assert_eq!(talk.process.wait().code(), Some(3));
    talk.wait_for("has no wake word \"hey jarvis\". It has: hey_jarvis_v0.1");
}

#[test]
fn a_wake_service_that_fails_is_tried_again() {
    let (wake, wake_at) = Service::on_loopback();
    let room = Room::new(Sandbox::new(), &[("wake", &wake_at), ("record", "['sleep', '600']")]);
    let talk = room.talk();
    drop(wake.request("detect"));
    let _second = wake.request("detect");
    assert_messages(&talk.wait_for("sump: "), "wake", &["closed the connection"]);
}
