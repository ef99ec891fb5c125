//! How recorded calls look in a terminal. All of their text is other people's, and is made inert.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use sump_core::policy::inert;
use sump_gateway::store::history::read::{INTERRUPTED, RUNNING, Record};
use sump_wire::text::cut;

pub const HOW_TO_KEEP_MORE: &str = "to keep the arguments of every call, set history = \"arguments\" \
    in sump.toml, or give wrap --history arguments";

const BOLD: Style = Style::new().bold();
const HEADER: [&str; 6] = ["ID", "TIME (UTC)", "CLIENT", "TOOL", "OUTCOME", "TOOK"];
const OUTCOME_COLUMN: usize = 4;
const MAX_CELL_BYTES: usize = 60;

/// The arguments get what is left of the terminal's width, but at least this much.
const MIN_ARGUMENT_BYTES: usize = 24;
const WIDTH_WITHOUT_TERMINAL: usize = 200;

/// A table that is written in parts. Its columns widen when a later part needs it.
pub struct Table {
    widths: [usize; HEADER.len()],
    has_header: bool,
    lacks_arguments: bool,
}

impl Table {
    pub fn new() -> Self {
        Self { widths: HEADER.map(str::len), has_header: false, lacks_arguments: false }
    }

    /// Whether the arguments of some call in it were not kept.
    pub fn lacks_arguments(&self) -> bool {
        self.lacks_arguments
    }

    pub fn write(&mut self, out: &mut impl Write, records: &[Record]) -> io::Result<()> {
        let rows: Vec<_> = records.iter().map(cells).collect();
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        if !rows.is_empty() && !std::mem::replace(&mut self.has_header, true) {
            let header = self.line(&HEADER.map(String::from), Style::new());
            writeln!(out, "{BOLD}{header}ARGUMENTS{BOLD:#}")?;
        }
        let width = terminal_size::terminal_size_of(io::stdout());
        let width = width.map_or(WIDTH_WITHOUT_TERMINAL, |(width, _)| width.0.into());
        let taken: usize = self.widths.iter().map(|width| width + 2).sum();
        let room = width.saturating_sub(taken).max(MIN_ARGUMENT_BYTES);
        for (record, row) in records.iter().zip(&rows) {
            self.lacks_arguments |= record.arguments.is_none();
            let arguments = inert(record.arguments.as_ref().map_or("-", |json| json.get()));
            writeln!(out, "{}{}", self.line(row, color(record)), cut(&arguments, room))?;
        }
        Ok(())
    }

    fn line(&self, cells: &[String], outcome: Style) -> String {
        let pad = |(column, cell): (usize, &String)| {
            let style = if column == OUTCOME_COLUMN { outcome } else { Style::new() };
            format!("{style}{cell:<0$}{style:#}  ", self.widths[column])
        };
        cells.iter().enumerate().map(pad).collect()
    }
}

pub fn write_details(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let Record { id, time, client, server, tool, outcome, .. } = record;
    let explanation = match outcome.as_str() {
        INTERRUPTED => " (sump was killed before the call ended, so it may have run)",
        _ => "",
    };
    let not_kept = format!("not kept; {HOW_TO_KEEP_MORE}");
    let fields = [
        ("call", Some(id.to_string())),
        ("time", Some(time.clone())),
        ("client", Some(client.clone())),
        ("tool", Some(format!("{server}.{tool}"))),
        ("effect", record.effect.clone()),
        ("confirmed", record.confirmed.then(|| "yes".into())),
        ("outcome", Some(format!("{outcome}{explanation}"))),
        ("took", record.duration_ms.map(took)),
        ("arguments", Some(record.arguments.as_ref().map_or(not_kept, |json| json.to_string()))),
        ("error", record.error.clone()),
        ("result", record.result.as_ref().map(|json| json.to_string())),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            writeln!(out, "{BOLD}{name:<9}{BOLD:#}  {}", inert(&value))?;
        }
    }
    Ok(())
}

fn cells(record: &Record) -> [String; HEADER.len()] {
    let seconds = record.time.split('.').next().unwrap_or_default().replace('T', " ");
    let cells = [
        record.id.to_string(),
        seconds,
        record.client.clone(),
        format!("{}.{}", record.server, record.tool),
        format!("{}{}", record.outcome, if record.confirmed { " (confirmed)" } else { "" }),
        record.duration_ms.map_or("-".into(), took),
    ];
    cells.map(|cell| cut(&inert(&cell), MAX_CELL_BYTES).into_owned())
}

fn color(record: &Record) -> Style {
    if record.has_failed() {
        AnsiColor::Red.on_default()
    } else if record.outcome == RUNNING {
        AnsiColor::Yellow.on_default()
    } else {
        Style::new()
    }
}

fn took(millis: f64) -> String {
    match millis {
        ..10.0 => format!("{millis:.2}ms"),
        ..1000.0 => format!("{millis:.0}ms"),
        ..60_000.0 => format!("{:.1}s", millis / 1000.0),
        _ => humantime::format_duration(Duration::from_secs(millis as u64 / 1000)).to_string(),
    }
}
