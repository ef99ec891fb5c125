//! The conversations of `sump voice --serve`. Each is a task with an assistant of its own, and
//! outlives its connections, since Home Assistant makes one for each sentence.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use sump_assistant::{Assistant, Output, ReadBack, Reply, Status, spoken};
use sump_language::Language;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::log::{Entry, Log};
use crate::talk::Setup;

/// A new conversation past this many ends the idle one that was used longest ago.
const MAX_CONVERSATIONS: usize = 16;
/// How long a new conversation waits for an ended one's calls.
const ENDING_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// A slow call is left to run, so only the start of the servers or a model makes a turn long.
const TURN_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    /// What the client calls the conversation, or else its device.
    Named(String),
    /// The number of a connection whose client names neither.
    Connection(u64),
}

/// What is said to a client, and how its sentence ended.
pub struct Answer {
    pub status: Status,
    pub text: String,
}

struct Turn {
    transcript: String,
    answer: oneshot::Sender<Answer>,
    _permit: OwnedSemaphorePermit,
}

struct Conversation {
    turns: mpsc::Sender<Turn>,
    /// Held during a turn. A sentence that waited behind another would answer a question that
    /// nobody has heard.
    turn_permit: Arc<Semaphore>,
    /// While a call runs or waits for a yes, ending the conversation would free no task.
    has_calls: Arc<AtomicBool>,
    last_used: Instant,
}

impl Conversation {
    fn is_idle(&self) -> bool {
        self.turn_permit.available_permits() > 0 && !self.has_calls.load(Ordering::Relaxed)
    }
}

pub struct Conversations {
    setup: Setup,
    language: &'static Language,
    log: Log,
    open: Mutex<HashMap<Key, Conversation>>,
    /// A permit for each task, which may outlive its conversation to finish a call.
    tasks: Arc<Semaphore>,
}

impl Conversations {
    pub fn new(setup: Setup, language: &'static Language, log: Log) -> Self {
        let tasks = Arc::new(Semaphore::new(MAX_CONVERSATIONS));
        Self { setup, language, log, open: Mutex::default(), tasks }
    }

    pub async fn hear(&self, key: Key, transcript: String) -> Answer {
        let answer = async {
            let answered = timeout(TURN_TIMEOUT, self.begin_turn(key, transcript)?).await;
            answered.map_err(|_| "turn_too_long")?.map_err(|_| "assistant_down")
        };
        let failure =
            |name| Answer { status: Status::Failed, text: self.language.reply(name, &[]) };
        answer.await.unwrap_or_else(failure)
    }

    /// Ends a conversation that nobody can reach any more.
    pub fn end(&self, key: &Key) {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).remove(key);
    }

    /// An error is the name of a reply in the language's file.
    fn begin_turn(
        &self,
        key: Key,
        transcript: String,
    ) -> Result<oneshot::Receiver<Answer>, &'static str> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|_, conversation| !conversation.turns.is_closed());
        if !open.contains_key(&key)
            && (open.len() >= MAX_CONVERSATIONS || self.tasks.available_permits() == 0)
        {
            let idle = open.iter().filter(|it| it.1.is_idle());
            let oldest = idle.min_by_key(|it| it.1.last_used).map(|it| it.0.clone());
            open.remove(&oldest.ok_or("too_many_conversations")?);
        }
        let conversation = open.entry(key).or_insert_with(|| self.start());
        conversation.last_used = Instant::now();
        let turn_permit = conversation.turn_permit.clone().try_acquire_owned().ok();
        let _permit = turn_permit.ok_or("still_answering")?;
        let (answer, answered) = oneshot::channel();
        // If this fails the answer's sender is dropped, which tells the caller.
        let _ = conversation.turns.try_send(Turn { transcript, answer, _permit });
        Ok(answered)
    }

    fn start(&self) -> Conversation {
        let (turns, queue) = mpsc::channel(1);
        let (setup, log, tasks) = (self.setup.clone(), self.log.clone(), self.tasks.clone());
        let has_calls = Arc::new(AtomicBool::new(false));
        let shared = has_calls.clone();
        tokio::spawn(async move {
            let outcome = match timeout(ENDING_TIMEOUT, tasks.acquire()).await {
                Ok(_permit) => converse(setup, queue, &shared, &log).await,
                Err(_) => Err(anyhow::anyhow!("too many conversations have calls running")),
            };
            if let Err(error) = outcome {
                log.add(Entry::Notice(format!("{error:#}")));
            }
        });
        Conversation {
            turns,
            turn_permit: Arc::new(Semaphore::new(1)),
            has_calls,
            last_used: Instant::now(),
        }
    }
}

async fn converse(
    mut setup: Setup,
    mut queue: mpsc::Receiver<Turn>,
    has_calls: &AtomicBool,
    log: &Log,
) -> Result<()> {
    let mut assistant = setup.connect().await?;
    loop {
        has_calls.store(assistant.has_tasks(), Ordering::Relaxed);
        let turn = tokio::select! {
            output = assistant.next() => {
                log_unasked(output, log);
                continue;
            }
            turn = queue.recv() => turn,
            () = sleep(IDLE_TIMEOUT) => None,
        };
        let Some(Turn { transcript, answer, _permit }) = turn else { break };
        if let Some(problem) = setup.refresh(&mut assistant).await {
            log.add(Entry::Notice(problem));
        }
        // The speaker may have been told of a timeout by now, and must not get a call after that.
        if answer.is_closed() {
            continue;
        }
        let reply = take_turn(&mut assistant, &transcript, log).await;
        let (status, text) = (reply.status, spoken::without_screen(&reply, assistant.catalog()));
        log.add(Entry::Reply(Some(transcript), reply));
        if answer.send(Answer { status, text }).is_err() {
            // Nobody has heard this reply, so nobody may answer it.
            assistant.forget();
        }
    }
    drop(queue);
    assistant.forget();
    while assistant.has_tasks() {
        log_unasked(assistant.next().await, log);
    }
    Ok(())
}

async fn take_turn(assistant: &mut Assistant, transcript: &str, log: &Log) -> Reply {
    // The client plays a question, and Wyoming has no way for it to report that one was cut off.
    assistant.hear(transcript, ReadBack::Complete);
    loop {
        match assistant.next().await {
            Output::Reply(reply) if !reply.is_late => return reply,
            output => log_unasked(output, log),
        }
    }
}

/// Wyoming has no way to tell a client what comes between its sentences.
fn log_unasked(output: Output, log: &Log) {
    match output {
        Output::Reply(reply) => log.add(Entry::Reply(None, reply)),
        Output::Notice(text) => log.add(Entry::Notice(text)),
        Output::Progress(_) => {}
    }
}
