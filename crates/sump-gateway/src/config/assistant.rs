//! Reads the assistant's keys: `[assistant]`, `[scenes]`, and each tool's examples and values.

use std::path::Path;

use sump_core::assistant::{
    AssistantConfig, ModelConfig, Placed, Scene, Step, ToolName, ToolWords, Values,
};
use sump_core::limits::parse_duration;
use sump_language::arguments::Arguments;
use sump_language::spelling::suggestion;
use sump_language::{Language, MAX_SENTENCE};

use super::document::{Document, Member, Node, Value};
use super::error::ConfigError;
use super::expand::{Lookup, expand};
use super::name::{NAME_RULE, is_valid_name};
use super::table::Table;

pub const ASSISTANT_KEYS: &[&str] = &["language", "model", "voice"];
pub const MODEL_KEYS: &[&str] = &["url", "name", "api_key", "timeout"];
pub const SCENE_KEYS: &[&str] = &["examples", "steps"];
/// The assistant's keys in a tool's table.
pub const WORD_KEYS: &[&str] = &["examples", "values"];

/// Reads only the assistant's part of a config, so the variables of the servers need not be set
/// in this process. A file that does not exist is an empty config.
pub fn load_assistant(path: &Path) -> Result<AssistantConfig, ConfigError> {
    match Document::read(path) {
        Ok(document) => read(&Table::root(&document)?, Some(&|name| std::env::var(name).ok())),
        Err(error) if error.missing => Ok(AssistantConfig::default()),
        Err(error) => Err(error),
    }
}

