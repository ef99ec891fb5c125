//! From a new process to a ready one: finding its era and opening it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use humantime::format_duration;
use sump_wire::era::{ClientIdentity, Era, HANDSHAKE_VERSIONS, STATELESS_VERSION, meta};
use sump_wire::{Message, code, raw};

use super::ids::WireId;
use super::lifecycle::{Cause, ProcessState};
use super::{Greeting, Opener, Report, Supervisor};
use crate::failure::{FailureKind, Phase};

/// No event says that a process has read its input, so while it starts the pipe is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Some servers of the handshake era say nothing to a method that they do not know.
const PROBE_SILENCE: Duration = Duration::from_millis(500);

/// How much an error quotes of the reason for which a server refused the opening.
const QUOTED_BYTES: usize = 400;

#[derive(Clone)]
pub(super) enum Opening {
    /// The client opens. Any message means ready; so does reading, unless the first request is
    /// `initialize`, since the first stateless request may well be a long call.
    Clients { reading_is_enough: bool },
    /// sump waits for the replies to these requests.
    Own { discover: Option<WireId>, initialize: Option<WireId>, probe: Probe },
}

/// The `server/discover` that tells the eras apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probe {
    Skipped,
    Sent,
    ReadAt(Instant),
    /// `initialize` was sent as well.
    FellBack,
}

impl Opening {
    pub fn is_the_clients(&self) -> bool {
        matches!(self, Self::Clients { .. })
    }

    /// Whether sump's own opening waits for the reply to this request.
    pub fn awaits(&self, id: WireId) -> bool {
        matches!(self, Self::Own { discover, initialize, .. } if [*discover, *initialize].contains(&Some(id)))
    }

    /// Whether a probe was sent and never answered.
    pub fn is_probing(&self) -> bool {
        matches!(self, Self::Own { discover: Some(_), .. })
    }
}

impl Supervisor {
    pub(super) fn open(&mut self, now: Instant) {
        self.process = ProcessState::Starting {
            since: None,
            opening: Opening::Clients { reading_is_enough: false },
        };
        let reopens = self.queue.front().is_some_and(|next| next.message.method() == "initialize");
        let (discover, initialize) = match &self.settings.opener {
            Opener::Client if reopens => return self.setup.forget(),
            Opener::Client if self.setup.initialize.is_none() => return self.replay(),
            Opener::Client => (None, self.send_initialize()),
            Opener::Sump(_) if self.setup.skips_probe => (None, self.send_initialize()),
            Opener::Sump(_) => (self.send_discover(), None),
        };
        let probe = if discover.is_some() { Probe::Sent } else { Probe::Skipped };
        self.set_opening(Opening::Own { discover, initialize, probe });
        self.start_clock(now);
    }

    fn set_opening(&mut self, next: Opening) {
        if let ProcessState::Starting { opening, .. } = &mut self.process {
            *opening = next;
        }
    }

    fn send_discover(&mut self) -> Option<WireId> {
        let discover = self.identity()?.stamp(&Message::request(0, "server/discover", "{}"));
        Some(self.write_own(discover))
    }

    fn send_initialize(&mut self) -> Option<WireId> {
        let own = |identity: &ClientIdentity| {
            Message::request(0, "initialize", &identity.initialize_params())
        };
        let initialize = self.identity().map(own).or_else(|| self.setup.initialize.clone())?;
        Some(self.write_own(initialize))
    }

    pub(super) fn identity(&self) -> Option<&ClientIdentity> {
        match &self.settings.opener {
            Opener::Client => None,
            Opener::Sump(identity) => Some(identity),
        }
    }

    pub(super) fn start_clock(&mut self, now: Instant) {
        if let ProcessState::Starting { since: since @ None, .. } = &mut self.process {
            *since = Some(now);
            self.wake_by(now + POLL_INTERVAL.min(self.settings.limits.start_timeout));
        }
    }

    pub(super) fn start_clock_for(&mut self, now: Instant, request: &Message) {
        if let ProcessState::Starting { since: None, .. } = self.process {
            let reading_is_enough = request.method() != "initialize";
            self.set_opening(Opening::Clients { reading_is_enough });
            self.start_clock(now);
        }
    }

    pub(super) fn on_sign_of_life(&mut self, now: Instant) {
        self.run.probed_at = None;
        if matches!(&self.process, ProcessState::Starting { opening, .. } if opening.is_the_clients())
        {
            self.become_ready(now);
        }
    }

    pub(super) fn tick_starting(&mut self, now: Instant, read: u64) {
        let ProcessState::Starting { since: Some(since), opening } = &self.process else { return };
        let (span, since) = (self.settings.limits.start_timeout, *since);
        match opening.clone() {
            Opening::Clients { reading_is_enough: true } if read > 0 => {
                return self.become_ready(now);
            }
            Opening::Clients { reading_is_enough: true } => self.wake_by(now + POLL_INTERVAL),
            Opening::Own { discover, initialize: None, probe: Probe::Sent } => {
                let probe = if read > 0 { Probe::ReadAt(now) } else { Probe::Sent };
                self.set_opening(Opening::Own { discover, initialize: None, probe });
                self.wake_by(now + POLL_INTERVAL);
            }
            Opening::Own { probe: Probe::ReadAt(at), .. } if now < at + PROBE_SILENCE => {
                self.wake_by(at + PROBE_SILENCE);
            }
            Opening::Own { discover, probe: Probe::ReadAt(_), .. } => self.fall_back(discover),
            Opening::Clients { .. } | Opening::Own { .. } => {}
        }
        if self.is_due(now, since + span, span) {
            let cause = format!("was not ready within {}", format_duration(span));
            let failure = self.timed_out(now, Phase::Start, cause);
            let failure = failure.advise("If it needs longer, raise start_timeout.");
            self.begin_stop(now, Cause::NotReady(failure));
        }
    }

