//! What sentences come to, for a home and for tools that have no examples.

use serde_json::{Value, json};
use sump_language::answers::{self, Given};
use sump_language::{Effect, Language, Match, Matcher, NamedValue, Tool, Understanding};
use sump_language::{proposal, search, spelled, understand};

/// A parameter whose name ends in `!` is required.
fn tool(name: &str, description: &str, parameters: Value) -> Tool {
    let (server, name) = name.split_once('.').expect("a server and a tool");
    let all = || parameters.as_object().into_iter().flatten();
    let properties: Value =
        all().map(|(key, it)| (key.trim_end_matches('!'), it.clone())).collect();
    let required: Vec<&str> = all().filter_map(|it| it.0.strip_suffix('!')).collect();
    let reads = ["get", "list", "read", "search", "status"].iter().any(|it| name.starts_with(it));
    Tool {
        server: server.into(),
        name: name.into(),
        description: description.into(),
        input_schema: json!({"properties": properties, "required": required}),
        effect: if reads { Effect::Read } else { Effect::Write },
        is_destructive: name == "destroy",
        ..Tool::default()
    }
}

fn taught(tool: Tool, examples: &[&str]) -> Tool {
    Tool { examples: examples.iter().map(|&it| it.into()).collect(), ..tool }
}

fn home(language: &str) -> Matcher {
    let room = json!({"enum": ["living_room", "kitchen", "bedroom"]});
    let percent = json!({"type": "integer", "minimum": 0, "maximum": 100});
    let text = json!({"type": "string"});
    let machine = json!({"enum": ["preprod", "sandbox-01"]});
    let mut tools = vec![
        tool("lights.turn_on", "Turns the lights on.", json!({"room": room})),
        tool("lights.turn_off", "Turns the lights off.", json!({"room": room})),
        taught(
            tool("lights.set", "Sets the brightness.", json!({"room!": room, "level!": percent})),
            &["dim the {room} to {level} percent", "lights to {level}"],
        ),
        tool("lights.status", "Tells which lights are on.", json!({"room": room})),
        tool("tv.power", "Switches the TV.", json!({"on!": {"type": "boolean"}})),
        tool("tv.set_input", "Selects the input.", json!({"input!": {"enum": ["hdmi1", "hdmi2"]}})),
        tool("amp.set_volume", "Sets the volume.", json!({"level!": percent})),
        tool("vm.start", "Starts a virtual machine.", json!({"name!": machine})),
        tool("vm.stop", "Stops a virtual machine.", json!({"name!": machine})),
        tool("vm.destroy", "Deletes a virtual machine.", json!({"name!": machine})),
        tool("vm.list", "Lists the virtual machines.", json!({})),
        tool("fan.run", "Runs the fan.", json!({"seconds": {"type": "integer"}})),
        tool("phone.do_not_disturb", "Silences the phone.", json!({})),
        taught(
            tool("notes.add", "Adds a note.", json!({"text!": text})),
            &["remember that {text}"],
        ),
        tool("files.read_file", "Reads a file.", json!({"path!": text})),
        tool("files.move_file", "Moves a file.", json!({"source!": text, "destination!": text})),
        tool("files.write_file", "Writes a file.", json!({"path!": text, "content!": text})),
        tool("files.search_files", "Finds files.", json!({"path!": text, "pattern!": text})),
    ];
    let aliases = [("living_room", "lounge"), ("living_room", "salon"), ("kitchen", "cuisine")];
    let rooms =
        aliases.map(|(value, it)| NamedValue { value: value.into(), aliases: vec![it.into()] });
    for tool in &mut tools[..4] {
        tool.values.insert("room".into(), rooms.to_vec());
    }
    Matcher::new(Language::named(language).expect("a language"), tools)
}

fn call_text(matcher: &Matcher, call: &Match) -> String {
    let tool = &matcher.tools()[call.tool];
    let mut words: Vec<_> =
        call.arguments.iter().map(|(k, v)| format!(" {k}={}", spelled(v))).collect();
    words.sort();
    format!("{}.{}{}", tool.server, tool.name, words.concat())
}

