//! The server's loop, and the moment at which each fault strikes.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;
use sump_gateway::sys::signals::StopSignals;
use sump_wire::{Frame, Framer, Id, Kind, Message, code};

use super::answer::Answer;
use super::late::Held;
use super::{Era, Event, Fault, Witness, noise, witness};
use crate::sys::pipe::{self, Interest};

const MAX_REQUEST_BYTES: usize = 256 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// A flood that takes this long has stood still.
const STALL: Duration = Duration::from_secs(1);
/// Under a check the endless line stalls here, so that no client can exhaust the machine.
const CHECKED_LINE_BYTES: usize = 512 << 20;

/// A fault, and how it is to strike.
pub struct Plan {
    pub fault: Fault,
    /// The only era spoken.
    pub era: Option<Era>,
    /// A file that the one strike creates.
    pub once: Option<PathBuf>,
    pub delay: Duration,
    pub size: usize,
    pub witness: Option<Witness>,
}

impl Plan {
    pub fn of(fault: Fault) -> Self {
        let size = fault.usual_size().unwrap_or(0);
        Self { fault, era: None, once: None, delay: Duration::from_secs(5), size, witness: None }
    }

    fn note(&self, event: Event) {
        if let Some(witness) = &self.witness {
            witness.note(event);
        }
    }

    /// Whether the fault strikes now. Creating the file settles a race between processes.
    fn strikes(&self) -> anyhow::Result<bool> {
        if let Some(path) = &self.once {
            match File::create_new(path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
                created => created.with_context(|| format!("cannot create {}", path.display()))?,
            };
        }
        self.note(Event::Strike);
        Ok(true)
    }
}

/// Serves on stdio until the input ends, if the fault lets it.
pub fn serve(plan: &Plan) -> anyhow::Result<()> {
    match plan.fault {
        Fault::DiesAtStart if plan.strikes()? => die(plan.fault),
        Fault::HangsAtStart if plan.strikes()? => hang(),
        Fault::IgnoresStop if plan.strikes()? => {
            // A handler, once installed, stays for the life of the process.
            crate::runtime::run(async { Ok(StopSignals::listen().map(drop)?) })?;
            let _ = Server::new(plan)?.run();
            hang()
        }
        _ => Server::new(plan)?.run(),
    }
}

struct Server<'a> {
    plan: &'a Plan,
    // The standard library's own handles read ahead, and flush at every line end.
    input: File,
    out: BufWriter<File>,
    framer: Framer,
    held: Option<Held>,
}

impl<'a> Server<'a> {
    fn new(plan: &'a Plan) -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let out = io::stdout().as_fd().try_clone_to_owned()?.into();
        let out = BufWriter::with_capacity(CHUNK_BYTES, out);
        Ok(Self { plan, input, out, framer: Framer::new(MAX_REQUEST_BYTES), held: None })
    }

