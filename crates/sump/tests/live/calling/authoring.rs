//! What a server's author uses: one tool in full, sizes, traces, elicitation and saved content.

use serde_json::{Value, json};

use super::{answered, offer, played, run, with_fault, with_puppet};
use crate::support::lines::request;
use crate::support::puppet::{Puppet, Puppets};
use crate::support::served::{Served, fault_table, server_table};
use crate::support::terminal::Terminal;
use crate::support::{Finished, Running, SUMP, Sandbox, finish};

/// Runs a command in `home` against a server that opens, and then does as `play` does.
pub(super) fn scripted(home: &Sandbox, words: &str, play: impl FnOnce(&mut Puppet)) -> Finished {
    let (mut command, mut puppets) = with_puppet(home, &format!("{words} --stop-timeout 50ms"));
    std::thread::scope(|threads| {
        let finished = threads.spawn(|| finish(&mut command));
        let mut puppet = puppets.next();
        puppet.accept_handshake(json!({"tools": {}, "prompts": {}, "resources": {}}));
        play(&mut puppet);
        finished.join().unwrap()
    })
}

/// Answers the next request, which must be of `method`, and gives its params.
#[track_caller]
pub(super) fn reply(puppet: &mut Puppet, method: &str, result: Value) -> Value {
    let mut request = puppet.expect(method);
    puppet.answer(&request, result);
    request["params"].take()
}

fn listed(words: &str, tools: Value) -> Finished {
    let play = |puppet: &mut Puppet| drop(reply(puppet, "tools/list", json!({"tools": tools})));
    scripted(&Sandbox::new(), words, play).expect_code(0)
}

#[test]
fn tools_are_marked_by_what_they_say_of_their_effect() {
    let tool = |name, annotations| json!({"name": name, "annotations": annotations});
    let tools = json!([
        tool("look", json!({"readOnlyHint": true})),
        tool("add", json!({"destructiveHint": false})),
        tool("wipe", json!({"destructiveHint": true})),
        tool("silent", Value::Null),
    ]);
    let expected = "look\n  [read-only]\n\nadd\n\nwipe\n  [destructive]\n\nsilent\n";
    assert_eq!(listed("tools", tools).stdout, expected);
}

#[test]
fn each_servers_size_is_that_of_what_a_model_is_given() {
    let tool = json!({"name": "a", "description": "b".repeat(400), "inputSchema": {}});
    let mut padded = tool.clone();
    padded["icons"] = json!("x".repeat(9000));
    let bytes = tool.to_string().len();
    let sizes = listed("tools --json", json!([padded])).json()["sizes"].take();
    let size = sizes.as_object().unwrap().values().next().unwrap();
    assert_eq!(*size, json!({"tools": 1, "bytes": bytes, "estimated_tokens": bytes.div_ceil(4)}));

    let config = fault_table("hue", "none", "") + &fault_table("tv", "none", "");
    let served = Served::start(Sandbox::new(), &config);
    served.sandbox.run(&["tools", "hue"]).expect_code(0);
    served.sandbox.run(&["tools", "tv"]).expect_code(0);
    assert_eq!(served.sandbox.run(&["tools"]).expect_code(0).stderr, "");
    let mut terminal = Terminal::new();
    let _sump = Running::start(terminal.attach(&mut served.sandbox.sump(&["tools"])));
    let table = terminal.wait_for("an estimate");
    let rows = table.lines().skip_while(|line| !line.starts_with("SERVER")).skip(1).take(3);
    let counts: Vec<_> = rows.map(|row| row[..13].split_whitespace().collect::<String>()).collect();
    assert_eq!(counts, ["hue1", "tv1", "inall2"], "{table}");
}

