//! Turns the lines of a server's stdout into events for its supervisor. No I/O.

use sump_wire::{Envelope, Frame, Invalid, Message, batch, code, raw};

use crate::supervisor::{Event, Unreadable};

/// What one line of stdout amounts to.
pub enum Decoded {
    /// Nearly every line is one message.
    Event(Event),
    /// A batch.
    Events(Vec<Event>),
    /// A line for the log, with an event for each broken message that it holds.
    Stray(Vec<u8>, Vec<Event>),
}

/// Decodes a frame. Bytes that are not UTF-8 become U+FFFD, as most clients would make them.
pub fn decode(frame: Frame, max_message: usize) -> Decoded {
    let line = match frame {
        Frame::Line(line) => line,
        Frame::TooLarge(envelope) => return Decoded::Event(Event::TooLarge(envelope)),
    };
    // Most stray text ends here, which spares the making of a parser's error for each line.
    if !line.starts_with(b"{") && memchr::memchr(b'{', &line).is_none() {
        return Decoded::Stray(line.into_bytes(), Vec::new());
    }
    match Message::parse(line) {
        Ok(message) => Decoded::Event(Event::FromServer(message)),
        Err(invalid) if str::from_utf8(&invalid.line).is_ok() => decode_invalid(invalid),
        Err(invalid) if mended_size(&invalid.line) > max_message => {
            Decoded::Event(Event::TooLarge(Envelope::of(&invalid.line)))
        }
        Err(Invalid { line, .. }) => {
            let mended = String::from_utf8_lossy(&line).into_owned();
            drop(line);
            decode(Frame::Line(mended.into()), max_message)
        }
    }
}

fn mended_size(line: &[u8]) -> usize {
    let replacement = |bad: &[u8]| if bad.is_empty() { 0 } else { '\u{fffd}'.len_utf8() };
    line.utf8_chunks().map(|chunk| chunk.valid().len() + replacement(chunk.invalid())).sum()
}

