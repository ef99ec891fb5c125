//! Every deadline and size that bounds a server, with its default and its name in configs and flags.

use std::time::Duration;

use bytesize::ByteSize;

const MIB: usize = 1 << 20;

/// Longer than anyone waits, and short enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Larger than any memory, and small enough that sums of sizes cannot overflow.
const LARGEST: usize = usize::MAX >> 8;

/// The deadlines and sizes that bound one server. None may be zero: nothing is unbounded.
///
/// ```
/// # use sump_core::limits::{LimitError, Limits};
/// let mut limits = Limits::default();
/// limits.timeout = std::time::Duration::from_secs(30);
/// limits.set("max_message", "8MiB")?;
/// # Ok::<(), LimitError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The wait for the server's first message. No other clock runs until then.
    pub start_timeout: Duration,
    /// The wait behind other clients for a slot or a lane. Only the daemon has other clients.
    pub queue_timeout: Duration,
    /// How many calls may wait.
    pub queue_size: usize,
    /// How many calls the server gets at once.
    pub max_in_flight: usize,
    /// How long a server that owes nothing may leave a request unread, or a probe unanswered.
    pub write_timeout: Duration,
    /// Silence on a call. Its progress, or the answer to an earlier call, renews it.
    pub timeout: Duration,
    /// A call in all.
    pub max_timeout: Duration,
    /// Each step of stopping: close stdin, SIGTERM, SIGKILL.
    pub stop_timeout: Duration,
    /// One message, either way, in bytes.
    pub max_message: usize,
    /// All payloads held at once, in bytes.
    pub max_buffered: usize,
    /// How many of the last log lines are kept for errors.
    pub tail_lines: usize,
    /// A server's log files together, in bytes. The library itself writes no files.
    pub max_log: usize,
    /// Stops a server that has gone unused this long. The next call starts it again.
    pub idle_timeout: Option<Duration>,
    /// The wait for a person's yes. Only `sump wrap` and the daemon ask for one.
    pub confirm_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // A cold `npx` takes 45 s.
            start_timeout: Duration::from_secs(120),
            queue_timeout: Duration::from_secs(30),
            queue_size: 1024,
            max_in_flight: 256,
            write_timeout: Duration::from_secs(30),
            timeout: Duration::from_secs(600),
            max_timeout: Duration::from_secs(3600),
            // The TypeScript SDK waits as long at each step.
            stop_timeout: Duration::from_secs(2),
            max_message: 64 * MIB,
            max_buffered: 256 * MIB,
            tail_lines: 50,
            max_log: 10 * MIB,
            idle_timeout: None,
            // Clients give up on a call after 60 s, and try it again.
            confirm_timeout: Duration::from_secs(50),
        }
    }
}

/// A limit that is unknown, or a value that does not suit it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct LimitError {
    key: String,
    problem: String,
}

impl Limits {
    /// Sets a limit by its config key, from text such as `30s`, `64MiB` or `256`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), LimitError> {
        let refuse = |problem| LimitError { key: key.to_owned(), problem };
        let limit = LIMIT_KEYS.iter().find(|limit| limit.name == key);
        let limit = limit.ok_or_else(|| refuse("there is no such limit".into()))?;
        let mut changed = self.clone();
        (limit.field)(&mut changed).parse(value.trim()).map_err(refuse)?;
        (limit.field)(&mut changed).check().map_err(refuse)?;
        *self = changed;
        Ok(())
    }

    /// Refuses zero and absurd values that were assigned to the fields.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), LimitError> {
        let mut limits = self.clone();
        LIMIT_KEYS.iter().try_for_each(|limit| {
            let checked = (limit.field)(&mut limits).check();
            checked.map_err(|problem| LimitError { key: limit.name.to_owned(), problem })
        })
    }
}

/// One limit as configs, flags and the manual know it.
pub struct LimitKey {
    /// The config key. The flag is the same with dashes.
    pub name: &'static str,
    /// What it bounds, in one line.
    pub help: &'static str,
    field: fn(&mut Limits) -> Field<'_>,
}

