//! What a driver promises to whoever runs many of them on one thread, with real processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use sump_core::failure::FailureKind;
use sump_core::limits::Limits;
use sump_core::supervisor::{CallOptions, Event, Opener, Report, Settings};
use sump_wire::Message;

use crate::driver::Driver;
use crate::journal::{Log, Source};
use crate::process::Launch;

const MIB: usize = 1 << 20;

#[derive(Default)]
struct StrayLines(AtomicUsize);

impl Log for StrayLines {
    fn write(&self, source: Source, _: &[u8]) {
        self.0.fetch_add(usize::from(source == Source::Stdout), Ordering::Relaxed);
    }

    fn traces(&self) -> bool {
        false
    }
}

/// A driver of a shell script, with one call that travels under the id 1.
fn driver(script: &str, log: Option<Arc<dyn Log>>) -> Driver {
    let mut limits = Limits::default();
    limits.stop_timeout = Duration::from_millis(50);
    let settings = Settings { name: "hue".into(), limits, restart: false, opener: Opener::Client };
    let args = vec!["-c".into(), format!("read -r call; {script}").into()];
    let launch = Launch { program: "sh".into(), args, ..Launch::default() };
    let mut driver = Driver::new(settings, launch, log, None);
    driver.send(Event::FromClient(Message::request(7, "work", "{}"), CallOptions::default()));
    driver
}

/// A script that writes a reply of 2 MiB, but not its end.
const LONG_START: &str = r#"printf '{"id":1,"result":"'; head -c 2097152 /dev/zero | tr '\0' x"#;

/// Polls the driver until `look` finds something after a turn.
async fn until<T>(driver: &mut Driver, mut look: impl FnMut(&mut Driver) -> Option<T>) -> T {
    let found = std::future::poll_fn(|cx| {
        driver.poll(cx);
        look(driver).map_or(Poll::Pending, Poll::Ready)
    });
    tokio::select! {
        biased;
        () = tokio::time::sleep(Duration::from_secs(90)) => panic!("gave up waiting"),
        found = found => found,
    }
}

fn reports(driver: &mut Driver) -> impl Iterator<Item = Report> {
    std::iter::from_fn(|| driver.next_report())
}

async fn outcome(driver: &mut Driver) -> Result<usize, FailureKind> {
    let outcome = |report| match report {
        Report::Answer { reply, .. } => Some(Ok(reply.body().len())),
        Report::Failed(_, failure) => Some(Err(failure.kind)),
        _ => None,
    };
    until(driver, |driver| reports(driver).find_map(outcome)).await
}

#[tokio::test]
async fn no_turn_takes_more_than_its_lines_not_even_the_one_in_which_the_process_ends() {
    for line in ["y", "{", r#"{"method":"m"}"#, r#"{"id":99,"result":0}"#] {
        let log = Arc::new(StrayLines::default());
        let mut driver = driver(&format!("yes '{line}' | head -n 20000"), Some(log.clone()));
        let mut lines = 0;
        until(&mut driver, |driver| {
            let reports: Vec<_> = reports(driver).collect();
            let messages = reports.iter().filter(|it| matches!(it, Report::Message(_))).count();
            let in_turn = messages + log.0.swap(0, Ordering::Relaxed);
            assert!(in_turn <= 256, "{in_turn} lines of {line}");
            lines += in_turn;
            reports.iter().any(|report| matches!(report, Report::Failed(..))).then_some(())
        })
        .await;
        assert_eq!(lines, 20_000, "{line}");
    }
}

#[tokio::test]
async fn a_long_line_waits_at_the_limit_and_goes_on_when_that_is_lifted() {
    let mut driver = driver(&format!(r#"{LONG_START}; echo '"}}'; exec sleep 600"#), None);
    driver.limit_reading(MIB / 4);
    let held = until(&mut driver, |it| Some(it.held_bytes()).filter(|held| *held >= MIB / 4)).await;
    assert!(held < MIB / 2, "{held}");
    for _ in 0..100 {
        tokio::task::yield_now().await;
        assert_eq!(until(&mut driver, |driver| Some(driver.held_bytes())).await, held);
    }
    driver.limit_reading(usize::MAX);
    assert_eq!((outcome(&mut driver).await, driver.held_bytes()), (Ok(2 * MIB + 2), 0));
}

#[tokio::test]
async fn while_memory_is_short_a_stalled_line_is_given_up_and_fails_its_call() {
    let mut driver = driver(&format!("{LONG_START}; exec sleep 600"), None);
    until(&mut driver, |driver| (driver.held_bytes() > 2 * MIB).then_some(())).await;
    driver.limit_reading(usize::MAX - 1);
    assert_eq!(
        (outcome(&mut driver).await, driver.held_bytes()),
        (Err(FailureKind::Unreadable), 0)
    );
}

#[tokio::test]
async fn a_server_whose_line_waits_at_the_limit_can_still_be_closed() {
    let mut driver = driver(&format!("trap '' TERM; {LONG_START}; exec sleep 600"), None);
    driver.limit_reading(MIB / 4);
    until(&mut driver, |driver| (driver.held_bytes() >= MIB / 4).then_some(())).await;
    driver.send(Event::Close);
    until(&mut driver, |driver| reports(driver).find(|it| matches!(it, Report::Closed))).await;
    assert_eq!(driver.held_bytes(), 0);
}
