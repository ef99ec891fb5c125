//! The events of the Wyoming protocol. No I/O.
//!
//! An event is a line of JSON with its `type`. That line may announce `data_length` bytes of further
//! JSON, which are merged over its `data`, and then `payload_length` raw bytes.

use serde::Deserialize;
use serde_json::{Map, Value, json};

const VERSION: &str = "1.5.0";

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: String,
    /// Always an object.
    pub data: Value,
    pub payload: Vec<u8>,
}

impl Event {
    pub fn new(kind: &str, data: Value) -> Self {
        Self { kind: kind.into(), data, payload: vec![] }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        // Python reads no line longer than 64 KiB, so the data comes after the line.
        let data = self.data.to_string();
        let mut header = json!({"type": self.kind, "version": VERSION, "data_length": data.len()});
        if !self.payload.is_empty() {
            header["payload_length"] = self.payload.len().into();
        }
        [format!("{header}\n{data}").as_bytes(), &self.payload].concat()
    }
}

/// After one of these the next event cannot be found, so the connection is of no more use.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EventError {
    #[error("sent an event of more than {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("sent what is not a Wyoming event: {0:?}")]
    Broken(String),
}

impl EventError {
    fn broken(bytes: &[u8]) -> Self {
        Self::Broken(String::from_utf8_lossy(&bytes[..bytes.len().min(80)]).trim_end().into())
    }
}

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "type")]
    kind: String,
    data: Option<Map<String, Value>>,
    data_length: Option<usize>,
    payload_length: Option<usize>,
}

/// Cuts a stream into events, and never holds more than one event's worth of it.
pub struct EventReader {
    max_bytes: usize,
    /// The event whose line has been read.
    header: Option<Header>,
    /// What has come of the line, or else of the data and the payload.
    bytes: Vec<u8>,
}

impl EventReader {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, header: None, bytes: vec![] }
    }

    /// Takes bytes from the start of `input`, up to the end of the next event.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, EventError> {
        if self.header.is_none() {
            self.header = self.next_header(input)?;
        }
        let Some(header) = &self.header else { return Ok(None) };
        let data_length = header.data_length.unwrap_or(0);
        let length = data_length + header.payload_length.unwrap_or(0);
        self.take(input, length - self.bytes.len());
        let Some(header) = self.header.take_if(|_| self.bytes.len() == length) else {
            return Ok(None);
        };
        let payload = self.bytes.split_off(data_length);
        let mut data = header.data.unwrap_or_default();
        if !self.bytes.is_empty() {
            let more = serde_json::from_slice::<Map<_, _>>(&self.bytes);
            data.extend(more.map_err(|_| EventError::broken(&self.bytes))?);
        }
        self.bytes.clear();
        Ok(Some(Event { kind: header.kind, data: data.into(), payload }))
    }

    fn next_header(&mut self, input: &mut &[u8]) -> Result<Option<Header>, EventError> {
        let end = input.iter().position(|byte| *byte == b'\n').map(|at| at + 1);
        let count = end.unwrap_or(input.len());
        if self.bytes.len() + count > self.max_bytes {
            return Err(EventError::TooLarge(self.max_bytes));
        }
        self.take(input, count);
        if end.is_none() {
            return Ok(None);
        }
        let line = std::mem::take(&mut self.bytes);
        // serde would also take a list for the fields in their order.
        let header = serde_json::from_slice(&line).ok();
        let header: Header = header
            .filter(|_| line.trim_ascii_start().starts_with(b"{"))
            .ok_or_else(|| EventError::broken(&line))?;
        let lengths = [header.data_length, header.payload_length].into_iter().flatten();
        if lengths.fold(line.len(), usize::saturating_add) > self.max_bytes {
            return Err(EventError::TooLarge(self.max_bytes));
        }
        Ok(Some(header))
    }

    fn take(&mut self, input: &mut &[u8], most: usize) {
        let (taken, rest) = input.split_at(most.min(input.len()));
        self.bytes.extend_from_slice(taken);
        *input = rest;
    }
}
