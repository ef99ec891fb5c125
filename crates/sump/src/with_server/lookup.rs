//! Finds things in a server's lists.

use sump_client::{Error, List, Server, Tool};
use sump_core::router::SEPARATOR;
use sump_language::spelling::suggestion;
use sump_wire::code;

use crate::exit::usage;

/// A server that has nothing of a kind may not know the method that lists it.
pub fn or_empty<T>(list: Result<List<T>, Error>) -> Result<List<T>, Error> {
    match list {
        Err(Error::Rpc(error)) if error.code == code::METHOD_NOT_FOUND => Ok(List::default()),
        list => list,
    }
}

/// The tool of this name, or an error that says why it is not in the list or suggests another.
pub fn find_tool<'a>(
    server: &Server,
    list: &'a List<Tool>,
    name: &str,
) -> anyhow::Result<&'a Tool> {
    if let Some(tool) = list.items.iter().find(|tool| tool.name == name) {
        return Ok(tool);
    }
    let server = server.name();
    if let Some(cause) = list.missing.get(&format!("{server}{SEPARATOR}{name}")) {
        return Err(usage(format!("{server}.{name} is left out: {cause}")));
    }
    let names: Vec<_> = list.items.iter().map(|tool| tool.name.as_str()).collect();
    Err(usage(format!("{server} has no tool `{name}`; {}", suggestion(name, &names, "tools"))))
}
