//! One `sump chat --json`, which holds a conversation for `POST /api/ask`.
//!
//! The assistant is a process of its own, so that neither its memory nor a model's delays are the
//! daemon's. The process ends with its input, once its calls have ended.

use std::collections::VecDeque;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use sump_wire::{Frame, Framer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::profile_tokens::Holder;
use crate::store::home::own_program;

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// A slow call is left to run, so only the start of the servers or a model makes a turn long.
const TURN_TIMEOUT: Duration = Duration::from_secs(180);
const LAST_WORDS_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: usize = 1 << 20;
/// How many late replies are kept for the next response.
const MAX_LATE_REPLIES: usize = 16;

#[derive(Clone)]
pub struct ChatProcess {
    turns: mpsc::Sender<Turn>,
    /// Held during a turn. A "yes" that was queued behind a sentence would answer a question that
    /// nobody has seen.
    floor: Arc<Semaphore>,
    late: LateReplies,
}

/// The replies about calls that were left to run, which no response has held yet.
#[derive(Clone, Default)]
struct LateReplies(Arc<Mutex<VecDeque<Value>>>);

impl LateReplies {
    fn push(&self, reply: Value) {
        let mut replies = self.lock();
        if replies.len() == MAX_LATE_REPLIES {
            replies.pop_front();
        }
        replies.push_back(reply);
    }

    fn take(&self) -> Vec<Value> {
        self.lock().drain(..).collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub enum Unanswered {
    Busy,
    Ended(String),
}

struct Turn {
    text: String,
    answer: oneshot::Sender<Result<Value, String>>,
    floor: OwnedSemaphorePermit,
}

impl ChatProcess {
    /// It acts for the owner, or else within the profile of `holder`, whose token's end is its own.
    /// `permit` is held until the process is gone.
    pub fn start(holder: Option<Arc<Holder>>, permit: OwnedSemaphorePermit) -> Self {
        let (turns, mut queue) = mpsc::channel(1);
        let late = LateReplies::default();
        let process = Self { turns, floor: Arc::new(Semaphore::new(1)), late: late.clone() };
        tokio::spawn(async move {
            let mut turn = None;
            let revoked = async {
                match &holder {
                    Some(holder) => holder.revoked().await,
                    None => std::future::pending().await,
                }
            };
            let cause = tokio::select! {
                ended = run(holder.as_deref(), &mut queue, &mut turn, &late) => {
                    ended.unwrap_or_else(|error| error.to_string())
                }
                () = revoked => "the token was revoked".into(),
            };
            queue.close();
            if let Some(turn) = turn.or_else(|| queue.try_recv().ok()) {
                let _ = turn.answer.send(Err(cause));
            }
            drop(permit);
        });
        process
    }

    pub fn take_late_replies(&self) -> Vec<Value> {
        self.late.take()
    }

    pub fn has_ended(&self) -> bool {
        self.turns.is_closed()
    }

    pub fn is_idle(&self) -> bool {
        self.floor.available_permits() > 0
    }

    pub async fn say(&self, text: String) -> Result<Value, Unanswered> {
        let floor = self.floor.clone().try_acquire_owned().map_err(|_| Unanswered::Busy)?;
        let (answer, answered) = oneshot::channel();
        let _ = self.turns.try_send(Turn { text, answer, floor });
        answered
            .await
            .unwrap_or_else(|_| Err("its process has ended".into()))
            .map_err(Unanswered::Ended)
    }
}

/// Passes turns to the process until it ends, and gives its last words.
async fn run(
    holder: Option<&Holder>,
    queue: &mut mpsc::Receiver<Turn>,
    turn: &mut Option<Turn>,
    late: &LateReplies,
) -> io::Result<String> {
    let mut command = Command::new(own_program());
    command.args(["chat", "--json", "--no-start"]).env_remove("NOTIFY_SOCKET").kill_on_drop(true);
    if let Some(holder) = holder {
        command.args(["--not-owner", "--profile", &holder.token.profile]);
        command.arg(format!("--token-name={}", holder.token.name));
    }
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take();
    let (mut stdout, mut stderr) =
        (Lines::new(child.stdout.take()), Lines::new(child.stderr.take()));
    let mut last_words = String::from("its process has ended");
    let mut deadline = Instant::now() + IDLE_TIMEOUT;
    loop {
        tokio::select! {
            next = queue.recv(), if turn.is_none() && stdin.is_some() => {
                *turn = next;
                deadline = Instant::now() + TURN_TIMEOUT;
                match turn.as_ref() {
                    Some(turn) => write_sentence(&mut stdin, &turn.text).await,
                    None => stdin = None,
                }
            }
            line = stdout.next() => {
                let Some(line) = line else { break };
                let mut reply = Value::Object(serde_json::from_slice(&line)?);
                if reply["late"] == true {
                    late.push(reply);
                } else if let Some(Turn { answer, floor, .. }) = turn.take() {
                    let earlier = late.take();
                    if !earlier.is_empty() {
                        reply["earlier"] = earlier.into();
                    }
                    deadline = Instant::now() + IDLE_TIMEOUT;
                    // Nobody has seen this reply, so nobody may answer it.
                    if answer.send(Ok(reply)).is_err() {
                        queue.close();
                        stdin = None;
                    }
                    drop(floor);
                }
            }
            Some(line) = stderr.next() => last_words = String::from_utf8_lossy(&line).into_owned(),
            () = sleep_until(deadline), if stdin.is_some() => {
                if turn.is_some() {
                    return Ok("it took too long, and a call may have run".into());
                }
                queue.close();
                stdin = None;
            }
        }
    }
    while let Ok(Some(line)) = timeout(LAST_WORDS_TIMEOUT, stderr.next()).await {
        last_words = String::from_utf8_lossy(&line).into_owned();
    }
    Ok(last_words)
}

/// If this fails, the process's own end says why.
async fn write_sentence(stdin: &mut Option<ChildStdin>, text: &str) {
    // A second line would be a second turn, such as a yes.
    let line = text.replace(['\n', '\r'], " ") + "\n";
    if let Some(pipe) = stdin {
        let _ = timeout(TURN_TIMEOUT, pipe.write_all(line.as_bytes())).await;
    }
}

struct Lines<R> {
    pipe: Option<R>,
    framer: Framer,
    ready: VecDeque<Vec<u8>>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(pipe: Option<R>) -> Self {
        Self { pipe, framer: Framer::new(MAX_LINE_BYTES), ready: VecDeque::new() }
    }

    /// `None` at the end. No line is lost if this future is dropped.
    async fn next(&mut self) -> Option<Vec<u8>> {
        let mut chunk = [0; 4096];
        while self.ready.is_empty() {
            let Ok(length @ 1..) = self.pipe.as_mut()?.read(&mut chunk).await else {
                self.pipe = None;
                return None;
            };
            let mut input = &chunk[..length];
            while let Some(frame) = self.framer.next(&mut input) {
                if let Frame::Line(line) = frame {
                    self.ready.push_back(line.into_bytes());
                }
            }
        }
        self.ready.pop_front()
    }
}
