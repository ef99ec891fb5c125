//! The list of server checks, each with why it matters and its cure.

use super::talk::{Talk, Trouble};
use super::{Known, ending, opening, requests, streams};
use crate::check::Row;
use crate::check::row::Lesson;

/// How far a fresh process is taken before a check begins.
#[derive(PartialEq, Eq)]
pub enum Stage {
    Started,
    Opened,
    /// It has also answered the tool call, or else `tools/list`.
    Worked,
}

pub struct Check {
    pub name: &'static str,
    pub after: Stage,
    pub run: fn(&mut Talk, &Known) -> Result<Row, Trouble>,
    pub lesson: Lesson,
}

pub const READY: Lesson = Lesson {
    why: "Clients give up on a server that is slow to open, often with no word of why.",
    fix: "Answer the opening first, and connect, download or index on first use.",
};

pub const CHECKS: [Check; 11] = [
    Check {
        name: "survives-probe",
        after: Stage::Started,
        run: opening::survives_probe,
        lesson: Lesson {
            why: "A client finds the era by trying one opening, then the other on the same process.",
            fix: "Answer a method that you do not know with error -32601, even before the opening.",
        },
    },
    Check {
        name: "answers-call",
        after: Stage::Opened,
        run: requests::answers_call,
        lesson: Lesson {
            why: "A client with no deadline waits for ever on a call that is not answered.",
            fix: "Catch the tool's errors, and put a deadline on whatever the tool waits for.",
        },
    },
    Check {
        name: "clean-stdout",
        after: Stage::Worked,
        run: streams::clean_stdout,
        lesson: Lesson {
            why: "stdout carries the protocol, and some clients disconnect at the first stray line.",
            fix: "Print to stderr, and give child processes a stdout of their own.",
        },
    },
    Check {
        name: "quiet-stderr",
        after: Stage::Worked,
        run: streams::quiet_stderr,
        lesson: Lesson {
            why: "Logging is allowed, but some clients pipe stderr and never read it.",
            fix: "Log less by default, or tell users to run the server behind `sump wrap --`.",
        },
    },
    Check {
        name: "overlapping-requests",
        after: Stage::Worked,
        run: requests::overlapping,
        lesson: Lesson {
            why: "Clients send requests without waiting, and ping a server that seems stuck.",
            fix: "Split the input into lines however it arrives, and run tools off the reading thread.",
        },
    },
    Check {
        name: "survives-cancellation",
        after: Stage::Worked,
        run: requests::survives_cancellation,
        lesson: Lesson {
            why: "A client cancels whenever a user presses stop or a deadline passes.",
            fix: "Accept notifications/cancelled for any id, known or not.",
        },
    },
    Check {
        name: "large-request",
        after: Stage::Opened,
        run: requests::large,
        lesson: Lesson {
            why: "A document or an image in a tool's arguments makes one very long line.",
            fix: "Raise the line reader's limit, and answer a request past it with an error.",
        },
    },
    Check {
        name: "survives-malformed-line",
        after: Stage::Opened,
        run: requests::survives_malformed_line,
        lesson: Lesson {
            why: "One broken line should cost one request, not the whole conversation.",
            fix: "Answer it with error -32700 or skip it, and read on.",
        },
    },
    Check {
        name: "exits-on-eof",
        after: Stage::Worked,
        run: ending::exits_on_eof,
        lesson: Lesson {
            why: "The end of stdin is the only notice that a server gets when its client crashes.",
            fix: "Exit when stdin ends, even if timers, threads or connections are still open.",
        },
    },
    Check {
        name: "exits-on-sigterm",
        after: Stage::Worked,
        run: ending::exits_on_sigterm,
        lesson: Lesson {
            why: "SIGKILL comes next, and leaves no chance to clean up.",
            fix: "Leave SIGTERM at its default, or exit at the end of its handler.",
        },
    },
    Check {
        name: "leaves-nothing",
        after: Stage::Worked,
        run: ending::leaves_nothing,
        lesson: Lesson {
            why: "Each restart adds more strays, and they may hold the client's pipes open.",
            fix: "Stop your child processes, and wait for them, before you exit.",
        },
    },
];
