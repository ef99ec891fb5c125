//! Why each fault matters to a client, and the cure.

use crate::check::row::Explanation;
use crate::fault::Fault;

pub const ORPHAN: Explanation = Explanation {
    why: "Launchers such as npx and sh -c make the real server a grandchild, which lives on.",
    fix: "Start the server in its own process group, and signal the group.",
};

pub fn explanation(fault: Fault) -> Explanation {
    let (why, fix) = match fault {
        Fault::None => (
            "Every other check compares the program with this run.",
            "Connect, call `echo` three times, stop the server and exit with code 0.",
        ),
        Fault::StderrFlood => (
            "A pipe holds 64 KB. Once that much is logged, perhaps after hours, the server freezes.",
            "Read stderr from spawn to exit on its own thread or task, or let the server inherit it.",
        ),
        Fault::StderrNoNewline => (
            "Progress bars write no line ends. A line reader gives up, and then the pipe fills.",
            "Read stderr in chunks rather than lines, and keep only its end.",
        ),
        Fault::StderrBinary => (
            "One byte that is not UTF-8 kills a strict reader, and then the pipe fills.",
            "Read stderr as bytes, and decode with replacement only to show it.",
        ),
        Fault::DiesAtStart => (
            "A missing key or module is explained only on the server's stderr.",
            "Fail the opening when the server exits, and quote the end of its stderr.",
        ),
        Fault::DiesMidCall => (
            "\"Connection closed\" gives the user nothing to act on, and a wait gives less.",
            "Fail every pending call when the server exits, and quote the end of its stderr.",
        ),
        Fault::HangsAtStart => (
            "A server that waits for a download or a password holds up the whole client.",
            "Put a deadline on the opening. If it has one, make it shorter than --timeout.",
        ),
        Fault::NeverAnswers => (
            "The caller waits for ever, and so does everyone who needs a lock that it holds.",
            "Put a deadline on every call. If it has one, make it shorter than --timeout.",
        ),
        Fault::StopsReading => (
            "A write to a full pipe blocks, and a timeout on the reply has not even begun.",
            "Let the deadline cover the write: write without blocking, or from a thread of its own.",
        ),
        Fault::StdoutText => (
            "One stray print in the server or its libraries ends the conversation.",
            "Log and skip any line that is not a JSON-RPC message.",
        ),
        Fault::EndlessLine => (
            "A line is held until it ends, so one server can take all of the client's memory.",
            "Limit the size of a line, and fail the call or the connection past it.",
        ),
        Fault::ClosesStdout => (
            "No reply can come any more, though the process lives.",
            "Treat the end of stdout as the server's death: fail the pending calls, and kill it.",
        ),
        Fault::GrandchildKeepsPipes => (
            "A pipe does not end while any process holds it, so waiting for its end can be endless.",
            "Watch for the server's exit as well as its pipes, and kill its process group.",
        ),
        Fault::IgnoresStop => (
            "Servers that outlive their clients pile up, with their memory, ports and locks.",
            "Close stdin, wait briefly, send SIGTERM, wait briefly, then send SIGKILL.",
        ),
        Fault::RepliesLate => (
            "After one timeout, every call gets the result of the call before it.",
            "Match each reply to its call by id, and drop a reply that nobody waits for.",
        ),
        Fault::NotificationFlood => (
            "Logs and progress arrive between a call and its reply, in any number.",
            "Keep reading until the reply with the call's id, and never block the reader on a queue.",
        ),
        Fault::HugeReply => (
            "A screenshot or a large file is one line of many megabytes.",
            "Raise the limit on a line, or fail only that call and keep the connection.",
        ),
        Fault::SharedWrite => (
            "A buffered reader takes both lines at once. `select` or `poll` then sees an empty pipe, while the reply lies in the buffer.",
            "Read lines on a thread of their own. Or use `select` only with raw reads, and split the lines yourself.",
        ),
    };
    Explanation { why, fix }
}
