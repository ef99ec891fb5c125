//! Serves a client whose profile has `search = true`.

use sump_language::Language;
use sump_wire::{Message, code, raw};

use super::finish::{Ending, finish};
use super::listing::{self, Gathered};
use crate::policy::{BadCall, ToolCall};
use crate::router::ids::{CallId, Done};
use crate::router::lists::{CALL_TOOL, FIND_TOOLS, Listing, MAX_QUERY_CHARS, Searchable};
use crate::router::origin::Origin;
use crate::router::parts::Parts;

/// sump's own commands need the whole list, and have their own search.
pub fn is_for(parts: &Parts, origin: &Origin) -> bool {
    !origin.is_guest && parts.servers.profile_of(origin).is_some_and(|profile| profile.search)
}

pub fn is_find_tools(request: &Message) -> bool {
    request.method() == "tools/call" && ToolCall::of(request).is_ok_and(|it| it.name == FIND_TOOLS)
}

/// The direct call that a `call_tool` stands for, which then takes the path of any other. `None`
/// if this is no `call_tool`.
pub fn direct_call(request: &Message) -> Result<Option<Message>, BadCall> {
    let outer = ToolCall::of(request)?;
    if outer.name != CALL_TOOL {
        return Ok(None);
    }
    let inner = ToolCall::read(outer.arguments)?;
    // Without the arguments that a model has misplaced, the tool might act on everything.
    let mut misplaced = None;
    let _ = raw::named_members(outer.arguments, |key, _| {
        if !matches!(key, "name" | "arguments") {
            misplaced.get_or_insert_with(|| key.to_owned());
        }
    });
    if let Some(key) = misplaced {
        return Err(BadCall::Misplaced(key));
    }
    if !inner.arguments.starts_with('{') {
        return Err(BadCall::ArgumentsAreNoObject);
    }
    Ok(Some(
        request.with(&["name"], &raw::quote(&inner.name)).with(&["arguments"], inner.arguments),
    ))
}

pub fn find_tools(parts: &mut Parts, id: CallId) -> Done {
    let query = parts.calls.get(id)?.request.get_str(&["arguments", "query"]);
    let Some(query) =
        query.filter(|it| it.chars().nth(MAX_QUERY_CHARS).is_none()).map(String::from)
    else {
        let problem = format!(
            "{FIND_TOOLS} needs \"query\", a string of at most {MAX_QUERY_CHARS} characters"
        );
        return finish(parts, id, Ending::error(code::INVALID_PARAMS, &problem));
    };
    if listing::gather(parts, id, &[Listing::Tools])? == Gathered::NotYet {
        return Some(());
    }
    let list = listing::merged(parts, id, Listing::Tools)?;
    let code = &parts.servers.config().assistant.language;
    let language = Language::named(code).unwrap_or(Language::english());
    let result =
        parts.offers.searchable(&list, || Searchable::new(list.clone(), language)).find(&query);
    finish(parts, id, Ending::result(&result))
}
