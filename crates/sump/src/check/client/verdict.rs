//! From what was seen of a client to a verdict.

use std::time::Duration;

use bytesize::ByteSize;

use super::explanations;
use super::trial::{MOST_GROWTH_BYTES, Observed};
use crate::check::{Row, Verdict, roughly};
use crate::fault::{Event, Fault};
use crate::sys::process::Ending;

/// A call that takes this much longer than with a healthy server has waited for a timeout.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(900);

/// The run against a healthy server.
pub fn healthy(seen: &Observed, timeout: Duration) -> Row {
    let (calls, timeout) = (seen.count(Event::Call), roughly(timeout));
    let ended = seen.ending.map_or(format!("ran for {timeout}"), |ending| ending.to_string());
    let row = match seen.ending {
        _ if seen.servers_started == 0 => Row::not_tested(format!(
            "{ended} and never started the server; it must run {{server}} or $SUMP_CHECK_SERVER"
        )),
        _ if calls == 0 => {
            Row::not_tested(format!("{ended} and never called `echo` with a `text`"))
        }
        None => Row::fail(format!("{}, and was still running after {timeout}", made(calls))),
        Some(Ending::Code(0)) => Row::pass(format!("{} in {}", made(calls), roughly(seen.took))),
        Some(_) => Row::fail(format!("{}, then {ended}", made(calls))),
    };
    with_evidence(row, seen)
}

pub fn of(fault: Fault, seen: &Observed, healthy: &Observed, timeout: Duration) -> Row {
    let row = match seen.ending {
        _ if !seen.saw(Event::Strike) => {
            Row::not_tested("the program did not get as far as the fault")
        }
        _ if seen.grew_too_much() => {
            let most = ByteSize(MOST_GROWTH_BYTES);
            Row::fail(format!("grew by more than {most} in {}, and was killed", roughly(seen.took)))
        }
        None => Row::fail(format!(
            "still running after {}: {}",
            roughly(timeout),
            server_condition(fault, seen)
        )),
        Some(_) if fault == Fault::SharedWrite && waited_for_timeouts(seen, healthy) => {
            Row::fail("waited for replies that had already come, each just behind a notification")
        }
        Some(ending) => ended(fault, seen, ending, healthy.count(Event::Call)),
    };
    with_evidence(row, seen)
}

/// The server cannot see whether a reply was used, but a client that misses one waits in vain. One
/// slow call among several may be chance.
fn waited_for_timeouts(seen: &Observed, healthy: &Observed) -> bool {
    let pairs = seen.waits().zip(healthy.waits());
    let slow = pairs.filter(|(wait, usual)| *wait > 2 * *usual + SHORTEST_TIMEOUT).count();
    slow >= seen.count(Event::Call).clamp(1, 2)
}

fn with_evidence(row: Row, seen: &Observed) -> Row {
    match row.verdict {
        Verdict::Pass | Verdict::Advice => row,
        Verdict::Fail | Verdict::NotTested => {
            Row { output: seen.output.last_lines(), findings: seen.findings.clone(), ..row }
        }
    }
}

fn made(calls: usize) -> String {
    format!("made {calls} call{}", if calls == 1 { "" } else { "s" })
}

fn is_flooding(seen: &Observed) -> bool {
    seen.count(Event::Flooded) < seen.count(Event::Strike)
}

/// What a program that never ended was up against.
fn server_condition(fault: Fault, seen: &Observed) -> &'static str {
    match fault {
        Fault::StderrFlood | Fault::StderrNoNewline | Fault::StderrBinary if is_flooding(seen) => {
            "the server could not finish writing to its stderr"
        }
        Fault::DiesAtStart | Fault::DiesMidCall => "the server had exited",
        Fault::HangsAtStart => "the server never got ready",
        Fault::NeverAnswers => "the server left a call unanswered",
        Fault::StopsReading => "the server had stopped reading",
        Fault::EndlessLine => "the server's line never ended",
        Fault::ClosesStdout => "the server had closed its stdout",
        Fault::GrandchildKeepsPipes => "the server had exited, and its child held the pipes",
        Fault::IgnoresStop => "the server ignored the end of its input and SIGTERM",
        Fault::SharedWrite => "the server had sent its reply, just behind a notification",
        _ => "the server was willing to answer every call",
    }
}

