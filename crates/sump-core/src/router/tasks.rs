//! Tasks of the handshake era outlive their calls. Each belongs to the client that began it.

use std::sync::Arc;

use sump_wire::{Id, Message, code, raw};

use super::calls::Call;
use super::{CallId, ClientId, InstanceId, Router};

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

pub(super) struct Task {
    pub client: ClientId,
    /// The call that began it, under whose token it goes on reporting progress.
    pub call: CallId,
    pub token: Option<Id>,
}

pub(super) fn no_such_task(request: &Message) -> Message {
    Message::error(request.id(), code::INVALID_PARAMS, "this client has no such task", None)
}

impl Router {
    /// Notes the task that `reply` begins, and takes other clients' tasks out of a list.
    pub(super) fn pass_tasks(&mut self, id: CallId, call: &Call, reply: Message) -> Message {
        let Some(instance) = self.instances.get_mut(&call.instance) else { return reply };
        if call.request.method() == "tasks/list" {
            let Some(mut tasks) = reply.get(&["tasks"]).and_then(raw::items) else { return reply };
            let owner =
                |task: &str| Some(instance.tasks.get(&*raw::get_str(task, &["taskId"])?)?.client);
            tasks.retain(|task| owner(task) == Some(call.client));
            return reply.with(&["tasks"], &format!("[{}]", tasks.join(",")));
        }
        let asked_for_one = call.request.body().contains("\"task\"");
        if let Some(task) = asked_for_one.then(|| reply.get_str(&["task", "taskId"])).flatten() {
            let own = instance.tasks.iter().filter(|(_, task)| task.client == call.client);
            if own.clone().count() >= instance.config.limits.queue_size {
                let oldest = own.min_by_key(|(_, task)| task.call).map(|(name, _)| name.clone());
                instance.tasks.remove(&oldest.unwrap_or_default());
            }
            let begun = Task { client: call.client, call: id, token: call.token.clone() };
            instance.tasks.insert(task.into(), begun);
        }
        reply
    }

    /// The error for a request about a task that is not the client's. A stateless server's tasks
    /// belong to whoever knows their ids.
    pub(super) fn refuse_foreign_task(
        &self,
        client: ClientId,
        id: InstanceId,
        request: &Message,
    ) -> Option<Message> {
        let instance = self.instances.get(&id)?;
        let owner = request.get_str(&["taskId"]).and_then(|task| instance.tasks.get(&*task));
        let allowed = owner.map_or(instance.stateless, |task| task.client == client);
        (!allowed).then(|| no_such_task(request))
    }

    pub(super) fn server_of_task(&self, client: ClientId, request: &Message) -> Option<Arc<str>> {
        let name = request.get_str(&["taskId"])?;
        let mut seats =
            self.clients.get(&client)?.seats.iter().filter_map(|id| self.instances.get(id));
        let found =
            seats.find(|it| it.tasks.get(&*name).is_some_and(|task| task.client == client))?;
        Some(found.name.clone())
    }

    /// If a server's message is about a task, the task's client, if that is known.
    pub(super) fn client_of_task(
        &self,
        id: InstanceId,
        message: &Message,
    ) -> Option<Option<ClientId>> {
        let name = match message.method() {
            "notifications/tasks/status" => message.get_str(&["taskId"]),
            _ => raw::get_str(message.meta(RELATED_TASK)?, &["taskId"]),
        };
        Some(self.instances.get(&id)?.tasks.get(&*name?).map(|task| task.client))
    }
}
