//! Reads what a client of the socket says of itself, in `sump/attach` and `sump/restart`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::json;
use sump_wire::{Message, raw};

use crate::daemon::{Daemon, Origin};

/// A session keeps its environment. Linux gives a new program about this much by default.
const MAX_PARAMS_BYTES: usize = 2 << 20;

/// The client that a connection stands for until it says more.
pub(super) fn unattached(pid: Option<i32>) -> Origin {
    let label = pid.map_or("a client".into(), |pid| format!("pid {pid}"));
    Origin { label: label.into(), ..Origin::default() }
}

/// The client as `request` describes it, once the daemon has the config that is on disk now.
/// Without a request, or a directory in it, the directory is that of the connecting process.
pub(super) async fn origin(
    daemon: &Daemon,
    pid: Option<i32>,
    request: Option<&Message>,
) -> Result<Origin, String> {
    let (mut origin, mut directory) = (unattached(pid), None);
    if let Some(request) = request {
        if request.size() > MAX_PARAMS_BYTES {
            return Err(format!("{} takes at most {MAX_PARAMS_BYTES} bytes", request.method()));
        }
        let names: Option<Vec<String>> = param(request, "servers", "a list of strings")?;
        let env: Option<BTreeMap<String, String>> = param(request, "env", "an object of strings")?;
        origin.server = text_param(request, "server")?.map(Arc::from);
        origin.servers = names.map(|names| names.into_iter().map(Arc::from).collect());
        origin.env = env.unwrap_or_default();
        origin.profile = text_param(request, "profile")?.map(Arc::from);
        origin.is_guest = param(request, "guest", "true or false")?.unwrap_or(false);
        origin.is_assistant = param(request, "assistant", "true or false")?.unwrap_or(false);
        directory = text_param(request, "directory")?.map(PathBuf::from);
    }
    let its_own = || std::fs::read_link(format!("/proc/{}/cwd", pid?)).ok();
    origin.directory = daemon.refresh(directory.or_else(its_own)).await;
    Ok(origin)
}

/// The result of `sump/attach`. It repeats what narrows a client's tools, since an older daemon
/// ignores those params, and the client must be able to tell.
pub(super) fn result(origin: &Origin, max_message: usize) -> String {
    let mut result = json!({"pid": std::process::id(), "max_message": max_message});
    if let Some(servers) = &origin.servers {
        result["servers"] = servers.iter().map(|name| &**name).collect();
    }
    if let Some(profile) = origin.profile.as_deref() {
        result["profile"] = profile.into();
    }
    if origin.is_assistant {
        result["assistant"] = true.into();
    }
    result.to_string()
}

pub(super) fn text_param(request: &Message, name: &str) -> Result<Option<String>, String> {
    param(request, name, "a string")
}

/// `None` if it is missing or null.
fn param<T: DeserializeOwned>(
    request: &Message,
    name: &str,
    kind: &str,
) -> Result<Option<T>, String> {
    raw::decode(request.get(&[name]).unwrap_or("null"))
        .map_err(|_| format!("`{name}` must be {kind}"))
}
