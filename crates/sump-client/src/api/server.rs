//! The handle to a running server.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sump_wire::{Message, raw};

use super::mailbox::Mailbox;
use super::switchboard::Switchboard;
use super::{Builder, Call, Error, Notifications, ServerInfo, Tool, ToolResult};
use crate::{Failure, FailureKind, Status};
use sump_core::supervisor::{CallOptions, Event};

/// A server could hand out new cursors for ever.
const MOST_PAGES: usize = 10_000;

const USUAL_PARAMS_BYTES: usize = 128;

/// A running server. Clones share it, and may call it at the same time.
///
/// When the last clone is dropped the server is stopped in the background.
#[derive(Clone)]
pub struct Server(Arc<Owner>);

struct Owner(Arc<Switchboard>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.send(Event::Close);
    }
}

impl Server {
    /// Begins to describe the server that `program` runs.
    pub fn command(program: impl Into<OsString>) -> Builder {
        Builder::new(program.into())
    }

    pub(super) fn new(switchboard: Arc<Switchboard>) -> Self {
        Self(Arc::new(Owner(switchboard)))
    }

    pub(super) fn switchboard(&self) -> &Switchboard {
        &self.0.0
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.switchboard().settings.name
    }

    /// What its latest process said of itself.
    pub fn info(&self) -> ServerInfo {
        let greeting = self.switchboard().lines().greeting.clone();
        let greeting = greeting.as_deref();
        let info = greeting.and_then(|greeting| greeting.info.as_deref()).unwrap_or("{}");
        let capabilities = greeting.and_then(|it| serde_json::from_str(&it.capabilities).ok());
        ServerInfo {
            protocol_version: greeting.map(|greeting| greeting.version.clone()).unwrap_or_default(),
            name: raw::get_str(info, &["name"]).map(Into::into),
            version: raw::get_str(info, &["version"]).map(Into::into),
            capabilities: capabilities.unwrap_or_default(),
            instructions: greeting.and_then(|greeting| greeting.instructions.clone()),
        }
    }

    /// All of its tools, from every page of the list.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            #[serde(deserialize_with = "super::types::null_as_empty")]
            tools: Vec<Tool>,
            next_cursor: Option<String>,
        }

        let (mut tools, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        let mut bytes = 0;
        loop {
            let json: Box<serde_json::value::RawValue> = self.request("tools/list", params).await?;
            let bad =
                |problem| Error::BadReply(format!("{}: its list of tools {problem}", self.name()));
            let page: Page =
                raw::decode(json.get()).map_err(|error| bad(format!("is of no use: {error}")))?;
            // An empty cursor is a cursor, but some servers mean none, and start over.
            if cursors.contains("") && page.tools.first() == tools.first() {
                return Ok(tools);
            }
            tools.extend(page.tools);
            bytes += json.get().len();
            let Some(cursor) = page.next_cursor else { return Ok(tools) };
            params = json!({"cursor": cursor});
            let too_large = bytes > self.switchboard().settings.limits.max_message;
            if !cursors.insert(cursor) || cursors.len() > MOST_PAGES || too_large {
                return Err(bad("never ends".into()));
            }
        }
    }

    /// Calls a tool. `arguments` must serialize as an object; `()` stands for none.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<ToolResult> {
        let mut params = String::with_capacity(USUAL_PARAMS_BYTES);
        params.push_str(r#"{"name":"#);
        raw::push_quoted(&mut params, name);
        params.push_str(r#","arguments":"#);
        let params = with_object(params, arguments).map(|params| params + "}");
        Call::new(self.clone(), params.map(|params| Message::request(0, "tools/call", &params)))
    }

    /// Sends any request, and reads its result as `T`, which may be `serde_json::Value`.
    ///
    /// `ping`, `logging/setLevel` and `resources/subscribe` work with servers of both eras, and the
    /// last two outlast a restart.
    pub fn request<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Call<T> {
        Call::new(self.clone(), object(params).map(|params| Message::request(0, method, &params)))
    }

    /// Sends a notification. If no process runs, there is nobody to tell and it is dropped.
    pub fn notify(&self, method: &str, params: impl Serialize) -> Result<(), Error> {
        let (switchboard, params) = (self.switchboard(), object(params)?);
        let (name, max_message) =
            (&switchboard.settings.name, switchboard.settings.limits.max_message);
        let notification = Message::notification(method, &params);
        if notification.size() > max_message {
            return Err(Failure::too_large(name, "the notification", max_message).into());
        }
        if switchboard.lines().driver.supervisor().is_full() {
            let busy = Failure::new(FailureKind::Busy, name, "has a full queue");
            return Err(busy.advise("Try again later, or raise queue_size.").into());
        }
        switchboard.send(Event::FromClient(notification, CallOptions::default()));
        Ok(())
    }

    /// Its notifications from now on. A call's progress goes to [`Call::on_progress`] instead.
    pub fn notifications(&self) -> Notifications {
        let (mailbox, mut lines) = (Arc::<Mailbox>::default(), self.switchboard().lines());
        lines.listeners.retain(|listener| listener.strong_count() > 0);
        match lines.open {
            true => lines.listeners.push(Arc::downgrade(&mailbox)),
            false => mailbox.close(),
        }
        Notifications(mailbox)
    }

    /// Its last log lines, with secrets masked.
    pub fn tail(&self) -> Vec<String> {
        self.switchboard().lines().driver.tail()
    }

    /// What it is doing now.
    pub fn status(&self) -> Status {
        self.switchboard().lines().driver.status()
    }

    /// Fails the live calls, stops the process, and waits until it is gone. Later calls fail.
    pub async fn shutdown(&self) {
        self.switchboard().send(Event::Close);
        self.switchboard().ended().await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.name()).finish()
    }
}

fn object(params: impl Serialize) -> Result<String, Error> {
    with_object(String::with_capacity(USUAL_PARAMS_BYTES), params)
}

/// Adds `params` to `json`.
fn with_object(json: String, params: impl Serialize) -> Result<String, Error> {
    let (start, mut json) = (json.len(), json.into_bytes());
    match serde_json::to_writer(&mut json, &params) {
        Ok(()) if json[start..].starts_with(b"{") => {}
        Ok(()) if json[start..] == *b"null" => drop(json.splice(start.., *b"{}")),
        Ok(()) => {
            return Err(Error::BadParams("params and arguments must be a JSON object".into()));
        }
        Err(error) => return Err(Error::BadParams(format!("the params are not JSON: {error}"))),
    }
    Ok(String::from_utf8(json).expect("serde_json writes UTF-8"))
}
