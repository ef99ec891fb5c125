//! The rows as text for a terminal, and as JUnit XML.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use sump_wire::text::one_line;

use super::{Row, Verdict};

const VERDICTS: [Verdict; 4] = [Verdict::Pass, Verdict::Fail, Verdict::Advice, Verdict::NotTested];

fn look(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Pass => ("pass", AnsiColor::Green.on_default()),
        Verdict::Fail => ("FAIL", AnsiColor::Red.on_default().bold()),
        Verdict::Advice => ("advice", AnsiColor::Yellow.on_default()),
        Verdict::NotTested => ("not tested", Style::new().dimmed()),
    }
}

pub fn count(rows: &[Row], verdict: Verdict) -> usize {
    rows.iter().filter(|row| row.verdict == verdict).count()
}

/// What follows a row's detail, each line with its label.
fn notes(row: &Row) -> impl Iterator<Item = String> {
    let output = row.output.iter().map(|line| ("output:", line.as_str()));
    let findings = row.findings.iter().map(|finding| ("doctor:", finding.as_str()));
    let explanation = row
        .explanation
        .iter()
        .flat_map(|explanation| [("why:", explanation.why), ("fix:", explanation.fix)]);
    let notes = output.chain(findings).chain(explanation);
    notes.map(|(label, text)| format!("{label:<8}{}", one_line(text)))
}

pub fn text(mut out: impl Write, rows: &[Row]) -> io::Result<()> {
    let width = rows.iter().map(|row| row.name.len()).max().unwrap_or(0);
    for row in rows {
        let ((word, style), detail) = (look(row.verdict), one_line(&row.detail));
        writeln!(out, "{style}{word:<10}{style:#}  {:<width$}  {detail}", row.name)?;
        notes(row).try_for_each(|note| writeln!(out, "{:14}{note}", ""))?;
    }
    let counts = VERDICTS.map(|verdict| count(rows, verdict));
    let words = ["passed", "failed", "with advice", "not tested"];
    let totals = counts.iter().zip(words).filter(|(count, _)| **count > 0);
    let totals: Vec<_> = totals.map(|(count, word)| format!("{count} {word}")).collect();
    writeln!(out, "\n{}", totals.join(", "))
}

pub fn junit(mut out: impl Write, suite: &str, rows: &[Row]) -> io::Result<()> {
    let (tests, failures) = (rows.len(), count(rows, Verdict::Fail));
    let skipped = count(rows, Verdict::NotTested);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let totals = format!(r#"tests="{tests}" failures="{failures}" skipped="{skipped}""#);
    writeln!(out, r#"<testsuite name="{suite}" {totals} errors="0">"#)?;
    for row in rows {
        let (name, seconds, detail) = (&row.name, row.took.as_secs_f64(), xml(&row.detail));
        let notes = notes(row).map(|note| xml(&note) + "\n").collect::<String>();
        let body = match row.verdict {
            Verdict::Fail => format!(r#"<failure message="{detail}">{notes}</failure>"#),
            Verdict::NotTested => format!(r#"<skipped message="{detail}">{notes}</skipped>"#),
            Verdict::Pass | Verdict::Advice => {
                format!("<system-out>{}: {detail}\n{notes}</system-out>", look(row.verdict).0)
            }
        };
        let case = format!(r#"classname="{suite}" name="{name}" time="{seconds:.3}""#);
        writeln!(out, "  <testcase {case}>{body}</testcase>")?;
    }
    writeln!(out, "</testsuite>")
}

/// XML has no way to write control characters, nor U+FFFE and U+FFFF.
fn xml(text: &str) -> String {
    let text = one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
