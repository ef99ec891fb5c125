//! What `adopt` would change: to show, and then to save.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use sump_wire::text::one_line;

use super::save::{EditLock, Rewrite};
use crate::exit::usage;

#[derive(Default, Serialize)]
pub struct Plan {
    pub files: Vec<FilePlan>,
    pub notes: Vec<String>,
    /// In an order that is safe to break off at any point.
    #[serde(skip)]
    pub rewrites: Vec<Rewrite>,
}

#[derive(Serialize)]
pub struct FilePlan {
    pub file: PathBuf,
    pub servers: Vec<Change>,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub action: Action,
    pub before: Option<String>,
    pub after: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Wrap,
    Share,
    /// Corrects the path of a sump that has moved.
    Repoint,
    Restore,
    Add,
    /// Gives a server in sump's config the new values of the entry that it came from.
    Replace,
    Remove,
    Leave,
}

impl Change {
    pub fn new(
        name: String,
        action: Action,
        before: Option<String>,
        after: Option<String>,
    ) -> Self {
        Self { name, action, before, after, reason: None }
    }

    /// A server leaves sump's config.
    pub fn removal(name: &str) -> Self {
        Self::new(name.into(), Action::Remove, Some(format!("[servers.{name}]")), None)
    }

    pub fn leave(name: String, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(name, Action::Leave, None, None) }
    }
}

/// A command line with all but its first `safe` words left out: no rule can tell which of a
/// server's arguments is a secret.
pub fn outline(argv: &[&str], safe: usize) -> Option<String> {
    let more = if argv.len() > safe { " …" } else { "" };
    Some(argv[..safe.min(argv.len())].join(" ") + more)
}

impl Plan {
    pub fn push(&mut self, rewrite: Rewrite) {
        if rewrite.before != rewrite.after {
            self.rewrites.push(rewrite);
        }
    }

    /// Says why one of the files must be left alone, if one must.
    pub fn check(&self) -> anyhow::Result<()> {
        self.rewrites.iter().try_for_each(Rewrite::check).map_err(usage)
    }

    /// The lock must have been held since the record and sump's config were read.
    pub fn apply(&self, _lock: &EditLock) -> anyhow::Result<()> {
        self.rewrites.iter().try_for_each(Rewrite::save)
    }

    /// `title` names a file for the reader.
    pub fn show(&self, out: &mut impl Write, title: impl Fn(&Path) -> String) -> io::Result<()> {
        let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
        let (red, green) = (AnsiColor::Red.on_default(), AnsiColor::Green.on_default());
        for FilePlan { file, servers } in &self.files {
            writeln!(out, "{bold}{}{bold:#}", one_line(&title(file)))?;
            if servers.is_empty() {
                writeln!(out, "  {dim}no servers{dim:#}")?;
            }
            for Change { name, action, before, after, reason } in servers {
                let (name, reason) = (one_line(name), reason.as_deref().map(one_line));
                match (action, reason) {
                    (Action::Leave, Some(why)) => {
                        writeln!(out, "  {dim}{name}: left as it is; {why}{dim:#}")?
                    }
                    (_, Some(why)) => writeln!(out, "  {name}: {why}")?,
                    (_, None) => writeln!(out, "  {name}")?,
                }
                for (sign, colour, line) in [('-', red, before), ('+', green, after)] {
                    if let Some(line) = line {
                        writeln!(out, "  {colour}{sign} {}{colour:#}", one_line(line))?;
                    }
                }
            }
            writeln!(out)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {}", one_line(note)))
    }
}
