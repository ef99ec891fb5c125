//! A report as text: the cause, the cycle, the damage, then the fix. `{:#}` adds colour.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use sump_wire::text::one_line;

use crate::names::{count, megabytes, time};
use crate::report::{Finding, Kind, Report, Severity};

const WIDTH: usize = 96;

fn styled(f: &Formatter, style: Style) -> Style {
    if f.alternate() { style } else { Style::new() }
}

fn heading(f: &mut Formatter, text: &str) -> fmt::Result {
    let bold = styled(f, Style::new().bold());
    writeln!(f, "\n{bold}{text}{bold:#}")
}

/// Writes `text` after `lead`, folded to the width.
fn paragraph(f: &mut Formatter, lead: &str, text: &str) -> fmt::Result {
    let indent = lead.chars().count();
    let mut column = indent;
    f.write_str(lead)?;
    let mut in_code = false;
    let breaks = |c| {
        in_code ^= c == '`';
        c == ' ' && !in_code
    };
    for word in one_line(text).split(breaks) {
        let length = word.chars().count();
        if column > indent {
            let fits = column + 1 + length <= WIDTH;
            if fits { f.write_str(" ") } else { write!(f, "\n{:indent$}", "") }?;
            column = if fits { column + 1 } else { indent };
        }
        f.write_str(word)?;
        column += length;
    }
    writeln!(f)
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (severity, colour) = match self.severity {
            Severity::Frozen => ("FROZEN", AnsiColor::Red),
            Severity::Warning => ("WARNING", AnsiColor::Yellow),
            Severity::Note => ("note", AnsiColor::Blue),
        };
        let title = match self.kind {
            Kind::Stopped => "Cause: a stopped process",
            Kind::UnreadPipe if self.severity == Severity::Frozen => "Cause: an unread pipe",
            Kind::UnreadPipe => "An unread pipe",
            Kind::Deadlock => "Deadlock",
            Kind::ThreadPileup => "Damage: threads pile up",
            Kind::FdExhaustion => "Damage: no descriptors left",
            Kind::ListenOverflow => "Damage: the listen queue is full",
            Kind::Orphan => "An orphan",
            Kind::Duplicate => "Duplicates",
        };
        let (mark, bold) = (styled(f, colour.on_default().bold()), styled(f, Style::new().bold()));
        writeln!(f, "{mark}{severity}{mark:#}  {bold}{title}{bold:#}")?;
        paragraph(f, "  ", &self.summary)?;
        for (step, (who, waits)) in self.cycle.iter().enumerate() {
            writeln!(f, "{}{who}", if step == 0 { "\n    ┌─► " } else { "    │   " })?;
            writeln!(f, "    │     │ {waits}")?;
            writeln!(
                f,
                "    {}",
                if step + 1 == self.cycle.len() {
                    "└─────┘\n"
                } else {
                    "│     ▼"
                }
            )?;
        }
        let dim = styled(f, Style::new().dimmed());
        // A note's evidence is in `--json`; here it would bury the rest.
        for evidence in self.evidence.iter().filter(|_| self.severity != Severity::Note) {
            paragraph(f, "  - ", &evidence.claim)?;
            writeln!(f, "      {dim}$ {}{dim:#}", evidence.command)?;
        }
        Ok(())
    }
}

impl Report {
    fn verdict(&self) -> String {
        let processes = if self.examined == 1 { "process" } else { "processes" };
        let looked =
            format!("{} {processes} for {}", count(self.examined as u64), time(self.watched_ms));
        match (self.has_problems(), self.blind) {
            (true, _) => format!("Watched {looked}."),
            (false, true) => format!("Watched {looked}, but could see too little to tell."),
            (false, false) if self.unseen.is_empty() => {
                format!("Watched {looked}: no freeze found.")
            }
            (false, false) => format!("Watched {looked}: no freeze in what could be seen."),
        }
    }

    fn server_table(&self, f: &mut Formatter) -> fmt::Result {
        heading(f, "MCP servers")?;
        let width = self
            .servers
            .iter()
            .map(|server| server.name.chars().count())
            .fold(4, usize::max)
            .min(48);
        writeln!(f, "  {:>7}  {:width$}  {:>9}  STDERR", "PID", "NAME", "MEMORY")?;
        self.servers.iter().try_for_each(|server| {
            let memory = megabytes(server.resident_bytes);
            writeln!(
                f,
                "  {:>7}  {:width$}  {memory:>9}  {}",
                server.pid, server.name, server.stderr
            )
        })
    }

    fn fixes(&self, f: &mut Formatter) -> fmt::Result {
        heading(f, "Fix")?;
        if let Some(remedy) = self.remedies.first() {
            let now =
                format!("Now, without a restart: `sump doctor {} --rescue`.", remedy.writer.pid);
            paragraph(f, "  - ", &now)?;
        }
        let mut told = std::collections::HashSet::new();
        let grave =
            self.findings.iter().filter(|it| it.severity != Severity::Note || !self.has_problems());
        grave
            .filter(|it| told.insert(&it.fix))
            .try_for_each(|finding| paragraph(f, "  - ", &finding.fix))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}", self.verdict())?;
        for finding in &self.findings {
            writeln!(f)?;
            finding.fmt(f)?;
        }
        if !self.findings.is_empty() {
            self.fixes(f)?;
        }
        if !self.servers.is_empty() {
            self.server_table(f)?;
        }
        if !self.unseen.is_empty() {
            heading(f, "Not seen")?;
        }
        self.unseen.iter().try_for_each(|unseen| paragraph(f, "  - ", unseen))
    }
}
