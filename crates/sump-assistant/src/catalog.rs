//! All that the assistant can do: the daemon's tools, with the config's examples, values and scenes.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Value, json};
use sump_core::assistant::{
    AssistantConfig, Placed, Scene, Step, ToolName, ToolWords, Values, VoiceConfig,
};
use sump_core::router::{CONFIRM_BY, SEPARATOR};
use sump_language::schema::Schema;
use sump_language::search::Index;
use sump_language::spelling::suggestion;
use sump_language::{Effect, Language, Match, Matcher, NamedValue, Tool, arguments};

use crate::call::Call;
use crate::values;

/// What a scene has in place of a server.
const SCENE: &str = "scene";

/// What a catalog is made of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sources {
    pub config: AssistantConfig,
    /// As the daemon lists them to a guest, named `SERVER__TOOL`.
    pub tools: Vec<sump_client::Tool>,
    /// The servers that could not be listed, each with the cause.
    pub missing: BTreeMap<String, String>,
    /// The result of each tool that values come from.
    pub results: BTreeMap<ToolName, String>,
    /// The text of the system's `zone.tab`, or nothing.
    pub zone_table: String,
}

pub struct Catalog {
    pub(crate) matcher: Matcher,
    /// For each of the matcher's tools that is no scene, a call with no arguments yet.
    calls: Vec<Call>,
    /// For each scene, which follow those tools: its calls, or why it cannot run.
    scenes: Vec<Result<Vec<Call>, String>>,
    pub(crate) missing: BTreeMap<String, String>,
    pub(crate) confirm_by_voice: bool,
    pub(crate) wake_word: Option<String>,
    index: OnceLock<Index>,
    warnings: Vec<String>,
}

impl Catalog {
    pub fn new(sources: &Sources) -> Self {
        let language = Language::named(&sources.config.language).unwrap_or(Language::english());
        let (mut tools, calls): (Vec<Tool>, Vec<Call>) = sources.tools.iter().map(listed).unzip();
        let mut builder = Builder { sources, calls: &calls, warnings: Vec::new() };
        let mut examples = Vec::new();
        for words in &sources.config.tools {
            match builder.find(&words.tool.value) {
                Ok(at) => {
                    builder.teach(&mut tools[at], words);
                    examples.push((at, &words.examples));
                }
                Err(problem) => {
                    builder.warn_if_listed(&words.tool.value, &words.tool.place, &problem)
                }
            }
        }
        for tool in &mut tools {
            suggest_time_zones(tool, &sources.zone_table);
        }
        let mut scenes = Vec::new();
        for scene in &sources.config.scenes {
            let steps: Result<Vec<Call>, String> =
                scene.steps.iter().map(|it| builder.step(it, &tools)).collect();
            examples.push((tools.len(), &scene.examples));
            tools.push(scene_as_tool(scene, steps.as_deref().unwrap_or_default()));
            scenes.push(steps);
        }
        let mut warnings = builder.warnings;
        let matcher = Matcher::new(language, tools);
        for (tool, examples) in examples {
            for (at, problem) in matcher.bad_examples(tool) {
                warnings
                    .push(format!("{}: this example is ignored: {problem}", examples[*at].place));
            }
        }
        let missing = sources.missing.clone();
        let VoiceConfig { confirm_by_voice, wake_word, .. } = sources.config.voice.clone();
        Self {
            matcher,
            calls,
            scenes,
            missing,
            confirm_by_voice,
            wake_word,
            index: OnceLock::new(),
            warnings,
        }
    }

    /// Whether the config gives this very sentence as an example of a tool or a scene.
    pub(crate) fn is_example(&self, sentence: &str) -> bool {
        let mut examples = self.matcher.tools().iter().flat_map(|tool| &tool.examples);
        examples.any(|example| self.matcher.language().are_same_words(example, sentence))
    }

    /// What is wrong in the config's examples, values and scenes, each with its file and line.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// One of the replies of the language's file.
    pub fn say(&self, reply: &str, values: &[(&str, &str)]) -> String {
        self.matcher.language().reply(reply, values)
    }

    pub(crate) fn is_scene(&self, tool: usize) -> bool {
        tool >= self.calls.len()
    }

