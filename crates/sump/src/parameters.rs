//! Lays out named things, such as tools and prompts, with their descriptions and parameters.

use std::io;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde_json::Value;
use sump_language::schema::Schema;
use sump_wire::text::one_line;

/// Longer lines are hard to read, however wide the terminal is.
const MAX_WIDTH: usize = 100;

/// One long name must not push every description to the right.
const MAX_COLUMN_WIDTH: usize = 24;

/// A schema may refer to itself, so nested parameters are shown only this deep, and this many.
const MAX_DEPTH: usize = 5;
const MAX_NESTED_ROWS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The first paragraph of each description, and no nested parameters.
    Brief,
    Full,
}

pub struct Page {
    width: usize,
    styled: bool,
    detail: Detail,
}

/// A parameter's name, its type, and what is said about it.
type Row = [String; 3];

impl Page {
    pub fn for_stdout(detail: Detail) -> Self {
        let columns = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
        Self {
            width: columns.map_or(MAX_WIDTH, usize::from).min(MAX_WIDTH),
            styled: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            detail,
        }
    }

    fn style(&self, style: Style) -> Style {
        if self.styled { style } else { Style::new() }
    }

    /// A name, with its marks in brackets and its description below it. Scripts rely on the name
    /// being alone on its line.
    pub fn heading(&self, name: &str, marks: &[&str], description: Option<&str>) -> String {
        let bold = self.style(Style::new().bold());
        let yellow = self.style(AnsiColor::Yellow.on_default());
        let mut text = format!("{bold}{}{bold:#}", one_line(name));
        if !marks.is_empty() {
            text += &format!("\n  {yellow}[{}]{yellow:#}", one_line(&marks.join(", ")));
        }
        text.push('\n');
        let description = self.shorten(description.unwrap_or_default());
        for line in description.lines().map(str::trim_end) {
            if !line.is_empty() {
                text += &format!("  {}", self.fill(line, 2));
            }
            text.push('\n');
        }
        text
    }

    /// A table of the properties of `schema`.
    pub fn parameters(&self, schema: &Value) -> String {
        let mut rows = Vec::new();
        self.add_rows(&Schema::new(schema), 0, &mut rows);
        let [names, types] = [0, 1].map(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
        });
        let cyan = self.style(AnsiColor::Cyan.on_default());
        let dim = self.style(Style::new().dimmed());
        let lay_out = |[name, kind, about]: Row| {
            let name = format!("    {cyan}{name:names$}{cyan:#}");
            match self.fill(&about, names + types + 8).as_str() {
                "" => format!("{name}  {dim}{kind}{dim:#}\n"),
                about => format!("{name}  {dim}{kind:types$}{dim:#}  {about}\n"),
            }
        };
        rows.into_iter().map(lay_out).collect()
    }

    fn add_rows(&self, object: &Schema<'_>, depth: usize, rows: &mut Vec<Row>) {
        let required = object.required();
        for name in object.names() {
            let Some(parameter) = object.property(name) else { continue };
            let need = if required.contains(&name) { ", required" } else { "" };
            let description = parameter.description().map(|text| unwrapped(&self.shorten(text)));
            rows.push([
                format!("{:indent$}{}", "", one_line(name), indent = 2 * depth),
                one_line(&format!("{parameter}{need}")).into_owned(),
                hints(&parameter, description.as_deref()),
            ]);
            if self.detail == Detail::Brief {
                continue;
            }
            let nested = if parameter.names().is_empty() { parameter.items() } else { parameter };
            if depth < MAX_DEPTH && rows.len() < MAX_NESTED_ROWS {
                self.add_rows(&nested, depth + 1, rows);
            } else if !nested.names().is_empty() {
                let more = format!("{:indent$}…", "", indent = 2 * depth + 2);
                rows.push([more, String::new(), "--json has the rest".into()]);
            }
        }
    }

    /// Descriptions are written for models, and can run to pages.
    fn shorten(&self, text: &str) -> String {
        let text = text.trim();
        if self.detail == Detail::Full {
            return text.to_owned();
        }
        let paragraph = text.lines().take_while(|line| !line.trim().is_empty());
        unwrapped(&paragraph.collect::<Vec<_>>().join(" "))
    }

    /// Breaks text that starts at the column `indent` into lines that all do.
    fn fill(&self, text: &str, indent: usize) -> String {
        let width = self.width.saturating_sub(indent).max(MAX_COLUMN_WIDTH);
        let options = textwrap::Options::new(width).break_words(false);
        textwrap::wrap(&one_line(text), options).join(&format!("\n{:indent$}", ""))
    }
}

/// A parameter's `description`, followed by its choices, its bounds, its format and its default.
pub fn hints(parameter: &Schema<'_>, description: Option<&str>) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let titled = |schema: &Schema<'_>| -> Vec<String> {
        let show = |choice| match schema.title_of(choice) {
            Some(title) if title != choice => format!("{} ({title})", plain(choice)),
            _ => plain(choice),
        };
        schema.choices().into_iter().map(show).collect()
    };
    let choices = [titled(parameter), titled(&parameter.items())].concat();
    let bounds = parameter.stated_bounds();
    let parts = [
        description.map(str::to_owned),
        (!choices.is_empty()).then(|| format!("[one of: {}]", choices.join(", "))),
        (!bounds.is_empty()).then(|| format!("[{}]", bounds.join(", "))),
        parameter.format().map(|format| format!("[format: {format}]")),
        parameter.default_value().map(|value| format!("[default: {value}]")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bounds_and_formats_are_shown() {
        let hints_of = |schema| hints(&Schema::new(&schema), None);
        assert_eq!(
            hints_of(json!({"minimum": 0, "exclusiveMaximum": 0.5})),
            "[at least 0, under 0.5]"
        );
        assert_eq!(hints_of(json!({"anyOf": [{"maximum": -1}, {"minimum": 10}]})), "");
        assert_eq!(
            hints_of(json!({"minimum": 1, "maximum": 9_007_199_254_740_991_u64})),
            "[at least 1]"
        );
        assert_eq!(hints_of(json!({"format": "date"})), "[format: date]");
    }

    #[test]
    fn a_choice_is_shown_with_its_title() {
        for schema in [
            json!({"oneOf": [{"const": "a", "title": "Attic"}, {"const": "b"}]}),
            json!({"items": {"anyOf": [{"const": "a", "title": "Attic"}, {"const": "b"}]}}),
            json!({"enum": ["a", "b"], "enumNames": ["Attic", "b"]}),
        ] {
            assert_eq!(hints(&Schema::new(&schema), None), "[one of: a (Attic), b]");
        }
    }
}
