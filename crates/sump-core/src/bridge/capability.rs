//! What a client must have declared before a server may ask it something.

use sump_wire::{Message, raw};

/// The path of a capability, such as `["elicitation", "url"]`.
pub(super) type Capability = &'static [&'static str];

/// The requests that can travel inside an `input_required` result.
pub(super) fn is_input(method: &str) -> bool {
    matches!(method, "elicitation/create" | "sampling/createMessage" | "roots/list")
}

/// The requests that can be answered with `input_required`.
pub(super) fn takes_input(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

pub(super) fn requires_input(result: &Message) -> bool {
    !result.is_error() && result.get_str(&["resultType"]).is_some_and(|it| it == "input_required")
}

pub(super) fn wants_url(params: &str) -> bool {
    raw::get_str(params, &["mode"]).is_some_and(|mode| mode == "url")
}

/// The capability that this request needs and `declared` lacks.
pub(super) fn missing(declared: &str, method: &str, params: &str) -> Option<Capability> {
    let has = |path: &[&str]| raw::get(declared, path).is_some_and(|json| json.starts_with('{'));
    let needed: Capability = match method {
        "elicitation/create" if wants_url(params) => &["elicitation", "url"],
        // A client that names no mode has forms.
        "elicitation/create" if has(&["elicitation", "url"]) => &["elicitation", "form"],
        "elicitation/create" => &["elicitation"],
        "sampling/createMessage" if raw::get(params, &["tools"]).is_some() => {
            &["sampling", "tools"]
        }
        "sampling/createMessage" => &["sampling"],
        "roots/list" => &["roots"],
        _ => return None,
    };
    (!has(needed)).then_some(needed)
}

pub(super) fn explain(missing: Capability) -> String {
    format!("the client did not declare the capability \"{}\"", missing.join("."))
}

/// Either side's capabilities without tasks, whose designs in the two eras do not match.
pub(super) fn without_tasks(declared: Option<&str>) -> String {
    let declared = declared.filter(|json| json.starts_with('{')).unwrap_or("{}");
    let rest = raw::remove_where(declared, &[], |key| key == "tasks");
    let rest = rest.as_deref().unwrap_or(declared);
    raw::remove_where(rest, &["extensions"], |key| key == "io.modelcontextprotocol/tasks")
        .unwrap_or_else(|| rest.to_owned())
}