    /// `SERVER.TOOL`, or `scene.NAME`.
    pub(crate) fn name(&self, tool: usize) -> String {
        let tool = &self.matcher.tools()[tool];
        format!("{}.{}", tool.server, tool.name)
    }

    /// The scene that `text` names as `scene.NAME`, which no other reading of it can overrule.
    pub(crate) fn named_scene(&self, text: &str) -> Option<Match> {
        let (mut scenes, name) = (self.calls.len()..self.matcher.tools().len(), text.trim());
        scenes.find(|at| self.name(*at) == name).map(|at| Match::by_name(at, name))
    }

    /// The header of the config's table for a tool or a scene.
    pub(crate) fn table(&self, at: usize) -> String {
        let tool = &self.matcher.tools()[at];
        if self.is_scene(at) {
            format!("[scenes.{}]", tool.name)
        } else {
            tool_table(&tool.server, &tool.name)
        }
    }

    /// The calls that a match stands for, or why its scene cannot run.
    pub(crate) fn calls(&self, found: &Match) -> Result<Vec<Call>, String> {
        match self.calls.get(found.tool) {
            Some(call) => Ok(vec![Call { arguments: found.arguments.clone(), ..call.clone() }]),
            None => self.scenes[found.tool - self.calls.len()].clone(),
        }
    }

    /// The tools that are most like the sentence, the best first.
    pub(crate) fn search(&self, sentence: &str, limit: usize) -> Vec<usize> {
        let index = self.index.get_or_init(|| {
            let about = |(at, tool): (usize, &Tool)| {
                (self.name(at), format!("{} {}", tool.examples.join(". "), tool.description))
            };
            Index::new(self.matcher.language(), self.matcher.tools().iter().enumerate().map(about))
        });
        index.rank(sentence, limit)
    }
}

pub(crate) fn tool_table(server: &str, tool: &str) -> String {
    format!("[servers.{server}.tools.{}]", toml_key(tool))
}

pub(crate) fn toml_key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_bare { name.into() } else { Value::from(name).to_string() }
}

fn listed(tool: &sump_client::Tool) -> (Tool, Call) {
    let (server, name) = tool.name.split_once(SEPARATOR).unwrap_or(("", &tool.name));
    let hints = tool.other.get("annotations").unwrap_or(&Value::Null);
    let is_read = tool.effect() == Some("read");
    let is_destructive = !is_read && tool.effect() != Some("write");
    let is_unstated = is_destructive
        && tool.asks()
        && hints["destructiveHint"].is_null()
        && hints["readOnlyHint"].is_null();
    let effect = match (is_read, is_unstated) {
        (true, _) => Effect::Read,
        (false, true) => Effect::Unstated,
        (false, false) => Effect::Write,
    };
    let call = Call {
        server: server.into(),
        tool: name.into(),
        arguments: Default::default(),
        listed_name: tool.name.clone(),
        asks: tool.asks(),
        asks_owner: tool.other.get("_meta").is_some_and(|it| it[CONFIRM_BY] == "owner"),
        is_unstated,
        is_read,
    };
    let tool = Tool {
        server: server.into(),
        name: name.into(),
        description: tool.description.clone().unwrap_or_default(),
        input_schema: tool.input_schema.clone(),
        effect,
        is_destructive,
        ..Tool::default()
    };
    (tool, call)
}

fn scene_as_tool(scene: &Scene, steps: &[Call]) -> Tool {
    let only_reads = !steps.is_empty() && steps.iter().all(|step| step.is_read);
    Tool {
        server: SCENE.into(),
        name: scene.name.clone(),
        description: "Starts or activates a scene.".into(),
        input_schema: json!({}),
        effect: if only_reads { Effect::Read } else { Effect::Write },
        // A model's word is not enough for several calls at once.
        is_destructive: !only_reads,
        examples: texts(&scene.examples),
        ..Tool::default()
    }
}

fn texts(examples: &[Placed<String>]) -> Vec<String> {
    examples.iter().map(|example| example.value.clone()).collect()
}

/// People say "Tokyo", and a parameter for a time zone wants `Asia/Tokyo`.
fn suggest_time_zones(tool: &mut Tool, zone_table: &str) {
    for name in Schema::new(&tool.input_schema).names() {
        if name.to_lowercase().replace('_', "").ends_with("timezone") {
            tool.suggestions.insert(name.into(), values::time_zones(zone_table));
        }
    }
}

