//! Keeps each client's tasks from the other clients of a shared process.

use sump_wire::era::Era;
use sump_wire::{Message, code, raw};

use super::finish::Ending;
use crate::router::ids::{CallId, InstanceId, JobId};
use crate::router::parts::Parts;
use crate::router::parts::calls::Call;
use crate::router::parts::instances::Process;
use crate::router::parts::tasks::Task;

pub fn no_such_task() -> Ending {
    Ending::error(code::INVALID_PARAMS, "this client has no such task")
}

/// Whether a request is about a task that its client began at this instance.
pub fn is_own(parts: &Parts, call: &Call, instance: InstanceId) -> bool {
    let name = call.request.get_str(&["taskId"]);
    name.and_then(|name| parts.tasks.owner(instance, &name)) == Some(call.session)
}

/// Whether a request about a task may reach the server. A stateless server's tasks belong to
/// whoever knows their ids.
pub fn may_ask(parts: &Parts, call: &Call, id: InstanceId) -> bool {
    let name = call.request.get_str(&["taskId"]);
    match name.and_then(|name| parts.tasks.owner(id, &name)) {
        Some(owner) => owner == call.session,
        None => {
            parts.instances.get(id).is_some_and(|it| it.process == Process::Ready(Era::Stateless))
        }
    }
}

/// Notes the task that a reply begins, and takes other clients' tasks out of a list of tasks.
pub fn pass(
    parts: &mut Parts,
    call: CallId,
    job: JobId,
    at: InstanceId,
    reply: Message,
) -> Message {
    let (Some(call), Some(instance)) = (parts.calls.get(call), parts.instances.get(at)) else {
        return reply;
    };
    if call.request.method() == "tasks/list" {
        let Some(mut tasks) = reply.get(&["tasks"]).and_then(raw::items) else { return reply };
        let owner = |task: &str| parts.tasks.owner(at, &raw::get_str(task, &["taskId"])?);
        tasks.retain(|task| owner(task) == Some(call.session));
        return reply.with(&["tasks"], &format!("[{}]", tasks.join(",")));
    }
    // Few calls ask for a task, and searching is many times faster than parsing.
    if call.request.may_mention("\"task\"")
        && let Some(name) = reply.get_str(&["task", "taskId"])
    {
        let task = Task { session: call.session, job, token: call.token.clone() };
        parts.tasks.add(at, &name, task, instance.config.limits.queue_size);
    }
    reply
}
