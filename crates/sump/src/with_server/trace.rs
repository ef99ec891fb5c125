//! `--trace`: every message, and the server's own stderr, on stderr.

use sump_client::internal::{Log, Source};
use sump_gateway::store::log::Console;

#[derive(Default)]
pub struct Trace(Console);

impl Trace {
    pub fn flush(&self) {
        self.0.flush();
    }
}

impl Log for Trace {
    fn write(&self, source: Source, lines: &[u8]) {
        let label = match source {
            Source::Stderr => "stderr: ",
            Source::Stdout => "stdout: ",
            Source::Sump => "",
            Source::Sent => "sent: ",
            Source::Received => "received: ",
        };
        for line in String::from_utf8_lossy(lines).split('\n') {
            self.0.say(&format!("{label}{line}"));
        }
    }

    fn traces(&self) -> bool {
        true
    }

    fn is_stored(&self) -> bool {
        false
    }
}
