//! `sump ask --audio` and `--speak`.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use super::room::{Room, Talk};
use super::sound::{FLOAT, Layout, Sound};
use super::wyoming::text_in;
use crate::assistant::home::{config, home};
use crate::support::served::Served;
use crate::support::terminal::Terminal;
use crate::support::{Finished, Running, Sandbox, finish};

/// Runs `sump ask` on a file that is heard as `text`, and gives the sound that the service got.
fn ask(room: &Room, wav: &[u8], text: &str) -> (Finished, Vec<f64>) {
    let file = File::open(room.served.sandbox.write("in.wav", wav)).unwrap();
    std::thread::scope(|scope| {
        let heard = scope.spawn(|| room.listen.hear(text));
        let done = finish(room.sump(&["ask", "--json", "--audio", "-"]).stdin(file));
        (done, heard.join().unwrap())
    })
}

/// How alike two sounds are, from 0 to 1, when one may lag by a few milliseconds.
fn likeness(ours: &[f64], theirs: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let best = (0..80).map(|lag| dot(ours, &theirs[lag..])).fold(0.0, f64::max);
    best / dot(ours, ours).max(dot(theirs, theirs))
}

#[test]
fn every_kind_of_wav_gives_the_service_the_same_sound() {
    let room = Room::new(Sandbox::new(), &[]);
    let (plain, expected) = (Layout::PLAIN, Sound::sentence(16_000).levels);
    for (rate, layout) in [
        (16_000, plain),
        (8_000, Layout { bits: 8, ..plain }),
        (11_025, Layout { has_tags: true, ..plain }),
        (22_050, Layout { length: Some(0), ..plain }),
        (32_000, Layout { bits: 32, length: Some(u32::MAX), ..plain }),
        (44_100, Layout { channels: 2, bits: 24, is_extensible: true, ..plain }),
        (48_000, Layout { channels: 2, bits: 32, encoding: FLOAT, ..plain }),
        (16_000, Layout { bits: 64, encoding: FLOAT, length: Some(0x7FFF_F000), ..plain }),
    ] {
        let (done, sound) = ask(&room, &Sound::sentence(rate).wav(layout), "Turn on the TV.");
        let reply = done.expect_code(0).json();
        assert_eq!([&reply["heard"], &reply["reply"]], ["Turn on the TV.", "The TV is on."]);
        let likeness = likeness(&expected, &sound);
        assert!(likeness > 0.95, "{rate} {layout:?}: {likeness}");
        assert!(sound.len().abs_diff(expected.len()) < 600, "{rate} {layout:?}: {}", sound.len());
    }
}

#[test]
fn a_file_that_cannot_be_used_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    let (sentence, plain) = (Sound::sentence(16_000), Layout::PLAIN);
    for (bytes, cause) in [
        (b"ID3\x04 and then the rest".to_vec(), "is MP3, and only WAV can be read. Convert it"),
        (b"OggS and then the rest".to_vec(), "is Ogg"),
        (b"fLaC".to_vec(), "is FLAC"),
        (b"\0\0\0\x1cftypM4A ".to_vec(), "is MP4 or M4A"),
        (b"turn on the tv\n".to_vec(), "is not WAV"),
        (vec![], "is empty"),
        (sentence.wav(Layout { bits: 8, encoding: 7, ..plain }), "is a WAV of µ-law"),
        (sentence.wav(Layout { channels: 0, ..plain }), "has 0 channels"),
        (Sound::sentence(4_000).wav(plain), "has a rate of 4000 Hz"),
        (sentence.wav(plain)[..30_000].to_vec(), "is cut short"),
        (Sound::sentence(16_000).silence(59.0).wav(plain), "is longer than 60 s"),
    ] {
        sandbox.write("in.wav", bytes);
        let stderr = sandbox.run(&["ask", "--audio", "in.wav"]).expect_code(2).stderr;
        assert!(stderr.contains(&format!("in.wav {cause}")), "{stderr}");
    }
}

#[test]
fn silence_and_noise_cause_no_call() {
    let room = Room::new(Sandbox::new(), &[]);
    let hiss = Sound::at(16_000).noise(3.0);
    let hum = Sound::at(16_000).silence(0.5).hum(3.0);
    let click = Sound::at(16_000).silence(0.5).noise(0.02).silence(0.5);
    for sound in [Sound::at(16_000), Sound::at(16_000).silence(1.0), hiss, hum, click] {
        room.served.sandbox.write("in.wav", sound.wav(Layout::PLAIN));
        let done = finish(&mut room.sump(&["ask", "--audio", "in.wav"])).expect_code(1);
        assert_eq!(done.stdout, "I heard no speech.\n");
        assert!(!room.listen.has_request());
    }
    // These are what speech models write when noise gets past the detector.
    for text in ["", "[BLANK_AUDIO]", "Thanks for watching!", "♪ turn on the TV ♪"] {
        let (done, _) = ask(&room, &Sound::sentence(16_000).wav(Layout::PLAIN), text);
        let reply = done.expect_code(1).json()["reply"].to_string();
        assert!(reply.contains("no speech") || reply.contains("noise"), "{reply}");
    }
}

#[test]
fn a_sentence_that_was_cut_off_causes_no_call() {
    let room = Room::new(Sandbox::new(), &[]);
    for text in ["Turn off the lights in the", "Turn on the TV and...", "Turn off the lights in."] {
        let (done, _) = ask(&room, &Sound::sentence(16_000).wav(Layout::PLAIN), text);
        assert_eq!(done.expect_code(1).json()["reply"], "That sounded cut off, so I did nothing.");
    }
}

