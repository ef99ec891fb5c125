//! What happens when each of the router's timers is due. The supervisors time the jobs that were sent.

use humantime::format_duration;

use super::finish::{finish, resume};
use super::{answers, cache, confirm, deliver, from_client, jobs, memory, roots, schedule, start};
use crate::failure::{Failure, Phase};
use crate::router::ids::{CallId, Done, JobId, expected};
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::job::JobStage;
use crate::router::parts::timers::Timer;

pub fn on_timer(parts: &mut Parts, timer: Timer) {
    let now = parts.now;
    match timer {
        Timer::Call(id) => _ = on_call_due(parts, id),
        Timer::Job(id) => _ = on_job_due(parts, id),
        Timer::Bridge(id) => {
            if let Some(session) = expected(parts.sessions.find_mut(id)) {
                session.bridge_deadline = None;
                deliver::to_bridge(parts, id, |bridge| bridge.tick(now));
            }
        }
        Timer::Roots(id) => roots::time_out(parts, id),
        Timer::Start(id) => start::end_turn(parts, id),
        Timer::Polls(id) => cache::sweep(parts, id),
        Timer::Budget => evict(parts),
        // Every turn of a shutdown ends by checking whether it is done.
        Timer::Shutdown => {}
    }
}

fn on_call_due(parts: &mut Parts, id: CallId) -> Done {
    let call = parts.calls.get(id)?;
    match call.stage() {
        Stage::AwaitsYes | Stage::AwaitsRecord => confirm::time_out(parts, id),
        Stage::AwaitsReader => {
            let cause = "the call was not sent, since its client has not read its earlier answers";
            let failure = Failure::timeout(Phase::Queue, call.server()?, cause);
            finish(parts, id, failure)
        }
        _ => {
            resume(parts, id);
            Some(())
        }
    }
}

fn on_job_due(parts: &mut Parts, id: JobId) -> Done {
    let (job, progress) = expected(parts.scheduler.find(id))?;
    let Some(deadline) = jobs::deadline(parts, job, progress).filter(|it| it.at <= parts.now)
    else {
        jobs::watch(parts, id);
        return Some(());
    };
    let lane = job.lane.as_deref().filter(|_| progress.stage == JobStage::AwaitsLane);
    let (waited, obstacle) =
        (format_duration(deadline.span), schedule::obstacle(parts, job.instance, lane));
    let cause = format!("the call did not get its turn within {waited}{obstacle}");
    let failure = Failure::timeout(Phase::Queue, &parts.instances.get(job.instance)?.name, cause)
        .advise(&format!("Try again later, or raise {}. See: sump status", deadline.limit));
    answers::on_failure(parts, id, &failure)
}

fn evict(parts: &mut Parts) {
    while let Some(id) = memory::client_to_evict(parts)
        && let Some(session) = parts.sessions.get(id)
    {
        let label = &session.origin.label;
        let news = format!(
            "disconnected {label}, which has stopped reading and holds too much of max_buffered"
        );
        parts.outputs.push_back(Output::Say(news));
        from_client::disconnect(parts, id);
    }
}
