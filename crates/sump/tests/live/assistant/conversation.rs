use rustix::process::Signal;
use serde_json::{Value, json};

use super::home::{Chat, config, device, home, machines};
use crate::support::puppet::{Puppet, Puppets};
use crate::support::served::{Served, server_table};
use crate::support::terminal::Terminal;
use crate::support::{Running, Sandbox, finish, repository, wait_until};

#[test]
fn the_demo_shows_a_scene_a_question_and_a_confirmation_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("t")).unwrap();
    let mut command = sandbox.sump(&["chat", "--json", "--demo"]);
    let (process, lines) =
        crate::support::lines::Lines::start(command.env("TMPDIR", sandbox.path("t")));
    let mut chat = Chat { process, lines };
    chat.expect("movie time", "call", "10%.\nThe TV is on.\nThe volume is at 40%.");
    chat.expect("dim the lights", "question", "Which room");
    chat.expect("the lounge", "question", "What level");
    chat.expect("thirty percent", "call", "The living room lights are at 30%.");
    chat.expect("turn it off", "call", "The living room lights are at 0%.");
    chat.expect("turn off the attic lights", "question", "attic");
    chat.expect("delete the sandbox vm", "question", "Run vm.destroy name=sandbox?");
    chat.expect("yes", "call", "sandbox is deleted.");
    chat.expect("start the sandbox vm", "question", "I do not know “sandbox”");
    chat.expect("what can you do?", "none", "backup: run");
    chat.lines.end_input();
    assert!(chat.process.wait().success());
    assert_eq!(std::fs::read_dir(sandbox.path("t")).unwrap().count(), 0);
    assert!(!sandbox.path("sump").exists());
}

#[test]
fn ask_does_one_sentence_and_its_exit_code_tells_the_outcome() {
    let served = Served::configured(Sandbox::new(), &config(""));
    let ask = |args: &[&str]| finish(served.sandbox.sump(&["ask"]).args(args));
    let dry = ask(&["--dry-run", "--json", "turn on the tv"]).expect_code(0).json();
    assert_eq!(dry["calls"], json!([{"server": "tv", "tool": "turn_on", "arguments": {}}]));
    assert_eq!(ask(&["is the tv on?"]).expect_code(0).stdout, "The TV is off.\n");
    assert_eq!(ask(&["turn", "on", "the", "tv"]).expect_code(0).stdout, "The TV is on.\n");
    assert!(ask(&["set the lights to 5"]).expect_code(1).stdout.contains("Which room"));
    assert!(
        ask(&["start the vm nope"])
            .expect_code(1)
            .stdout
            .contains("failed: There is no machine nope.")
    );
    assert!(ask(&[&"x".repeat(2001)]).expect_code(2).stderr.contains("2000 characters"));
    served.sandbox.run(&["stop", "tv"]).expect_code(0);
    let stopped = ask(&["turn off the tv"]);
    assert!(stopped.code != Some(0) && stopped.stdout.contains("stopped"), "{stopped:?}");
}

#[test]
fn each_line_of_stdin_gets_one_reply_of_its_own() {
    let served = home("");
    let mut text =
        format!("\u{feff}turn on the tv\r\n\nturn it off\n{}\n", "é".repeat(100_000)).into_bytes();
    text.extend(b"\xff\0\ndelete sandbox");
    let mut command = served.sandbox.sump(&["ask", "--dry-run", "--json", "-"]);
    let done =
        finish(command.stdin(std::fs::File::open(served.sandbox.write("in", text)).unwrap()));
    let outcome = |line| serde_json::from_str::<Value>(line).unwrap()["outcome"].clone();
    let outcomes: Vec<Value> = done.stdout.lines().map(outcome).collect();
    assert_eq!(outcomes, ["call", "none", "question", "none", "none", "call"]);
}

