//! Piper, faster-whisper and the `wyoming` package, as `examples/voice/install` installs them.

use serde_json::json;

use super::room::Talk;
use super::serve::serve;
use crate::assistant::home::home;
use crate::support::peers::{installed, node, npm, script};
use crate::support::served::{Served, server_table};
use crate::support::{SUMP, Sandbox, finish, repository};

/// The model that `.ci/run speech` installs.
const WHISPER: &str = "whisper-base";

/// The example's `[assistant.voice]`.
fn voice_table() -> String {
    let example = std::fs::read_to_string(repository("examples/voice/sump.toml")).unwrap();
    let table = example.split_once("[assistant.voice]").unwrap().1.split_once("\n\n").unwrap().0;
    let table = table.replace("${WHISPER:-whisper-base.en}", WHISPER);
    format!("[assistant.voice]{}\n", table.replace("${SPEECH}", &installed("speech")))
}

#[test]
#[ignore = "needs the speech services and Node"]
fn a_spoken_sentence_runs_a_real_servers_tool_and_the_spoken_reply_says_so() {
    let sandbox = Sandbox::new();
    let more = "record = ['cat', 'said.wav']\nplay = ['dd', 'of=played.wav']\n";
    let keys = "tools.get-sum.examples = ['tell me the sum of {a} and {b}']";
    let server = server_table("everything", &[&node(), &npm("mcp-server-everything")], keys);
    let served = Served::start(sandbox, &[&voice_table(), more, &server].concat());
    let sandbox = &served.sandbox;
    sandbox.run(&["tools", "everything"]).expect_code(0);
    // Without its random variation, Piper says a sentence the same way each time. Its sound
    // begins abruptly, and Whisper may mishear the first word, so that is one which is not needed.
    let mut piper = sandbox.command(installed("speech/venv/bin/python"));
    piper.args(["-m", "piper", "--model", &installed("speech/models/en_US-ljspeech-medium.onnx")]);
    piper.args(["--noise-scale", "0", "--noise-w-scale", "0", "--output-file", "sump/said.wav"]);
    finish(piper.args(["--", "Please tell me the sum of twenty and seven."])).expect_code(0);

    let mut talk = Talk::start(sandbox, &["voice", "--json"]);
    talk.press_enter();
    let reply = talk.expect("The sum of 20 and 7 is 27.");
    let call = json!({"server": "everything", "tool": "get-sum", "arguments": {"a": 20, "b": 7}});
    assert_eq!(reply["calls"], json!([call]));
    talk.finish();

    let again = sandbox.run(&["ask", "--dry-run", "--json", "--audio", "sump/played.wav"]).json();
    assert!(again["heard"].as_str().unwrap().contains("27"), "{again}");
}

#[test]
#[ignore = "needs the speech services"]
fn the_example_gives_a_spoken_answer_in_one_command() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command(repository("examples/voice/run"));
    run.env("SPEECH", installed("speech")).env("WHISPER", WHISPER).env("SUMP", SUMP);
    run.arg("Please turn on the TV.");
    assert_eq!(finish(&mut run).expect_code(0).stdout, "The TV is on.\n");
    let served = Served::start(sandbox, &voice_table());
    let again = served.sandbox.run(&["ask", "--json", "--audio", "answer.wav"]).json();
    assert!(again["heard"].as_str().unwrap().contains("is on"), "{again}");
}

#[test]
#[ignore = "needs the speech services"]
fn the_wyoming_package_talks_to_serve_as_home_assistant_does() {
    let served = home("");
    let (_service, address) = serve(&served, &[]);
    let mut client = served.sandbox.command(installed("speech/venv/bin/python"));
    client.args([script("voice/home_assistant.py"), format!("tcp://{address}")]);
    client.args(["Set the lights to 30%.", "The kitchen.", "Order a pizza."]);
    let printed = finish(&mut client).expect_code(0).stdout;
    let lines: Vec<&str> = printed.lines().collect();
    assert_eq!(lines[0], "sump speaks en, and controls the home");
    assert!(lines[1].starts_with("Handled: Which room"), "{printed}");
    assert_eq!(lines[2], "Handled: The kitchen lights are at 30%.");
    assert!(lines[3].starts_with("NotHandled: I did not understand"), "{printed}");
}