struct Builder<'a> {
    sources: &'a Sources,
    calls: &'a [Call],
    warnings: Vec<String>,
}

impl Builder<'_> {
    fn tools_of(&self, server: &str) -> Vec<&str> {
        self.calls.iter().filter(|it| it.server == server).map(|it| it.tool.as_str()).collect()
    }

    fn find(&self, name: &ToolName) -> Result<usize, String> {
        let ToolName { server, tool } = name;
        let found = self.calls.iter().position(|it| it.server == *server && it.tool == *tool);
        found.ok_or_else(|| match self.sources.missing.get(server) {
            Some(cause) => format!("{server} is not available: {cause}"),
            None => {
                let advice = suggestion(tool, &self.tools_of(server), "tools");
                format!("{server} offers no tool `{tool}`; {advice}")
            }
        })
    }

    /// A server that is down, or hidden by a profile, is no mistake in the config.
    fn warn_if_listed(&mut self, name: &ToolName, place: &str, problem: &str) {
        if !self.tools_of(&name.server).is_empty() {
            self.warnings.push(format!("{place}: {problem}"));
        }
    }

    fn teach(&mut self, tool: &mut Tool, words: &ToolWords) {
        tool.examples = texts(&words.examples);
        let parameters = Schema::new(&tool.input_schema).names();
        for (parameter, Placed { value, place }) in &words.values {
            if !parameters.contains(&parameter.as_str()) {
                let advice = suggestion(parameter, &parameters, "parameters");
                let name = &words.tool.value;
                self.warnings
                    .push(format!("{place}: {name} has no parameter `{parameter}`; {advice}"));
                continue;
            }
            let named = |(value, aliases): &(String, Vec<String>)| NamedValue {
                value: value.clone(),
                aliases: aliases.clone(),
            };
            let values = match value {
                Values::Listed(values) => values.iter().map(named).collect(),
                Values::FromTool(source) => self.values_from(source, parameter, place),
            };
            tool.values.insert(parameter.clone(), values);
        }
    }

    fn values_from(&mut self, source: &ToolName, parameter: &str, place: &str) -> Vec<NamedValue> {
        let problem = match (self.find(source), self.sources.results.get(source)) {
            (_, Some(result)) => return values::in_result(result, parameter),
            (Err(problem), None) => problem,
            (Ok(at), None) if self.calls[at].is_read && !self.calls[at].asks => {
                format!("{source} did not answer, so `{parameter}` has no values for now")
            }
            (Ok(_), None) => {
                format!(
                    r#"values come only from a tool with effect = "read" that needs no yes, and {source} is none"#
                )
            }
        };
        self.warn_if_listed(source, place, &problem);
        vec![]
    }

    fn step(&mut self, step: &Placed<Step>, tools: &[Tool]) -> Result<Call, String> {
        let Step { tool, words } = &step.value;
        let call = self.find(tool).and_then(|at| {
            let schema = &tools[at].input_schema;
            let arguments = arguments::Arguments::parse(None, words, |_| Err(String::new()))
                .and_then(|arguments| arguments.typed(schema))
                .map_err(|error| format!("{tool}: {error}"))?;
            let arguments =
                serde_json::from_str(&arguments).map_err(|it| format!("{tool}: {it}"))?;
            let call = Call { arguments, ..self.calls[at].clone() };
            misfit(&Schema::new(schema), &call).map_or(Ok(call), |it| Err(format!("{tool} {it}")))
        });
        call.inspect_err(|problem| self.warn_if_listed(tool, &step.place, problem))
    }
}

/// What the server would refuse in a scene's step, when the steps before it had already run.
fn misfit(schema: &Schema<'_>, call: &Call) -> Option<String> {
    if let Some(name) = schema.required().into_iter().find(|it| !call.arguments.contains_key(*it)) {
        return Some(format!("needs {name}=…"));
    }
    call.arguments.iter().find_map(|(name, value)| {
        let parameter = schema.property(name)?;
        let choices = parameter.choices();
        // A value of another type may be for another of the schema's alternatives.
        let is_unlisted =
            parameter.types().len() == 1 && !choices.is_empty() && !choices.contains(&value);
        (is_unlisted || parameter.is_out_of_bounds(value))
            .then(|| format!("does not take {name}={value}"))
    })
}
