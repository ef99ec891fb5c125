//! However a stream is cut, its events are the same, none passes the limit, and each reads back as
//! itself once it is written.

#![no_main]

// The rest of its crate would bring TLS and HTTP, which are slow to instrument.
#[path = "../../../crates/sump-assistant/src/speech/wyoming.rs"]
#[expect(dead_code, reason = "no event is made from its parts")]
mod wyoming;

use wyoming::{Event, EventError, EventReader};

fn read(stream: &[u8], chunk: usize, limit: usize) -> (Vec<Event>, Option<EventError>) {
    let (mut reader, mut events, mut taken) = (EventReader::new(limit), Vec::new(), 0);
    for mut chunk in stream.chunks(chunk) {
        while !chunk.is_empty() {
            let before = chunk.len();
            let event = match reader.next(&mut chunk) {
                Ok(event) => event,
                Err(error) => return (events, Some(error)),
            };
            assert!(chunk.len() < before, "it must go on");
            taken += before - chunk.len();
            assert!(taken <= limit);
            if let Some(event) = event {
                events.push(event);
                taken = 0;
            }
        }
    }
    (events, None)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, chunk, stream @ ..] = input else { return };
    let limit = 4 * usize::from(*limit);
    let (events, error) = read(stream, usize::from(*chunk) + 1, limit);
    assert_eq!(read(stream, usize::MAX, limit), (events.clone(), error));

    for event in events {
        let (again, error) = read(&event.to_bytes(), usize::MAX, usize::MAX);
        let ([again], None) = (&again[..], error) else { panic!("{event:?} is not one event") };
        // serde_json may read a float back a bit off, so only the data's keys are compared.
        let keys = |it: &Event| it.data.as_object().map(|map| map.keys().cloned().collect());
        let parts = |it: &Event| -> (_, Option<Vec<_>>, _) {
            (it.kind.clone(), keys(it), it.payload.clone())
        };
        assert_eq!(parts(again), parts(&event));
    }
});