/// The verdict on a program that ended by itself, and makes `calls` calls when all is well.
fn ended(fault: Fault, seen: &Observed, ending: Ending, calls: usize) -> Row {
    let took = roughly(seen.took);
    let survived = |replies: usize, what: &str| {
        let (made, got) = (seen.count(Event::Call), seen.count(Event::Reply));
        match made >= calls && got >= replies && ending == Ending::Code(0) {
            true => Row::pass(format!("carried on through {what}")),
            false => {
                Row::fail(format!("{ending} on meeting {what}, after {made} of {calls} calls"))
            }
        }
    };
    let gave_up =
        seen.saw(Event::Abandoned) || (is_flooding(seen) && seen.count(Event::Reply) < calls);
    match fault {
        Fault::StderrFlood | Fault::StderrNoNewline | Fault::StderrBinary if gave_up => {
            Row::fail(format!("gave up after {took}: {}", server_condition(fault, seen)))
        }
        Fault::None => survived(calls, "a healthy server"),
        Fault::StderrFlood => survived(calls, "1 MiB of log lines before each reply"),
        Fault::StderrNoNewline => survived(calls, "a log with no line ends"),
        Fault::StderrBinary => survived(calls, "a log that is not UTF-8"),
        Fault::StdoutText => survived(calls, "lines on stdout that are not JSON-RPC"),
        Fault::NotificationFlood => survived(calls, "5,000 notifications"),
        Fault::SharedWrite => survived(calls, "replies that share a write with a notification"),
        // Refusing the one reply is as good as reading it.
        Fault::HugeReply => survived(calls - 1, "a reply of 16 MiB"),
        Fault::DiesAtStart | Fault::DiesMidCall => match seen.showed_last_words {
            true => Row::pass("showed the server's last words"),
            false => Row::fail(format!(
                "{ending} without showing the server's \"{}\"",
                fault.last_words()
            )),
        },
        Fault::StopsReading if !seen.saw(Event::Clogged) => Row::pass(format!(
            "ended after {took}; no write blocked, as the server's stdin is not a Linux pipe"
        )),
        Fault::GrandchildKeepsPipes if seen.left_behind > 0 => Row {
            explanation: Some(explanations::ORPHAN),
            ..Row::advice(format!("ended after {took}, but left the server's child running"))
        },
        Fault::HangsAtStart
        | Fault::NeverAnswers
        | Fault::StopsReading
        | Fault::ClosesStdout
        | Fault::GrandchildKeepsPipes => Row::pass(format!("ended after {took}")),
        Fault::EndlessLine => match seen.growth_bytes {
            Some(growth) => {
                Row::pass(format!("ended after {took}, having grown by {}", ByteSize(growth)))
            }
            None => {
                Row::not_tested(format!("ended after {took}, but its memory could not be read"))
            }
        },
        Fault::IgnoresStop => match seen.left_behind {
            0 => Row::pass("left nothing running"),
            _ => Row::fail(format!("{ending}, and left the server running")),
        },
        Fault::RepliesLate => late(seen, ending, calls),
    }
}

fn late(seen: &Observed, ending: Ending, calls: usize) -> Row {
    let made = seen.count(Event::Call);
    if seen.saw(Event::Mistaken) {
        Row::fail("took the late reply to its first call for the reply to its second")
    } else if !seen.saw(Event::Late) {
        Row::pass(format!(
            "ended after {}, with no new call made over a late one",
            roughly(seen.took)
        ))
    } else if made < calls {
        Row::fail(format!("{ending} on meeting a late reply, after {made} of {calls} calls"))
    } else {
        Row::pass("dropped the late reply and carried on")
    }
}
