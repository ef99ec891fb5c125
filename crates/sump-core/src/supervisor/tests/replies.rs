use super::*;
use crate::failure::Delivered;

#[test]
fn a_broken_reply_fails_its_own_call_at_once_and_frees_the_slot() {
    let mut bench = Bench::ready();
    bench.call(1, "first");
    bench.call(2, "second");
    bench.print("second", r#"{"id":@,"result":{"mean":NaN}}"#);
    assert_eq!((bench.failed(), bench.supervisor.slots_taken), (vec![(0, 2)], 1));
    let failure = &bench.failures[0].2;
    assert_eq!((failure.kind, failure.delivered), (FailureKind::Unreadable, Delivered::Maybe));
    assert!(failure.cause().contains("not JSON"), "{failure}");
}

#[test]
fn a_reply_behind_other_text_fails_its_call_unless_the_real_one_follows() {
    let mut bench = Bench::ready();
    bench.call(1, "logged");
    bench.call(2, "spoiled");
    bench.print("logged", r#"sending {"id":@,"result":{}}"#);
    bench.print("spoiled", r#"working...{"id":@,"result":{}}"#);
    bench.wait_until(400);
    bench.answer("logged", "{}");
    bench.wait_until(5000);
    assert_eq!((bench.failed(), bench.answers.len()), (vec![(500, 2)], 1));
}

#[test]
fn a_broken_reply_to_the_opening_ends_the_start_at_once() {
    let mut bench = Bench::new();
    bench.call(1, "work");
    bench.refuse("server/discover", code::METHOD_NOT_FOUND);
    bench.print("initialize", r#"{"id":@,"result":{"a":NaN}}"#);
    bench.step(Event::TookBack { read: bench.read });
    assert_eq!((bench.failed(), bench.failures[0].2.delivered), (vec![(0, 1)], Delivered::No));
}

#[test]
fn a_broken_request_of_the_servers_gets_an_error() {
    let mut bench = Bench::ready();
    bench.print("initialize", r#"{"id":"a","method":"roots/list","params":NaN}"#);
    let reply = bench.input.pop().unwrap();
    assert_eq!(reply.id(), Some(&Id::from_text("a")));
    assert_eq!(reply.error_code(), Some(code::PARSE_ERROR));
}

#[test]
fn a_reply_that_answers_nothing_goes_to_the_log() {
    let mut bench = Bench::ready();
    bench.call(1, "work");
    bench.print("work", r#"{"id":null,"error":{"code":-32700}}"#);
    bench.print("work", r#"{"id":999,"result":{}}"#);
    bench.print("work", r#"{"id":"@","result":{}}"#);
    bench.print("work", r#"{"id":@,"result":{}}"#);
    assert_eq!((bench.strays.len(), bench.answers.len()), (3, 1));
}

#[test]
fn a_tool_call_without_an_id_never_reaches_the_server() {
    let mut bench = Bench::ready();
    for method in ["tools/call", "x/own"] {
        bench.step(Event::FromClient(Message::notification(method, "{}"), CallOptions::default()));
    }
    assert_eq!(bench.methods()[2..], ["notifications/initialized", "x/own"]);
}

#[test]
fn a_refusal_is_masked_before_it_is_cut() {
    let mut bench = Bench::new();
    bench.supervisor.secrets = Arc::new(Secrets::new(["XYZXYZXYZXYZ"]));
    bench.call(1, "work");
    bench.refuse("server/discover", code::METHOD_NOT_FOUND);
    let reason = format!("{}XYZXYZXYZXYZ{}", ".".repeat(192), ".".repeat(900));
    bench.print("initialize", &format!(r#"{{"id":@,"error":{{"code":1,"message":"{reason}"}}}}"#));
    bench.step(Event::TookBack { read: bench.read });
    let shown = format!("{:?}", bench.failures[0].2);
    assert!(shown.contains("***") && !shown.contains("XYZ"), "{shown}");
}

/// The Python SDK answers each open request with an error when its stdin is closed.
#[test]
fn a_subscription_outlives_a_process_that_ends_it_while_being_stopped() {
    const LISTEN: &str = "subscriptions/listen";
    let acknowledgement = format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{{"_meta":{{"{}":@}}}}}}"#,
        sump_wire::era::meta::SUBSCRIPTION
    );
    let subscribed = || {
        let mut bench = Bench::new();
        bench.step(Event::Start);
        bench.discovered();
        bench.call(1, LISTEN);
        bench.print(LISTEN, &acknowledgement);
        bench
    };
    for farewell in [
        r#"{"jsonrpc":"2.0","id":@,"error":{"code":-32000,"message":"Connection closed"}}"#,
        r#"{"jsonrpc":"2.0","id":@,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":@,"result":{"uptime":NaN}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":@}}"#,
    ] {
        for is_being_stopped in [true, false] {
            let mut bench = subscribed();
            if is_being_stopped {
                bench.step(Event::Restart);
            }
            bench.print(LISTEN, farewell);
            bench.step(Event::Restart);
            bench.exit();
            bench.discovered();
            assert_eq!(bench.methods().contains(&LISTEN), is_being_stopped, "{farewell}");
            assert!(!is_being_stopped || bench.answers.is_empty(), "{farewell}");
        }
    }
}
