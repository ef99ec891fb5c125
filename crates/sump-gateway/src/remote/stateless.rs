//! A remote server of the stateless era.

use hyper::HeaderMap;
use sump_wire::{Id, Message, code};

use super::Relay;
use super::exchange::{LONGEST_PAUSE, Outcome, USUAL_PAUSE};
use super::mishap::Mishap;
use crate::streamable::mirror;

const MOST_PAGES: usize = 64;

impl Relay {
    pub(super) async fn stateless(&self, request: &Message) -> Result<Message, Mishap> {
        if request.method() == "subscriptions/listen" {
            return self.keep_listening(request).await;
        }
        let headers = self.mirrored(request).await;
        let reply = self.ask(request, headers.clone()).await?;
        if request.method() != "tools/call" || reply.error_code() != Some(code::HEADER_MISMATCH) {
            return Ok(reply);
        }
        // The tool wants arguments in headers, and its list came from a cache. It has not run.
        self.list_tools(request).await;
        let better = self.mirrored(request).await;
        if better == headers { Ok(reply) } else { self.ask(request, better).await }
    }

    async fn mirrored(&self, request: &Message) -> HeaderMap {
        let custom = self.annotations.lock().await.of(request);
        let all = mirror::standard(request).into_iter().chain(custom);
        all.filter_map(|(name, text)| Some((name, mirror::encode(&text?)?))).collect()
    }

    async fn ask(&self, request: &Message, headers: HeaderMap) -> Result<Message, Mishap> {
        let Outcome::Replied(reply, _) = self.post(request, headers).await? else {
            return Err(Mishap::lost("did not answer.".into()));
        };
        if request.method() == "tools/list" {
            self.annotations.lock().await.learn(&reply);
        }
        Ok(reply)
    }

    async fn list_tools(&self, call: &Message) {
        let params = format!(r#"{{"_meta":{}}}"#, call.get(&["_meta"]).unwrap_or("{}"));
        let mut list = Message::request(Id::from_text("sump-relay"), "tools/list", &params)
            .without(&["_meta"], |key| key == "progressToken");
        for _ in 0..MOST_PAGES {
            let Ok(page) = self.ask(&list, self.mirrored(&list).await).await else { return };
            match page.get(&["nextCursor"]).filter(|json| json.starts_with('"')) {
                Some(cursor) => list = list.with(&["cursor"], cursor),
                None => return,
            }
        }
    }

    /// Listening twice does no harm, so a listen outlasts the network's and the server's restarts.
    async fn keep_listening(&self, listen: &Message) -> Result<Message, Mishap> {
        let mut pause = USUAL_PAUSE;
        loop {
            let began = tokio::time::Instant::now();
            match self.ask(listen, self.mirrored(listen).await).await {
                Ok(reply) if reply.is_error() => return Ok(reply),
                Err(mishap) if mishap.status.is_some_and(|s| s.as_u16() < 429) => {
                    return Err(mishap);
                }
                Ok(_) | Err(_) => {}
            }
            if began.elapsed() > LONGEST_PAUSE {
                pause = USUAL_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