    fn run(mut self) -> anyhow::Result<()> {
        let checked = self.plan.witness.is_some();
        if self.plan.fault == Fault::StopsReading && !checked && self.read_into_a_call()? {
            hang();
        }
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            self.wait_while_holding()?;
            match self.input.read(&mut chunk)? {
                0 => break,
                count => self.take(&chunk[..count])?,
            }
        }
        self.take(b"\n")?;
        Ok(self.release()?)
    }

    /// Waits for input, or else until the held reply is due.
    fn wait_while_holding(&mut self) -> anyhow::Result<()> {
        let Some(held) = &self.held else { return Ok(()) };
        let left = held.until.saturating_duration_since(Instant::now());
        if !pipe::wait_for_any([Interest::Read(self.input.as_fd())], left)? {
            self.release()?;
        }
        Ok(())
    }

    fn release(&mut self) -> io::Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        self.out.write_all(&held.reply)?;
        self.out.flush()
    }

    /// Serves a byte at a time, so that the rest of the first tool call stays in the pipe.
    fn read_into_a_call(&mut self) -> anyhow::Result<bool> {
        let (mut recent, mut byte) = ([0; 12], [0]);
        while self.input.read(&mut byte)? == 1 {
            self.take(&byte)?;
            recent.rotate_left(1);
            recent[11] = byte[0];
            // Some encoders escape the slash.
            if matches!(&recent, br#""tools/call""# | br#"tools\/call""#) {
                return self.plan.strikes();
            }
        }
        Ok(false)
    }

    /// Answers every request that `bytes` completes, with one write where they fit.
    fn take(&mut self, mut bytes: &[u8]) -> anyhow::Result<()> {
        while let Some(frame) = self.framer.next(&mut bytes) {
            let refusal = match frame {
                Frame::Line(line) => match Message::parse(line) {
                    Ok(message) => {
                        if let (Kind::Request, Some(id)) = (message.kind(), message.id()) {
                            self.reply(id, &message)?;
                        }
                        continue;
                    }
                    Err(invalid) => invalid.reply(),
                },
                Frame::TooLarge(envelope) => {
                    let problem = "the request is larger than 256 MiB";
                    Message::error(envelope.id.as_ref(), code::INVALID_REQUEST, problem, None)
                }
            };
            writeln!(self.out, "{refusal}")?;
        }
        Ok(self.out.flush()?)
    }

    fn reply(&mut self, id: &Id, request: &Message) -> anyhow::Result<()> {
        let plan = self.plan;
        let answer = Answer::to(request.method(), request.body(), plan.era);
        let is_echo = matches!(answer, Answer::Echo { .. });
        if is_echo {
            plan.note(Event::Call);
        }
        match (plan.fault, &plan.witness) {
            (Fault::RepliesLate, Some(_)) if is_echo => return self.reply_late(id, &answer),
            (Fault::StopsReading, Some(_)) if plan.strikes()? => return self.clog(id, &answer),
            _ => {}
        }
        let strikes = plan.fault.spoils_reply_to(request.method()) && plan.strikes()?;
        if strikes && !self.strike(id)? {
            return Ok(());
        }
        let is_huge = strikes && plan.fault == Fault::HugeReply;
        let pad = |out: &mut _| if is_huge { noise::letters(out, plan.size) } else { Ok(()) };
        answer.write(&mut self.out, id, pad)?;
        if is_echo {
            plan.note(Event::Reply);
        }
        Ok(())
    }

    /// Does what the fault does before a reply, and says whether the reply is still to be sent.
    fn strike(&mut self, id: &Id) -> anyhow::Result<bool> {
        let Plan { fault, delay, size, ref witness, .. } = *self.plan;
        let out = &mut self.out;
        // Replies to earlier requests are not this fault's to hold back.
        out.flush()?;
        let (began, was_closed) = (Instant::now(), witness::input_is_closed());
        match fault {
            Fault::StderrFlood => noise::log_lines(io::stderr(), size)?,
            Fault::StderrNoNewline => noise::letters(io::stderr(), size)?,
            Fault::StderrBinary => noise::binary(io::stderr(), size)?,
            Fault::StdoutText => noise::stray_text(&mut *out)?,
            Fault::NotificationFlood => noise::notifications(&mut *out, size)?,
            // The line stays in the buffer, and goes out together with the reply.
            Fault::SharedWrite => noise::notifications(&mut *out, 1)?,
            Fault::RepliesLate => std::thread::sleep(delay),
            Fault::NeverAnswers => return Ok(false),
            Fault::DiesMidCall => die(fault),
            Fault::EndlessLine => {
                write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"text":""#)?;
                let most = if witness.is_some() { CHECKED_LINE_BYTES } else { usize::MAX };
                noise::letters(out, most)?;
                hang()
            }
            Fault::ClosesStdout => {
                let null = File::options().write(true).open("/dev/null")?;
                pipe::replace_stdout(&null)?;
                *out.get_mut() = null;
                hang()
            }
            Fault::GrandchildKeepsPipes => {
                let mut child = Command::new(std::env::current_exe()?);
                child.args(["fault", "hangs-at-start"]);
                if let Some(witness) = witness {
                    child.arg("--witness").arg(&witness.path);
                }
                child.spawn()?;
                die(fault)
            }
            Fault::None
            | Fault::DiesAtStart
            | Fault::HangsAtStart
            | Fault::StopsReading
            | Fault::IgnoresStop
            | Fault::HugeReply => {}
        }
        if witness.is_some() && matches!(fault, Fault::StdoutText | Fault::NotificationFlood) {
            // Otherwise a client that fails only `shared-write` would fail these checks as well.
            out.flush()?;
            witness::wait_until_output_is_read();
        }
        let abandoned = began.elapsed() > STALL && !was_closed && witness::input_is_closed();
        self.plan.note(if abandoned { Event::Abandoned } else { Event::Flooded });
        Ok(true)
    }

    /// `stops-reading` under a check, whose client sends too little to fill a pipe by itself.
    fn clog(&mut self, id: &Id, answer: &Answer) -> anyhow::Result<()> {
        if witness::clog_input() {
            self.plan.note(Event::Clogged);
        }
        answer.write(&mut self.out, id, |_| Ok(()))?;
        self.out.flush()?;
        hang()
    }

    fn reply_late(&mut self, id: &Id, answer: &Answer) -> anyhow::Result<()> {
        let (mut reply, now) = (Vec::new(), Instant::now());
        answer.write(&mut reply, id, |_| Ok(()))?;
        if let Some(held) = &self.held {
            let (event, next) = held.on_call(reply, now);
            event.into_iter().for_each(|event| self.plan.note(event));
            self.release()?;
            self.held = Some(next);
        } else if self.plan.strikes()? {
            self.held = Some(Held::first(reply, now, self.plan.delay));
        } else {
            self.out.write_all(&reply)?;
        }
        Ok(())
    }
}

fn die(fault: Fault) -> ! {
    let _ = writeln!(io::stderr(), "fatal: {}", fault.last_words());
    std::process::exit(3)
}

fn hang() -> ! {
    loop {
        std::thread::park();
    }
}
