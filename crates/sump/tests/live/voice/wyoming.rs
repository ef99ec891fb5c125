//! The other side of the Wyoming protocol, written apart from sump's own.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use serde_json::{Value, json};

use crate::support::{PATIENCE, Sandbox, wait_until};

#[derive(Debug)]
pub struct Event {
    pub kind: String,
    pub data: Value,
    pub payload: Vec<u8>,
}

/// One end of a connection.
pub struct Peer(BufReader<File>);

impl Peer {
    fn new(socket: impl Into<OwnedFd>) -> Self {
        let socket = socket.into();
        set_socket_timeout(&socket, Timeout::Recv, Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket.into()))
    }

    pub fn connect(address: &str) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    /// Tells whether sump took all of it.
    pub fn send_bytes(&self, bytes: &[u8]) -> bool {
        self.0.get_ref().write_all(bytes).is_ok()
    }

    pub fn send(&self, kind: &str, data: Value) {
        self.send_bytes(format!("{}\n", json!({"type": kind, "data": data})).as_bytes());
    }

    /// Tells whether sump took all of it.
    pub fn send_sound(&self, samples: &[u8]) -> bool {
        let data = json!({"rate": 22050, "width": 2, "channels": 1}).to_string();
        let lengths = (data.len(), samples.len());
        let header =
            json!({"type": "audio-chunk", "data_length": lengths.0, "payload_length": lengths.1});
        self.send_bytes(&[format!("{header}\n{data}").as_bytes(), samples].concat())
    }

    /// `None` once sump has closed the connection.
    pub fn next(&mut self) -> Option<Event> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok().filter(|read| *read > 0)?;
        let header: Value = serde_json::from_str(&line).unwrap();
        let [data, payload] = ["data_length", "payload_length"].map(|key| {
            let mut bytes = vec![0; header[key].as_u64().unwrap_or(0) as usize];
            self.0.read_exact(&mut bytes).ok().map(|()| bytes)
        });
        let (kind, data) = (header["type"].as_str()?.into(), serde_json::from_slice(&data?).ok()?);
        Some(Event { kind, data, payload: payload? })
    }

    #[track_caller]
    pub fn expect(&mut self, kind: &str) -> Value {
        let event = self.next().unwrap_or_else(|| panic!("closed before {kind}"));
        assert_eq!(event.kind, kind, "{}", event.data);
        event.data
    }

    /// The levels of the sound that comes before `audio-stop`.
    #[track_caller]
    pub fn take_sound(&mut self) -> Vec<f64> {
        let format = self.expect("audio-start");
        assert_eq!([&format["rate"], &format["width"], &format["channels"]], [16000, 2, 1]);
        let events = std::iter::from_fn(|| self.next()).take_while(|it| it.kind != "audio-stop");
        let bytes: Vec<u8> = events.flat_map(|event| event.payload).collect();
        let level = |pair: &[u8]| f64::from(i16::from_le_bytes([pair[0], pair[1]])) / 32768.0;
        bytes.chunks(2).map(level).collect()
    }

    /// Plays a speech-to-text service that hears `text`, and gives the sound.
    #[track_caller]
    pub fn transcribe_as(&mut self, text: &str) -> Vec<f64> {
        let sound = self.take_sound();
        self.send("transcript-chunk", json!({"text": "only a piece"}));
        self.send("transcript", json!({"text": format!(" {text}"), "language": null}));
        sound
    }

    /// Plays a text-to-speech service, whose samples are the bytes of the text.
    pub fn speak(&self, text: &str) {
        self.send("audio-start", json!({"rate": 22050, "width": 2, "channels": 1}));
        self.send_sound(text.as_bytes());
        self.send("audio-stop", Value::Null);
    }
}

/// The text in a WAV file that [`Peer::speak`] has filled.
pub fn text_in(wav: &[u8]) -> String {
    String::from_utf8_lossy(&wav[44..]).trim_end_matches('\0').into()
}

/// A service that the test plays.
pub struct Service(OwnedFd);

impl Service {
    /// Gives its address too, as the config takes it.
    pub fn on_loopback() -> (Self, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("'tcp://{}'", listener.local_addr().unwrap());
        (Self::new(listener), address)
    }

    fn new(listener: impl Into<OwnedFd>) -> Self {
        let listener = listener.into();
        rustix::io::ioctl_fionbio(&listener, true).unwrap();
        Self(listener)
    }

    fn accept(&self) -> Option<Peer> {
        rustix::net::accept_with(&self.0, rustix::net::SocketFlags::CLOEXEC).ok().map(Peer::new)
    }

    /// The next connection that asks something, which must be `kind`, and that event's data.
    #[track_caller]
    pub fn request(&self, kind: &str) -> (Peer, Value) {
        let (peer, event) = wait_until(&format!("sump sends {kind}"), || {
            let mut peer = self.accept()?;
            let event = peer.next()?;
            Some((peer, event))
        });
        assert_eq!(event.kind, kind);
        (peer, event.data)
    }

    #[track_caller]
    pub fn hear(&self, text: &str) -> Vec<f64> {
        self.request("transcribe").0.transcribe_as(text)
    }

    /// Speaks the next text, and gives it.
    #[track_caller]
    pub fn speak(&self) -> String {
        let (peer, data) = self.request("synthesize");
        let text = data["text"].as_str().unwrap();
        peer.speak(text);
        text.into()
    }

    pub fn has_request(&self) -> bool {
        std::iter::from_fn(|| self.accept()).any(|mut peer| peer.next().is_some())
    }
}

/// The processes of a service that sump starts. Each only sleeps, and the test listens in its place.
pub struct ServiceProcesses {
    starts: String,
    taken: usize,
}

impl ServiceProcesses {
    pub fn new(sandbox: &Sandbox) -> Self {
        Self { starts: sandbox.write("starts", "").display().to_string(), taken: 0 }
    }

    /// The command, as the config takes it.
    pub fn command(&self) -> String {
        let script = r#"(echo $$ "$1" >> "$0"); exec sleep 600"#;
        let words = ["sh", "-c", script, &self.starts, "{uri}"];
        json!(words.map(sump_gateway::config::literal)).to_string()
    }

    /// Waits for the next process, and gives its id and its socket.
    #[track_caller]
    pub fn next(&mut self) -> (u32, Service) {
        let line = wait_until("the service starts", || {
            let starts = std::fs::read_to_string(&self.starts).unwrap();
            starts.lines().nth(self.taken).map(str::to_owned)
        });
        self.taken += 1;
        let (pid, path) = line.split_once(" unix://").unwrap();
        (pid.parse().unwrap(), Service::new(UnixListener::bind(path).unwrap()))
    }
}
