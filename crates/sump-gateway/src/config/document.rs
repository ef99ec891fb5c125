//! A TOML or JSON file as one tree whose nodes know their place in the text.
//!
//! Errors take their line from the places, and `adopt` edits at them, which leaves every other
//! byte as it was.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml_parser::lexer::TokenKind;

use super::error::ConfigError;

/// Claude Code keeps its history in the same file as its servers.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// How deep TOML's dotted keys, lists and inline tables may nest together.
const MAX_TOML_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    /// With comments and trailing commas.
    Json,
}

pub struct Document {
    pub path: PathBuf,
    pub text: String,
    pub syntax: Syntax,
    /// Always a table.
    pub root: Node,
    /// Where each line ends, so that finding many lines does not read the text many times.
    line_ends: OnceLock<Vec<usize>>,
}

#[derive(Clone)]
pub struct Node {
    /// Empty for a TOML table that has neither header nor braces.
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    /// A number, or a TOML date.
    Number(String),
    Text(String),
    List(Vec<Node>),
    Table(Vec<Member>),
}

#[derive(Clone)]
pub struct Member {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

impl Node {
    /// Empty unless this is a table.
    pub fn members(&self) -> &[Member] {
        match &self.value {
            Value::Table(members) => members,
            _ => &[],
        }
    }

    /// Of a key that JSON repeats, the last: that is the one that clients use.
    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().rfind(|member| member.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.node)
    }

    /// Where its last value ends. In TOML that may be far below its span, in a nested table.
    pub fn end(&self) -> usize {
        self.members().iter().map(|member| member.node.end()).fold(self.span.end, usize::max)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Text, or a number or boolean as a process would get it.
    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(yes) => Some(if *yes { "true" } else { "false" }),
            _ => None,
        }
    }

    pub fn flag(&self) -> Option<bool> {
        match self.value {
            Value::Bool(yes) => Some(yes),
            _ => None,
        }
    }

    pub fn list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(path, read_text(path)?)
    }

    /// `path` names the text in errors, and its extension tells the syntax.
    pub fn parse(path: &Path, text: String) -> Result<Self, ConfigError> {
        let body = sump_wire::text::without_bom(text.as_str());
        let start = text.len() - body.len();
        let syntax = match path.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => Syntax::Toml,
            Some("json" | "jsonc") => Syntax::Json,
            _ if body.trim_start().starts_with(['{', '/']) => Syntax::Json,
            _ => Syntax::Toml,
        };
        let root = match syntax {
            Syntax::Toml => parse_toml(body, start),
            Syntax::Json => parse_json(body, start),
        };
        match root {
            Ok(root) => {
                Ok(Self { path: path.into(), text, syntax, root, line_ends: OnceLock::new() })
            }
            Err((at, problem)) => {
                let line = line_at(body.as_bytes(), at);
                let problem = problem + &leftover(body, line).unwrap_or_default();
                Err(ConfigError::new(path, Some(line), problem))
            }
        }
    }

    /// A problem at a byte of the text.
    pub fn error(&self, at: usize, problem: impl ToString) -> ConfigError {
        ConfigError::new(&self.path, Some(self.line_of(at)), problem)
    }

    /// `FILE:LINE` of a byte of the text.
    pub fn place(&self, at: usize) -> String {
        format!("{}:{}", self.path.display(), self.line_of(at))
    }

    fn line_of(&self, at: usize) -> usize {
        let find_ends = || memchr::memchr_iter(b'\n', self.text.as_bytes()).collect();
        1 + self.line_ends.get_or_init(find_ends).partition_point(|end| *end < at)
    }
}

/// Reads a regular file of bounded size as UTF-8.
pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    let unreadable = |error: io::Error| ConfigError {
        missing: error.kind() == io::ErrorKind::NotFound,
        ..ConfigError::new(path, None, format!("cannot be read: {error}"))
    };
    // Opening a FIFO would wait for its writer.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(ConfigError::new(path, None, "is not a regular file"));
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path).map_err(unreadable)?.take(MAX_FILE_BYTES + 1);
    if io::copy(&mut file, &mut bytes).map_err(unreadable)? > MAX_FILE_BYTES {
        let problem = format!("is larger than {} MiB, the most sump reads", MAX_FILE_BYTES >> 20);
        return Err(ConfigError::new(path, None, problem));
    }
    let not_text = |bytes: &[u8], at, cause| {
        ConfigError::new(path, Some(line_at(bytes, at)), format!("{cause}; save it as UTF-8 text"))
    };
    let text = String::from_utf8(bytes).map_err(|error| {
        not_text(error.as_bytes(), error.utf8_error().valid_up_to(), "is not UTF-8")
    })?;
    match text.find('\0') {
        Some(at) => Err(not_text(text.as_bytes(), at, "holds a NUL byte")),
        None => Ok(text),
    }
}

fn line_at(text: &[u8], at: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..at.min(text.len())]).count()
}