#[test]
fn a_sentence_with_a_word_that_was_not_heard_causes_no_call() {
    let room = Room::new(Sandbox::new(), &[]);
    let sound = Sound::sentence(16_000).wav(Layout::PLAIN);
    let (done, _) = ask(&room, &sound, "Turn off the [inaudible] lights.");
    assert_eq!(done.expect_code(1).json()["reply"], "I missed part of that, so I did nothing.");
}

#[test]
fn speak_writes_the_reply_and_a_bad_path_is_found_before_the_call() {
    let room = Room::new(Sandbox::new(), &[]);
    let ask = |file| finish(&mut room.sump(&["ask", "--speak", file, "turn on the tv"]));
    assert!(ask("nowhere/out.wav").expect_code(2).stderr.contains("cannot write nowhere/out.wav"));
    assert!(ask("please").expect_code(2).stderr.contains("needs a .wav file, not please"));
    let same = ["ask", "--audio", "sump/said.wav", "--speak", "./sump/said.wav"];
    assert!(room.served.sandbox.run(&same).expect_code(2).stderr.contains("overwrite"));
    assert_eq!(room.served.sandbox.run(&["ask", "is the tv on?"]).stdout, "The TV is off.\n");
    std::thread::scope(|scope| {
        scope.spawn(|| room.speak.speak());
        ask("out.wav").expect_code(0);
    });
    let wav = std::fs::read(room.served.sandbox.path("out.wav")).unwrap();
    assert_eq!(wav[24..28], 22_050_u32.to_le_bytes());
    assert_eq!(text_in(&wav), "The TV is on.");
}

#[test]
fn a_speak_service_that_is_down_is_found_before_the_call_and_a_later_failure_says_so() {
    let room = Room::new(Sandbox::new(), &[]);
    let ask =
        |sentence| finish(&mut room.served.sandbox.sump(&["ask", "--speak", "out.wav", sentence]));
    let late = std::thread::scope(|scope| {
        scope.spawn(|| drop(room.speak.request("synthesize")));
        ask("turn on the tv").expect_code(3)
    });
    assert!(late.stdout == "The TV is on.\n" && late.stderr.contains("reply stands"), "{late:?}");
    room.served.configure(&config("[assistant.voice]\nspeak = 'unix:///nowhere/socket'"));
    assert!(ask("turn off the tv").expect_code(3).stderr.contains("cannot be reached"));
    assert_eq!(room.served.sandbox.run(&["ask", "is the tv on?"]).stdout, "The TV is on.\n");
}

#[test]
fn a_pipe_that_stays_open_after_the_stated_length_is_not_waited_for() {
    let room = Room::new(Sandbox::new(), &[]);
    let mut talk = Talk::start(&room.served.sandbox, &["ask", "--json", "--audio", "-"]);
    talk.lines.send_bytes(&Sound::sentence(16_000).wav(Layout::PLAIN));
    room.listen.hear("Turn on the TV.");
    talk.expect("The TV is on.");
}

#[test]
fn a_terminal_is_not_read_as_audio() {
    let (sandbox, mut terminal) = (Sandbox::new(), Terminal::new());
    let _ask = Running::start(terminal.attach(&mut sandbox.sump(&["ask", "--audio", "-"])));
    terminal.wait_for("To talk, run: sump voice");
}

#[test]
fn with_no_speak_the_machines_own_program_gets_the_reply_on_stdin() {
    let served = home("");
    let sandbox = &served.sandbox;
    let ask = || {
        let mut command = sandbox.sump(&["ask", "--speak", "out.wav", "turn on the tv"]);
        finish(command.env("PATH", sandbox.path("bin")))
    };
    assert!(ask().expect_code(2).stderr.contains("Install espeak-ng"));
    let piped = Layout { length: Some(0x7FFF_F000), ..Layout::PLAIN };
    sandbox.write("voice.wav", Sound::sentence(22_050).wav(piped));
    let program = sandbox.write("bin/espeak-ng", "#!/bin/sh\n/bin/cat >text; /bin/cat voice.wav");
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    ask().expect_code(0);
    assert_eq!(sandbox.read("text"), "The TV is on.");
    let wav = std::fs::read(sandbox.path("out.wav")).unwrap();
    assert!(wav == Sound::sentence(22_050).wav(Layout::PLAIN));
}

#[test]
fn with_no_listen_the_steps_are_printed_and_their_config_is_valid() {
    let served = Served::configured(Sandbox::new(), &config(""));
    served.sandbox.write("in.wav", Sound::at(16_000).wav(Layout::PLAIN));
    let steps = served.sandbox.run(&["voice"]).expect_code(2).stderr;
    assert_eq!(served.sandbox.run(&["ask", "--audio", "in.wav"]).expect_code(2).stderr, steps);
    let table = steps.split("\n\n").find(|part| part.starts_with("[assistant.voice]")).unwrap();
    served.configure(&config(table));
    served.sandbox.write("in.wav", Sound::sentence(16_000).wav(Layout::PLAIN));
    let stderr = served.sandbox.run(&["ask", "--audio", "in.wav"]).expect_code(3).stderr;
    assert!(stderr.contains("listen (") && stderr.contains("speech/bin/python"), "{stderr}");
}
