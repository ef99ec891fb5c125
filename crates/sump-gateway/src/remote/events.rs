//! Cuts a `text/event-stream` into the data of its events.

use std::time::Duration;

use bytes::Bytes;
use sump_wire::text::without_bom;

use crate::streamable::body::{Budget, Buffer, Unread};

/// Longer than any field's name, or any id that fits in a header.
const LONGEST_FIELD_BYTES: usize = 4096;

/// Where a broken stream can be resumed, and after what pause.
#[derive(Default)]
pub struct Bookmark {
    pub last_id: Option<Bytes>,
    pub retry: Option<Duration>,
}

pub struct Events<'a> {
    bookmark: &'a mut Bookmark,
    data: Buffer,
    /// The line so far, unless it has turned out to be data.
    field: Vec<u8>,
    in_data: bool,
    after_return: bool,
    /// An id counts only once its event is whole.
    id: Option<Bytes>,
    name: Vec<u8>,
    last_name: Vec<u8>,
}

impl<'a> Events<'a> {
    pub fn new(budget: &Budget, bookmark: &'a mut Bookmark) -> Self {
        Self {
            bookmark,
            data: budget.buffer(),
            field: Vec::new(),
            in_data: false,
            after_return: false,
            id: None,
            name: Vec::new(),
            last_name: Vec::new(),
        }
    }

    /// The name of the event whose data was given last. Most events have none.
    pub fn last_name(&self) -> &[u8] {
        &self.last_name
    }

    /// Takes bytes from the front of `input` until they complete an event that has data.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Bytes>, Unread> {
        while let Some((&byte, rest)) = input.split_first() {
            let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
            if self.in_data && !matches!(byte, b'\r' | b'\n') {
                let end = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
                self.data.push(&input[..end])?;
                *input = &input[end..];
                continue;
            }
            *input = rest;
            match byte {
                b'\n' if after_return => {}
                b'\r' | b'\n' => {
                    if let Some(data) = self.end_line() {
                        return Ok(Some(data));
                    }
                }
                // The lines of one event hold one JSON value, so they need nothing between them.
                b':' if without_bom(&self.field[..]) == b"data" => self.in_data = true,
                _ if self.field.len() < LONGEST_FIELD_BYTES => self.field.push(byte),
                _ => {}
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Option<Bytes> {
        self.in_data = false;
        let field = std::mem::take(&mut self.field);
        let field = without_bom(&field[..]);
        if let Some(id) = field.strip_prefix(b"id:") {
            self.id = Some(Bytes::copy_from_slice(id.trim_ascii()));
        } else if let Some(millis) = field.strip_prefix(b"retry:") {
            let millis = str::from_utf8(millis.trim_ascii()).ok()?.parse().ok()?;
            self.bookmark.retry = Some(Duration::from_millis(millis));
        } else if let Some(name) = field.strip_prefix(b"event:") {
            self.name = name.trim_ascii().to_vec();
        } else if field.is_empty() {
            self.last_name = std::mem::take(&mut self.name);
            self.bookmark.last_id = self.id.take().or(self.bookmark.last_id.take());
            let data = self.data.take();
            return Some(data.slice_ref(data.trim_ascii())).filter(|data| !data.is_empty());
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_ends_and_any_chunks_give_the_same_events() {
        let text = "\u{feff}data: 0\n\n: hi\n\nid: 1\nretry: 20\ndata:\n\n\
            event: message\ndata: [1,\ndata:2]\n\nid: 2\ndata: unfinished";
        for (end, size) in ["\n", "\r\n", "\r"].into_iter().flat_map(|end| [(end, 1), (end, 99)]) {
            let mut bookmark = Bookmark::default();
            let mut events = Events::new(&Budget::new(64, 64), &mut bookmark);
            let mut found = Vec::new();
            for mut chunk in text.replace('\n', end).as_bytes().chunks(size) {
                while let Some(data) = events.next(&mut chunk).unwrap() {
                    found.push(data);
                }
            }
            assert_eq!(found, ["0", "[1,2]"]);
            assert_eq!(bookmark.last_id.unwrap(), "1");
            assert_eq!(bookmark.retry, Some(Duration::from_millis(20)));
        }
    }

    #[test]
    fn a_byte_order_mark_hides_no_field() {
        for fields in ["id: 1\nretry: 20", "retry: 20\nid: 1"] {
            let (mut bookmark, text) = (Bookmark::default(), format!("\u{feff}{fields}\n\n"));
            Events::new(&Budget::new(8, 8), &mut bookmark).next(&mut text.as_bytes()).unwrap();
            assert_eq!(bookmark.last_id.unwrap(), "1");
            assert_eq!(bookmark.retry, Some(Duration::from_millis(20)));
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        let mut bookmark = Bookmark::default();
        let mut events = Events::new(&Budget::new(8, 8), &mut bookmark);
        let outcome = events.next(&mut &b"data:12345\ndata:67890"[..]);
        assert_eq!(outcome, Err(Unread::TooLarge { max_bytes: 8 }));
    }
}