impl LimitKey {
    /// The kind of value it takes: `DURATION`, `SIZE` or `N`.
    pub fn value_name(&self) -> &'static str {
        match (self.field)(&mut Limits::default()) {
            Field::Time(_) | Field::OptionalTime(_) => "DURATION",
            Field::Bytes(_) => "SIZE",
            Field::Count(_) => "N",
        }
    }

    /// The default, as a user would write it. `None` if the limit is off unless set.
    pub fn default_value(&self) -> Option<String> {
        match (self.field)(&mut Limits::default()) {
            Field::Time(time) => Some(humantime::format_duration(*time).to_string()),
            Field::OptionalTime(time) => {
                time.map(|time| humantime::format_duration(time).to_string())
            }
            Field::Bytes(bytes) => Some(format!("{}MiB", *bytes / MIB)),
            Field::Count(count) => Some(count.to_string()),
        }
    }
}

/// Every limit, in the manual's order.
#[rustfmt::skip]
pub const LIMIT_KEYS: &[LimitKey] = &[
    LimitKey { name: "start_timeout", field: |l| Field::Time(&mut l.start_timeout),
        help: "The wait for the server's first message" },
    LimitKey { name: "queue_timeout", field: |l| Field::Time(&mut l.queue_timeout),
        help: "The wait behind other clients for a slot or a lane" },
    LimitKey { name: "queue_size", field: |l| Field::Count(&mut l.queue_size),
        help: "How many calls may wait" },
    LimitKey { name: "max_in_flight", field: |l| Field::Count(&mut l.max_in_flight),
        help: "How many calls the server gets at once; 1 for a serial server" },
    LimitKey { name: "write_timeout", field: |l| Field::Time(&mut l.write_timeout),
        help: "How long a server that owes nothing may leave a request unread, or a probe unanswered" },
    LimitKey { name: "timeout", field: |l| Field::Time(&mut l.timeout),
        help: "Silence on a call; its progress, or the answer to an earlier call, renews it" },
    LimitKey { name: "max_timeout", field: |l| Field::Time(&mut l.max_timeout),
        help: "A call in all" },
    LimitKey { name: "stop_timeout", field: |l| Field::Time(&mut l.stop_timeout),
        help: "Each step of stopping: close stdin, SIGTERM, SIGKILL" },
    LimitKey { name: "max_message", field: |l| Field::Bytes(&mut l.max_message),
        help: "One message, either way" },
    LimitKey { name: "max_buffered", field: |l| Field::Bytes(&mut l.max_buffered),
        help: "All payloads held at once" },
    LimitKey { name: "tail_lines", field: |l| Field::Count(&mut l.tail_lines),
        help: "How many of the last log lines are kept for errors" },
    LimitKey { name: "max_log", field: |l| Field::Bytes(&mut l.max_log),
        help: "A server's log files together" },
    LimitKey { name: "idle_timeout", field: |l| Field::OptionalTime(&mut l.idle_timeout),
        help: "Stops a server that has gone unused this long; the next call starts it" },
    LimitKey { name: "confirm_timeout", field: |l| Field::Time(&mut l.confirm_timeout),
        help: "The wait for a person's yes to a call that needs confirming" },
];

/// Why a text is no duration or size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(String);

/// Reads a duration by the rules of the limits: it has a unit, and is neither zero nor absurd.
pub fn parse_duration(text: &str) -> Result<Duration, BadValue> {
    let mut time = Duration::ZERO;
    Field::Time(&mut time).parse(text.trim()).map_err(BadValue)?;
    Field::Time(&mut time).check().map_err(BadValue)?;
    Ok(time)
}

/// Reads a size in bytes by the rules of the limits.
pub fn parse_size(text: &str) -> Result<usize, BadValue> {
    let mut bytes = 0;
    Field::Bytes(&mut bytes).parse(text.trim()).map_err(BadValue)?;
    Field::Bytes(&mut bytes).check().map_err(BadValue)?;
    Ok(bytes)
}

