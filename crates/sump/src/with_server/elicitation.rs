//! Answers a server's elicitation at the terminal.

use serde_json::{Map, Value, json};
use sump_client::{RpcError, ServerRequest};
use sump_language::arguments::Arguments;
use sump_language::schema::Schema;
use sump_wire::text::{one_line, printable};

use crate::parameters::hints;
use crate::terminal::{Dialogue, Terminal};

pub fn capabilities() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}})
}

pub async fn answer(terminal: &Terminal, request: ServerRequest) -> Result<Value, RpcError> {
    if request.method != "elicitation/create" {
        return Err(RpcError::method_not_found(&request.method));
    }
    let params = request.params;
    // The indent keeps the server's words apart from sump's own.
    let message = printable(params["message"].as_str().unwrap_or_default());
    let introduction = format!("The server asks:\n{}", textwrap::indent(&message, "    "));
    let mut dialogue = terminal.begin(introduction.trim_end()).await;
    let result = match params["url"].as_str() {
        Some(url) => {
            dialogue.say(&format!("It wants you to open this link: {}", one_line(url)));
            let done = dialogue.ask("Will you? [y/N]").await;
            done.map(|done| json!({"action": if is_yes(&done) { "accept" } else { "decline" }}))
        }
        None => fill_in(&mut dialogue, &params["requestedSchema"]).await,
    };
    Ok(result.unwrap_or(json!({"action": "cancel"})))
}

fn is_yes(answer: &str) -> bool {
    matches!(answer.to_lowercase().as_str(), "y" | "yes")
}

/// Gives `None` if the input ends first.
async fn fill_in(dialogue: &mut Dialogue, form: &Value) -> Option<Value> {
    if !is_yes(&dialogue.ask("Answer it? [y/N]").await?) {
        return Some(json!({"action": "decline"}));
    }
    let (schema, mut content) = (Schema::new(form), Map::new());
    for name in schema.names() {
        let Some(field) = schema.property(name) else { continue };
        let is_required = schema.required().contains(&name);
        let need = if is_required { ", required" } else { "" };
        let prompt = format!("{name} ({field}{need}) {}", hints(&field, field.description()));
        let prompt = format!("{}:", one_line(prompt.trim_end()));
        let value = loop {
            let line = dialogue.ask(&prompt).await?;
            match field.default_value() {
                default @ Some(_) if line.is_empty() => break default.cloned(),
                None if line.is_empty() && !is_required => break None,
                _ => match parse(&line, &field) {
                    Ok(value) => break Some(value),
                    Err(problem) => dialogue.say(&one_line(&problem)),
                },
            }
        };
        content.extend(value.map(|value| (name.to_owned(), value)));
    }
    Some(json!({"action": "accept", "content": content}))
}

/// Types a line as `sump call` types a value. The items of a list are separated by commas.
fn parse(line: &str, field: &Schema<'_>) -> Result<Value, String> {
    let types = field.types();
    if types == ["array"] {
        let items = line.split(',').map(|item| parse_item(item.trim(), &field.items()));
        return items.collect();
    }
    parse_item(line, field)
}

fn parse_item(text: &str, schema: &Schema<'_>) -> Result<Value, String> {
    let types = schema.types();
    let text = match text.to_lowercase().as_str() {
        "" => return Err("It needs a value. Ctrl-D cancels.".into()),
        "y" | "yes" if types == ["boolean"] => "true",
        "n" | "no" if types == ["boolean"] => "false",
        _ => text,
    };
    // A leading `@` would name a file, and two stand for the character itself.
    let word = format!("value={}{text}", if text.starts_with('@') { "@" } else { "" });
    let form = json!({"properties": {"value": {"type": types}}});
    let typed = Arguments::parse(None, &[word], |_| Err("no file is read here".into()))
        .and_then(|arguments| arguments.typed(&form))
        .map_err(|error| error.to_string())?;
    let value = serde_json::from_str::<Value>(&typed).map_err(|it| it.to_string())?["value"].take();
    if schema.is_out_of_bounds(&value) {
        return Err(format!("It must be {}.", schema.stated_bounds().join(" and ")));
    }
    let choices = schema.choices();
    if choices.is_empty() || choices.contains(&&value) {
        return Ok(value);
    }
    Err("That is none of the choices.".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_outside_its_bounds_is_asked_again() {
        let field = json!({"type": "integer", "minimum": 1, "maximum": 100});
        assert_eq!(parse("100", &Schema::new(&field)), Ok(json!(100)));
        assert_eq!(
            parse("500", &Schema::new(&field)).unwrap_err(),
            "It must be at least 1 and at most 100."
        );
    }
}
