//! Reads the `_meta` by which each request of the stateless era describes its client.

use sump_wire::era::{self, ClientIdentity, STATELESS_VERSION, meta};
use sump_wire::{Id, Message, code, raw};

pub(super) struct RequestMeta {
    /// JSON.
    pub capabilities: String,
    /// The most verbose level of logs that the client wants during this request.
    pub log_rank: Option<usize>,
    pub progress_token: Option<Id>,
}

impl RequestMeta {
    /// The error is the answer to a request whose `_meta` is faulty.
    pub fn read(request: &Message) -> Result<Self, Message> {
        let id = request.id();
        let invalid = |key: &str, kind: &str| {
            let problem = format!("params._meta needs \"{key}\", {kind}");
            Message::error(id, code::INVALID_PARAMS, &problem, None)
        };
        let [version, capabilities, level] =
            [meta::VERSION, meta::CAPABILITIES, meta::LOG_LEVEL].map(|key| request.meta(key));
        let version =
            version.and_then(raw::string).ok_or_else(|| invalid(meta::VERSION, "a string"))?;
        if version != STATELESS_VERSION {
            let requested = raw::quote(&version);
            let data =
                format!(r#"{{"supported":["{STATELESS_VERSION}"],"requested":{requested}}}"#);
            let problem =
                format!("unsupported protocol version: use {STATELESS_VERSION}, or initialize");
            return Err(Message::error(id, code::UNSUPPORTED_VERSION, &problem, Some(&data)));
        }
        let capabilities = capabilities.filter(|json| json.starts_with('{'));
        let capabilities = capabilities.ok_or_else(|| invalid(meta::CAPABILITIES, "an object"))?;
        let rank = |level| raw::string(level).and_then(|level| era::log_rank(&level));
        let log_rank = level
            .filter(|json| *json != "null")
            .map(|level| rank(level).ok_or_else(|| invalid(meta::LOG_LEVEL, "a log level")))
            .transpose()?;
        let progress_token = request.progress_token().map(Id::normalized);
        Ok(Self { capabilities: capabilities.to_owned(), log_rank, progress_token })
    }
}

/// Whether a request is meant for the stateless era, even if it lacks part of what that needs.
pub fn is_stateless(request: &Message) -> bool {
    let reserved = |key| request.meta(key).is_some();
    matches!(request.method(), "server/discover" | "subscriptions/listen")
        || reserved(meta::VERSION)
        || reserved(meta::CAPABILITIES)
}

/// The error that a stateless request with a faulty `_meta` gets.
pub fn check_meta(request: &Message) -> Option<Message> {
    RequestMeta::read(request).err()
}

/// The params of an `initialize` in the name of a stateless request's sender.
pub(super) fn initialize_params(request: &Message) -> String {
    let mut identity = ClientIdentity::sump(request.meta(meta::CAPABILITIES).unwrap_or("{}"));
    if let Some(info) = request.meta(meta::CLIENT_INFO).filter(|json| json.starts_with('{')) {
        identity.info = info.to_owned();
    }
    identity.initialize_params()
}
