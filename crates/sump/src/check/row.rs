//! The outcome of one check.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    Advice,
    NotTested,
}

/// Why a check matters, and how to pass it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Explanation {
    pub why: &'static str,
    pub fix: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub verdict: Verdict,
    /// What happened.
    pub detail: String,
    #[serde(flatten)]
    pub explanation: Option<Explanation>,
    /// What the doctor made of a freeze.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// The end of what the program wrote.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
    /// A limit that should differ from its default, by its config key.
    #[serde(skip)]
    pub setting: Option<(&'static str, String)>,
    #[serde(skip)]
    pub took: Duration,
}

impl Row {
    pub(super) fn new(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self {
            name: String::new(),
            verdict,
            detail: detail.into(),
            explanation: None,
            findings: Vec::new(),
            output: Vec::new(),
            setting: None,
            took: Duration::ZERO,
        }
    }

    pub(super) fn pass(detail: impl Into<String>) -> Self {
        Self::new(Verdict::Pass, detail)
    }

    pub(super) fn fail(detail: impl Into<String>) -> Self {
        Self::new(Verdict::Fail, detail)
    }

    pub(super) fn advice(detail: impl Into<String>) -> Self {
        Self::new(Verdict::Advice, detail)
    }

    pub(super) fn not_tested(detail: impl Into<String>) -> Self {
        Self::new(Verdict::NotTested, detail)
    }

    /// Names the row, and gives it the explanation if it did not pass.
    pub(super) fn of(self, name: &str, explanation: Explanation) -> Self {
        let explanation = matches!(self.verdict, Verdict::Fail | Verdict::Advice)
            .then(|| self.explanation.unwrap_or(explanation));
        Self { name: name.to_owned(), explanation, ..self }
    }
}