fn decode_invalid(Invalid { line, problem, code, id }: Invalid) -> Decoded {
    let batch =
        batch::split(&line).and_then(|all| all.into_iter().collect::<Result<Vec<_>, _>>().ok());
    if let Some(messages) = batch {
        return Decoded::Events(messages.into_iter().map(Event::FromServer).collect());
    }
    let start = line.trim_ascii_start();
    let unreadable = |envelope, may_be_quoted| {
        Event::Unreadable(Box::new(Unreadable {
            envelope,
            problem: problem.clone(),
            may_be_quoted,
        }))
    };
    let is_json_object = code == code::INVALID_REQUEST && start.starts_with(b"{");
    // Valid JSON that is no message, and does not claim to be one, is a structured log line.
    if is_json_object && memchr::memmem::find(&line, b"\"jsonrpc\"").is_none() {
        return Decoded::Stray(line, Vec::new());
    }
    // Some servers repeat the request's method in their reply.
    let has_result = || str::from_utf8(start).is_ok_and(|it| raw::get(it, &["result"]).is_some());
    if let Some(id) = id.filter(|_| is_json_object && has_result()) {
        let events = vec![unreadable(Envelope::of_reply(id), false)];
        return Decoded::Stray(line, events);
    }
    let may_be_quoted = !(start.starts_with(b"{") || start.starts_with(b"[{"));
    let with_ids = Envelope::all_in(&line).filter(|envelope| envelope.id.is_some());
    let mut events: Vec<_> = with_ids.map(|envelope| unreadable(envelope, may_be_quoted)).collect();
    if events.is_empty() && !is_json_object {
        events.extend(Envelope::of_garbled_reply(&line).map(|it| unreadable(it, true)));
    }
    Decoded::Stray(line, events)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(line: &[u8]) -> String {
        let events = match decode(Frame::Line(line.into()), 100) {
            Decoded::Event(event) => vec![event],
            Decoded::Events(events) | Decoded::Stray(_, events) => events,
        };
        let describe = |event| match event {
            Event::FromServer(message) => message.body().to_owned(),
            Event::TooLarge(envelope) => format!("large {}", envelope.id.unwrap()),
            Event::Unreadable(it) => {
                let (kind, id) = (it.envelope.kind().unwrap(), it.envelope.id.unwrap());
                format!("{} {kind:?} {id}", if it.may_be_quoted { "quoted" } else { "broken" })
            }
            other => panic!("{other:?}"),
        };
        events.into_iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_broken_line_names_each_message_in_it_and_a_log_line_names_none() {
        for (line, expected) in [
            (r#"{"id":1,"result":{"mean":NaN}}"#, "broken Response 1"),
            (r#"{"result":{"id":9,"a":-Infinity},"id":1}"#, "broken Response 1"),
            (r#"{"jsonrpc":"2.0","id":1}"#, "broken Response 1"),
            (r#"{"jsonrpc":"2.0","id":1,"result":{"text":"cut he"#, "broken Response 1"),
            (r#"{"result":{},"id":1"#, "broken Response 1"),
            (r#"{"id":1,"result":1}{"id":2,"result":2}"#, "broken Response 1, broken Response 2"),
            (
                r#"[{"id":1,"result":NaN},{"id":2,"result":2}]"#,
                "broken Response 1, broken Response 2",
            ),
            (r#"[{"id":1,"result":1},{"id":2,"result":2}]"#, "1, 2"),
            (r#"{"id":1,"method":"roots/list","params":NaN}"#, "broken Request 1"),
            (r#"[INFO] {a} sent {"id":1,"result":1}"#, "quoted Response 1"),
            ("{'jsonrpc': '2.0', 'id': 1, 'result': {'ok': True}}", "quoted Response 1"),
            (r#"{'jsonrpc': '2.0', 'result': {'t': "it's"}, 'id': 1}"#, "quoted Response 1"),
            ("{ jsonrpc: '2.0', id: 1, result: { id: 2 } }", "quoted Response 1"),
            (r#""{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}""#, "quoted Response 1"),
            (r#"{"result":{"id":2,"t":"5" nail"},"jsonrpc":"2.0","id":1}"#, "quoted Response 1"),
            (r#"loading { {"jsonrpc":"2.0","id":1,"result":{}}"#, "quoted Response 1"),
            (r#"{"method":"a{"jsonrpc":"2.0","id":1,"result":{}}"#, "quoted Response 1"),
            (r#"{"jsonrpc":"2.0","id":1,"method":null,"result":{}}"#, "broken Response 1"),
            (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","result":{}}"#, "broken Response 1"),
            ("got { method: 'a', params: { error: 1 }, jsonrpc: '2.0', id: 1 }", ""),
            (r#"{"level":"info","sent":{"jsonrpc":"2.0","id":1,"result":{}}}"#, ""),
            ("{'id': 1, 'result': {'id': 2}, 'jsonrpc': '2.0'}", "quoted Response 1"),
            ("{'id': 1, 'jsonrpc': '2.0', 'params': {'a': 1, 'error': 2}, 'method': 'a'}", ""),
            ("upstream said { jsonrpc: '2.0', id: 1, result: '0x1' }", ""),
            ("{'id': 1, 'result': 'a row'}", ""),
            (r#"{"id":1,"name":"lamp"}"#, ""),
            (r#"{"id":1,"error":null,"level":"info"}"#, ""),
            (r#"{"id":1,"level":NaN}"#, ""),
            ("hello", ""),
        ] {
            assert_eq!(describe(line.as_bytes()), expected, "{line}");
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_are_replaced_within_max_message() {
        let line = |bad: &[u8]| [br#"{"id":1,"result":"caf"#, bad, br#""}"#].concat();
        assert_eq!(describe(&line(b"\xe9")), "\"caf\u{fffd}\"");
        assert_eq!(describe(&line(&[0xff; 40])), "large 1");
    }
}
