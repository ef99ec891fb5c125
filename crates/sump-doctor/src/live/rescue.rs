//! The only code of the doctor that changes anything: it drains or enlarges a pipe from outside.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use sump_wire::secrets::Secrets;

use super::pipes;
use crate::sys::{linux, procfs};
use crate::{Remedy, parse};

/// At this size the file is renamed to `NAME.1`, replacing the one before.
const LARGEST_FILE_BYTES: u64 = 64 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// Gives the pipe as much room as the system allows, and returns its new capacity.
pub fn enlarge(remedy: &Remedy) -> io::Result<u64> {
    const WANTED_BYTES: u64 = 1 << 20;
    let pipe = &remedy.pipe;
    // Asking for less than it has would shrink it.
    let wanted = WANTED_BYTES.max(pipe.capacity);
    let capacity = if !pipe.socket {
        linux::resize_pipe(&pipes::reading_end(pipe)?, wanted)?
    } else if pipe.capacity < wanted {
        linux::resize_send_buffer(&linux::borrow(remedy.writer, None)?, wanted)?
    } else {
        pipe.capacity
    };
    if capacity <= pipe.capacity {
        return Err(io::Error::other("it is already as large as it may be"));
    }
    Ok(capacity)
}

/// Copies a log pipe into a file.
pub struct Drain {
    source: OwnedFd,
    socket: bool,
    secrets: Secrets,
    path: PathBuf,
    file: File,
    file_bytes: u64,
}

/// The secret values in a process's environment.
fn secrets(pid: u32) -> Secrets {
    let variables = parse::words(&procfs::read(pid, "environ"));
    Secrets::of(variables.iter().filter_map(|variable| variable.split_once('=')))
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

impl Drain {
    /// Opens the pipe and the file. Nothing is read yet.
    pub fn open(remedy: &Remedy, path: &Path) -> io::Result<Self> {
        let source = pipes::reading_end(&remedy.pipe)?;
        let writer = procfs::running(remedy.writer.pid)
            .ok_or_else(|| io::Error::other("its writer has ended"))?;
        let file = append_to(path)
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        let (secrets, file_bytes) = (secrets(writer.proc_id), file.metadata()?.len());
        Ok(Self {
            source,
            socket: remedy.pipe.socket,
            secrets,
            path: path.into(),
            file,
            file_bytes,
        })
    }

    /// Drains until the last writer has gone, and returns how many bytes that was. If the file
    /// fails it drains on, since stopping would freeze the writer again, and tells at the end.
    pub fn run(mut self) -> io::Result<u64> {
        let (mut chunk, mut pending) = (vec![0; CHUNK_BYTES], Vec::new());
        let (mut total, mut stored) = (0, Ok(()));
        loop {
            let count = linux::read_when_ready(&self.source, self.socket, &mut chunk)?;
            total += count as u64;
            pending.extend_from_slice(&chunk[..count]);
            // A secret may be cut in two by a read, but not by the end of a line.
            let whole = match pending.iter().rposition(|&byte| byte == b'\n') {
                _ if count == 0 || self.secrets.longest() == 0 => pending.len(),
                Some(end) => end + 1,
                None if pending.len() > 16 * CHUNK_BYTES => pending.len(),
                None => 0,
            };
            stored = stored.and(self.store(&pending[..whole]));
            pending.drain(..whole);
            if count == 0 {
                return stored.map(|()| total);
            }
        }
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.file_bytes >= LARGEST_FILE_BYTES {
            std::fs::rename(&self.path, self.path.with_added_extension("1"))?;
            (self.file, self.file_bytes) = (append_to(&self.path)?, 0);
        }
        self.file_bytes += bytes.len() as u64;
        self.file.write_all(&self.secrets.mask(bytes))
    }
}
