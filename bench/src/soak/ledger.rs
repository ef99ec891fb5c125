//! One client's calls, what became of each, and the promises that this broke. No I/O.

use std::collections::BTreeMap;

use serde_json::Value;

pub const UNANSWERED: &str = "calls unanswered";
pub const ANSWERED_TWICE: &str = "calls answered twice";
pub const RUN_TWICE: &str = "calls run twice";
pub const MISROUTED: &str = "calls misrouted";
pub const DENIED: &str = "calls that ran though their error said that they had not";
pub const UNEXPLAINED: &str = "errors that do not say whether the call ran";
pub const BREACHES: [&str; 6] =
    [UNANSWERED, ANSWERED_TWICE, RUN_TWICE, MISROUTED, DENIED, UNEXPLAINED];

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallState {
    Waiting,
    /// The client hung up on it.
    Abandoned,
    Result,
    MayHaveRun,
    NotDelivered,
}

struct Call {
    state: CallState,
    padding: usize,
    runs: u32,
}

/// Ids count from 1 in every ledger, so clients of one server collide all the time.
pub struct Ledger {
    pub client: usize,
    pub server: String,
    calls: Vec<Call>,
    pub waiting: usize,
    /// How many calls ended in each way.
    pub outcomes: BTreeMap<String, u64>,
    /// Each breach, with its evidence.
    pub breaches: Vec<(&'static str, String)>,
}

impl Ledger {
    pub fn new(client: usize, server: &str) -> Self {
        let (calls, outcomes, breaches) = Default::default();
        Self { client, server: server.into(), calls, waiting: 0, outcomes, breaches }
    }

    /// Gives the new call's id and text.
    pub fn begin(&mut self, padding: usize) -> (u64, String) {
        self.calls.push(Call { state: CallState::Waiting, padding, runs: 0 });
        self.waiting += 1;
        let id = self.calls.len() as u64;
        (id, format!("{} {id}", self.client))
    }

    pub fn results(&self) -> u64 {
        self.outcomes.get("result").copied().unwrap_or(0)
    }

    fn call(&mut self, id: u64) -> Option<&mut Call> {
        self.calls.get_mut(usize::try_from(id).ok()?.checked_sub(1)?)
    }

    fn breach(&mut self, breach: &'static str, evidence: impl std::fmt::Display) {
        let evidence = format!("client {} of {}: {evidence}", self.client, self.server);
        self.breaches.push((breach, format!("{evidence:.400}")));
    }

    pub fn answer(&mut self, reply: &Value) {
        let (id, client) = (reply["id"].as_u64().unwrap_or(0), self.client);
        let Some(call) = self.call(id) else { return self.breach(MISROUTED, reply) };
        match call.state {
            CallState::Waiting => {}
            CallState::Abandoned => return self.breach(MISROUTED, reply),
            _ => return self.breach(ANSWERED_TWICE, reply),
        }
        let expected = format!("{client} {id}{}", " ".repeat(call.padding));
        let is_own = reply["result"]["content"][0]["text"] == expected.as_str();
        let data = &reply["error"]["data"];
        let breach;
        (call.state, breach) = match (reply.get("error"), data["delivered"].as_str()) {
            (None, _) => (CallState::Result, (!is_own).then_some(MISROUTED)),
            (_, Some("no")) => (CallState::NotDelivered, None),
            (_, Some("maybe")) => (CallState::MayHaveRun, None),
            _ => (CallState::MayHaveRun, Some(UNEXPLAINED)),
        };
        breach.into_iter().for_each(|breach| self.breach(breach, reply));
        *self.outcomes.entry(data["kind"].as_str().unwrap_or("result").into()).or_default() += 1;
        self.waiting -= 1;
    }

    /// The client hangs up on the calls that still wait: by choice, or because of `trouble`.
    pub fn give_up(&mut self, trouble: Option<&str>) {
        let mut id = self.calls.len() as u64;
        while self.waiting > 0 {
            if let Some(call) = self.call(id).filter(|call| call.state == CallState::Waiting) {
                call.state = CallState::Abandoned;
                self.waiting -= 1;
                *self.outcomes.entry("abandoned".into()).or_default() += 1;
                trouble.iter().for_each(|why| self.breach(UNANSWERED, format!("{id}: {why}")));
            }
            id -= 1;
        }
    }

    /// Takes a line of `server`'s journal.
    pub fn ran(&mut self, server: &str, id: u64) {
        let is_own = server == self.server;
        match self.call(id).filter(|_| is_own) {
            Some(call) => call.runs += 1,
            None => self.breach(MISROUTED, format!("{id} ran on {server}")),
        }
    }

    /// Compares what each call was told with how often it ran.
    pub fn close(&mut self) {
        for (id, call) in (1..).zip(std::mem::take(&mut self.calls)) {
            match (call.state, call.runs) {
                (_, 2..) => self.breach(RUN_TWICE, id),
                (CallState::NotDelivered, 1) => self.breach(DENIED, id),
                (CallState::Result, 0) => self.breach(MISROUTED, format!("{id} never ran")),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Client 7 of `a` makes one call, gets `replies`, and is in the journals of `runs`.
    fn check(replies: &[&Value], runs: &[&str], expected: &[&str]) {
        let mut ledger = Ledger::new(7, "a");
        ledger.begin(0);
        replies.iter().for_each(|reply| ledger.answer(reply));
        ledger.give_up(Some("too late"));
        runs.iter().for_each(|server| ledger.ran(server, 1));
        ledger.close();
        assert_eq!(ledger.breaches.iter().map(|it| it.0).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn each_broken_promise_is_counted_and_a_kept_one_is_not() {
        let result = |id, text| json!({"id": id, "result": {"content": [{"text": text}]}});
        let error = |delivered| json!({"id": 1, "error": {"data": {"delivered": delivered}}});
        let own = &result(1, "7 1");
        check(&[own], &["a"], &[]);
        check(&[&error("maybe")], &["a"], &[]);
        check(&[&error("no")], &[], &[]);
        check(&[], &["a"], &[UNANSWERED]);
        check(&[own, &error("maybe")], &["a"], &[ANSWERED_TWICE]);
        check(&[own], &["a", "a"], &[RUN_TWICE]);
        check(&[&result(1, "8 1")], &["a"], &[MISROUTED]);
        check(&[own, &result(2, "7 2")], &["a"], &[MISROUTED]);
        check(&[&error("maybe")], &["b"], &[MISROUTED]);
        check(&[own], &[], &[MISROUTED]);
        check(&[&error("no")], &["a"], &[DENIED]);
        check(&[&error("")], &["a"], &[UNEXPLAINED]);
    }
}
