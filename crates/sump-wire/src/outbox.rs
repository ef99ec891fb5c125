//! Messages waiting to be written: small ones side by side for one write, large ones uncopied.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};

use crate::Message;

/// From this size on, sharing bytes is cheaper than copying them.
const SHARE_FROM_BYTES: usize = 32 * 1024;

/// What an idle connection may keep for its next message.
const SPARE_BYTES: usize = 2048;

/// Its owner bounds it, by [`len`](Self::len).
pub struct Outbox {
    sealed: VecDeque<Bytes>,
    open: BytesMut,
    /// Whether `open` may own more than the spare size.
    grew: bool,
    spare_bytes: usize,
    len: usize,
}

impl Default for Outbox {
    fn default() -> Self {
        Self::with_spare(SPARE_BYTES)
    }
}

impl Outbox {
    /// An outbox that keeps a buffer of up to this size while it is empty. That is quicker than
    /// growing a new one for each burst, but too costly for each of thousands of connections.
    pub fn with_spare(spare_bytes: usize) -> Self {
        Self { sealed: VecDeque::new(), open: BytesMut::new(), grew: false, spare_bytes, len: 0 }
    }

    /// Adds a message and its line end.
    pub fn push(&mut self, message: &Message) {
        self.push_unended(message);
        self.push_text("\n");
    }

    pub(crate) fn push_unended(&mut self, message: &Message) {
        let mut digits = itoa::Buffer::new();
        let [before, id, after] = message.pieces(&mut digits);
        self.push_piece(message, before);
        self.push_text(id);
        self.push_piece(message, after);
    }

    #[inline(always)]
    pub(crate) fn push_text(&mut self, text: &str) {
        // Growing one buffer without end would copy it again and again.
        if self.open.len() >= 2 * SHARE_FROM_BYTES {
            self.seal();
        }
        self.open.extend_from_slice(text.as_bytes());
        self.grew |= self.open.len() > self.spare_bytes;
        self.len += text.len();
    }

    fn push_piece(&mut self, message: &Message, piece: &str) {
        if piece.len() < SHARE_FROM_BYTES {
            return self.push_text(piece);
        }
        self.seal();
        self.sealed.push_back(message.share(piece));
        self.len += piece.len();
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            self.sealed.push_back(std::mem::take(&mut self.open).freeze());
        }
    }

    /// The bytes to write next. Empty only if the outbox is.
    pub fn front(&self) -> &[u8] {
        self.sealed.front().map_or(&self.open[..], |chunk| &chunk[..])
    }

    /// Lets go of the first `written` bytes of [`front`](Self::front).
    pub fn advance(&mut self, written: usize) {
        self.len -= written;
        match self.sealed.front_mut() {
            Some(chunk) if chunk.len() == written => drop(self.sealed.pop_front()),
            Some(chunk) => chunk.advance(written),
            None if self.len > 0 => self.open.advance(written),
            None if self.grew => *self = Self::with_spare(self.spare_bytes),
            None => self.open.clear(),
        }
    }

    /// The bytes not yet written.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Id;

    #[test]
    fn writes_of_any_size_give_back_the_messages_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut outbox, mut expected, mut written) = (Outbox::default(), String::new(), vec![]);
        for id in 0..300 {
            let text = "x".repeat(if id % 9 == 0 { 70_000 } else { random.usize(..3000) });
            let message = Message::result(&Id::Number(0), &format!("{text:?}")).with_id(id);
            outbox.push(&message);
            expected += &format!("{message}\n");
            while !outbox.is_empty() && (id == 299 || random.bool()) {
                let size = random.usize(1..=outbox.front().len() * 2).min(outbox.front().len());
                written.extend_from_slice(&outbox.front()[..size]);
                outbox.advance(size);
            }
            assert_eq!(written.len() + outbox.len(), expected.len());
        }
        assert!(written == expected.as_bytes());
    }
}