    /// A late answer to `discover` still counts: the first request has fixed the server's era.
    fn fall_back(&mut self, discover: Option<WireId>) {
        let initialize = self.send_initialize();
        self.set_opening(Opening::Own { discover, initialize, probe: Probe::FellBack });
    }

    /// Says whether `reply` belonged to the opening.
    pub(super) fn on_opening_reply(&mut self, now: Instant, id: WireId, reply: &Message) -> bool {
        let ProcessState::Starting {
            opening: Opening::Own { discover, initialize, probe }, ..
        } = self.process
        else {
            return false;
        };
        // Over HTTP, a stateless server may miss its headers before it looks at the version.
        let wrong_era =
            matches!(reply.error_code(), Some(code::UNSUPPORTED_VERSION | code::HEADER_MISMATCH));
        if discover == Some(id) {
            match discovered(reply) {
                Some(greeting) => self.greet(now, greeting),
                None if probe != Probe::FellBack && has_no_handshake(reply) => {
                    // `initialize` would be refused as well. The version that sump asked for is the
                    // only other that it knows, so the probe is tried once more, and that decides.
                    let discover = self.send_discover();
                    let probe = Probe::FellBack;
                    self.set_opening(Opening::Own { discover, initialize: None, probe });
                }
                None if probe != Probe::FellBack => self.fall_back(None),
                None if initialize.is_none() => self.refused(now, reply),
                None => self.set_opening(Opening::Own { discover: None, initialize, probe }),
            }
        } else if initialize != Some(id) {
            return false;
        } else if !reply.is_error() {
            self.greet(now, initialized(reply));
        } else if discover.is_some() && wrong_era {
            self.set_opening(Opening::Own { discover, initialize: None, probe });
        } else if probe == Probe::Skipped && self.identity().is_some() && is_unknown_opening(reply)
        {
            // The era that was remembered no longer holds.
            let discover = self.send_discover();
            self.set_opening(Opening::Own { discover, initialize: None, probe: Probe::FellBack });
        } else {
            self.refused(now, reply);
        }
        true
    }

    fn refused(&mut self, now: Instant, reply: &Message) {
        let words = reply.get_str(&["message"]).unwrap_or(reply.body().into());
        let code = reply.error_code().map(|code| format!(" (error {code})")).unwrap_or_default();
        let cause =
            format!("refused to open: {}{code}", self.secrets.excerpt(&words, QUOTED_BYTES));
        let mut failure = self.failure(FailureKind::StartFailed, cause);
        failure.refusal = reply.is_error().then(|| self.secrets.mask_text(reply.body()).into());
        self.begin_stop(now, Cause::NotReady(failure));
    }

    fn greet(&mut self, now: Instant, greeting: Greeting) {
        self.setup.skips_probe = greeting.era == Era::Handshake;
        self.run.greeting = Some(Arc::new(greeting));
        self.replay();
        self.become_ready(now);
    }

    fn become_ready(&mut self, now: Instant) {
        self.process = ProcessState::Ready;
        self.failures.wanted = false;
        self.run.used_at = Some(now);
        // No other clock has run until now.
        let silence = self.asks.silence_clock(now);
        self.queue.iter_mut().for_each(|waiting| waiting.since = now);
        for sent in self.sent.values_mut() {
            sent.since = now;
            sent.sent_at = now;
            sent.silent_since = silence;
        }
        self.wake_by(now);
        self.report(Report::Ready(self.run.greeting.clone()));
        self.announce_restart();
    }
}

/// Whether a stateless server could have refused `initialize` so. Any other error is the server's
/// reason, which the answer to a probe would hide.
fn is_unknown_opening(reply: &Message) -> bool {
    use code::{INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, UNSUPPORTED_VERSION};
    let codes = [UNSUPPORTED_VERSION, METHOD_NOT_FOUND, INVALID_REQUEST, INVALID_PARAMS];
    reply.error_code().is_some_and(|it| it == code::HEADER_MISMATCH || codes.contains(&it))
}

/// Whether the server has refused a version, and lists none of the handshake era among its own.
fn has_no_handshake(reply: &Message) -> bool {
    let is_old = |version: &&str| raw::string(version).is_none_or(|it| *it < *STATELESS_VERSION);
    let supported = reply.get(&["data", "supported"]).and_then(raw::items).unwrap_or_default();
    reply.error_code() == Some(code::UNSUPPORTED_VERSION)
        && !supported.is_empty()
        && !supported.iter().any(is_old)
}

fn discovered(reply: &Message) -> Option<Greeting> {
    let versions = raw::items(reply.get(&["supportedVersions"]).filter(|_| !reply.is_error())?)?;
    let ours = |version: &&str| raw::string(version).is_some_and(|it| it == STATELESS_VERSION);
    versions
        .iter()
        .any(ours)
        .then(|| greeting(reply, Era::Stateless, STATELESS_VERSION, reply.meta(meta::SERVER_INFO)))
}

fn initialized(reply: &Message) -> Greeting {
    let version = reply.get_str(&["protocolVersion"]).unwrap_or(HANDSHAKE_VERSIONS[0].into());
    greeting(reply, Era::Handshake, &version, reply.get(&["serverInfo"]))
}

fn greeting(reply: &Message, era: Era, version: &str, info: Option<&str>) -> Greeting {
    let is_object = |json: &&str| json.starts_with('{');
    Greeting {
        era,
        version: version.to_owned(),
        capabilities: reply.get(&["capabilities"]).filter(is_object).unwrap_or("{}").to_owned(),
        info: info.filter(is_object).map(str::to_owned),
        instructions: reply.get_str(&["instructions"]).map(Into::into),
    }
}
