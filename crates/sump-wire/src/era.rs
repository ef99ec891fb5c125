//! The two eras of MCP, and what a request needs to pass from one to the other.

pub use crate::meta;
use crate::{Message, raw};

/// The revisions of the handshake era, newest first.
pub const HANDSHAKE_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
pub const STATELESS_VERSION: &str = "2026-07-28";

/// sump's own `clientInfo` and `serverInfo`.
pub const SUMP_INFO: &str =
    concat!(r#"{"name":"sump","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// Log levels, the most verbose first.
pub const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// The place of a level in [`LOG_LEVELS`].
pub fn log_rank(level: &str) -> Option<usize> {
    LOG_LEVELS.iter().position(|known| *known == level)
}

/// The capabilities that have a list.
pub const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

/// The notification that one of the [`LISTS`] has changed.
pub fn list_changed(list: &str, params: &str) -> Message {
    Message::notification(&format!("notifications/{list}/list_changed"), params)
}

/// The result of an `initialize`, with `listChanged` set for each list that the server has. Without
/// that, a client may ignore [`list_changed`].
pub fn with_list_changed(mut result: String) -> String {
    for list in LISTS {
        if raw::get(&result, &["capabilities", list]).is_some_and(|it| it.starts_with('{')) {
            result = raw::set(&result, &["capabilities", list, "listChanged"], "true");
        }
    }
    result
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Handshake,
    Stateless,
}

impl Era {
    pub fn of_request(request: &Message) -> Self {
        if request.meta(meta::VERSION).is_some() { Self::Stateless } else { Self::Handshake }
    }
}

/// Who a client is and what it can do: said once in the handshake era, and on every request in the
/// stateless one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientIdentity {
    /// `clientInfo`, as JSON.
    pub info: String,
    /// The client's capabilities, as JSON.
    pub capabilities: String,
    /// One of [`LOG_LEVELS`].
    pub log_level: Option<&'static str>,
    /// The `protocolVersion` that its `initialize` asks for.
    pub version: String,
}

impl ClientIdentity {
    /// sump itself, with these capabilities.
    pub fn sump(capabilities: &str) -> Self {
        Self {
            info: SUMP_INFO.into(),
            capabilities: capabilities.to_owned(),
            log_level: None,
            version: HANDSHAKE_VERSIONS[0].into(),
        }
    }

    /// The params of this client's `initialize`.
    pub fn initialize_params(&self) -> String {
        let (version, Self { info, capabilities, .. }) = (raw::quote(&self.version), self);
        format!(
            r#"{{"protocolVersion":{version},"capabilities":{capabilities},"clientInfo":{info}}}"#
        )
    }

    /// Makes a request of the handshake era fit for a stateless server.
    pub fn stamp(&self, request: &Message) -> Message {
        let mut members = vec![
            format!(r#""{}":"{STATELESS_VERSION}""#, meta::VERSION),
            format!(r#""{}":{}"#, meta::CLIENT_INFO, self.info),
            format!(r#""{}":{}"#, meta::CAPABILITIES, self.capabilities),
        ];
        members.extend(self.log_level.map(|level| format!(r#""{}":"{level}""#, meta::LOG_LEVEL)));
        let keep = |key: &str, value: &str| {
            if !raw::string(key).is_some_and(|key| describes_client(&key)) {
                members.push(format!("{key}:{value}"));
            }
        };
        // A `_meta` that is no object has no members to keep.
        let _ = raw::members(request.get(&["_meta"]).unwrap_or("{}"), keep);
        request.with(&["_meta"], &format!("{{{}}}", members.join(",")))
    }
}

/// Makes a stateless request fit for a server of the handshake era, which may reject leftovers.
pub fn strip(request: &Message) -> Message {
    if request.meta_only_describes_client() {
        return request.without(&[], |key| key == "_meta");
    }
    match request.all_meta().and_then(|json| raw::remove_where(json, &[], describes_client)) {
        Some(rest) => request.with(&["_meta"], &rest),
        None => request.clone(),
    }
}

fn describes_client(key: &str) -> bool {
    [meta::VERSION, meta::CLIENT_INFO, meta::CAPABILITIES, meta::LOG_LEVEL].contains(&key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stripping_undoes_stamping() {
        for params in [
            r#"{"name":"x"}"#,
            r#"{"_meta":{"progressToken":1},"name":"x"}"#,
            r#"{"_meta":{"traceparent":"a"},"name":"x"}"#,
        ] {
            let request = Message::request(1, "tools/call", params);
            let profile = ClientIdentity { log_level: Some("info"), ..ClientIdentity::sump("{}") };
            let stamped = profile.stamp(&request);
            assert_eq!(Era::of_request(&stamped), Era::Stateless);
            assert_eq!(stamped.meta(meta::LOG_LEVEL), Some(r#""info""#));
            assert_eq!(strip(&stamped).to_string(), request.to_string());
        }
    }
}
