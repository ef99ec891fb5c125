//! What a model is asked, and how its answer is read.
//!
//! The answer's form is given as `response_format`, which Ollama and llama-server both enforce.
//! Their `tools` are less dependable: a chat template may drop them, or leave arguments unchecked.

use serde_json::{Map, Value, json};
use sump_core::router::SEPARATOR;
use sump_language::schema::Schema;
use sump_language::{Arguments, Kind, Parameter, first_sentence};
use sump_wire::text::cut;

use crate::catalog::Catalog;

/// Ollama silently truncates a prompt that is longer than the context, so each part is kept short.
const MAX_DESCRIPTION_BYTES: usize = 160;
const MAX_PARAMETERS: usize = 8;
const MAX_ANSWER_TOKENS: usize = 200;
const NO_TOOL: &str = "none";

/// A call that a model suggests. Nothing in it has been checked against the sentence.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    /// Its position in the catalog.
    pub tool: usize,
    pub arguments: Arguments,
}

pub fn request(catalog: &Catalog, model: &str, sentence: &str, tools: &[usize]) -> Value {
    let mut prompt = format!(
        "Choose the tool that does what the user asks, or \"{NO_TOOL}\". Copy the arguments from \
         the user's own words, and leave out any that were not said. Answer in JSON, as \
         {{\"tool\": NAME, \"arguments\": {{}}}}.\n\nTools:"
    );
    let mut forms = Vec::new();
    for &at in tools {
        let tool = &catalog.matcher.tools()[at];
        let mut parameters: Vec<&Parameter> = catalog.matcher.parameters(at).iter().collect();
        parameters.sort_by_key(|parameter| !parameter.is_required);
        parameters.truncate(MAX_PARAMETERS);
        let names: Vec<&str> = parameters.iter().map(|it| it.name.as_str()).collect();
        let about = cut(first_sentence(&tool.description), MAX_DESCRIPTION_BYTES);
        prompt += &format!("\n- {}({}): {about}", catalog.name(at), names.join(", "));
        if let Some(example) = tool.examples.first() {
            prompt += &format!(" Example: {}", cut(example, MAX_DESCRIPTION_BYTES));
        }
        let schema = Schema::new(&tool.input_schema);
        let shape = |it: &&Parameter| {
            Some((it.name.clone(), shape(&schema.property(&it.name)?, it.kind, 3)))
        };
        forms.push(form(&catalog.name(at), parameters.iter().filter_map(shape).collect()));
    }
    forms.push(form(NO_TOOL, Map::new()));
    json!({
        "model": model,
        "messages": [{"role": "system", "content": prompt}, {"role": "user", "content": sentence}],
        "temperature": 0,
        "max_tokens": MAX_ANSWER_TOKENS,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "call", "schema": {"anyOf": forms}},
        },
    })
}

fn form(tool: &str, properties: Map<String, Value>) -> Value {
    let arguments =
        json!({"type": "object", "properties": properties, "additionalProperties": false});
    json!({
        "type": "object",
        "properties": {"tool": {"const": tool}, "arguments": arguments},
        "required": ["tool", "arguments"],
        "additionalProperties": false,
    })
}

/// A schema's types alone. With an `enum`, a range or a `required`, a model is forced to put
/// some allowed value in place of what was said, and the swap could not be seen.
fn shape(schema: &Schema<'_>, kind: Kind, depth: usize) -> Value {
    match schema.types().into_iter().find(|name| *name != "null") {
        Some("array") if depth > 0 => {
            json!({"type": "array", "items": shape(&schema.items(), kind, depth - 1)})
        }
        Some("object") if depth > 0 => {
            let member =
                |name: &str| Some((name.into(), shape(&schema.property(name)?, kind, depth - 1)));
            let members = schema.names().into_iter().take(MAX_PARAMETERS).filter_map(member);
            json!({"type": "object", "properties": members.collect::<Map<_, _>>()})
        }
        Some("integer" | "number") if kind != Kind::Choice => json!({"type": "number"}),
        Some("boolean") => json!({"type": "boolean"}),
        _ => json!({"type": "string"}),
    }
}

/// The proposal in a response's body, `None` if the model chose no tool, or what is wrong with it.
pub fn proposal(
    catalog: &Catalog,
    tools: &[usize],
    body: &[u8],
) -> Result<Option<Proposal>, &'static str> {
    let body: Value = serde_json::from_slice(body).map_err(|_| "its answer is not JSON")?;
    let choice = &body["choices"][0];
    if choice["finish_reason"] == "length" {
        return Err("its answer was cut off");
    }
    let message = &choice["message"];
    let function = &message["tool_calls"][0]["function"];
    let (name, arguments) = if function.is_object() {
        (function["name"].clone(), function["arguments"].as_str().and_then(object_in))
    } else {
        let answer = message["content"]
            .as_str()
            .and_then(object_in)
            .ok_or("it did not answer with a call")?;
        let arguments =
            answer.get("arguments").map_or(Some(Map::new()), |it| it.as_object().cloned());
        (answer.get("tool").cloned().unwrap_or_default(), arguments)
    };
    let name = name.as_str().ok_or("it did not answer with a call")?;
    if name == NO_TOOL {
        return Ok(None);
    }
    let is_named =
        |at: &&usize| [name, &name.replacen(SEPARATOR, ".", 1)].contains(&&*catalog.name(**at));
    let tool = *tools.iter().find(is_named).ok_or("it named a tool that it was not offered")?;
    Ok(Some(Proposal { tool, arguments: arguments.ok_or("its arguments are no JSON object")? }))
}

/// An endpoint that does not enforce the form may put thoughts or a code fence around it.
fn object_in(text: &str) -> Option<Map<String, Value>> {
    let text = text.rsplit("</think>").next()?;
    serde_json::from_str(text.get(text.find('{')?..=text.rfind('}')?)?).ok()
}
