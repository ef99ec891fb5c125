//! Runs connections in groups that take turns, so that a crowd of clients delays only itself.
//!
//! If each connection were a task of the runtime, a call would wait behind every busy one, several
//! times on its way. A group is one task however many members it has, and yields after a short time.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_task::Runnable;
use sump_client::internal::continue_later;
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;

/// How long a group runs before the others do. That is enough for some dozens of small calls,
/// which then reach their server in one write.
const SOCKET_TURN: Duration = Duration::from_micros(200);

/// A call costs several times as much over HTTP. With the shorter turn, its server would be woken
/// for every few calls.
const HTTP_TURN: Duration = Duration::from_micros(600);

/// The connections that share a group.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Membership {
    /// Those to the socket that have not yet said what they want.
    Newcomers,
    /// Those to the socket that use one server, or with `None` all servers as one.
    Socket(Option<Arc<str>>),
    /// Those to the HTTP port. Each of their requests may be for another server.
    Http,
}

/// A group lasts for as long as it has a member.
pub(super) struct Groups {
    runtime: Handle,
    groups: Mutex<HashMap<Membership, Weak<Group>>>,
}

struct Group {
    runtime: Handle,
    turn: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The members that have been woken, the first one first.
    woken: VecDeque<Runnable>,
    /// Whether a task of the runtime is running them.
    has_task: bool,
}

impl Groups {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, groups: Mutex::default() }
    }

    /// Runs `member` to its end. It must itself yield after a bounded amount of work.
    pub fn spawn(&self, membership: Membership, member: impl Future<Output = ()> + Send + 'static) {
        let group = self.group(membership);
        let (runnable, task) = async_task::spawn(member, move |woken| group.add(woken));
        task.detach();
        runnable.schedule();
    }

    fn group(&self, membership: Membership) -> Arc<Group> {
        let mut groups = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
        groups.get(&membership).and_then(Weak::upgrade).unwrap_or_else(|| {
            groups.retain(|_, group| group.strong_count() > 0);
            let turn = if membership == Membership::Http { HTTP_TURN } else { SOCKET_TURN };
            let runtime = self.runtime.clone();
            let group = Arc::new(Group { runtime, turn, state: Mutex::default() });
            groups.insert(membership, Arc::downgrade(&group));
            group
        })
    }
}

impl Group {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(self: &Arc<Self>, woken: Runnable) {
        let mut state = self.state();
        state.woken.push_back(woken);
        let had_task = std::mem::replace(&mut state.has_task, true);
        drop(state);
        if !had_task {
            let group = self.clone();
            // The runtime's own budget for a task would run out in the middle of a member's turn.
            self.runtime.spawn(unconstrained(poll_fn(move |cx| group.take_turn(cx))));
        }
    }

    /// Ready once no member is left to run.
    fn take_turn(&self, cx: &mut Context<'_>) -> Poll<()> {
        let ends_at = Instant::now() + self.turn;
        while let Some(member) = self.next_member() {
            member.run();
            if Instant::now() >= ends_at {
                continue_later(cx);
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    fn next_member(&self) -> Option<Runnable> {
        let mut state = self.state();
        let member = state.woken.pop_front();
        state.has_task = member.is_some();
        member
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_crowd_takes_one_turn_before_another_group_and_loses_no_member() {
        let groups = Groups::new(Handle::current());
        let (report, mut ran) = tokio::sync::mpsc::channel(100);
        for (number, server) in ["crowded"; 50].into_iter().chain(["quiet"]).enumerate() {
            let report = report.clone();
            groups.spawn(Membership::Socket(Some(server.into())), async move {
                // Each member uses up its group's turn.
                std::thread::sleep(SOCKET_TURN);
                report.try_send(number).unwrap();
            });
        }
        drop(report);
        let mut order = Vec::new();
        while ran.recv_many(&mut order, 100).await > 0 {}
        assert_eq!(order, [0, 50].into_iter().chain(1..50).collect::<Vec<_>>());
    }
}