fn text(matcher: &Matcher, understanding: &Understanding) -> String {
    match understanding {
        Understanding::Sure(call) => call_text(matcher, call),
        Understanding::Unsure(_) => "unsure".into(),
        Understanding::Unknown { words, .. } => format!("unknown {words}"),
        Understanding::Held { hold, .. } => format!("{hold:?}"),
        Understanding::OutOfRange { parameter, .. } => format!("range of {parameter}"),
        Understanding::Nothing => "nothing".into(),
    }
}

/// Each line is `SENTENCE => RESULT`. Sentences before a `|` are the conversation so far. The
/// result `no call` stands for anything that runs nothing.
#[track_caller]
fn check(language: &str, table: &str) {
    let matcher = home(language);
    let mut misses = Vec::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (talk, expected) = line.split_once(" => ").expect("an arrow");
        let mut all: Vec<Understanding> = vec![];
        for sentence in talk.split(" | ") {
            let previous = match all.pop() {
                Some(Understanding::Sure(call)) => Some(call),
                _ => None,
            };
            all = understand(&matcher, sentence, previous.as_ref());
        }
        let runs = all
            .iter()
            .all(|it| matches!(it, Understanding::Sure(it) if matcher.missing(it).is_none()));
        let got = all.iter().map(|it| text(&matcher, it)).collect::<Vec<_>>().join("; ");
        if got != expected && (expected != "no call" || runs) {
            misses.push(format!("{line}\n    got {got}"));
        }
    }
    assert!(misses.is_empty(), "\n{}", misses.join("\n"));
}

#[test]
fn names_descriptions_and_schemas_are_enough() {
    check(
        "en",
        "turn on the kitchen lights => lights.turn_on room=kitchen
        Could you switch the LOUNGE lamps off, please? => lights.turn_off room=living_room
        in the bedroom, turn off the lights => lights.turn_off room=bedroom
        lights out => lights.turn_off
        turn off the tv => tv.power on=false
        tv on => tv.power on=true
        switch the tv to HDMI 2 => tv.set_input input=hdmi2
        volume thirty-five => amp.set_volume level=35
        turn the volume up to 40% => amp.set_volume level=40
        set the volume to maximum => amp.set_volume level=100
        start sandbox 1 => vm.start name=sandbox-01
        shut down the preprod vm => vm.stop name=preprod
        list the virtual machines => vm.list
        which vms are running? => vm.list
        is the kitchen light on? => lights.status room=kitchen
        run the fan for two and a half minutes => fan.run seconds=150
        do not disturb => phone.do_not_disturb
        dim the kitchen to 30 percent => lights.set level=30 room=kitchen
        lights to 20 => lights.set level=20",
    );
}

#[test]
fn free_text_is_taken_as_it_was_written() {
    check(
        "en",
        r#"read /tmp/Notes.txt => files.read_file path=/tmp/Notes.txt
        read the file "My Notes.txt" => files.read_file path=My Notes.txt
        move a.txt to b.txt => files.move_file destination=b.txt source=a.txt
        move to b.txt from a.txt => files.move_file destination=b.txt source=a.txt
        search for *.rs in /src => files.search_files path=/src pattern=*.rs
        write "Hi there" to /tmp/a.txt => files.write_file content=Hi there path=/tmp/a.txt
        remember that Bob is not coming tomorrow => notes.add text=Bob is not coming tomorrow
        remember that we need salt and pepper => notes.add text=we need salt and pepper
        write hello world to the file a.txt => files.write_file content=hello world path=a.txt
        read the file notes => files.read_file path=notes
        read notes => unsure
        read a book => no call
        tell me a joke => nothing
        read the first 5 lines of a.txt => no call
        don't remember that Bob called => no call
        read /tmp/a.txt /tmp/b.txt => no call"#,
    );
}

