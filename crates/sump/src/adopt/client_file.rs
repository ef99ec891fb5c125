//! A client's config, read together with the client's other settings.

use std::path::Path;

use sump_gateway::config::client::{Entry, FileContext, entries};
use sump_gateway::config::document::Document;
use sump_gateway::config::{ConfigError, own_variable};

use super::save::Rewrite;

pub struct ClientFile {
    pub document: Document,
    pub context: FileContext,
    pub exists: bool,
}

/// The text of a config with nothing in it.
fn empty_text(path: &Path) -> &'static str {
    if path.extension().is_some_and(|extension| extension == "toml") { "" } else { "{}\n" }
}

impl ClientFile {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Ok(Self::new(Document::read(path)?, true))
    }

    pub fn read_or_empty(path: &Path) -> Result<Self, ConfigError> {
        match Self::read(path) {
            Err(error) if error.missing => {
                Ok(Self::new(Document::parse(path, empty_text(path).into())?, false))
            }
            read => read,
        }
    }

    fn new(document: Document, exists: bool) -> Self {
        Self { context: FileContext::of(&document.path, &own_variable), document, exists }
    }

    pub fn path(&self) -> &Path {
        &self.document.path
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        entries(&self.document, &self.context)
    }

    /// The change that gives the file this text.
    pub fn rewrite(&self, after: String) -> Rewrite {
        let before = self.exists.then(|| self.document.text.clone());
        Rewrite { path: self.path().into(), before, after: Some(after), private: false }
    }

    /// As [`Self::rewrite`], but a file that sump made is removed once it is empty again.
    pub fn rewrite_or_remove(&self, after: String, made_by_sump: bool) -> Rewrite {
        let is_needless = made_by_sump && after == empty_text(self.path());
        let rewrite = self.rewrite(after);
        Rewrite { after: rewrite.after.filter(|_| !is_needless), ..rewrite }
    }
}