/// Names what a paste from a web page or a word processor leaves behind, and parsers do not.
fn leftover(text: &str, line: usize) -> Option<String> {
    const LEFTOVERS: [(&[&str], &str); 7] = [
        (&["```"], "a Markdown code fence"),
        (&["“", "”", "‘", "’"], "a curly quote"),
        (&["\u{a0}", "\u{202f}"], "a no-break space"),
        (&["\u{200b}", "\u{feff}"], "a zero-width space"),
        (&["\r"], "a carriage return without a line feed"),
        (&["\u{1b}"], "a terminal's colour code"),
        (&["NaN", "Infinity"], "NaN or Infinity"),
    ];
    let line = text.split('\n').nth(line - 1)?.trim_end_matches('\r');
    let (_, name) = LEFTOVERS.iter().find(|(marks, _)| marks.iter().any(|m| line.contains(m)))?;
    Some(format!(" (the line holds {name})"))
}

fn parse_json(text: &str, start: usize) -> Result<Node, (usize, String)> {
    // A missing comma or quote is a slip to point out, not a dialect that a client reads.
    let options = jsonc_parser::ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options)
        .map_err(|error| (error.range().start, format!("not valid JSON: {}", error.kind())))?;
    match parsed.value {
        None => Ok(Node { span: 0..0, value: Value::Table(vec![]) }),
        Some(root @ ast::Value::Object(_)) => Ok(json_node(root, start)),
        Some(root) => Err((root.start(), "the file must hold one JSON object".into())),
    }
}

fn json_node(json: ast::Value<'_>, start: usize) -> Node {
    let span = start + json.start()..start + json.end();
    let member = |property: ast::ObjectProp<'_>| Member {
        key_span: start + property.name.start()..start + property.name.end(),
        key: property.name.into_string(),
        node: json_node(property.value, start),
    };
    let value = match json {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
        ast::Value::NumberLit(number) => Value::Number(number.value.into()),
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::Array(list) => {
            Value::List(list.elements.into_iter().map(|item| json_node(item, start)).collect())
        }
        ast::Value::Object(table) => {
            Value::Table(table.properties.into_iter().map(member).collect())
        }
    };
    Node { span, value }
}

fn parse_toml(text: &str, start: usize) -> Result<Node, (usize, String)> {
    if let Some(at) = too_deep_at(text) {
        return Err((at, format!("nests more than {MAX_TOML_DEPTH} levels deep")));
    }
    let parsed = toml_edit::Document::parse(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        (at, format!("not valid TOML: {}", error.message().trim_end().replace('\n', "; ")))
    })?;
    Ok(Toml { text, start }.item(parsed.as_item()))
}

/// Where TOML first nests too deep. toml_edit bounds dotted keys and brackets each by itself, but
/// together they make a tree that overflows the stack even when it is only dropped.
fn too_deep_at(text: &str) -> Option<usize> {
    let mut depth = 0;
    // The depth just inside each bracket that is still open.
    let mut brackets = Vec::new();
    for token in toml_parser::Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                depth += 1;
                brackets.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                brackets.pop();
            }
            TokenKind::Comma => depth = brackets.last().copied().unwrap_or(0),
            TokenKind::Newline if brackets.is_empty() => depth = 0,
            _ => {}
        }
        if depth > MAX_TOML_DEPTH {
            return Some(token.span().start());
        }
    }
    None
}

struct Toml<'a> {
    text: &'a str,
    start: usize,
}

impl Toml<'_> {
    fn place(&self, span: Option<Range<usize>>) -> Range<usize> {
        span.map_or(0..0, |span| self.start + span.start..self.start + span.end)
    }

    fn item(&self, item: &toml_edit::Item) -> Node {
        let span = self.place(item.span());
        let value = match item {
            toml_edit::Item::None => Value::Null,
            toml_edit::Item::Value(value) => return self.value(value),
            toml_edit::Item::Table(table) => self.table(table),
            toml_edit::Item::ArrayOfTables(tables) => {
                let node = |table| Node { span: span.clone(), value: self.table(table) };
                Value::List(tables.iter().map(|table| node(table)).collect())
            }
        };
        Node { span, value }
    }

    fn table(&self, table: &dyn toml_edit::TableLike) -> Value {
        let member = |(key, item): (&str, _)| Member {
            key: key.into(),
            key_span: self.place(table.key(key).and_then(toml_edit::Key::span)),
            node: self.item(item),
        };
        Value::Table(table.iter().map(member).collect())
    }

    fn value(&self, toml: &toml_edit::Value) -> Node {
        let value = match toml {
            toml_edit::Value::String(text) => Value::Text(text.value().clone()),
            toml_edit::Value::Boolean(flag) => Value::Bool(*flag.value()),
            toml_edit::Value::Integer(number) => Value::Number(number.value().to_string()),
            // As written, or the version 3.10 would turn into 3.1.
            toml_edit::Value::Float(_) | toml_edit::Value::Datetime(_) => {
                Value::Number(self.text[toml.span().unwrap_or_default()].into())
            }
            toml_edit::Value::Array(list) => {
                Value::List(list.iter().map(|item| self.value(item)).collect())
            }
            toml_edit::Value::InlineTable(table) => self.table(table),
        };
        Node { span: self.place(toml.span()), value }
    }
}
