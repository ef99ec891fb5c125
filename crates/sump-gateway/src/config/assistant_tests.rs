use std::path::Path;

use sump_core::assistant::{Address, AssistantConfig, SpeechService, Values};

use super::assistant::{ASSISTANT_KEYS, MODEL_KEYS, read};
use super::document::Document;
use super::table::Table;
use super::voice::VOICE_KEYS;
use super::{ConfigError, from_document};

const SERVERS: &str =
    "\n[servers.lights]\ncommand = 'l'\n[servers.tv]\ncommand = 't'\n[servers.vm]\ncommand = 'v'\n";

fn document(text: &str) -> Document {
    Document::parse(Path::new("/sump.toml"), format!("{text}{SERVERS}")).unwrap()
}

/// As the daemon reads it.
fn load(text: &str) -> Result<AssistantConfig, ConfigError> {
    from_document(&document(text), &|_| None).map(|config| config.assistant)
}

#[test]
fn the_manuals_examples_mean_what_they_say() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/assistant.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let blocks = manual.split("```toml\n").skip(1).map(|it| it.split("```").next().unwrap());
    let config = load(&blocks.collect::<String>()).unwrap();
    let rooms = vec![
        ("living_room".into(), vec!["lounge".into(), "sitting room".into()]),
        ("kitchen".into(), vec![]),
    ];
    assert_eq!(config.tools[0].values["room"].value, Values::Listed(rooms));
    assert!(
        matches!(&config.tools[1].values["name"].value, Values::FromTool(it) if it.to_string() == "vm.list")
    );
    assert_eq!(config.scenes[0].steps[0].value.words, ["room=living_room", "level=10"]);
    let keys =
        MODEL_KEYS.iter().map(|key| format!("model.{key}")).chain([ASSISTANT_KEYS[0].into()]);
    for key in keys {
        assert!(manual.contains(&format!("| `{key}` |")), "{key}");
    }
}

#[test]
fn only_the_assistant_needs_the_models_key() {
    let text = "[assistant]\nmodel = { url = 'http://h/v1', name = 'm', api_key = '${KEY}' }";
    assert_eq!(load(text).unwrap().model, None);
    let document = document(text);
    let config = read(&Table::root(&document).unwrap(), Some(&|_| Some("k3y".into()))).unwrap();
    assert_eq!(config.model.unwrap().api_key.as_deref(), Some("k3y"));
}

#[test]
fn the_voice_page_lists_every_key_and_its_example_means_what_it_says() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/voice.md");
    let manual = std::fs::read_to_string(path).unwrap();
    for key in VOICE_KEYS {
        assert!(manual.contains(&format!("| `{key}` |")), "{key}");
    }
    let document = document(manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    let config = read(&Table::root(&document).unwrap(), Some(&|_| Some("/me".into()))).unwrap();
    let address = Address::Tcp("127.0.0.1:10300".into());
    assert_eq!(config.voice.listen, Some(SpeechService::At(address)));
    let Some(SpeechService::Command(speak)) = config.voice.speak else { panic!("no command") };
    assert_eq!(speak.program, "/me/speech/bin/python");
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (text, line, words) in [
        ("[assistant]\nlanguage = 'de'", 2, r#"must be "en" or "fr""#),
        ("[assistant]\nlangage = 'fr'", 2, "did you mean `language`"),
        ("[assistant]\nmodel = { name = 'm' }", 2, "needs a `url`"),
        ("[assistant]\nmodel = { name = 'm', url = 'localhost:11434' }", 2, "must be an address"),
        ("[assistant.voice]\nlisten = 'localhost:10300'", 2, "must be an address such as"),
        ("[assistant.voice]\nspeak = ['wyoming-piper']", 2, "told where to listen"),
        ("[assistant.voice]\nrecord = 'arecord -q'", 2, "must be a command as a list"),
        ("[assistant.voice]\nplay = []", 2, "must be a command as a list"),
        ("[assistant.voice]\nwake_word = 'alexa'", 2, "needs `wake`"),
        ("[servers.tv.tools.on]\nexamples = 'tv on'", 2, "must be a list"),
        ("[servers.tv.tools.on]\nexamples = [\n'tv on',\n'tv {input',\n]", 4, "braces"),
        ("[servers.tv.tools.on]\nvalues.input = 'tvv.list'", 2, "did you mean `tv`"),
        ("[scenes.movie]\nexamples = ['movie']", 1, "needs `steps`"),
        ("[scenes.movie]\nsteps = [\n'tv.on',\n'light.set',\n]", 4, "did you mean `lights`"),
        ("[scenes.movie]\nsteps = ['tv.on a=@/etc/passwd']", 2, "reads no file"),
        ("[scenes.movie]\nsteps = ['tv.on a=\"b']", 2, "quotation"),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.line == Some(line) && error.problem.contains(words), "{text}\n{error}");
    }
}
