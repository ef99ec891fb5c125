//! The stateless era: a link for each POST, kept afterwards only while its call is parked.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use sump_core::bridge;
use sump_wire::{Kind, Message, code};
use tokio::sync::oneshot;

use super::outlet::{self, Outlet};
use super::reply::{self, Refusal};
use super::{Caller, Front};
use crate::daemon::Link;
use crate::streamable::mirror::{self, Mirrored};

const MOST_PAGES: usize = 64;

/// By server and `requestState`: the way to ask for the link of a parked call.
pub type Parked = HashMap<(Option<Arc<str>>, String), oneshot::Sender<oneshot::Sender<Link>>>;

fn status(code: i64) -> StatusCode {
    match code {
        code::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}

fn check_headers(headers: &HeaderMap, expected: &[Mirrored]) -> Result<(), Refusal> {
    let Some(name) = mirror::mismatch(headers, expected) else { return Ok(()) };
    let problem = format!("the header {name} is missing, or does not match the body");
    Err(Refusal::bad(Message::error(None, code::HEADER_MISMATCH, &problem, None)))
}

impl Front {
    pub(super) async fn serve_stateless(
        self: &Arc<Self>,
        caller: Caller,
        headers: &HeaderMap,
        request: Message,
    ) -> Result<Response, Refusal> {
        match request.kind() {
            Kind::Request => {}
            // Closing its connection is how a call is cancelled.
            Kind::Notification => return Ok(StatusCode::ACCEPTED.into_response()),
            Kind::Response => {
                return Err(Refusal::new(StatusCode::BAD_REQUEST, "nothing was asked"));
            }
        }
        let fault = bridge::check_meta(&request);
        if fault.as_ref().is_none_or(|fault| fault.error_code() == Some(code::UNSUPPORTED_VERSION))
        {
            check_headers(headers, &mirror::standard(&request))?;
        }
        if let Some(fault) = fault {
            return Err(Refusal::bad(fault));
        }
        let takes_events = outlet::takes_events(headers);
        if request.method() == "subscriptions/listen" && !takes_events {
            return Err(Refusal::new(
                StatusCode::NOT_ACCEPTABLE,
                "send \"Accept: text/event-stream\"",
            ));
        }
        if request.method() == "tools/call" {
            self.check_arguments(&caller, headers, &request).await?;
        }
        let mut link = match self.unpark(&caller, &request).await {
            Some(link) => link,
            None => self.connect(&caller)?,
        };
        link.send(request.clone());
        let first = tokio::time::timeout(outlet::HEARTBEAT, link.recv()).await;
        let budget = self.response_budget(&caller);
        // Most calls get their reply and nothing else, which needs no task and no stream.
        if let Ok(Some(reply)) = &first
            && reply.kind() == Kind::Response
            && bridge::parked_state(reply).is_none()
        {
            self.learn(&caller, &request, reply).await;
            return Ok(outlet::lone_reply(&budget, reply, status));
        }
        let (outlet, pending) = outlet::open(&budget, takes_events, 1);
        let is_quiet = first.is_err();
        tokio::spawn(self.clone().carry(caller, link, request, first.ok().flatten(), outlet));
        Ok(if is_quiet && takes_events { pending.stream() } else { pending.single(status).await })
    }

    /// Compares the `Mcp-Param-*` headers with the arguments.
    async fn check_arguments(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        call: &Message,
    ) -> Result<(), Refusal> {
        let expected = async || {
            let known = self.annotations.lock().await;
            known.get(&caller.server).map(|tools| tools.of(call)).unwrap_or_default()
        };
        let known = expected().await;
        let is_news = |name: &axum::http::HeaderName| {
            name.as_str().starts_with(mirror::ARGUMENT_PREFIX)
                && known.iter().all(|(it, _)| it != name)
        };
        if check_headers(headers, &known).is_ok() && !headers.keys().any(is_news) {
            return Ok(());
        }
        // The client may have a newer list, or have got it from another daemon.
        let mut link = self.connect(caller)?;
        let mut list = Message::request(0, "tools/list", "{}");
        for _ in 0..MOST_PAGES {
            let page = super::ask(&mut link, list.clone()).await;
            self.learn(caller, &list, &page).await;
            match page.get(&["nextCursor"]).filter(|json| json.starts_with('"')) {
                Some(cursor) => list = list.with(&["cursor"], cursor),
                None => break,
            }
        }
        check_headers(headers, &expected().await)
    }

    async fn learn(&self, caller: &Caller, request: &Message, reply: &Message) {
        if request.method() == "tools/list" {
            self.annotations.lock().await.entry(caller.server.clone()).or_default().learn(reply);
        }
    }

    /// Passes on what a request gets, from the `first` message on. If the client goes away, the
    /// link is dropped, which cancels it.
    async fn carry(
        self: Arc<Self>,
        caller: Caller,
        mut link: Link,
        request: Message,
        mut first: Option<Message>,
        mut outlet: Outlet,
    ) {
        let reply = loop {
            let message = match first.take() {
                None => tokio::select! {
                    message = link.recv() => message,
                    () = outlet.closed() => return,
                },
                first => first,
            };
            match message {
                Some(message) if message.kind() == Kind::Response => break message,
                Some(message) => drop(outlet.put(&message)),
                None => break reply::cut_off().reply(request.id()),
            }
        };
        self.learn(&caller, &request, &reply).await;
        let Some(state) = bridge::parked_state(&reply) else {
            outlet.put(&reply);
            return;
        };
        let (key, (claim, claimed)) = ((caller.server, state), oneshot::channel());
        let mut parked = self.parked.lock().await;
        if parked.len() >= self.most_kept() {
            let failure = reply::busy("too many calls wait for input").maybe_delivered();
            outlet.put(&failure.reply(request.id()));
            return;
        }
        parked.insert(key.clone(), claim);
        drop(parked);
        let was_told = outlet.put(&reply);
        drop(outlet);
        if was_told
            && let Ok(Ok(retry)) = tokio::time::timeout(caller.limits.timeout, claimed).await
        {
            let _ = retry.send(link);
        }
        self.parked.lock().await.remove(&key);
    }

    async fn unpark(&self, caller: &Caller, retry: &Message) -> Option<Link> {
        let key = (caller.server.clone(), bridge::parked_state(retry)?);
        let (sender, link) = oneshot::channel();
        self.parked.lock().await.remove(&key)?.send(sender).ok()?;
        link.await.ok()
    }
}
