//! The task of one session. It holds the session's link, and gives each message from the router to
//! one of the session's open responses.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::OptionFuture;
use sump_wire::{Id, Kind, Message, code};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::metered_link::MeteredLink;
use super::reply;
use super::response::ResponseSender;

/// Few clients end their sessions, and one whose session has ended opens another.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// A server may ask for roots before the client has opened a stream.
const MAX_BACKLOG_BYTES: usize = 64 * 1024;

/// A request of the session's client, with its response.
pub enum Delivery {
    Post(Vec<Message>, ResponseSender),
    Stream(ResponseSender),
}

pub struct SessionTask {
    link: MeteredLink,
    /// The responses to POSTs that still owe replies, numbered in the order of their arrival.
    posts: BTreeMap<u64, ResponseSender>,
    /// The live calls, by their normalized ids.
    calls: HashMap<Id, Call>,
    /// The number of the POST that each progress token came with.
    posts_by_token: HashMap<Id, u64>,
    /// The response to the latest GET.
    stream: Option<ResponseSender>,
    /// The messages that found no open response.
    backlog: Vec<Message>,
    backlog_bytes: usize,
}

struct Call {
    post: u64,
    progress_token: Option<Id>,
}

impl SessionTask {
    pub fn new(link: MeteredLink) -> Self {
        Self {
            link,
            posts: BTreeMap::new(),
            calls: HashMap::new(),
            posts_by_token: HashMap::new(),
            stream: None,
            backlog: Vec::new(),
            backlog_bytes: 0,
        }
    }

    /// Runs until the session is ended or has been idle for too long. `idle_since` is kept true.
    pub async fn run(
        mut self,
        mut deliveries: mpsc::Receiver<Delivery>,
        idle_since: watch::Sender<Option<Instant>>,
    ) {
        let mut used_at = Instant::now();
        loop {
            let is_idle = self.calls.is_empty() && self.stream.is_none();
            // The value is only ever read, so there is nobody to wake.
            idle_since.send_if_modified(|since| {
                *since = is_idle.then_some(used_at);
                false
            });
            tokio::select! {
                delivery = deliveries.recv() => {
                    let Some(delivery) = delivery else { break };
                    self.on_delivery(delivery);
                    used_at = Instant::now();
                }
                message = self.link.recv() => match message {
                    Some(message) => self.on_message(message),
                    None => break,
                },
                Some(()) = OptionFuture::from(self.stream.as_ref().map(ResponseSender::closed)) => {
                    self.stream = None;
                }
                () = sleep_until(used_at + IDLE_TIMEOUT), if is_idle => break,
            }
            if !is_idle {
                used_at = Instant::now();
            }
        }
        for id in self.calls.keys().cloned().collect::<Vec<_>>() {
            self.end_call(&id, Some(&reply::cut_off().reply(Some(&id))));
        }
    }

    fn on_delivery(&mut self, delivery: Delivery) {
        match delivery {
            Delivery::Post(messages, response) => self.on_post(messages, response),
            Delivery::Stream(response) => self.stream = Some(response),
        }
        self.backlog_bytes = 0;
        for message in std::mem::take(&mut self.backlog) {
            self.on_message(message);
        }
    }

    fn on_post(&mut self, messages: Vec<Message>, mut response: ResponseSender) {
        let post = self.posts.last_key_value().map_or(0, |(last, _)| last + 1);
        let mut cancelled = Vec::new();
        for message in messages {
            if let Some(id) = message.id().filter(|_| message.kind() == Kind::Request) {
                let id = id.clone().normalized();
                if self.calls.contains_key(&id) {
                    let problem = "a live call of this session has the same id";
                    let error = Message::error(message.id(), code::INVALID_REQUEST, problem, None);
                    response.send(&error);
                    continue;
                }
                let progress_token = message.progress_token().map(Id::normalized);
                self.posts_by_token.extend(progress_token.clone().map(|token| (token, post)));
                self.calls.insert(id, Call { post, progress_token });
            }
            cancelled.extend(message.cancels());
            self.link.send(message);
        }
        if response.owes_replies() {
            self.posts.insert(post, response);
        }
        for id in &cancelled {
            self.end_call(id, None);
        }
    }

    /// A call that was cancelled has no reply.
    fn end_call(&mut self, id: &Id, reply: Option<&Message>) {
        let Some(call) = self.calls.remove(&id.clone().normalized()) else { return };
        if let Some(token) = &call.progress_token {
            self.posts_by_token.remove(token);
        }
        let Some(response) = self.posts.get_mut(&call.post) else {
            return debug_assert!(false, "a call outlived its POST");
        };
        match reply {
            Some(reply) => drop(response.send(reply)),
            None => response.skip_reply(),
        }
        if !response.owes_replies() {
            self.posts.remove(&call.post);
        }
    }

    fn on_message(&mut self, message: Message) {
        if message.kind() == Kind::Response {
            if let Some(id) = message.id() {
                self.end_call(id, Some(&message));
            }
            return;
        }
        let fits_backlog = self.backlog_bytes + message.size() <= MAX_BACKLOG_BYTES;
        let was_taken = match self.response_for(&message) {
            Some(response) => response.send(&message),
            None if message.kind() == Kind::Notification && !stays_true(&message) => false,
            None if !fits_backlog => false,
            None => {
                self.backlog_bytes += message.size();
                self.backlog.push(message.clone());
                true
            }
        };
        if !was_taken && message.kind() == Kind::Request {
            let problem = "the client is not reading any stream";
            self.link.send(Message::error(message.id(), code::INTERNAL_ERROR, problem, None));
        }
    }

    /// What belongs to a call goes with its POST, so that it arrives before the reply.
    fn response_for(&mut self, message: &Message) -> Option<&mut ResponseSender> {
        let stream = self.stream.as_mut().filter(|stream| stream.is_streaming());
        if message.kind() == Kind::Notification
            && let Some(token) = message.progress_token()
        {
            return match self.posts_by_token.get(&token.normalized()) {
                Some(post) => self.posts.get_mut(post),
                // A task goes on after its call has been answered.
                None => stream,
            };
        }
        let post = self.posts.values_mut().rev().find(|post| post.is_streaming());
        if stays_true(message) { stream.or(post) } else { post.or(stream) }
    }
}

/// Whether a notification belongs to no call, and is still true when it comes late.
fn stays_true(notification: &Message) -> bool {
    let method = notification.method();
    method.ends_with("/list_changed") || method.ends_with("/updated")
}
