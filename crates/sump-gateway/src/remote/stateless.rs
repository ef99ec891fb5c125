//! A remote server of the stateless era, which wants parts of each request repeated in headers.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use sump_wire::paging::{Next, Pager};
use sump_wire::{Id, Message, code, raw};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::error::RemoteError;
use super::exchange::{LONGEST_PAUSE, Link, pause};
use crate::streamable::mirror::{self, Annotations};

pub const LISTEN: &str = "subscriptions/listen";

pub struct Stateless {
    link: Arc<Link>,
    annotations: Mutex<Annotations>,
    max_list_bytes: usize,
}

impl Stateless {
    pub fn new(link: Arc<Link>, max_list_bytes: usize) -> Self {
        Self { link, annotations: Mutex::default(), max_list_bytes }
    }

    pub async fn send(&self, request: &Message) -> Result<Message, RemoteError> {
        if request.method() == LISTEN {
            return self.keep_listening(request).await;
        }
        let headers = self.mirrored(request).await;
        let reply = self.ask(request, headers.clone()).await?;
        if request.method() != "tools/call" || reply.error_code() != Some(code::HEADER_MISMATCH) {
            return Ok(reply);
        }
        // That error means that the tool has not run. It may want arguments in headers, which this
        // process does not know if the client's list of tools came from a cache.
        self.list_tools(request).await;
        let better = self.mirrored(request).await;
        if better == headers { Ok(reply) } else { self.ask(request, better).await }
    }

    async fn mirrored(&self, request: &Message) -> HeaderMap {
        let custom = self.annotations.lock().await.of(request);
        let all = mirror::standard(request).into_iter().chain(custom);
        all.filter_map(|(name, text)| Some((name, mirror::encode(&text?)?))).collect()
    }

    async fn ask(&self, request: &Message, headers: HeaderMap) -> Result<Message, RemoteError> {
        let reply = self.link.post(request, headers).await?.into_reply()?;
        let reply = reply.ok_or_else(|| RemoteError::unanswered("did not answer."))?;
        if request.method() != "tools/list" || reply.is_error() {
            return Ok(reply);
        }
        let reply = self.without_invalid_tools(reply);
        self.annotations.lock().await.learn(&reply);
        Ok(reply)
    }

    /// The specification has a client leave out each tool whose header annotations are invalid.
    fn without_invalid_tools(&self, page: Message) -> Message {
        let tools = page.get(&["tools"]).and_then(raw::items).unwrap_or_default();
        let is_valid = |tool: &&str| {
            let Err(problem) = mirror::check_annotations(tool) else { return true };
            let name = self.link.output.quote(raw::get(tool, &["name"]).unwrap_or("").as_bytes());
            self.link.output.log(&format!("has a tool {name} that is left out: {problem}"));
            false
        };
        let valid: Vec<&str> = tools.iter().copied().filter(is_valid).collect();
        if valid.len() == tools.len() {
            return page;
        }
        page.with(&["tools"], &format!("[{}]", valid.join(",")))
    }

    /// Lists the tools as the client of `call`, only to learn their annotations.
    async fn list_tools(&self, call: &Message) {
        let (mut pager, mut params) = (Pager::new(self.max_list_bytes), "{}".to_owned());
        loop {
            let list = Message::request(Id::from_text("sump-relay"), "tools/list", &params)
                .with(&["_meta"], call.get(&["_meta"]).unwrap_or("{}"))
                .without(&["_meta"], |key| key == "progressToken");
            let Ok(page) = self.ask(&list, self.mirrored(&list).await).await else { return };
            let Some((_, Next::Ask(next))) = pager.take_page(page.body(), "tools") else { return };
            params = next;
        }
    }

    /// Listening twice does no harm, so a listen outlasts the network's and the server's restarts.
    async fn keep_listening(&self, listen: &Message) -> Result<Message, RemoteError> {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let retry_after = match self.ask(listen, self.mirrored(listen).await).await {
                Ok(reply) if reply.is_error() => return Ok(reply),
                Ok(_) => None,
                Err(error) if error.is_temporary() || error.needs_login => error.retry_after,
                Err(error) => return Err(error),
            };
            if began.elapsed() > LONGEST_PAUSE {
                failures = 0;
            }
            tokio::time::sleep(pause(None, failures, retry_after)).await;
            failures += 1;
        }
    }
}
