//! The methods that watch and steer the daemon. They are answered even when it is full.

use sump_wire::{Message, code, raw};

use super::method;
use crate::daemon::Daemon;

pub(super) fn serves(method: &str) -> bool {
    [method::STATUS, method::RESTART, method::STOP].contains(&method)
}

pub(super) async fn answer(daemon: Daemon, request: Message) -> Message {
    let done = |()| "{}".to_owned();
    let result = match (request.method(), text_param(&request, "server")) {
        (_, Err(problem)) => Err(problem),
        (method::STATUS, _) => {
            serde_json::to_string(&*daemon.status().await).map_err(|it| it.to_string())
        }
        (method::RESTART, Ok(Some(server))) => daemon.restart(&server).map(done),
        (method::RESTART, Ok(None)) => Err("`server` must name the server to restart".into()),
        (_, Ok(Some(server))) => daemon.stop(&server).map(done),
        (_, Ok(None)) => {
            daemon.shut_down();
            Ok(done(()))
        }
    };
    match result {
        Ok(result) => request.answer(&result),
        Err(problem) => Message::error(request.id(), code::INVALID_PARAMS, &problem, None),
    }
}

pub(super) fn text_param(request: &Message, name: &str) -> Result<Option<String>, String> {
    let Some(json) = request.get(&[name]).filter(|json| *json != "null") else { return Ok(None) };
    raw::string(json).map(|text| Some(text.into())).ok_or(format!("`{name}` must be a string"))
}
