//! Just enough HTTP to be either end of a connection, byte by byte where a test needs that.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::process::PATIENCE;

/// A request or a response whose head has been read.
pub struct Incoming {
    pub head: String,
    stream: BufReader<TcpStream>,
}

impl Incoming {
    pub fn read(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
        Self { head, stream }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn text(&mut self) -> String {
        let length = self.header("content-length").map_or(u64::MAX, |n| n.parse().unwrap());
        std::io::read_to_string((&mut self.stream).take(length)).unwrap()
    }

    /// The body, or its first event: on a slow machine an answer comes in a stream.
    #[track_caller]
    pub fn json(&mut self) -> Value {
        if self.header("content-type") == Some("text/event-stream") {
            return self.event().unwrap();
        }
        let text = self.text();
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("no JSON: {}{text}", self.head))
    }

    #[track_caller]
    pub fn expect_status(self, status: u16) -> Self {
        assert_eq!(self.status(), status, "{}", self.head);
        self
    }

    pub fn status(&self) -> u16 {
        self.head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap())
    }

    /// The next message in a stream of events. `None` at its end.
    pub fn event(&mut self) -> Option<Value> {
        let mut lines = (&mut self.stream).lines().map(Result::unwrap);
        lines.find_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
    }

    /// Waits until the other end closes the connection.
    pub fn wait_for_close(mut self) {
        std::io::copy(&mut self.stream, &mut std::io::sink()).unwrap();
    }

    /// Begins a response, which ends when this is dropped.
    pub fn respond(mut self, status: u16, headers: &[&str], body: &str) -> Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let response = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}");
        self.stream.get_mut().write_all(response.as_bytes()).unwrap();
        self
    }
}

/// Sends a request such as `GET /healthz`. Under HTTP/1.0 a stream comes without chunk marks.
pub fn send(address: &str, line: &str, headers: &[&str], body: &str) -> TcpStream {
    let mut head = format!("{line} HTTP/1.0\r\n");
    for (name, value) in [("host", address), ("content-length", &body.len().to_string())] {
        if !headers.iter().any(|header| header.starts_with(name)) {
            head += &format!("{name}: {value}\r\n");
        }
    }
    head.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
    stream
}
