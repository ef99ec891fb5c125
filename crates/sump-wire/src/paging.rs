//! Follows the cursors of a list that a server sends in pages, and knows when to stop.

use std::collections::HashSet;

use crate::raw;

/// A server could hand out new cursors for ever.
pub const MAX_PAGES: usize = 10_000;

/// What to do after a page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// The list is whole.
    Done,
    /// Ask again, with these params.
    Ask(String),
    /// The list has more pages or bytes than are allowed.
    TooLong,
}

/// One reading of one list, from its first page on.
#[derive(Debug)]
pub struct Pager {
    cursors: HashSet<String>,
    /// The JSON of the previous page's first item.
    first_item: Option<String>,
    bytes_left: usize,
    strict: bool,
}

impl Pager {
    /// `max_bytes` bounds all pages together.
    pub fn new(max_bytes: usize) -> Self {
        Self { cursors: HashSet::new(), first_item: None, bytes_left: max_bytes, strict: false }
    }

    /// For a caller that would rather have an error than part of a list. It follows an empty cursor
    /// once, as the protocol says, and a list whose cursors go in a circle is too long.
    pub fn strict(max_bytes: usize) -> Self {
        Self { strict: true, ..Self::new(max_bytes) }
    }

    /// Takes the JSON of a result, whose items are in `member`. Gives the JSON of the new items,
    /// or `None` if the result holds no list.
    ///
    /// An empty or repeated cursor ends the list, since real servers mean "no more" by both. Such a
    /// server may ignore its cursor and send the same page again, whose items are then left out.
    pub fn take_page<'a>(&mut self, result: &'a str, member: &str) -> Option<(Vec<&'a str>, Next)> {
        let [items, cursor] = raw::pick(result, [member, "nextCursor"]);
        // Go writes `null` for an empty list.
        let items = if items? == "null" { Vec::new() } else { raw::items(items?)? };
        let first_item = items.first().copied();
        if first_item.is_some() && first_item == self.first_item.as_deref() {
            return Some((Vec::new(), Next::Done));
        }
        let cursor = cursor.and_then(raw::string).filter(|it| self.strict || !it.is_empty());
        let Some(cursor) = cursor else { return Some((items, Next::Done)) };
        if !self.cursors.insert(cursor.to_string()) {
            let is_circle = self.strict && !cursor.is_empty();
            return Some((items, if is_circle { Next::TooLong } else { Next::Done }));
        }
        self.first_item = first_item.map(str::to_owned);
        self.bytes_left = self.bytes_left.saturating_sub(result.len());
        if self.bytes_left == 0 || self.cursors.len() >= MAX_PAGES {
            return Some((items, Next::TooLong));
        }
        Some((items, Next::Ask(format!(r#"{{"cursor":{}}}"#, raw::quote(&cursor)))))
    }
}

#[cfg(test)]
mod tests {
    use super::{Next, Pager};

    fn check(max_bytes: usize, pages: &[&str], items: &str, end: Next) {
        let (mut pager, mut found, mut next) = (Pager::new(max_bytes), Vec::new(), None);
        for page in pages {
            assert!(matches!(next, None | Some(Next::Ask(_))), "it ended before {page}");
            let (new, after) = pager.take_page(page, "tools").unwrap();
            found.extend(new);
            next = Some(after);
        }
        assert_eq!((found.join(" ").as_str(), next), (items, Some(end)));
    }

    #[test]
    fn a_list_ends_with_no_cursor_an_empty_one_or_a_repeated_one() {
        let first = r#"{"tools":[1],"nextCursor":"a"}"#;
        check(99, &[first], "1", Next::Ask(r#"{"cursor":"a"}"#.into()));
        check(99, &[first, r#"{"tools":[2],"nextCursor":null}"#], "1 2", Next::Done);
        check(99, &[first, r#"{"tools":[2],"nextCursor":""}"#], "1 2", Next::Done);
        check(99, &[first, r#"{"tools":[2],"nextCursor":"a"}"#], "1 2", Next::Done);
        check(99, &[first, first], "1", Next::Done);
        check(99, &[r#"{"tools":null}"#], "", Next::Done);
    }

    #[test]
    fn a_list_that_never_ends_is_too_long() {
        let pages = [r#"{"tools":[1],"nextCursor":"a"}"#, r#"{"tools":[2],"nextCursor":"b"}"#];
        check(50, &pages, "1 2", Next::TooLong);
    }
}