#[test]
fn small_slips_are_forgiven_but_no_name_is_swapped() {
    check(
        "en",
        "turn on the kitchn ligths => lights.turn_on room=kitchen
        stop pre prod => vm.stop name=preprod
        turn off the attic lights => unknown attic
        turn off the lights in the bathroom => unknown bathroom
        turn off the dining room lights => no call
        turn off light 2 => no call
        turn off the kitchen tv => no call
        delete the production vm => unknown production
        delete prod => no call
        delete preprod2 => no call
        delete preprod-old => no call
        delete the preprod backup => no call
        stop sandbox-02 => no call
        attic, is the kitchen light on? => no call
        are the attic lights on? => unknown attic",
    );
}

#[test]
fn what_a_call_cannot_express_stops_it() {
    check(
        "en",
        "don't turn off the lights => Negation
        never stop preprod => Negation
        turn off the lights in ten minutes => Time
        turn off the lights at 7 => Time
        turn off the lights at 7:30 => Time
        turn on the lights for an hour => Time
        run the fan in 5 minutes => Time
        stop preprod tomorrow => Time
        turn off the lights if nobody is home => no call
        turn off all lights except the kitchen => Exception
        turn off the lights but not in the kitchen => no call
        turn off the kitchen or bedroom lights => no call
        when I leave, turn off the lights => no call
        turn off the lights, tomorrow => no call
        I turned off the lights => Statement
        the lights are off => Statement
        turn the volume up by 10 => no call
        turn the volume down 10 => no call
        set the volume to 150 => range of level
        set the volume to -5 => range of level
        set the volume to 2.5 => range of level
        set the volume to 20 degrees => no call
        the kitchen lights => lights.status room=kitchen
        douse the kitchen lights => unknown douse
        preprod => unsure
        turn it off => no call
        what is the capital of France => nothing",
    );
}

#[test]
fn a_question_never_causes_a_write() {
    check(
        "en",
        "should I stop preprod => no call
        stop preprod? => Question
        how do I delete preprod => no call
        did you turn off the tv => Question
        is the tv on => Question
        is the tv on and the volume 10 => no call
        tv on and volume 10? => no call
        kitchen lights off? => lights.status room=kitchen
        check the tv is off => no call",
    );
}

#[test]
fn one_sentence_may_ask_for_several_things() {
    check(
        "en",
        "turn on the tv and set the volume to 20 => tv.power on=true; amp.set_volume level=20
        stop preprod, then delete it => vm.stop name=preprod; vm.destroy name=preprod
        turn off the tv and the lights => tv.power on=false; lights.turn_off
        turn off the kitchen and bedroom lights => lights.turn_off room=kitchen; lights.turn_off room=bedroom
        dim the kitchen and the lounge to 5% => lights.set level=5 room=kitchen; lights.set level=5 room=living_room
        turn off the kitchen and attic lights => no call
        don't turn on the tv and the lights => no call",
    );
}

#[test]
fn a_request_may_lean_on_the_one_before() {
    check(
        "en",
        "turn on the kitchen lights | turn it off => lights.turn_off room=kitchen
        turn on the kitchen lights | turn them off => lights.turn_off room=kitchen
        turn on the kitchen lights | set it to 40 percent => lights.set level=40 room=kitchen
        turn on the kitchen lights | is it on? => lights.status room=kitchen
        turn on the tv | turn it off => tv.power on=false
        start preprod | stop it => vm.stop name=preprod
        dim the bedroom to 30 percent | and the kitchen? => lights.set level=30 room=kitchen
        turn off the bedroom lights | and the tv => tv.power on=false
        turn off the bedroom lights | and the attic? => no call
        turn off the bedroom lights | and not the kitchen => no call
        turn off the bedroom lights | and the kitchen tomorrow => no call
        is the bedroom light on | and the tv => no call
        turn on the kitchen lights | delete it => no call",
    );
}