/// Reads a duration such as `1m 30s`, which may be zero.
pub fn parse_duration_or_zero(text: &str) -> Result<Duration, BadValue> {
    // humantime panics when the sum of its terms overflows, so it gets one term at a time.
    let mut total = Duration::ZERO;
    let mut rest = text;
    loop {
        let unit = rest.trim_start_matches(|c: char| !c.is_alphabetic());
        let after = unit.trim_start_matches(char::is_alphabetic);
        #[allow(clippy::disallowed_methods, reason = "a single term cannot overflow")]
        let term = humantime::parse_duration(&rest[..rest.len() - after.len()]).map_err(|_| {
            let advice = "give a number and its unit, such as 500ms, 30s or 2m";
            BadValue(format!("{text:?} is not a duration; {advice}"))
        })?;
        total = total.saturating_add(term);
        rest = after.trim_start();
        if total > LONGEST {
            return Err(BadValue("the value is too large to be a limit".into()));
        }
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

enum Field<'a> {
    Time(&'a mut Duration),
    OptionalTime(&'a mut Option<Duration>),
    Bytes(&'a mut usize),
    Count(&'a mut usize),
}

impl Field<'_> {
    fn parse(self, text: &str) -> Result<(), String> {
        let time = || parse_duration_or_zero(text).map_err(|problem| problem.0);
        match self {
            Self::Time(field) => *field = time()?,
            Self::OptionalTime(field) => *field = Some(time()?),
            Self::Bytes(field) => {
                let size: ByteSize = text
                    .parse()
                    .map_err(|_| format!("{text:?} is not a size, such as 512KiB or 64MiB"))?;
                *field = usize::try_from(size.as_u64()).unwrap_or(usize::MAX);
            }
            Self::Count(field) => {
                *field =
                    text.parse().map_err(|_| format!("{text:?} is not a whole number above 0"))?
            }
        }
        Ok(())
    }

    fn check(self) -> Result<(), String> {
        let (zero, absurd) = match self {
            Self::Time(time) | Self::OptionalTime(Some(time)) => (time.is_zero(), *time > LONGEST),
            Self::OptionalTime(None) => (false, false),
            Self::Bytes(number) | Self::Count(number) => (*number == 0, *number > LARGEST),
        };
        match (zero, absurd) {
            (true, _) => {
                Err("0 is refused, since nothing is unbounded; give a large value instead".into())
            }
            (_, true) => Err("the value is too large to be a limit".into()),
            (false, false) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_reads_back_as_itself() {
        let mut limits = Limits::default();
        for key in LIMIT_KEYS {
            if let Some(value) = key.default_value() {
                limits.set(key.name, &value).unwrap();
            }
        }
        assert_eq!(limits, Limits::default());
    }

    #[test]
    fn the_terms_of_a_duration_add_up() {
        assert_eq!(parse_duration("1h30m 1.5 s 500ms "), Ok(Duration::from_secs(5402)));
    }

    #[test]
    fn a_bad_value_names_its_cause_and_changes_nothing() {
        for (key, value, cause) in [
            ("timeout", "30", "its unit"),
            ("timeout", "0", "0 is refused"),
            ("idle_timeout", "0s", "0 is refused"),
            ("timeout", "900years", "too large"),
            ("timeout", "18446744073709551615s 1000ms", "too large"),
            ("timeout", "500ms 500ms 18446744073709551615s", "too large"),
            ("timeout", "1m 30", "its unit"),
            ("max_message", "lots", "not a size"),
            ("queue_size", "-1", "whole number"),
            ("timeuot", "1s", "no such limit"),
        ] {
            let mut limits = Limits::default();
            let error = limits.set(key, value).unwrap_err().to_string();
            assert!(error.starts_with(key) && error.contains(cause), "{error}");
            assert_eq!(limits, Limits::default());
        }
    }
}
