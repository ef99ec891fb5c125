//! The conversations of `sump voice --serve`. Each is a task with an assistant of its own, and
//! outlives its connections, since Home Assistant makes one for each sentence.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use sump_assistant::{Assistant, Output, Reply};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::log::{Entry, Log};
use crate::talk::Setup;

/// A new conversation past this many ends the one that was used longest ago.
const MAX_CONVERSATIONS: usize = 16;
/// How long a new conversation waits for an ended one's calls.
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);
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

struct Turn {
    transcript: String,
    answer: oneshot::Sender<Reply>,
    _floor: OwnedSemaphorePermit,
}

struct Conversation {
    turns: mpsc::Sender<Turn>,
    /// Held during a turn. A sentence that waited behind another would answer a question that
    /// nobody has heard.
    floor: Arc<Semaphore>,
    last_used: Instant,
}

pub struct Satellites {
    setup: Setup,
    log: Log,
    open: Mutex<HashMap<Key, Conversation>>,
    /// A permit for each task, which may outlive its conversation to finish a call.
    tasks: Arc<Semaphore>,
}

impl Satellites {
    pub fn new(setup: Setup, log: Log) -> Self {
        let tasks = Arc::new(Semaphore::new(MAX_CONVERSATIONS));
        Self { setup, log, open: Mutex::default(), tasks }
    }

    /// The assistant's reply. An error's text is fit for anyone to hear.
    pub async fn hear(&self, key: Key, transcript: String) -> Result<Reply> {
        let answered = timeout(TURN_TIMEOUT, self.begin_turn(key, transcript)?).await;
        let answered = answered.context("That took too long, and a call may have run.")?;
        answered.ok().context("The assistant is not available.")
    }

    fn begin_turn(&self, key: Key, transcript: String) -> Result<oneshot::Receiver<Reply>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|_, conversation| !conversation.turns.is_closed());
        if !open.contains_key(&key)
            && (open.len() >= MAX_CONVERSATIONS || self.tasks.available_permits() == 0)
        {
            let idle = open.iter().filter(|it| it.1.floor.available_permits() > 0);
            let oldest = idle.min_by_key(|it| it.1.last_used).map(|it| it.0.clone());
            open.remove(&oldest.context("Too many conversations are under way.")?);
        }
        let conversation = open.entry(key).or_insert_with(|| self.start());
        conversation.last_used = Instant::now();
        let floor = conversation.floor.clone().try_acquire_owned().ok();
        let _floor = floor.context("The last sentence has not been answered yet.")?;
        let (answer, answered) = oneshot::channel();
        // If this fails the answer's sender is dropped, which tells the caller.
        let _ = conversation.turns.try_send(Turn { transcript, answer, _floor });
        Ok(answered)
    }

    fn start(&self) -> Conversation {
        let (turns, queue) = mpsc::channel(1);
        let (setup, log, tasks) = (self.setup.clone(), self.log.clone(), self.tasks.clone());
        tokio::spawn(async move {
            let outcome = match timeout(ROOM_TIMEOUT, tasks.acquire()).await {
                Ok(_permit) => converse(setup, queue, &log).await,
                Err(_) => Err(anyhow::anyhow!("too many conversations have calls running")),
            };
            if let Err(error) = outcome {
                log.add(Entry::Notice(format!("{error:#}")));
            }
        });
        Conversation { turns, floor: Arc::new(Semaphore::new(1)), last_used: Instant::now() }
    }
}

async fn converse(mut setup: Setup, mut queue: mpsc::Receiver<Turn>, log: &Log) -> Result<()> {
    let mut assistant = setup.connect().await?;
    loop {
        let turn = tokio::select! {
            output = assistant.next() => {
                log_unasked(output, log);
                continue;
            }
            turn = queue.recv() => turn,
            () = sleep(IDLE_TIMEOUT) => None,
        };
        let Some(Turn { transcript, answer, _floor }) = turn else { break };
        if let Some(problem) = setup.refresh(&mut assistant).await {
            log.add(Entry::Notice(problem));
        }
        // The speaker may have been told of a timeout by now, and must not get a call after that.
        if answer.is_closed() {
            continue;
        }
        let reply = take_turn(&mut assistant, &transcript, log).await;
        log.add(Entry::Reply(Some(transcript), reply.clone()));
        if answer.send(reply).is_err() {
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
    // Speaking a question is the client's part, and only it could know that it was cut off.
    assistant.hear(transcript, true);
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
