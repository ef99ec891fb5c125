//! Starts processes a few at a time. Hundreds at once would take the processors from the thread
//! that serves calls, and from the servers that already run.

use std::time::Duration;

use crate::router::ids::InstanceId;
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::instances::Process;
use crate::router::parts::timers::Timer;
use crate::supervisor::Event;

/// A start keeps the next one waiting for at most this long, so a server that hangs delays no other.
const LONGEST_TURN: Duration = Duration::from_millis(10);

/// Has a serving instance start a process in its turn, unless it has one or has been asked for one.
pub fn request(parts: &mut Parts, id: InstanceId) {
    if let Some(instance) = parts.instances.get_mut(id)
        && instance.is_serving()
        && instance.process == Process::Down
    {
        instance.process = Process::Starting;
        parts.starts.enqueue(id);
        start_those_in_turn(parts);
    }
}

/// An instance's start has succeeded, has failed, or has had its time.
pub fn end_turn(parts: &mut Parts, id: InstanceId) {
    parts.timers.clear(Timer::Start(id));
    parts.starts.give_up_place(id);
    start_those_in_turn(parts);
}

fn start_those_in_turn(parts: &mut Parts) {
    while let Some(id) = parts.starts.next_in_turn() {
        // While it waited, it may have been restarted, stopped or replaced.
        if parts
            .instances
            .find(id)
            .is_some_and(|it| it.is_serving() && it.process == Process::Starting)
        {
            parts.starts.take_place(id);
            parts.timers.set(Timer::Start(id), parts.now + LONGEST_TURN);
            parts.outputs.push_back(Output::ToServer(id, Event::Start));
        }
    }
}
