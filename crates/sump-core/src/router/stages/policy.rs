//! The checks before a tool call: whether the caller may use the tool, and whether it needs a yes.
//!
//! [`verdict`] is asked when a call comes down the path, and once more when it is sent.

use std::time::Duration;

use super::finish::{Ending, finish};
use super::{cache, confirm, fetch};
use crate::policy::{ConfirmBy, Effect, refusal};
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::lists::Listing;
use crate::router::parts::Parts;
use crate::router::parts::calls::Call;

/// A server could announce a change after every list. A call that has waited for this many is
/// judged as if its tool were not listed.
const MAX_LIST_WAITS: u8 = 3;

pub enum Verdict {
    /// The sentence says what hides the tool.
    Hidden(&'static str),
    /// The tool's annotations decide, and the running process has not listed them.
    NeedsList,
    NeedsYes(ConfirmBy, Option<Effect>),
    Allowed(Permit),
}

pub struct Permit {
    /// `None` if neither the config nor a list has told.
    pub effect: Option<Effect>,
    /// How long equal calls share one result.
    pub cache_time: Option<Duration>,
    pub empties_cache: bool,
}

pub fn verdict(parts: &Parts, call: &Call, instance: InstanceId) -> Option<Verdict> {
    let (tool, origin) = (call.tool()?, &parts.sessions.get(call.session)?.origin);
    let server = call.server.as_ref().and_then(|name| parts.servers.find(name));
    let Some(config) = server.map(|server| &server.config) else {
        return Some(Verdict::Hidden("the config no longer has this server"));
    };
    if !config.offers(&tool.name) {
        return Some(Verdict::Hidden(refusal::BY_ALLOW_OR_DENY));
    }
    let profile = parts.servers.profile_of(origin);
    if origin.profile.is_some() && !profile.is_some_and(|it| it.offers(&config.name, &tool.name)) {
        return Some(Verdict::Hidden("this client's profile hides this tool"));
    }
    let (policy, catalog) =
        (config.policy(&tool.name, parts.servers.caller(origin)), parts.catalogs.get(instance)?);
    let effect_matters =
        policy.effect_matters() || (config.caches() && policy.configured_effect.is_none());
    let list_has_failed = tool.list_waits > 0 && catalog.problem(Listing::Tools).is_some();
    let may_wait = tool.list_waits < MAX_LIST_WAITS && !list_has_failed && !call.has_consent();
    if effect_matters && may_wait && !catalog.has_current_tools() {
        return Some(Verdict::NeedsList);
    }
    let listed = catalog.listed_effect(&tool.name);
    let (effect, known_effect) = (policy.effect(listed), policy.configured_effect.or(listed));
    if policy.needs_yes(effect) && !call.has_consent() {
        return Some(Verdict::NeedsYes(policy.confirm_by, known_effect));
    }
    Some(Verdict::Allowed(Permit {
        effect: known_effect,
        cache_time: policy.cache_time(effect).filter(|_| !call.has_consent()),
        empties_cache: policy.empties_cache(effect),
    }))
}

pub fn check(parts: &mut Parts, id: CallId, instance: InstanceId) -> Done {
    let verdict = verdict(parts, parts.calls.get(id)?, instance)?;
    let call = parts.calls.get_mut(id)?;
    let tool = call.tool_mut()?;
    match verdict {
        Verdict::Hidden(cause) => {
            let error = refusal::hidden(call.server()?, cause, &call.request);
            finish(parts, id, Ending::Denied(error));
        }
        Verdict::NeedsList => {
            tool.list_waits += 1;
            fetch::wait_for(parts, id, instance, Listing::Tools);
        }
        Verdict::NeedsYes(by, effect) => {
            tool.effect = effect;
            confirm::ask(parts, id, instance, by);
        }
        Verdict::Allowed(permit) => {
            tool.effect = permit.effect;
            cache::serve(parts, id, instance, permit.cache_time);
        }
    }
    Some(())
}