#[test]
fn a_thing_that_is_pointed_at_is_the_last_one_and_never_all() {
    check(
        "en",
        "turn on the kitchen lights | turn off that light => lights.turn_off room=kitchen
        turn on the kitchen lights | turn this lamp off => lights.turn_off room=kitchen
        turn on the kitchen lights | turn off those lights => lights.turn_off room=kitchen
        turn on the kitchen lights | turn off the light in here => lights.turn_off room=kitchen
        turn on the kitchen lights | turn the lights off in there => lights.turn_off room=kitchen
        turn on the kitchen lights | set that light to 40 => lights.set level=40 room=kitchen
        turn on the kitchen lights | turn off that bedroom light => lights.turn_off room=bedroom
        turn on the kitchen lights | turn off that tv => tv.power on=false
        turn on the kitchen lights | turn off the lights => lights.turn_off
        start preprod | stop that vm => vm.stop name=preprod
        turn on the tv | turn off that light => no call
        turn on the lights | turn off that light => no call
        turn off these lights => no call
        turn off the light in here => no call
        turn off all the lights in here => lights.turn_off",
    );
    check(
        "fr",
        "allume la lumière du salon | éteins cette lumière => lights.turn_off room=living_room
        allume la lumière du salon | éteins ces lampes-là => lights.turn_off room=living_room
        allume la lumière du salon | éteins la lumière ici => lights.turn_off room=living_room
        éteins cette lumière => no call
        éteins la lumière ici => no call
        allume toutes les lumières ici => lights.turn_on",
    );
}

#[test]
fn french_finds_tools_that_are_described_in_english() {
    check(
        "fr",
        "Allume la lumière de la cuisine => lights.turn_on room=kitchen
        eteins la tele => tv.power on=false
        mets le volume à quatre-vingt-quinze pour cent => amp.set_volume level=95
        allume les lumières du salon | éteins-les => lights.turn_off room=living_room
        allume les lumières du salon | et la cuisine ? => lights.turn_on room=kitchen
        n'éteins pas la télé => Negation
        éteins la télé dans dix minutes => Time
        éteins la télé à 22h => Time
        éteins les lumières sauf le salon => Exception
        éteins la lumière du grenier => unknown grenier
        est-ce que la télé est allumée => Question",
    );
}

#[test]
fn a_short_answer_gives_a_value_or_picks_an_option() {
    let matcher = home("en");
    let [room, level] = matcher.parameters(2) else { panic!("lights.set has two parameters") };
    let value = |parameter, text| answers::value(&matcher, parameter, text);
    assert_eq!(value(room, "in the lounge, please"), Given::Value(json!("living_room")));
    assert_eq!(value(room, "not the kitchen"), Given::Nothing);
    assert_eq!(value(level, "forty percent"), Given::Value(json!(40)));
    assert_eq!(value(level, "400"), Given::OutOfRange);

    let [Understanding::Unsure(options)] = &understand(&matcher, "the preprod vm", None)[..] else {
        panic!("it names no action")
    };
    let pick =
        |text| answers::option(&matcher, options, text).map(|at| call_text(&matcher, &options[at]));
    assert_eq!(pick("stop").as_deref(), Some("vm.stop name=preprod"));
    assert_eq!(pick("the first one"), Some(call_text(&matcher, &options[0])));
    assert_eq!((pick("yes"), pick("don't stop")), (None, None));
}

