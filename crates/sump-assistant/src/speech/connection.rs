//! A socket that carries Wyoming events. Its user sets the deadlines.

use std::io;

use serde_json::{Value, json};
use sump_core::assistant::Address;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};

use super::error::Problem;
use super::segmenter::RATE;
use super::wyoming::{Event, EventReader};

/// A service may send a whole sentence's sound as one event.
const MAX_SERVICE_EVENT_BYTES: usize = 4 << 20;
/// The samples in one `audio-chunk`, as many as Wyoming's own clients send.
const CHUNK_SAMPLES: usize = 1024;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl Socket for TcpStream {}
impl Socket for UnixStream {}

pub struct Connection {
    socket: BufReader<Box<dyn Socket>>,
    reader: EventReader,
    samples_sent: u64,
}

impl Connection {
    fn new(socket: Box<dyn Socket>, max_event_bytes: usize) -> Self {
        let reader = EventReader::new(max_event_bytes);
        Self { socket: BufReader::new(socket), reader, samples_sent: 0 }
    }

    pub fn over_tcp(socket: TcpStream, max_event_bytes: usize) -> Self {
        // If Nagle's algorithm stays on, events come a little later, which is no reason to fail.
        let _ = socket.set_nodelay(true);
        Self::new(Box::new(socket), max_event_bytes)
    }

    pub(super) async fn open(address: &Address) -> io::Result<Self> {
        let most = MAX_SERVICE_EVENT_BYTES;
        Ok(match address {
            Address::Tcp(place) => Self::over_tcp(TcpStream::connect(place).await?, most),
            Address::Unix(path) => Self::new(Box::new(UnixStream::connect(path).await?), most),
        })
    }

    pub async fn send(&mut self, event: &Event) -> Result<(), Problem> {
        if self.socket.write_all(&event.to_bytes()).await.is_ok() {
            return Ok(());
        }
        // The peer may have said why before it left.
        loop {
            self.receive().await?;
        }
    }

    /// The next event, unless that is an `error`. Nothing is lost if this future is dropped.
    pub async fn receive(&mut self) -> Result<Event, Problem> {
        loop {
            let bytes = self.socket.fill_buf().await.ok().filter(|bytes| !bytes.is_empty());
            let mut input = bytes.ok_or(Problem::Closed)?;
            let available = input.len();
            let event = self.reader.next(&mut input)?;
            let used = available - input.len();
            self.socket.consume(used);
            match event {
                Some(event) if event.kind == "error" => {
                    let text = event.data["text"].as_str().unwrap_or("it gave no text");
                    return Err(Problem::Reported(text.into()));
                }
                Some(event) => return Ok(event),
                None => {}
            }
        }
    }

    pub(super) async fn start_audio(&mut self) -> Result<(), Problem> {
        self.send(&Event::new("audio-start", self.audio_fields())).await
    }

    pub(super) async fn send_audio(&mut self, samples: &[i16]) -> Result<(), Problem> {
        for chunk in samples.chunks(CHUNK_SAMPLES) {
            let payload = chunk.iter().flat_map(|sample| sample.to_le_bytes()).collect();
            self.send(&Event { payload, ..Event::new("audio-chunk", self.audio_fields()) }).await?;
            self.samples_sent += chunk.len() as u64;
        }
        Ok(())
    }

    pub(super) async fn stop_audio(&mut self) -> Result<(), Problem> {
        self.send(&Event::new("audio-stop", json!({"timestamp": self.timestamp()}))).await
    }

    /// How many milliseconds of sound have been sent.
    pub(super) fn timestamp(&self) -> u64 {
        self.samples_sent * 1000 / u64::from(RATE)
    }

    fn audio_fields(&self) -> Value {
        json!({"rate": RATE, "width": 2, "channels": 1, "timestamp": self.timestamp()})
    }
}
