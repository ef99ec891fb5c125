//! The list of faults.

/// One way for a server to misbehave on purpose. The names are stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// Behaves well
    None,
    /// Logs 100 KB on stderr before each reply
    StderrFlood,
    /// Logs 1 MB with no line end on stderr before each reply
    StderrNoNewline,
    /// Logs 100 KB that is not UTF-8 on stderr before each reply
    StderrBinary,
    /// Gives a reason on stderr and exits with code 3, having read nothing
    DiesAtStart,
    /// Reads a tool call, gives a reason on stderr and exits with code 3
    DiesMidCall,
    /// Never reads and never writes
    HangsAtStart,
    /// Answers everything but tool calls
    NeverAnswers,
    /// Stops reading for good in the middle of a tool call
    StopsReading,
    /// Prints lines that are not JSON-RPC on stdout before each reply
    StdoutText,
    /// Answers a tool call with a line that never ends
    EndlessLine,
    /// Reads a tool call, closes stdout and lives on
    ClosesStdout,
    /// Reads a tool call and exits with code 3, leaving a child that holds its pipes
    GrandchildKeepsPipes,
    /// Answers well, but outlives the end of its input, SIGTERM, SIGINT and SIGHUP
    IgnoresStop,
    /// Answers a tool call after 5 s, reading nothing meanwhile
    RepliesLate,
    /// Sends 10 MB of notifications before answering a tool call
    NotificationFlood,
    /// Answers a tool call with 16 MiB of text
    HugeReply,
    /// Writes a notification and the reply to a tool call with one write
    SharedWrite,
}

impl Fault {
    pub fn name(self) -> String {
        self.described().get_name().to_owned()
    }

    pub fn description(self) -> String {
        self.described().get_help().map(ToString::to_string).unwrap_or_default()
    }

    fn described(self) -> clap::builder::PossibleValue {
        clap::ValueEnum::to_possible_value(&self).expect("no fault is skipped")
    }

    /// What the server says on stderr as this fault kills it.
    pub fn last_words(self) -> &'static str {
        if self == Self::DiesAtStart { "bridge not found" } else { "lost the bridge" }
    }

    pub fn spoils_reply_to(self, method: &str) -> bool {
        match self {
            Self::None
            | Self::DiesAtStart
            | Self::HangsAtStart
            | Self::StopsReading
            | Self::IgnoresStop => false,
            Self::StderrFlood | Self::StderrNoNewline | Self::StderrBinary | Self::StdoutText => {
                true
            }
            _ => method == "tools/call",
        }
    }

    /// How many bytes the fault writes each time it strikes, if it is one that writes.
    pub fn usual_size(self) -> Option<usize> {
        match self {
            Self::StderrFlood | Self::StderrBinary => Some(100 << 10),
            Self::StderrNoNewline => Some(1 << 20),
            Self::NotificationFlood => Some(10_000_000),
            Self::HugeReply => Some(16 << 20),
            _ => None,
        }
    }
}
