//! Edits to the text of a JSON or TOML file that leave every other byte in place.
//!
//! The parsers' own editors cannot give a file its old bytes back. toml_edit drops carriage returns
//! and a byte order mark, and regroups dotted keys. jsonc-parser lays a list or object out anew when
//! it gains an item, and can lose a comment when the item is removed again.

use std::ops::Range;

use anyhow::Context;
use sump_gateway::config::document::{Document, Member, Node, Syntax, Value};

const BLANK: [char; 2] = [' ', '\t'];

/// A string literal that JSON and TOML read alike.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', r"\u007f")
}

/// A key as it must be written.
fn key_literal(syntax: Syntax, key: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if syntax == Syntax::Toml && !key.is_empty() && key.chars().all(is_bare) {
        key.into()
    } else {
        quote(key)
    }
}

/// A key and its value, which is already a literal.
pub fn pair(syntax: Syntax, key: &str, value: &str) -> String {
    let key = key_literal(syntax, key);
    match syntax {
        Syntax::Json => format!("{key}: {value}"),
        Syntax::Toml => format!("{key} = {value}"),
    }
}

pub fn line_end_of(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { "\r\n" } else { "\n" }
}

fn without_line_end(text: &str) -> &str {
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}

/// Collects replacements, all in terms of the unchanged document.
pub struct Editor<'a> {
    pub document: &'a Document,
    text: &'a str,
    line_end: &'static str,
    splices: Vec<(Range<usize>, String)>,
}

impl<'a> Editor<'a> {
    pub fn new(document: &'a Document) -> Self {
        let text = &document.text;
        Self { document, text, line_end: line_end_of(text), splices: vec![] }
    }

    /// The edited file, which is parsed again so that a broken one is never saved.
    pub fn finish(mut self) -> anyhow::Result<Document> {
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        let mut edited = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (range, new) in &self.splices {
            edited += &self.text[copied..range.start.max(copied)];
            edited += new;
            copied = range.end.max(copied);
        }
        edited += &self.text[copied..];
        Document::parse(&self.document.path, edited)
            .context("an edit would break this file, so nothing was changed")
    }

    pub fn replace(&mut self, range: Range<usize>, new: impl Into<String>) {
        self.splices.push((range, new.into()));
    }

    pub fn pair(&self, key: &str, value: &str) -> String {
        pair(self.document.syntax, key, value)
    }

    /// The text of a value. For a TOML table with a header, that is the header and its keys.
    pub fn region(&self, node: &Node) -> Range<usize> {
        if self.has_header(node) {
            node.span.start..self.end_of_own_keys(node).max(self.end_of_line(node.span.start))
        } else {
            node.span.clone()
        }
    }

    /// The end of the last value that stands directly under a TOML table's header.
    pub fn end_of_own_keys(&self, table: &Node) -> usize {
        let values = table.members().iter().map(|member| &member.node);
        let own = values.filter(|value| !self.has_header(value));
        // A table that is only part of a dotted key, or of a header further down, has no end itself.
        let is_only_a_name = matches!(table.value, Value::Table(_)) && !self.is_in_one_piece(table);
        let end = if is_only_a_name { 0 } else { table.span.end };
        own.map(|value| self.end_of_own_keys(value)).fold(end, usize::max)
    }

    pub fn key(&self, key: &str) -> String {
        key_literal(self.document.syntax, key)
    }

