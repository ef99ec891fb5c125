//! Edits to the text of a JSON or TOML file that leave every other byte in place.

use std::ops::Range;

use anyhow::Context;
use sump_gateway::config::document::{Document, Member, Node, Syntax, Value};

use super::entry::Launch;

const BLANK: [char; 2] = [' ', '\t'];

/// A string literal that JSON and TOML read alike.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', r"\u007f")
}

/// A key and its value, which is already a literal.
pub fn pair(syntax: Syntax, key: &str, value: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match syntax {
        Syntax::Json => format!("{}: {value}", quote(key)),
        Syntax::Toml if !key.is_empty() && key.chars().all(is_bare) => format!("{key} = {value}"),
        Syntax::Toml => format!("{} = {value}", quote(key)),
    }
}

pub fn line_end_of(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { "\r\n" } else { "\n" }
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
        match self.has_header(node) {
            true => {
                let last = node.members().last().map_or(0, |member| member.node.span.end);
                node.span.start..last.max(self.end_of_line(node.span.start))
            }
            false => node.span.clone(),
        }
    }

    pub fn raw(&self, node: &Node) -> &'a str {
        &self.text[self.region(node)]
    }

    /// False for a TOML table that exists only in dotted keys, which may lie anywhere.
    pub fn is_in_one_piece(&self, table: &Node) -> bool {
        self.text[table.span.clone()].starts_with(['{', '['])
    }

    fn has_header(&self, node: &Node) -> bool {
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

    /// Adds a key right after the command, in the same layout.
    pub fn add_member(&mut self, launch: &Launch<'_>, key: &str, value: &str) {
        let Member { key_span, node, .. } = launch.command;
        let pair = self.pair(key, value);
        if self.has_commas(launch.table) {
            // On a line of its own it would carry off the command's comment.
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
    pub fn remove_member(&mut self, launch: &Launch<'_>, member: &Member) {
        let (start, end) = (member.key_span.start, member.node.span.end);
        if self.has_header(&member.node) {
            self.replace(self.region(&member.node), "");
        } else if !self.has_commas(launch.table) {
            let before = &self.text[..self.start_of_line(start)];
            self.replace(before.strip_suffix(self.line_end).unwrap_or(before).len()..end, "");
        } else if start < launch.command.key_span.start {
            self.remove_item(start..end);
        } else {
            let ends = launch.table.members().iter().map(|other| other.node.span.end);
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
        let (inside, separator) = match self.has_header(node) {
            true => (self.end_of_line(region.start)..region.end, self.line_end),
            false => (region.start + 1..region.end - 1, ", "),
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
            let line = &self.text[self.start_of_line(region.start)..];
            let indent = &line[..line.len() - line.trim_start_matches(BLANK).len()];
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
        match before.ends_with('\n') {
            true => format!("{}{}", self.line_end, &self.text[before.len()..at]),
            false => " ".into(),
        }
    }

    fn start_of_line(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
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
