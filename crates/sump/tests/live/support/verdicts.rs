//! The report of `sump check --json`.

use serde_json::Value;

use super::{Finished, Sandbox};

pub struct Verdicts {
    pub report: Value,
    pub finished: Finished,
}

impl Verdicts {
    /// Runs `sump check SIDE OPTIONS… -- COMMAND…`, where `side_and_options` is split at spaces.
    #[track_caller]
    pub fn of(sandbox: &Sandbox, side_and_options: &str, command: &[&str]) -> Self {
        let args = ["check"].into_iter().chain(side_and_options.split(' ')).chain(["--json", "--"]);
        let finished = sandbox.run(&args.chain(command.iter().copied()).collect::<Vec<_>>());
        Self { report: finished.json(), finished }
    }

    fn rows(&self) -> impl Iterator<Item = &Value> {
        self.report["checks"].as_array().unwrap().iter()
    }

    #[track_caller]
    pub fn row(&self, name: &str) -> &Value {
        self.rows().find(|row| row["name"] == name).unwrap()
    }

    /// Asserts that exactly these checks, separated by commas, have the verdict.
    #[track_caller]
    pub fn expect(&self, verdict: &str, names: &str) -> &Self {
        let found = self.rows().filter(|row| row["verdict"] == verdict);
        let found: Vec<_> = found.map(|row| row["name"].as_str().unwrap()).collect();
        assert_eq!(found.join(","), names, "{verdict}: {:#}", self.report);
        self
    }

    #[track_caller]
    pub fn expect_all(&self, verdict: &str, code: i32) -> &Self {
        assert!(self.rows().all(|row| row["verdict"] == verdict), "{:#}", self.report);
        assert_eq!(self.finished.code, Some(code));
        self
    }

    /// Asserts that a field of a row holds these words.
    #[track_caller]
    pub fn expect_words(&self, name: &str, field: &str, words: &str) -> &Self {
        assert!(self.row(name)[field].to_string().contains(words), "{:#}", self.row(name));
        self
    }
}
