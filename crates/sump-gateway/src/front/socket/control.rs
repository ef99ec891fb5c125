//! The methods that watch and steer the daemon. They are answered even when it is full.

use serde::Serialize;
use sump_wire::{Message, code, raw};

use super::attach::{self, text_param};
use crate::daemon::{Answer, Daemon};
use crate::front::history;
use sump_client::internal::method::{APPROVE, HISTORY, PENDING, REFUSE, RESTART, STATUS, STOP};

pub(super) fn serves(method: &str) -> bool {
    [STATUS, RESTART, STOP, PENDING, APPROVE, REFUSE, HISTORY].contains(&method)
}

pub(super) async fn answer(daemon: Daemon, pid: Option<i32>, request: Message) -> Message {
    match result(&daemon, pid, &request).await {
        Ok(result) => request.answer(&result),
        Err(problem) => Message::error(request.id(), code::INVALID_PARAMS, &problem, None),
    }
}

async fn result(daemon: &Daemon, pid: Option<i32>, request: &Message) -> Result<String, String> {
    let server = text_param(request, "server")?;
    match (request.method(), server) {
        (STATUS, _) => {
            daemon.refresh(None).await;
            return to_json(&*daemon.status().await);
        }
        (PENDING, _) => return Ok(format!(r#"{{"pending":{}}}"#, to_json(&daemon.pending())?)),
        (HISTORY, _) => {
            let listing = history::list(daemon.home(), params_as_text(request)).await;
            return to_json(&listing.map_err(|problem| problem.to_string())?);
        }
        (APPROVE | REFUSE, _) => {
            let id = text_param(request, "id")?.ok_or("`id` must name the pending call")?;
            let answer = if request.method() == APPROVE { Answer::Yes } else { Answer::No };
            daemon.answer(&id, answer).map_err(|problem| problem.to_string())?;
        }
        (RESTART, None) => return Err("`server` must name the server to restart".into()),
        (RESTART, Some(server)) => {
            // Only a client that names a directory wants a process started there.
            let mut asker = attach::origin(daemon, pid, Some(request)).await?;
            asker.directory.take_if(|_| request.get_str(&["directory"]).is_none());
            daemon.restart(&server, &asker).map_err(|unknown| unknown.to_string())?;
        }
        (_, Some(server)) => daemon.stop(&server).map_err(|unknown| unknown.to_string())?,
        (_, None) => daemon.shut_down(),
    }
    Ok("{}".into())
}

/// The params as a query string would give them.
fn params_as_text(request: &Message) -> Vec<(String, String)> {
    let mut params = Vec::new();
    // What is no object has no params.
    let _ = raw::named_members(request.body(), |name, json| {
        if name != "_meta" && json != "null" {
            params.push((name.into(), raw::string(json).unwrap_or(json.into()).into_owned()));
        }
    });
    params
}

fn to_json(value: &impl Serialize) -> Result<String, String> {
    serde_json::to_string(value).map_err(|error| error.to_string())
}
