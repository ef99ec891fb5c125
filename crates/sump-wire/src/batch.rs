//! Revision 2025-03-26 allows several messages on a line. Servers drop such lines without a word,
//! so they are split, and the replies are grouped again.

use std::collections::{BTreeMap, HashMap};

use crate::{Id, Invalid, Kind, Message, Outbox, code, raw};

/// More than any client sends, and few enough that a line cannot cost many times its size.
const MOST_MESSAGES: usize = 1024;

/// The messages of a batch. `None` if the line is no batch.
pub fn split(line: &[u8]) -> Option<Vec<Result<Message, Invalid>>> {
    line.trim_ascii_start().starts_with(b"[").then_some(())?;
    // These have no size, so counting needs no memory.
    let count = serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(line).ok()?.len();
    if !(1..=MOST_MESSAGES).contains(&count) {
        let problem = format!("a batch must hold 1 to {MOST_MESSAGES} messages");
        return Some(vec![Err(Invalid::new(code::INVALID_REQUEST, problem, None))]);
    }
    let items = raw::items(std::str::from_utf8(line).ok()?)?;
    Some(items.into_iter().map(Message::parse).collect())
}

/// The batches of one client that still wait for replies.
#[derive(Default)]
pub struct Batches {
    open: BTreeMap<u64, Batch>,
    batch_of: HashMap<Id, u64>,
    held: usize,
}

#[derive(Default)]
struct Batch {
    missing: usize,
    replies: Vec<Message>,
}

impl Batches {
    /// Notes that the replies to these requests belong on one line.
    pub fn open<'a>(&mut self, messages: impl IntoIterator<Item = &'a Message>) {
        let number = self.open.last_key_value().map_or(0, |(last, _)| last + 1);
        let requests = messages.into_iter().filter(|message| message.kind() == Kind::Request);
        for id in requests.filter_map(Message::id) {
            if !self.batch_of.contains_key(id) {
                self.batch_of.insert(id.clone(), number);
                self.open.entry(number).or_default().missing += 1;
            }
        }
    }

    /// Writes a message to the client, or holds it until its batch is whole.
    pub fn write(&mut self, message: &Message, outbox: &mut Outbox) {
        match message.id() {
            Some(id) if message.kind() == Kind::Response && self.batch_of.contains_key(id) => {
                self.settle(id, Some(message), outbox);
            }
            _ => outbox.push(message),
        }
    }

    /// Stops waiting for the reply to a request that was cancelled.
    pub fn cancel(&mut self, id: &Id, outbox: &mut Outbox) {
        self.settle(id, None, outbox);
    }

    /// Writes what is held of every batch, for when that has become too much.
    pub fn release(&mut self, outbox: &mut Outbox) {
        self.open.values_mut().for_each(|batch| batch.write(&mut self.held, outbox));
    }

    /// The bytes of the replies that are held back.
    pub fn held(&self) -> usize {
        self.held
    }

    fn settle(&mut self, id: &Id, reply: Option<&Message>, outbox: &mut Outbox) {
        let Some(number) = self.batch_of.remove(id) else { return };
        let Some(batch) = self.open.get_mut(&number) else { return };
        self.held += reply.map_or(0, Message::size);
        batch.replies.extend(reply.cloned());
        batch.missing -= 1;
        if batch.missing == 0 {
            batch.write(&mut self.held, outbox);
            self.open.remove(&number);
        }
    }
}

impl Batch {
    fn write(&mut self, held: &mut usize, outbox: &mut Outbox) {
        let count = self.replies.len();
        for (index, reply) in self.replies.drain(..).enumerate() {
            *held -= reply.size();
            outbox.push_text(if index == 0 { "[" } else { "," });
            outbox.push_unended(&reply);
            outbox.push_text(if index + 1 == count { "]\n" } else { "" });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_come_back_on_one_line_without_the_cancelled() {
        let line =
            r#"[{"id":1,"method":"a"},{"method":"b"},{"id":2,"method":"c"},{"id":3,"method":"d"}]"#;
        let messages: Vec<Message> =
            split(line.as_bytes()).unwrap().into_iter().flatten().collect();
        let (mut batches, mut outbox) = (Batches::default(), Outbox::default());
        batches.open(&messages);
        for id in [3, 9, 1] {
            batches.write(&Message::result(&id.into(), "0"), &mut outbox);
        }
        batches.cancel(&2.into(), &mut outbox);
        let reply = |id| format!(r#"{{"jsonrpc":"2.0","id":{id},"result":0}}"#);
        let expected = format!("{}\n[{},{}]\n", reply(9), reply(3), reply(1));
        assert_eq!((outbox.front(), batches.held()), (expected.as_bytes(), 0));
    }
}
