//! A driver and a task for each of the router's instances.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use sump_client::internal::{Driver, Launch};
use sump_core::supervisor::{Event, Report};

use super::Daemon;
use super::hub::Hub;
use crate::config::Transport;
use crate::store::log::ServerLog;
use sump_core::router::{Blueprint, InstanceId};

pub(super) struct Running {
    pub driver: Driver,
    /// `None` while the task is due to run.
    pub task: Option<Waker>,
}

impl Hub {
    pub(super) fn start_instance(&mut self, daemon: &Daemon, id: InstanceId, blueprint: Blueprint) {
        let (name, max_log) = (&blueprint.settings.name, blueprint.settings.limits.max_log);
        let known =
            self.logs.get(name).filter(|(size, _)| *size == max_log).map(|(_, log)| log.clone());
        let log = known.unwrap_or_else(|| Arc::new(ServerLog::new(daemon.home(), name, max_log)));
        self.logs.insert(name.clone(), (max_log, log.clone()));
        let launch = launch(&blueprint);
        let mut driver =
            Driver::new(blueprint.settings, launch, Some(log), Some(sump_doctor::describe_process));
        if blueprint.config.handshake_first {
            driver.send(Event::ExpectHandshake);
        }
        self.running.insert(id, Box::new(Running { driver, task: None }));
        let shared = daemon.clone();
        daemon.0.runtime.spawn(std::future::poll_fn(move |cx| shared.poll_instance(cx, id)));
    }
}

impl Daemon {
    fn poll_instance(&self, cx: &mut Context<'_>, id: InstanceId) -> Poll<()> {
        self.update(|hub, now| {
            let Some(running) = hub.running.get_mut(&id) else { return Poll::Ready(()) };
            running.driver.poll(cx);
            running.task = Some(cx.waker().clone());
            while let Some(report) = running.driver.next_report() {
                let closed = matches!(report, Report::Closed);
                hub.router.report(now, id, report);
                if closed {
                    hub.running.remove(&id);
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
    }
}

fn launch(Blueprint { config, directory, .. }: &Blueprint) -> Launch {
    match &config.transport {
        Transport::Command { program, args, env, cwd } => Launch {
            program: program.into(),
            args: args.iter().map(Into::into).collect(),
            env: env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            cwd: cwd.clone().or_else(|| directory.clone()),
            env_remove: crate::sys::systemd::VARIABLES.map(Into::into).into(),
            ..Launch::default()
        },
        Transport::Url { .. } => crate::remote::launch(config),
    }
}