    pub fn raw_key(&self, member: &Member) -> &'a str {
        &self.text[member.key_span.clone()]
    }

    /// Gives a member another key and value, which are both literals.
    pub fn replace_member(&mut self, member: &Member, key: &str, value: &str) {
        self.replace(member.key_span.clone(), key);
        self.replace(self.region(&member.node), value);
    }

    /// Adds whole lines below the line that holds the byte `at`.
    pub fn add_lines_after(&mut self, at: usize, lines: &[String]) {
        let at = self.end_of_line(at);
        let lines: String = lines.iter().flat_map(|line| [self.line_end, line]).collect();
        self.replace(at..at, lines);
    }

    /// Removes any member of `table`, with its comma or its lines. Comments on other lines stay.
    pub fn remove_entry(&mut self, table: &Node, member: &Member) -> anyhow::Result<()> {
        if !self.has_commas(table) {
            self.remove_lines(member);
            return Ok(());
        }
        if !self.is_one_value(member) {
            let problem =
                format!("{} is spread over dotted keys in braces; remove it yourself", member.key);
            return Err(self.document.error(member.key_span.start, problem).into());
        }
        let (start, end) = (member.key_span.start, member.node.span.end);
        let ends = table.members().iter().map(|other| other.node.span.end);
        let previous = ends.filter(|end| *end <= start).max();
        // The space before it goes too, unless its line end is what ends a comment.
        let before = self.text[..start].trim_end().len();
        let gap = &self.text[previous.unwrap_or(table.span.start).min(before)..before];
        self.replace(if gap.contains("//") { start } else { before }..end, "");
        if let Some(comma) = self.comma_after(end).or_else(|| self.comma_after(previous?)) {
            self.replace(comma..comma + 1, "");
        }
        Ok(())
    }

    /// Puts a member at the front of a JSON table, in the table's layout. Gives the inserted text.
    pub fn insert_first(&mut self, table: &Node, lines: &[String]) -> String {
        let Some(inside) = self.text.get(table.span.start + 1..table.span.end.saturating_sub(1))
        else {
            // The file is blank, or holds only comments.
            let lines = lines.join(&format!("{}  ", self.line_end));
            let whole = format!("{0}{{{0}  {lines}{0}}}{0}", self.line_end);
            self.replace(self.text.len()..self.text.len(), &whole);
            return whole;
        };
        let outer = format!("{}{}", self.line_end, self.indent_at(table.span.start));
        let (gap, end) = match table.members().first() {
            Some(first) => (self.gap_before(first.key_span.start), ","),
            None if inside.contains('\n') => (format!("{outer}  "), ""),
            None => (format!("{outer}  "), &*outer),
        };
        let inserted = format!("{gap}{}{end}", lines.join(&gap));
        self.replace(table.span.start + 1..table.span.start + 1, &inserted);
        inserted
    }

    /// False for a TOML table that is only the front of dotted keys or of other tables' headers.
    fn is_one_value(&self, member: &Member) -> bool {
        !matches!(member.node.value, Value::Table(_)) || self.is_in_one_piece(&member.node)
    }

    /// Removes a TOML key or table from a table without braces, wherever its parts stand.
    pub fn remove_lines(&mut self, member: &Member) {
        let node = &member.node;
        let has_header = self.has_header(node);
        if has_header || !self.is_one_value(member) {
            node.members().iter().for_each(|inner| self.remove_lines(inner));
        }
        if !self.is_one_value(member) {
            return;
        }
        let (first, last) = if has_header {
            (node.span.start, node.span.start)
        } else {
            (member.key_span.start, node.span.end)
        };
        let mut before = &self.text[..self.start_of_line(first)];
        // The line end before it goes, and with a table also the blank line that sets it apart.
        before = without_line_end(before);
        if has_header {
            before = without_line_end(before);
        }
        self.replace(before.len()..self.end_of_line(last), "");
    }

    pub fn raw(&self, node: &Node) -> &'a str {
        &self.text[self.region(node)]
    }

    /// False for a TOML table that exists only in dotted keys, which may lie anywhere.
    pub fn is_in_one_piece(&self, table: &Node) -> bool {
        self.text[table.span.clone()].starts_with(['{', '['])
    }

    /// Whether this is a TOML table that starts with `[name]`.
    pub fn has_header(&self, node: &Node) -> bool {
        matches!(node.value, Value::Table(_)) && self.text[node.span.clone()].starts_with('[')
    }

    /// Puts `items` at the front of a list, a line each if that is how the list is laid out.
    pub fn prepend(&mut self, list: &Node, items: &[String]) {
        let (at, new) = match list.list().and_then(<[Node]>::first) {
            Some(first) => {
                let between = format!(",{}", self.gap_before(first.span.start));
                (first.span.start, items.join(&between) + &between)
            }
            None => (list.span.start + 1, items.join(", ")),
        };
        self.replace(at..at, new);
    }

    /// The inverse of [`Self::prepend`], for one item. Comments around it stay.
    pub fn remove_item(&mut self, item: Range<usize>) {
        if let Some(comma) = self.comma_after(item.end) {
            let next = self.text.len() - self.text[comma + 1..].trim_start().len();
            self.replace(comma..next, "");
        }
        self.replace(item, "");
    }

    /// Adds a key to `table` right after its member `anchor`, in the same layout.
    pub fn add_member(&mut self, table: &Node, anchor: &Member, key: &str, value: &str) {
        let Member { key_span, node, .. } = anchor;
        let pair = self.pair(key, value);
        if self.has_commas(table) {
            // On a line of its own it would carry off the anchor's comment.
            let after = self.text[node.span.end..].trim_start_matches([' ', '\t', ',']);
            let gap =
                if after.starts_with('/') { " ".into() } else { self.gap_before(key_span.start) };
            self.replace(node.span.end..node.span.end, format!(",{gap}{pair}"));
        } else {
            // The indent, and the front of a dotted key.
            let lead = &self.text[self.start_of_line(key_span.start)..key_span.start];
            let at = self.end_of_line(node.span.end);
            self.replace(at..at, format!("{}{lead}{pair}", self.line_end));
        }
    }

    /// The inverse of [`Self::add_member`], wherever the key has been moved since.
    pub fn remove_member(&mut self, table: &Node, anchor: &Member, member: &Member) {
        let (start, end) = (member.key_span.start, member.node.span.end);
        if self.has_header(&member.node) {
            self.replace(self.region(&member.node), "");
        } else if !self.has_commas(table) {
            let before = &self.text[..self.start_of_line(start)];
            self.replace(before.strip_suffix(self.line_end).unwrap_or(before).len()..end, "");
        } else if start < anchor.key_span.start {
            self.remove_item(start..end);
        } else {
            let ends = table.members().iter().map(|other| other.node.span.end);
            let comma =
                ends.filter(|end| *end <= start).max().and_then(|end| self.comma_after(end));
            match comma {
                Some(comma) if self.text[comma + 1..start].trim().is_empty() => {
                    self.replace(comma..end, "");
                }
                _ => {
                    self.splices.extend(comma.map(|comma| (comma..comma + 1, String::new())));
                    self.replace(start..end, "");
                }
            }
        }
    }

    /// The text of a list or table with `items` in place of its own, and its comments kept.
    pub fn refilled(&self, node: &Node, items: &[String]) -> String {
        let region = self.region(node);
        let (inside, separator) = if self.has_header(node) {
            (self.end_of_line(region.start)..region.end, self.line_end)
        } else {
            (region.start + 1..region.end - 1, ", ")
        };
        let members = node.members().iter().map(|m| m.key_span.start..m.node.span.end);
        let own = node.list().into_iter().flatten().map(|item| item.span.clone()).chain(members);
        let mut comments = Vec::new();
        let mut from = inside.start;
        for item in own.chain(std::iter::once(inside.end..inside.end)) {
            let gaps = match self.comma_after(from).filter(|comma| *comma < item.start) {
                Some(comma) => [from..comma, comma + 1..item.start],
                None => [from..item.start, 0..0],
            };
            let gaps = gaps.into_iter().filter_map(|gap| self.text.get(gap)).map(str::trim);
            comments.extend(gaps.filter(|gap| !gap.is_empty()));
            from = item.end;
        }
        let (open, close) =
            (&self.text[region.start..inside.start], &self.text[inside.end..region.end]);
        if self.has_header(node) {
            let lines = [open].into_iter().chain(comments).chain(items.iter().map(String::as_str));
            return lines.collect::<Vec<_>>().join(separator);
        }
        let mut new = format!("{open}{}", items.join(separator));
        if !comments.is_empty() {
            let indent = self.indent_at(region.start);
            new.extend(
                comments.iter().map(|comment| format!("{}{indent}  {comment}", self.line_end)),
            );
            new.extend([self.line_end, indent]);
        }
        new + close
    }

    fn has_commas(&self, table: &Node) -> bool {
        self.text[table.span.clone()].starts_with('{')
    }

    /// What sets apart the item at `at`: its line end and indent, or else a space.
    fn gap_before(&self, at: usize) -> String {
        let before = self.text[..at].trim_end_matches(BLANK);
        if before.ends_with('\n') {
            format!("{}{}", self.line_end, &self.text[before.len()..at])
        } else {
            " ".into()
        }
    }

    fn indent_at(&self, at: usize) -> &'a str {
        let line = &self.text[self.start_of_line(at)..];
        &line[..line.len() - line.trim_start_matches(BLANK).len()]
    }

    fn start_of_line(&self, at: usize) -> usize {
        let first = self.text.len() - sump_wire::text::without_bom(self.text).len();
        self.text[..at].rfind('\n').map_or(first.min(at), |end| end + 1)
    }

    fn end_of_line(&self, at: usize) -> usize {
        self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |length| at + length)
    }

    /// The comma that follows the value ending at `at`, past any comments.
    fn comma_after(&self, at: usize) -> Option<usize> {
        let mut rest = self.text[at..].trim_start();
        while rest.starts_with(['/', '#']) {
            rest = match rest.strip_prefix("/*") {
                Some(comment) => comment.split_once("*/")?.1.trim_start(),
                None => rest.split_once('\n')?.1.trim_start(),
            };
        }
        rest.starts_with(',').then_some(self.text.len() - rest.len())
    }
}