#[test]
fn a_scenes_full_name_starts_it_whatever_else_its_word_could_mean() {
    let served = home(
        "[scenes.bedroom]\nsteps = ['lights.set room=bedroom level=5']\n\
         [scenes.stop]\nsteps = ['tv.turn_on']",
    );
    let mut chat = Chat::start(&served.sandbox, &[]);
    chat.expect("set the lights to 100", "question", "Which room");
    chat.expect("scene.bedroom", "call", "at 5%");
    chat.expect("scene.stop", "call", "The TV is on.");
}

#[test]
fn a_destructive_call_runs_only_after_a_yes() {
    let served = home("[scenes.purge]\nsteps = ['tv.turn_on', 'vm.destroy name=preprod']");
    let mut chat = Chat::start(&served.sandbox, &[]);
    chat.expect("delete sandbox", "question", "Run vm.destroy name=sandbox?");
    chat.expect("sure, why not", "none", "Not run");
    chat.expect("yes", "none", "No question is open.");
    chat.expect("purge", "question", "Run tv.turn_on; vm.destroy name=preprod?");
    chat.expect("no", "none", "Not run");
    chat.expect("is the tv on?", "call", "The TV is off.");
    assert_eq!(machines(&served), "preprod: running\nsandbox: stopped\n");
    chat.expect("purge", "question", "Say yes or no.");
    chat.expect("yes", "call", "preprod is deleted.");
    chat.expect("delete sandbox", "question", "Say yes or no.");
    chat.lines.end_input();
    assert!(chat.process.wait().success());
    wait_until("nothing is pending", || (served.status()["pending"] == json!([])).then_some(()));
    assert_eq!(machines(&served), "sandbox: stopped\n");
}

#[test]
fn an_edit_of_the_daemons_own_config_counts_at_the_next_sentence() {
    let mut served = Served::configured(Sandbox::new(), "");
    let file = served.sandbox.write("elsewhere.toml", config(""));
    served.run(served.sandbox.sump(&["serve", "--config", file.to_str().unwrap()]));
    let mut chat = Chat::start(&served.sandbox, &[]);
    chat.expect("showtime", "none", "did not understand");
    let taught = "[servers.tv.tools.turn_on]\nexamples = ['showtime', 'tv {chanel}']";
    served.sandbox.replace("elsewhere.toml", config(taught));
    chat.expect("showtime", "call", "The TV is on.");
    let warning = served.sandbox.run(&["ask", "showtime"]).expect_code(0).stderr;
    assert!(warning.contains("elsewhere.toml:2: this example is ignored"), "{warning}");
}

#[test]
fn a_profile_hides_tools_from_sentences_and_from_scenes() {
    let served = home(
        "[profiles.kids]\nallow = ['tv.*']\n[scenes.night]\nsteps = ['tv.turn_on', 'lights.turn_off']",
    );
    let mut chat = Chat::start(&served.sandbox, &["--profile", "kids"]);
    chat.expect("turn off the lights", "none", "");
    chat.expect("night", "none", "the scene cannot run");
    chat.expect("is the tv on?", "call", "The TV is off.");
}

/// A chat with lights that the test plays, and which have been asked to turn on.
fn chat_with_hanging_lights() -> (Served, Chat, Puppet, Value) {
    let sandbox = Sandbox::new();
    let mut puppets = Puppets::new(&sandbox, "lights");
    let lights = server_table("lights", &puppets.command(), "lane = 'radio'\neffect = 'write'");
    let served = Served::start(
        sandbox,
        &[lights, device("amp", "lane = 'radio'"), device("tv", "")].concat(),
    );
    let chat = Chat::start(&served.sandbox, &[]);
    let mut lights = puppets.next();
    lights.accept_handshake(json!({"tools": {}}));
    chat.lines.send("turn on the lights");
    loop {
        let request = lights.next();
        if request["method"] == "tools/call" {
            return (served, chat, lights, request);
        }
        lights.answer(
            &request,
            json!({"tools": [{"name": "turn_on", "inputSchema": {"type": "object"}}]}),
        );
    }
}