/// With no `environment` the model's keys are checked and left out. The daemon reads it so, since
/// it never calls the model and need not have its key.
pub fn read(
    top: &Table<'_>,
    environment: Option<Lookup<'_>>,
) -> Result<AssistantConfig, ConfigError> {
    let mut config = AssistantConfig::default();
    if super::client::servers::is_a_clients(top.document) {
        return Ok(config);
    }
    if let Some(member) = top.get("assistant") {
        let table = top.table(member)?;
        table.allow_only(ASSISTANT_KEYS)?;
        if let Some(member) = table.get("language") {
            config.language = table.text(member)?.to_ascii_lowercase();
            if !Language::CODES.contains(&config.language.as_str()) {
                return Err(table.error(member, r#"must be "en" or "fr""#));
            }
        }
        if let Some(member) = table.get("model") {
            config.model = model(&table.table(member)?, environment)?;
        }
        if let Some(member) = table.get("voice") {
            config.voice = super::voice::read(&table.table(member)?, environment)?;
        }
    }
    let mut servers = Vec::new();
    let mut tools = Vec::new();
    for (name, server) in tables(top, "servers")? {
        servers.push(name.key.as_str());
        let is_off = server.get("enabled").and_then(|it| it.node.flag()) == Some(false);
        tools
            .extend(tables(&server, "tools")?.into_iter().filter(|_| !is_off).map(|it| (name, it)));
    }
    for (server, (member, table)) in tools {
        config.tools.extend(tool_words(&server.key, member, &table, &servers)?);
    }
    for (member, table) in tables(top, "scenes")? {
        config.scenes.push(scene(&member.key, &table, &servers)?);
    }
    Ok(config)
}

/// The tables in the table that `parent` has under `key`.
fn tables<'a>(parent: &Table<'a>, key: &str) -> Result<Vec<(&'a Member, Table<'a>)>, ConfigError> {
    let Some(member) = parent.get(key) else { return Ok(vec![]) };
    let table = parent.table(member)?;
    table.members.iter().map(|&member| Ok((member, table.table(member)?))).collect()
}

fn model(
    table: &Table<'_>,
    environment: Option<Lookup<'_>>,
) -> Result<Option<ModelConfig>, ConfigError> {
    table.allow_only(MODEL_KEYS)?;
    let (Some(url), Some(name)) = (table.get("url"), table.get("name")) else {
        return Err(table.own_error("needs a `url` and a `name`"));
    };
    let timeout = table.get("timeout").map(|member| {
        parse_duration(table.scalar(member)?)
            .map_err(|error| table.error(member, error.to_string()))
    });
    let timeout = timeout.transpose()?.unwrap_or(ModelConfig::DEFAULT_TIMEOUT);
    let expanded = |member| {
        let text = table.text(member)?;
        let text = environment.map_or(Ok(text.to_owned()), |variable| expand(text, variable));
        text.map(|text| text.trim().to_owned()).map_err(|problem| table.error(member, problem))
    };
    let model = ModelConfig {
        url: expanded(url)?,
        name: expanded(name)?,
        api_key: table.get("api_key").map(expanded).transpose()?.filter(|key| !key.is_empty()),
        timeout,
    };
    if !["http://", "https://", "${"].iter().any(|start| model.url.starts_with(start)) {
        return Err(table.error(url, r#"must be an address such as "http://127.0.0.1:11434/v1""#));
    }
    Ok(environment.map(|_| model))
}

fn tool_words(
    server: &str,
    member: &Member,
    table: &Table<'_>,
    servers: &[&str],
) -> Result<Option<ToolWords>, ConfigError> {
    if WORD_KEYS.iter().all(|key| table.get(key).is_none()) {
        return Ok(None);
    }
    let place = |member: &Member| table.document.place(member.key_span.start);
    // The assistant sees the tool under the name that clients see.
    let tool = table.get("name").and_then(|name| name.node.text()).unwrap_or(&member.key);
    let name = ToolName { server: server.into(), tool: tool.into() };
    let mut words = ToolWords {
        tool: Placed { value: name, place: place(member) },
        examples: examples(table)?,
        values: Default::default(),
    };
    if let Some(member) = table.get("values") {
        let table = table.table(member)?;
        for member in &table.members {
            let value = values(&table, member, servers)?;
            words.values.insert(member.key.clone(), Placed { value, place: place(member) });
        }
    }
    Ok(Some(words))
}

fn values<'a>(
    table: &Table<'a>,
    member: &'a Member,
    servers: &[&str],
) -> Result<Values, ConfigError> {
    let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect::<Vec<_>>();
    Ok(match &member.node.value {
        Value::Text(name) => {
            Values::FromTool(tool_name(name, servers).map_err(|it| table.error(member, it))?)
        }
        Value::Table(_) => {
            let named = table.table(member)?;
            let entry = |&it: &&'a Member| Ok((it.key.clone(), owned(named.list(it)?)));
            Values::Listed(named.members.iter().map(entry).collect::<Result<_, ConfigError>>()?)
        }
        _ => {
            Values::Listed(owned(table.list(member)?).into_iter().map(|it| (it, vec![])).collect())
        }
    })
}

fn tool_name(text: &str, servers: &[&str]) -> Result<ToolName, String> {
    let Some((server, tool)) = text.split_once('.').filter(|parts| !parts.1.is_empty()) else {
        return Err(format!("`{text}` must be a tool's name, as SERVER.TOOL"));
    };
    if !servers.contains(&server) {
        let advice = suggestion(server, servers, "servers");
        return Err(format!("there is no server `{server}`; {advice}"));
    }
    Ok(ToolName { server: server.into(), tool: tool.into() })
}

/// Reads each text of the list under `key` with `parse`. An error names the item's own line.
fn items<T>(
    table: &Table<'_>,
    key: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<Placed<T>>, ConfigError> {
    let Some(member) = table.get(key) else { return Ok(vec![]) };
    let texts = table.list(member)?;
    let item = |(node, text): (&Node, &str)| match parse(text) {
        Ok(value) => Ok(Placed { value, place: table.document.place(node.span.start) }),
        Err(problem) => {
            Err(table.document.error(node.span.start, table.error(member, problem).problem))
        }
    };
    member.node.list().unwrap_or_default().iter().zip(texts).map(item).collect()
}

fn examples(table: &Table<'_>) -> Result<Vec<Placed<String>>, ConfigError> {
    items(table, "examples", |text| {
        let braces: String = text.chars().filter(|c| matches!(c, '{' | '}')).collect();
        if !text.contains(char::is_alphanumeric) {
            Err("an example has no words".into())
        } else if text.chars().count() > MAX_SENTENCE {
            Err(format!("an example is longer than {MAX_SENTENCE} characters"))
        } else if braces != "{}".repeat(braces.len() / 2) {
            Err("an example's braces do not pair up; write a value's place as {parameter}".into())
        } else {
            Ok(text.to_owned())
        }
    })
}

fn scene(name: &str, table: &Table<'_>, servers: &[&str]) -> Result<Scene, ConfigError> {
    table.allow_only(SCENE_KEYS)?;
    if !is_valid_name(name) {
        return Err(table.own_error(NAME_RULE));
    }
    let steps = items(table, "steps", |text| {
        let words = shlex::split(text).ok_or("a step has a quotation that does not end")?;
        let (tool, words) = words.split_first().ok_or("a step is empty")?;
        let no_file = |_: &str| Err("a step reads no file; write @@ for a real @".into());
        Arguments::parse(None, words, no_file).map_err(|error| error.to_string())?;
        Ok(Step { tool: tool_name(tool, servers)?, words: words.to_vec() })
    })?;
    if steps.is_empty() {
        return Err(table.own_error(r#"needs `steps`, such as ["lights.set level=10"]"#));
    }
    Ok(Scene { name: name.into(), examples: examples(table)?, steps })
}
