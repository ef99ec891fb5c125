//! The handle to a running server.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use sump_core::router::{CACHED, MISSING};
use sump_core::supervisor::{CallOptions, Event};
use sump_wire::paging::{Next, Pager};
use sump_wire::{Message, raw};

use super::dispatcher::{Dispatcher, Handle, Topic};
use super::transport::Transport;
use super::{Call, Error, List, Notifications, Questions, ServerInfo, Tool, ToolResult};
use crate::daemon::method;
use crate::{Failure, FailureKind, Status};

/// The params that make the daemon ask the server for a list, and not its cache.
const FRESH: &str = r#"{"_meta":{"sump/fresh":true}}"#;

/// A running server. Clones share it, and may call it at the same time.
///
/// When the last clone is dropped the server is stopped in the background.
#[derive(Clone)]
pub struct Server(Arc<Handle>);

impl Server {
    pub(super) fn new(dispatcher: Arc<Dispatcher>) -> Self {
        Self(Arc::new(Handle(dispatcher)))
    }

    fn dispatcher(&self) -> &Dispatcher {
        &self.0.0
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.dispatcher().settings.name
    }

    /// What its latest process said of itself.
    pub fn info(&self) -> ServerInfo {
        let greeting = self.dispatcher().state().greeting.clone();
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
        Ok(self.tool_list().await?.items)
    }

    /// As [`list_tools`](Self::list_tools), with what the daemon says of the list.
    pub async fn tool_list(&self) -> Result<List<Tool>, Error> {
        self.list("tools/list", "tools", "{}").await
    }

    /// As [`tool_list`](Self::tool_list), but the daemon asks its servers and not its cache.
    pub async fn fresh_tool_list(&self) -> Result<List<Tool>, Error> {
        self.fresh_list("tools/list", "tools").await
    }

    /// The same for the list that any `method` gives in `member`.
    #[doc(hidden)]
    pub async fn fresh_list<T: DeserializeOwned>(
        &self,
        method: &str,
        member: &str,
    ) -> Result<List<T>, Error> {
        // Only the daemon has a cache, and only it knows these params.
        let is_daemon = matches!(self.dispatcher().state().transport, Transport::Daemon(_));
        self.list(method, member, if is_daemon { FRESH } else { "{}" }).await
    }

    /// Reads every page of the list that `method` gives in `member`. `params` is a JSON object.
    async fn list<T: DeserializeOwned>(
        &self,
        method: &str,
        member: &str,
        params: &str,
    ) -> Result<List<T>, Error> {
        let bad = |problem: &str| {
            Error::BadReply(format!("{}: its list of {member} {problem}", self.name()))
        };
        let mut pager = Pager::strict(self.dispatcher().settings.limits.max_message);
        let mut list = List::default();
        let first = Message::request(0, method, params);
        let mut request = first.clone();
        loop {
            let page: Box<RawValue> = Call::new(self.0.clone(), Ok(request)).await?;
            let (items, next) = pager
                .take_page(page.get(), member)
                .ok_or_else(|| bad(&format!("is of no use: `{member}` is no list")))?;
            for item in items {
                let item = raw::decode(item);
                list.items.push(item.map_err(|error| bad(&format!("is of no use: {error}")))?);
            }
            let meta = raw::get(page.get(), &["_meta"]).unwrap_or("{}");
            let [missing, cached] = raw::pick(meta, [MISSING, CACHED]);
            list.missing
                .append(&mut missing.and_then(|it| raw::decode(it).ok()).unwrap_or_default());
            list.cached |= cached == Some("true");
            request = match next {
                Next::Done => return Ok(list),
                Next::TooLong => return Err(bad("never ends")),
                Next::Ask(params) => match first.all_meta() {
                    Some(meta) => first.with_body(&raw::set(&params, &["_meta"], meta)),
                    None => first.with_body(&params),
                },
            };
        }
    }

    /// Calls a tool. `arguments` must serialize as an object; `()` stands for none.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<ToolResult> {
        self.call_tool_as(name, arguments)
    }

    /// As [`call_tool`](Self::call_tool), but reads the result as `T`.
    pub fn call_tool_as<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Call<T> {
        let request = object(arguments).map(|arguments| Message::tool_call(0, name, &arguments));
        Call::new(self.0.clone(), request)
    }

    /// Gives the daemon a person's yes ahead of time, for one later call of this
    /// [guest](crate::Attach::guest) to `name` with exactly these `arguments`.
    pub async fn confirm(&self, name: &str, arguments: impl Serialize) -> Result<(), Error> {
        let call = Message::tool_call(0, name, &object(arguments)?);
        let request = Message::request(0, method::CONFIRM, call.body());
        Call::<Box<RawValue>>::new(self.0.clone(), Ok(request)).await.map(drop)
    }

    /// Sends any request, and reads its result as `T`, which may be `serde_json::Value`.
    ///
    /// `ping`, `logging/setLevel` and `resources/subscribe` work with servers of both eras, and the
    /// last two outlast a restart.
    pub fn request<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Call<T> {
        Call::new(self.0.clone(), object(params).map(|params| Message::request(0, method, &params)))
    }

    /// Sends a notification. If no process runs, there is nobody to tell and it is dropped.
    pub fn notify(&self, method: &str, params: impl Serialize) -> Result<(), Error> {
        let (dispatcher, params) = (self.dispatcher(), object(params)?);
        let (name, max_message) =
            (&dispatcher.settings.name, dispatcher.settings.limits.max_message);
        let notification = Message::notification(method, &params);
        if notification.size() > max_message {
            return Err(Failure::too_large(name, "the notification", max_message).into());
        }
        if dispatcher.state().transport.supervisor().is_full() {
            let busy = Failure::new(FailureKind::Busy, name, "has a full queue");
            return Err(busy.advise("Try again later, or raise queue_size.").into());
        }
        dispatcher.send(Event::FromClient(notification, CallOptions::default()));
        Ok(())
    }

    /// Its notifications from now on. A call's progress goes to [`Call::on_progress`] instead.
    pub fn notifications(&self) -> Notifications {
        Notifications(self.dispatcher().listen(Topic::Others))
    }

    /// From now on, the calls of this [guest](crate::Attach::guest) that the daemon holds until a
    /// person says yes.
    pub fn questions(&self) -> Questions {
        Questions(self.dispatcher().listen(Topic::Questions))
    }

    /// Its last log lines, with secrets masked. The daemon keeps those of its own servers.
    pub fn tail(&self) -> Vec<String> {
        self.dispatcher().state().transport.tail()
    }

    /// What it is doing now. For the daemon's servers, this describes the connection to the daemon.
    pub fn status(&self) -> Status {
        self.dispatcher().state().transport.status()
    }

    /// Fails the live calls, stops the process, and waits until it is gone. Later calls fail.
    ///
    /// The daemon's servers keep running: only the connection is closed.
    pub async fn shutdown(&self) {
        self.dispatcher().send(Event::Close);
        self.dispatcher().ended().await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.name()).finish()
    }
}

/// The JSON of `params`, which must be an object or `()`.
fn object(params: impl Serialize) -> Result<String, Error> {
    match serde_json::to_string(&params) {
        Ok(json) if json.starts_with('{') => Ok(json),
        Ok(json) if json == "null" => Ok("{}".into()),
        Ok(_) => Err(Error::BadParams("params and arguments must be a JSON object".into())),
        Err(error) => Err(Error::BadParams(format!("the params are not JSON: {error}"))),
    }
}