#[test]
fn while_the_lights_hang_in_their_lane_the_chat_says_so_and_other_devices_work() {
    let (_served, mut chat, lights, call) = chat_with_hanging_lights();
    assert_eq!(chat.lines.next()["running"], true);
    chat.expect("turn on the tv", "call", "The TV is on.");
    chat.lines.send("mute the amp");
    let waiting = chat.lines.next().to_string();
    assert!(waiting.contains("The lane radio has been held by lights.turn_on"), "{waiting}");
    lights.say(&call, "Lit.\x1b[2J");
    let mut late = [chat.lines.next(), chat.lines.next()]
        .map(|it| (it["reply"].to_string(), it["late"] == true));
    late.sort();
    assert_eq!(
        late,
        [(json!("Lit.\x1b[2J").to_string(), true), (r#""The volume is at 0%.""#.into(), true)]
    );
}

#[test]
fn ctrl_c_cancels_the_call_and_the_chat_goes_on() {
    let (_served, mut chat, mut lights, _) = chat_with_hanging_lights();
    chat.process.signal(Signal::INT);
    lights.expect("notifications/cancelled");
    let said = std::iter::repeat_with(|| chat.lines.next())
        .find(|reply| reply["running"] != true)
        .unwrap();
    assert!(
        said["reply"].as_str().unwrap().contains("I cancelled lights.turn_on. It may have run"),
        "{said}"
    );
    chat.expect("turn on the tv", "call", "The TV is on.");
}

#[test]
fn a_server_that_dies_in_a_call_is_reported_and_not_called_again() {
    let (served, mut chat, lights, _) = chat_with_hanging_lights();
    lights.die();
    let said = std::iter::repeat_with(|| chat.lines.next())
        .find(|reply| reply["running"] != true)
        .unwrap();
    assert!(
        said["failed"] == true && said["reply"].as_str().unwrap().contains("may have run"),
        "{said}"
    );
    let status = served.server("lights");
    assert_eq!((&status["in_flight"], &status["queued"]), (&json!(0), &json!(0)));
}

#[test]
fn a_terminal_has_history_and_a_yes_typed_ahead_confirms_nothing() {
    let served = home("");
    let mut terminal = Terminal::new();
    let mut chat = Running::start(terminal.attach(&mut served.sandbox.sump(&["chat"])));
    terminal.wait_for("> ");
    terminal.type_in("turn on the tv\r");
    terminal.wait_for("The TV is on.");
    wait_until("the history is saved", || {
        served.sandbox.read("sump/chat-history").contains("the tv").then_some(())
    });
    chat.signal(Signal::TERM);
    chat.wait();

    let mut terminal = Terminal::new();
    let mut chat = Running::start(terminal.attach(&mut served.sandbox.sump(&["chat"])));
    terminal.wait_for("> ");
    terminal.type_in("\x1b[A");
    terminal.wait_for("turn on the tv");
    terminal.type_in("\x15\x04");
    assert!(chat.wait().success());

    let mut terminal = Terminal::new();
    terminal.type_in("yes\n");
    let mut ask =
        Running::start(terminal.attach(&mut served.sandbox.sump(&["ask", "delete sandbox"])));
    terminal.wait_for("Say yes or no.");
    terminal.type_in("no\n");
    assert_eq!(ask.wait().code(), Some(1));
    assert!(machines(&served).contains("sandbox"));
}

#[test]
#[ignore = "needs Python"]
fn the_home_example_understands_its_own_sentences() {
    let mut served = Served::configured(Sandbox::new(), "");
    let config = repository("examples/home/sump.toml");
    served.run(served.sandbox.sump(&["serve", "--config", config.to_str().unwrap()]));
    assert_eq!(served.sandbox.run(&["ask", "help"]).expect_code(0).stderr, "");
    let mut chat = Chat::start(&served.sandbox, &[]);
    chat.expect("movie time", "call", "tv on");
    chat.expect("dim the lounge to 30 percent", "call", "living_room lights at 30%");
    chat.expect("how bright is the lounge?", "call", "living_room lights at 30%");
    chat.expect("set the blinds to 50 percent", "call", "blinds at 50%");
    chat.expect("delete the sandbox vm", "question", "Say yes or no.");
    chat.expect("yes", "call", "sandbox deleted");
}