#[test]
fn one_tool_is_shown_with_its_nested_parameters_even_if_they_never_end() {
    let schema = json!({"required": ["steps"], "properties": {
        "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}},
    }, "$defs": {"step": {"type": "object", "required": ["room", "then"], "properties": {
        "room": {"enum": ["hall", "den"]},
        "then": {"$ref": "#/$defs/step"},
    }}}});
    let result = json!({"properties": {"done": {"type": "boolean"}}});
    let tool = json!({"name": "run", "description": "One.\n\nTwo.", "inputSchema": schema, "outputSchema": result});
    let shown = listed("tools run", json!([tool])).stdout;
    assert!(shown.starts_with("run\n  One.\n\n  Two.\n\n  Parameters:\n    steps  "), "{shown}");
    for part in ["\n      room ", "\n        room ", "--json has the rest", "Result:\n    done"] {
        assert!(shown.contains(part), "{part} in {shown}");
    }
    assert_eq!(listed("tools run --json", json!([tool])).json(), tool);
}

#[test]
fn the_sample_call_runs_in_a_shell_and_a_servers_names_stay_text() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let home = &served.sandbox;
    let paste = |shown: Finished, sump: &str| {
        let call = shown.stdout.lines().last().unwrap();
        let script = format!("sump() {{ {sump}; }}; {call}");
        finish(home.command("sh").args(["-c", &script, SUMP])).expect_code(0).stdout
    };
    for shown in [home.run(&["tools", "hue.echo"]), run("tools echo", "none")] {
        assert_eq!(paste(shown, r#""$0" "$@""#), "TEXT\n");
    }
    let schema = json!({"required": ["a'b"], "properties": {"a'b": {"default": "$(id)"}}});
    let shown = listed("tools x;id", json!([{"name": "x;id", "inputSchema": schema}]));
    assert_eq!(paste(shown, r#"printf '%s|' "$2" "$3""#), "x;id|a'b=$(id)|");
}

#[test]
fn a_trace_shows_both_sides_of_the_call() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let through_the_daemon = served.sandbox.run(&["call", "hue.echo", "text=hi", "--trace"]);
    for finished in [run("call echo text=hi --trace", "none"), through_the_daemon] {
        let has = |label: &str, part: &str| {
            finished.stderr.lines().any(|line| line.starts_with(label) && line.contains(part))
        };
        assert!(
            has("sump: sent: ", "tools/call") && has("sump: received: ", "\"hi\""),
            "{finished:?}"
        );
        assert_eq!(finished.expect_code(0).stdout, "hi\n");
    }
    let failed = finish(&mut with_fault(&served.sandbox, "tools --trace", "dies-at-start"));
    assert!(!failed.expect_code(3).stderr.contains("sump logs"), "no log is kept to point to");
}

fn fail_with_a_traceback(puppet: &mut Puppet) {
    let call = puppet.expect("tools/call");
    puppet.log("KeyError: \x1b[2J'hall'\n");
    puppet.answer(&call, json!({"isError": true, "content": [{"type": "text", "text": "failed"}]}));
}

#[test]
fn a_tool_that_fails_is_shown_with_what_its_server_logged_during_the_call() {
    let expected = "logged:\n    KeyError: \\u{1b}[2J'hall'\n";
    let direct = scripted(&Sandbox::new(), "call dim", |puppet| {
        puppet.log("an earlier line\n");
        reply(puppet, "tools/list", json!({"tools": [{"name": "dim"}]}));
        fail_with_a_traceback(puppet);
    });
    assert!(
        direct.stderr.starts_with("failed\n") && direct.stderr.ends_with(expected),
        "{direct:?}"
    );

    let shared = fail_through_the_daemon(&[]);
    assert!(shared.stderr.ends_with(expected), "{shared:?}");
    let traced = fail_through_the_daemon(&["--trace"]);
    assert!(traced.stderr.contains(expected), "{traced:?}");
}

fn fail_through_the_daemon(flags: &[&str]) -> crate::support::Finished {
    let home = Sandbox::new();
    let mut puppets = Puppets::new(&home, "hue");
    let served = Served::start(home, &server_table("hue", &puppets.command(), ""));
    served.sandbox.write("sump/logs/hue.log", "2020-01-01T00:00:00.000Z an earlier line\n");
    std::thread::scope(|threads| {
        let finished = threads
            .spawn(|| served.sandbox.run(&[&["call", "hue.dim", "level=1"], flags].concat()));
        let mut puppet = puppets.next();
        offer(&mut puppet);
        let call = puppet.expect("tools/call");
        puppet.log("KeyError: \x1b[2J'hall'\n");
        crate::support::wait_until("the line is logged", || {
            served.sandbox.read("sump/logs/hue.log").contains("KeyError").then_some(())
        });
        puppet.refuse(&call, -32603);
        finished.join().unwrap()
    })
}

#[test]
fn binary_content_is_saved_without_replacing_a_file() {
    let folder = Sandbox::new();
    folder.write("dim-1.png", "mine");
    let content = json!([
        {"type": "image", "mimeType": "image/png", "data": "aGk="},
        {"type": "audio", "mimeType": "../../x", "data": "aG\n8"},
        {"type": "image", "data": "!"},
    ]);
    let words = format!("call dim --save {}", folder.path("").display());
    let finished = answered(&words, json!({"content": content})).expect_code(3);
    assert_eq!(
        ["dim-1.png", "dim-2.png", "dim-3.bin"].map(|it| folder.read(it)),
        ["mine", "hi", "ho"]
    );
    assert!(finished.stdout.contains("dim-2.png]") && finished.stderr.contains("not base64"));

    let refused = run(&format!("call echo --save {}", folder.path("dim-1.png").display()), "none");
    assert!(refused.expect_code(2).stderr.contains("cannot save in"));
}

#[test]
fn an_elicitation_is_answered_at_the_terminal() {
    let (home, mut terminal) = (Sandbox::new(), Terminal::new());
    let (mut command, mut puppets) = with_puppet(&home, "call dim --stop-timeout 50ms");
    let mut sump = Running::start(terminal.attach(&mut command));
    let mut puppet = puppets.next();
    let opening = puppet.accept_handshake(json!({"tools": {}}));
    assert!(opening["params"]["capabilities"]["elicitation"].is_object());
    reply(&mut puppet, "tools/list", json!({"tools": [{"name": "dim"}]}));
    let call = puppet.expect("tools/call");
    let form = json!({"required": ["level"], "properties": {
        "level": {"type": "integer"},
        "room": {"enum": ["hall", "den"], "default": "den"},
        "note": {"type": "string"},
        "fade": {"type": "boolean"},
        "lamps": {"type": "array", "items": {"enum": ["a", "b"]}},
        "skipped": {"type": "string"},
    }});
    let mut answer = |message: &str, keys: &str| {
        let params = json!({"message": format!("\x1b]0;{message}"), "requestedSchema": form});
        puppet.send(request(1, "elicitation/create", params));
        assert!(!terminal.wait_for(message).contains("\x1b]"));
        terminal.type_in(keys);
        puppet.next()["result"].take()
    };
    let content =
        json!({"level": 7, "room": "den", "note": "@home", "fade": true, "lamps": ["a", "b"]});
    let filled = answer("How bright?", "y\n\nhigh\n7\nattic\n\n@home\nyes\na, b\n\n");
    assert_eq!(filled, json!({"action": "accept", "content": content}));
    assert_eq!(answer("Once more?", "\n"), json!({"action": "decline"}));
    assert_eq!(answer("Really?", "y\n\x04"), json!({"action": "cancel"}));
    puppet.say(&call, "dimmed");
    assert!(sump.wait().success());
}

#[test]
fn without_a_terminal_no_elicitation_is_offered() {
    played("call dim", |puppet| {
        let call = puppet.expect("tools/call");
        puppet.send(request(1, "elicitation/create", json!({"message": "?"})));
        assert_eq!(puppet.next()["error"]["code"], -32601);
        puppet.say(&call, "");
    })
    .expect_code(0);
}

#[test]
fn find_lists_the_tools_that_fit_with_the_best_first() {
    let tools = json!([
        {"name": "play", "description": "Starts music."},
        {"name": "count", "description": "Counts lamps."},
        {"name": "dim_lamp", "description": "Dims a lamp."},
    ]);
    let found = listed("tools --find dim-lamps --json", tools).json();
    let names: Vec<_> = found["tools"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["dim_lamp", "count"]);
}