#[test]
fn a_model_is_believed_only_where_the_sentence_bears_it_out() {
    let matcher = home("en");
    let propose = |sentence: &str, name: &str, arguments: Value| {
        let is_it = |it: &Tool| format!("{}.{}", it.server, it.name) == name;
        let tool = matcher.tools().iter().position(is_it).expect("a tool");
        let checked =
            proposal::check(&matcher, sentence, tool, arguments.as_object().expect("an object"));
        checked.map_or("refused".into(), |it| text(&matcher, &it))
    };
    let kitchen = || json!({"room": "Kitchen"});
    let read = propose("what is in a.txt", "files.read_file", json!({"path": "a.txt"}));
    assert_eq!(read, "files.read_file path=a.txt");
    assert_eq!(propose("attic, turn off the lights", "lights.turn_off", json!({})), "unsure");
    assert_eq!(propose("douse the kitchen", "lights.turn_off", kitchen()), "unsure");
    assert_eq!(propose("douse the kitchen lights", "lights.status", kitchen()), "unsure");
    assert_eq!(propose("nuke preprod", "vm.start", json!({"name": "preprod"})), "unsure");
    assert_eq!(propose("nuke preprod", "vm.destroy", json!({"name": "preprod"})), "unsure");
    assert_eq!(propose("goodnight", "lights.turn_off", json!({})), "unsure");
    for (sentence, name, arguments) in [
        ("douse the attic", "lights.turn_off", kitchen()),
        ("douse the attic", "lights.turn_off", json!({})),
        ("attic lights off", "lights.turn_off", json!({})),
        ("douse the bedroom", "lights.turn_off", kitchen()),
        ("douse the kitchen later", "lights.turn_off", kitchen()),
        ("should I douse the kitchen", "lights.turn_off", kitchen()),
        ("kitchen on", "lights.turn_off", kitchen()),
        ("douse the kitchen", "lights.turn_off", json!({"room": "kitchen", "force": true})),
        ("nuke production", "vm.destroy", json!({"name": "preprod"})),
        ("nuke production", "vm.destroy", json!({"name": "production"})),
        ("pump the volume", "amp.set_volume", json!({"level": 100})),
        ("peruse a.txt", "files.read_file", json!({"path": "/etc/passwd"})),
    ] {
        assert_eq!(propose(sentence, name, arguments), "refused", "{sentence}");
    }
}

#[test]
fn an_example_that_cannot_work_is_reported() {
    let set = tool("lights.set", "", json!({"level": {"type": "integer"}}));
    let set = taught(set, &["lights to {level}", "lights to {levle}", "is it dark?"]);
    let matcher = Matcher::new(Language::english(), vec![set]);
    let [(1, slot), (2, question)] = matcher.bad_examples(0) else { panic!("two are bad") };
    assert!(slot.contains("did you mean `level`?") && question.contains("question"));
}

#[test]
fn a_search_ranks_by_meaning_and_by_letters() {
    let tools = [
        ("git__commit", "Records changes to the repository"),
        ("sky__weatherforecast", "Tells tomorrow's sun and rain"),
        ("files__remove_file", "Removes a file"),
    ];
    let index = search::Index::new(Language::english(), tools);
    assert_eq!(index.rank("erase", 5), [2]);
    assert_eq!(index.rank("the forecast", 5), [1]);
    assert_eq!(index.rank("comit my files to the repository", 1), [0]);
    assert!(index.rank("zebra", 5).is_empty());
}

#[test]
fn no_jumble_panics_and_none_that_begins_with_a_negation_runs() {
    let words = "turn on off the kitchen lights and , ? it to 50 % minutes \" “é” {room} a.txt -3 1,5 \
                 remember that search for in half max tv preprod - ' 7:30 et l' vingt demi ß İ ½ .";
    let words: Vec<&str> = words.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(16);
    for matcher in [home("en"), home("fr")] {
        let mut previous = None;
        for _ in 0..600 {
            let glue = if random.u8(..4) == 0 { "" } else { " " };
            let count = random.usize(..9);
            let jumble: Vec<&str> =
                (0..count).map(|_| words[random.usize(..words.len())]).collect();
            let jumble = jumble.join(glue);
            if let Some(Understanding::Sure(call)) =
                understand(&matcher, &jumble, previous.as_ref()).pop()
            {
                previous = Some(call);
            }
            let negated =
                understand(&matcher, &format!("never jamais {jumble}"), previous.as_ref());
            assert!(!matches!(negated[0], Understanding::Sure(_)), "{jumble}");
        }
    }
}

#[test]
fn a_command_that_ends_in_a_preposition_was_cut_off_and_a_question_was_not() {
    for (code, text, is_cut_off) in [
        ("en", "Lights off in...", true),
        ("en", "Can you turn off the lights at?", true),
        ("en", "What are the lights set to?", false),
        ("en", "Zoom in.", false),
        ("en", "Turn the lights on.", false),
        ("fr", "Éteins la lumière au", true),
        ("fr", "Allume la lampe A.", false),
    ] {
        assert_eq!(Language::named(code).unwrap().is_unfinished(text), is_cut_off, "{text}");
    }
}
