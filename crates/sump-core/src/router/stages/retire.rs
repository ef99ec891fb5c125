//! Takes instances out of service: those that nobody uses, and those that are being replaced.

use super::jobs;
use crate::router::ids::InstanceId;
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::instances::{InstanceState, Process};
use crate::router::parts::scheduler::Intake;
use crate::router::parts::sharing::Key;
use crate::supervisor::Event;

/// The instance finishes the jobs that it was sent, and then closes. Its sessions and its waiting
/// calls move to the next one, so that the two never run side by side.
pub fn retire(parts: &mut Parts, id: InstanceId) {
    if let Some(instance) = parts.instances.get_mut(id).filter(|instance| instance.is_serving()) {
        instance.state = InstanceState::Retiring;
        parts.polls.empty(id);
        jobs::set_intake(parts, id, Intake::Closed);
        close_if_unused(parts, id);
    }
}

pub fn close_if_unused(parts: &mut Parts, id: InstanceId) {
    let Some(instance) = parts.instances.find(id) else { return };
    if instance.is_serving() && instance.key == Key::Shared {
        return;
    }
    let is_deserted = instance.attached().is_empty() && !parts.scheduler.has_client_jobs(id);
    let is_unused = match instance.state {
        InstanceState::Retiring => parts.scheduler.oldest_in_slot(id).is_none(),
        // The next client that is like the last one can use a process that still runs.
        InstanceState::Serving => {
            let is_idle = instance.process == Process::Down && !instance.is_restarting;
            is_deserted && (instance.key.is_private() || is_idle)
        }
        InstanceState::Closing => false,
    };
    if is_unused || (is_deserted && matches!(instance.key, Key::Client(..))) {
        close(parts, id);
    }
}

pub fn close(parts: &mut Parts, id: InstanceId) {
    let instance = parts.instances.get_mut(id);
    if let Some(instance) = instance.filter(|instance| instance.state != InstanceState::Closing) {
        instance.state = InstanceState::Closing;
        jobs::set_intake(parts, id, Intake::Closed);
        parts.outputs.push_back(Output::ToServer(id, Event::Close));
    }
}
