//! Compares the `Mcp-Param-*` headers of a stateless call with its arguments.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};
use sump_wire::paging::{Next, Pager};
use sump_wire::{Message, code};
use tokio::sync::Mutex;

use super::caller::Caller;
use super::reply::Refusal;
use crate::streamable::mirror::{self, Annotations, Mirrored};

/// Which arguments each server's tools want in headers, from the lists that have passed. The tools
/// themselves are not kept here.
#[derive(Default)]
pub struct ArgumentHeaders(Mutex<HashMap<Option<Arc<str>>, Annotations>>);

impl ArgumentHeaders {
    /// Takes note of a reply, if it is a page of `tools/list`.
    pub async fn learn(&self, caller: &Caller, request: &Message, reply: &Message) {
        if request.method() == "tools/list" {
            self.0.lock().await.entry(caller.server.clone()).or_default().learn(reply);
        }
    }

    pub async fn check(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        call: &Message,
    ) -> Result<(), Refusal> {
        let expected = self.expected(caller, call).await;
        let is_unknown = |name: &HeaderName| {
            name.as_str().starts_with(mirror::ARGUMENT_PREFIX)
                && expected.iter().all(|(known, _)| known != name)
        };
        if compare(headers, &expected).is_ok() && !headers.keys().any(is_unknown) {
            return Ok(());
        }
        // The client may have a newer list, or have got it from another daemon.
        self.list_tools(caller).await?;
        compare(headers, &self.expected(caller, call).await)
    }

    async fn expected<'a>(&self, caller: &Caller, call: &'a Message) -> Vec<Mirrored<'a>> {
        self.0.lock().await.get(&caller.server).map(|tools| tools.of(call)).unwrap_or_default()
    }

    async fn list_tools(&self, caller: &Caller) -> Result<(), Refusal> {
        let mut link = caller.connect()?;
        let mut pager = Pager::new(caller.limits.max_message);
        let mut request = Message::request(0, "tools/list", "{}");
        loop {
            let page = link.ask(request.clone()).await;
            self.learn(caller, &request, &page).await;
            match pager.take_page(page.body(), "tools") {
                Some((_, Next::Ask(params))) => request = request.with_body(&params),
                _ => return Ok(()),
            }
        }
    }
}

/// Refuses a request whose headers do not say what its body says.
pub fn compare(headers: &HeaderMap, expected: &[Mirrored]) -> Result<(), Refusal> {
    let Some(name) = mirror::mismatch(headers, expected) else { return Ok(()) };
    let problem = format!("the header {name} is missing, or does not match the body");
    Err(Refusal::bad(Message::error(None, code::HEADER_MISMATCH, &problem, None)))
}
