//! The list of server checks, each with why it matters and its cure.

use super::connection::{CheckError, Connection};
use super::facts::ServerFacts;
use super::{ending, opening, requests, streams, tools};
use crate::check::Row;
use crate::check::row::Explanation;

/// How far a fresh process is taken before a check begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Started,
    Opened,
    /// It has also answered the tool call, or else `tools/list`.
    Worked,
}

#[derive(Clone, Copy)]
pub enum Method {
    /// The check reads the tools that the first process listed, and starts none of its own.
    ReadList(fn(&ServerFacts) -> Row),
    Converse {
        after: Stage,
        run: fn(&mut Connection, &ServerFacts) -> Result<Row, CheckError>,
    },
}

pub struct Check {
    pub name: &'static str,
    pub method: Method,
    pub explanation: Explanation,
}

pub const READY: Explanation = Explanation {
    why: "Clients give up on a server that is slow to open, often with no word of why.",
    fix: "Answer the opening first, and connect, download or index on first use.",
};

pub const CHECKS: [Check; 14] = [
    Check {
        name: "survives-probe",
        method: Method::Converse { after: Stage::Started, run: opening::survives_probe },
        explanation: Explanation {
            why: "A client finds the era by trying one opening, then the other on the same process.",
            fix: "Answer a method that you do not know with error -32601, even before the opening.",
        },
    },
    Check {
        name: "tool-names",
        method: Method::ReadList(tools::names),
        explanation: Explanation {
            why: "Clients pass names on to a model's API, which refuses the whole request over one.",
            fix: "Give each tool its own name, of at most 64 letters, digits, `_` and `-`.",
        },
    },
    Check {
        name: "tool-schemas",
        method: Method::ReadList(tools::schemas),
        explanation: Explanation {
            why: "Some clients drop a tool whose schema they cannot use, and some drop all tools.",
            fix: "Make each schema valid JSON Schema, with `\"type\": \"object\"` and plain properties at its top.",
        },
    },
    Check {
        name: "answers-call",
        method: Method::Converse { after: Stage::Opened, run: requests::answers_call },
        explanation: Explanation {
            why: "A client with no deadline waits for ever on a call that is not answered.",
            fix: "Catch the tool's errors, and put a deadline on whatever the tool waits for.",
        },
    },
    Check {
        name: "output-schema",
        method: Method::Converse { after: Stage::Opened, run: tools::output },
        explanation: Explanation {
            why: "The official clients turn a result that does not fit its `outputSchema` into an error.",
            fix: "Return `structuredContent` that fits the schema, or take the schema away.",
        },
    },
    Check {
        name: "clean-stdout",
        method: Method::Converse { after: Stage::Worked, run: streams::clean_stdout },
        explanation: Explanation {
            why: "stdout carries the protocol, and some clients disconnect at the first stray line.",
            fix: "Print to stderr, and give child processes a stdout of their own.",
        },
    },
    Check {
        name: "quiet-stderr",
        method: Method::Converse { after: Stage::Worked, run: streams::quiet_stderr },
        explanation: Explanation {
            why: "Logging is allowed, but some clients pipe stderr and never read it.",
            fix: "Log less by default, or tell users to run the server behind `sump wrap --`.",
        },
    },
    Check {
        name: "overlapping-requests",
        method: Method::Converse { after: Stage::Worked, run: requests::overlapping },
        explanation: Explanation {
            why: "Clients send requests without waiting, and ping a server that seems stuck.",
            fix: "Split the input into lines however it arrives, and run tools off the reading thread.",
        },
    },
    Check {
        name: "survives-cancellation",
        method: Method::Converse { after: Stage::Worked, run: requests::survives_cancellation },
        explanation: Explanation {
            why: "A client cancels whenever a user presses stop or a deadline passes.",
            fix: "Accept notifications/cancelled for any id, known or not.",
        },
    },
    Check {
        name: "large-request",
        method: Method::Converse { after: Stage::Opened, run: requests::large },
        explanation: Explanation {
            why: "A document or an image in a tool's arguments makes one very long line.",
            fix: "Raise the line reader's limit, and answer a request past it with an error.",
        },
    },
    Check {
        name: "survives-malformed-line",
        method: Method::Converse { after: Stage::Opened, run: requests::survives_malformed_line },
        explanation: Explanation {
            why: "One broken line should cost one request, not the whole conversation.",
            fix: "Answer it with error -32700 or skip it, and read on.",
        },
    },
    Check {
        name: "exits-on-eof",
        method: Method::Converse { after: Stage::Worked, run: ending::exits_on_eof },
        explanation: Explanation {
            why: "The end of stdin is the only notice that a server gets when its client crashes.",
            fix: "Exit when stdin ends, even if timers, threads or connections are still open.",
        },
    },
    Check {
        name: "exits-on-sigterm",
        method: Method::Converse { after: Stage::Worked, run: ending::exits_on_sigterm },
        explanation: Explanation {
            why: "SIGKILL comes next, and leaves no chance to clean up.",
            fix: "Leave SIGTERM at its default, or exit at the end of its handler.",
        },
    },
    Check {
        name: "leaves-nothing",
        method: Method::Converse { after: Stage::Worked, run: ending::leaves_nothing },
        explanation: Explanation {
            why: "Each restart adds more strays, and they may hold the client's pipes open.",
            fix: "Stop your child processes, and wait for them, before you exit.",
        },
    },
];
