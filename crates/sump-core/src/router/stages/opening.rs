//! Answers a client's `initialize`: for one server, or for all servers as one.

use sump_wire::era::{HANDSHAKE_VERSIONS, SUMP_INFO, with_list_changed};
use sump_wire::raw;

use super::finish::{Ending, finish};
use super::schedule::schedule;
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::lists::{Introduction, Listing};
use crate::router::parts::Parts;
use crate::router::parts::job::JobKind;
use crate::router::parts::servers::Server;
use crate::router::parts::sessions::agreed_version;

const ALL_AS_ONE: &str = concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"listChanged":true,"subscribe":true},"logging":{},"completions":{}}"#
);

/// Answers with what the server last said of itself. Only a server that was never seen is started.
pub fn open_server(parts: &mut Parts, id: CallId, at: InstanceId) -> Done {
    let Some(server) = &parts.catalogs.get(at)?.catalog().introduction else {
        schedule(parts, id, at, JobKind::Opening);
        return Some(());
    };
    let agreed = agreed_version(&parts.calls.get(id)?.request);
    // A process that was opened for this client may have asked it for an older revision.
    let is_own = parts.instances.get(at)?.key.view().is_some_and(|view| view.client.is_some());
    let is_older =
        |version: &&str| is_own && HANDSHAKE_VERSIONS.contains(version) && *version < agreed;
    let version = server.version.as_deref().filter(is_older).unwrap_or(agreed);
    let result = Ending::result(&result(version, server));
    finish(parts, id, result)
}

/// Answers at once, with the instructions of the servers that have been seen before.
pub fn open_all(parts: &mut Parts, id: CallId) -> Done {
    let call = parts.calls.get(id)?;
    let session = parts.sessions.get(call.session)?;
    let profile = parts.servers.profile_of(&session.origin);
    let instructions_of = |Server { name, config, .. }: &Server| {
        let catalog =
            parts.catalogs.stored(&session.key(call.session, config).opening_name(config))?;
        let text = catalog.introduction.as_ref()?.instructions.as_deref()?.trim();
        let tools = catalog.items(Listing::Tools).iter().map(|tool| tool.key.as_str());
        let is_hidden =
            profile.is_some_and(|it| it.hides_listed(name, tools, |tool| config.offers(tool)));
        (!text.is_empty() && !is_hidden)
            .then(|| format!("# {name} (its tools begin with {name}__)\n\n{text}"))
    };
    let texts: Vec<String> =
        parts.servers.visible_to(&session.origin).filter_map(instructions_of).collect();
    let all = Introduction {
        capabilities: ALL_AS_ONE.into(),
        instructions: (!texts.is_empty()).then(|| texts.join("\n\n")),
        ..Introduction::default()
    };
    let result = Ending::result(&result(agreed_version(&call.request), &all));
    finish(parts, id, result)
}

fn result(version: &str, server: &Introduction) -> String {
    let mut result = format!(r#"{{"protocolVersion":"{version}","capabilities":{{}}}}"#);
    if !server.capabilities.is_empty() {
        result = raw::set(&result, &["capabilities"], &server.capabilities);
    }
    // The router itself reports changes: after a restart, or when a cached list was out of date.
    result = with_list_changed(result);
    result = raw::set(&result, &["serverInfo"], server.info.as_deref().unwrap_or(SUMP_INFO));
    if let Some(instructions) = &server.instructions {
        result = raw::set(&result, &["instructions"], &raw::quote(instructions));
    }
    result
}
