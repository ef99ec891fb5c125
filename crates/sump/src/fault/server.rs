//! The server's loop, and the moment at which each fault strikes.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use sump_wire::{Frame, Framer, Id, Kind, Message, code};
use tokio::signal::unix::{SignalKind, signal};

use super::answer::Answer;
use super::{Era, Fault, noise};

const MAX_REQUEST_BYTES: usize = 256 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// A fault, and how it is to strike.
pub struct Plan {
    pub fault: Fault,
    /// The only era spoken.
    pub era: Option<Era>,
    /// A file that the one strike creates.
    pub once: Option<PathBuf>,
    pub delay: Duration,
    pub size: usize,
}

impl Plan {
    pub fn of(fault: Fault) -> Self {
        let size = fault.usual_size().unwrap_or(0);
        Self { fault, era: None, once: None, delay: Duration::from_secs(5), size }
    }

    /// Whether the fault strikes now. Creating the file settles a race between processes.
    fn strikes(&self) -> anyhow::Result<bool> {
        let Some(path) = &self.once else { return Ok(true) };
        match File::create_new(path) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error).with_context(|| format!("cannot create {}", path.display())),
        }
    }
}

/// Serves on stdio until the input ends, if the fault lets it.
pub fn serve(plan: &Plan) -> anyhow::Result<()> {
    match plan.fault {
        Fault::DiesAtStart if plan.strikes()? => die("bridge not found"),
        Fault::HangsAtStart if plan.strikes()? => hang(),
        Fault::IgnoresStop if plan.strikes()? => {
            ignore_stop_signals()?;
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
}

impl<'a> Server<'a> {
    fn new(plan: &'a Plan) -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let out = io::stdout().as_fd().try_clone_to_owned()?.into();
        let out = BufWriter::with_capacity(CHUNK_BYTES, out);
        Ok(Self { plan, input, out, framer: Framer::new(MAX_REQUEST_BYTES) })
    }

    fn run(mut self) -> anyhow::Result<()> {
        if self.plan.fault == Fault::StopsReading && self.read_into_a_call()? {
            hang();
        }
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match self.input.read(&mut chunk)? {
                0 => return self.take(b"\n"),
                count => self.take(&chunk[..count])?,
            }
        }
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
        let Plan { fault, era, delay, size, .. } = *self.plan;
        let answer = Answer::to(request.method(), request.body(), era);
        let out = &mut self.out;
        if !fault.spoils_reply_to(request.method()) || !self.plan.strikes()? {
            return Ok(answer.write(out, id, |_| Ok(()))?);
        }
        // Replies to earlier requests are not this fault's to hold back.
        out.flush()?;
        match fault {
            Fault::StderrFlood => noise::log_lines(io::stderr(), size)?,
            Fault::StderrNoNewline => noise::letters(io::stderr(), size)?,
            Fault::StderrBinary => noise::binary(io::stderr(), size)?,
            Fault::StdoutText => noise::stray_text(&mut *out)?,
            Fault::NotificationFlood => noise::notifications(&mut *out, size)?,
            Fault::RepliesLate => std::thread::sleep(delay),
            Fault::NeverAnswers => return Ok(()),
            Fault::DiesMidCall => die("lost the bridge"),
            Fault::HugeReply => return Ok(answer.write(out, id, |out| noise::letters(out, size))?),
            Fault::EndlessLine => {
                write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"text":""#)?;
                loop {
                    noise::letters(&mut *out, CHUNK_BYTES)?;
                }
            }
            Fault::ClosesStdout => {
                let null = File::options().write(true).open("/dev/null")?;
                rustix::stdio::dup2_stdout(&null)?;
                *out.get_mut() = null;
                hang()
            }
            Fault::GrandchildKeepsPipes => {
                Command::new(std::env::current_exe()?).args(["fault", "hangs-at-start"]).spawn()?;
                die("lost the bridge")
            }
            Fault::None
            | Fault::DiesAtStart
            | Fault::HangsAtStart
            | Fault::StopsReading
            | Fault::IgnoresStop => {}
        }
        answer.write(out, id, |_| Ok(()))?;
        Ok(out.flush()?)
    }
}

fn die(reason: &str) -> ! {
    let _ = writeln!(io::stderr(), "fatal: {reason}");
    std::process::exit(3)
}

fn hang() -> ! {
    loop {
        std::thread::park();
    }
}

/// A handler, once installed, stays for the life of the process.
fn ignore_stop_signals() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _inside = runtime.enter();
    [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()]
        .into_iter()
        .try_for_each(|kind| signal(kind).map(drop))
}
