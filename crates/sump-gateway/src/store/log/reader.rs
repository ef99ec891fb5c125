//! Reads a log on from where it was left, while its files are written and rotated.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use sump_client::internal::READ_BYTES;
use sump_wire::{Frame, Framer};

use super::files::{LogFiles, is_still_at};

/// No line in a log is nearly as long.
const LINE_BYTES: usize = 1 << 20;

/// The start of a line in a log. It holds no file open. The default is the start of any log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    file: u64,
    offset: u64,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}-{}", self.file, self.offset)
    }
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        let (file, offset) = text.split_once('-')?;
        Some(Self { file: file.parse().ok()?, offset: offset.parse().ok()? })
    }
}

/// How far a read got.
#[derive(Debug)]
pub struct Reached {
    pub next: Place,
    /// Whether lines were passed over, or were rotated away unread.
    pub skipped: bool,
}

/// A line's time and its text.
pub fn split_line(line: &str) -> (&str, &str) {
    line.split_once(' ').unwrap_or((line, ""))
}

/// What is yet to be read of one file.
struct Unread {
    file: File,
    place: Place,
    end: u64,
}

impl Unread {
    fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let about = file.metadata()?;
        // A new file often gets the inode of the one that was just rotated away.
        let birth = about.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let identity = about.ino() ^ birth.unwrap_or_default().as_nanos() as u64;
        Ok(Some(Self { file, place: Place { file: identity, offset: 0 }, end: about.len() }))
    }

    fn bytes(&self) -> u64 {
        self.end - self.place.offset
    }

    /// Takes each line that begins at least `skip` bytes on, and is whole.
    fn read(
        &mut self,
        skip: u64,
        take: &mut impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<Place> {
        let (mut at, mut is_mid_line) = (self.place.offset + skip.saturating_sub(1), skip > 0);
        let (mut framer, mut buffer) = (Framer::new(LINE_BYTES), vec![0; READ_BYTES]);
        while at < self.end {
            let wanted = (self.end - at).min(buffer.len() as u64) as usize;
            let read @ 1.. = self.file.read_at(&mut buffer[..wanted], at)? else { break };
            let mut bytes = &buffer[..read];
            if let Some(last) = memchr::memrchr(b'\n', bytes) {
                self.place.offset = at + last as u64 + 1;
            }
            at += read as u64;
            if is_mid_line {
                let Some(first) = memchr::memchr(b'\n', bytes) else { continue };
                (bytes, is_mid_line) = (&bytes[first + 1..], false);
            }
            while let Some(frame) = framer.next(&mut bytes) {
                if let Frame::Line(line) = frame {
                    take(&String::from_utf8_lossy(&line))?;
                }
            }
        }
        Ok(self.place)
    }
}

impl LogFiles {
    /// Takes the lines from `place` on, or only those in the last `most_bytes` of them.
    pub fn read(
        &self,
        place: Place,
        most_bytes: u64,
        mut take: impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<Reached> {
        let mut files = self.open()?;
        // A file that is shorter than it was has been emptied by hand.
        let known =
            files.iter().position(|it| it.place.file == place.file && place.offset <= it.end);
        if let Some(index) = known {
            files.drain(..index);
            files[0].place = place;
        }
        let mut excess = files.iter().map(Unread::bytes).sum::<u64>().saturating_sub(most_bytes);
        let skipped = excess > 0 || (known.is_none() && place != Place::default());
        let mut next = Place::default();
        for file in &mut files {
            let skip = excess.min(file.bytes());
            excess -= skip;
            next = file.read(skip, &mut take)?;
        }
        Ok(Reached { next, skipped })
    }

    /// The files as they were at one moment, the older first.
    fn open(&self) -> io::Result<Vec<Unread>> {
        loop {
            let (older, newer) = (Unread::open(&self.older)?, Unread::open(&self.newer)?);
            let was_rotated = match &older {
                Some(older) => !is_still_at(&older.file, &self.older),
                None => self.older.exists(),
            };
            if !was_rotated {
                return Ok(older.into_iter().chain(newer).collect());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::store::home::Home;

    fn read(files: &LogFiles, place: &mut Place, most_bytes: u64) -> (String, bool) {
        let mut lines = Vec::new();
        let take = |line: &str| {
            lines.push(line.to_owned());
            Ok(())
        };
        let reached = files.read(*place, most_bytes, take).unwrap();
        *place = Place::parse(&reached.next.to_string()).unwrap();
        (lines.join(" "), reached.skipped)
    }

    #[test]
    fn a_reader_that_keeps_up_gets_each_line_once_across_rotations() {
        let folder = tempfile::tempdir().unwrap();
        let (files, mut place) = (LogFiles::of(&Home::at(folder.path()), "hue"), Place::default());
        let (mut random, mut numbers) = (fastrand::Rng::with_seed(3), 0..);
        for _ in 0..300 {
            let lines: Vec<_> = numbers.by_ref().take(random.usize(..6)).collect();
            let text: String = lines.iter().map(|number| format!("{number}\n")).collect();
            files.append(text.as_bytes(), 60).unwrap();
            assert_eq!(read(&files, &mut place, 99), (text.trim().replace('\n', " "), false));
        }
    }

    #[test]
    fn only_whole_lines_are_read_and_what_is_missed_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let (files, mut place) = (LogFiles::of(&Home::at(folder.path()), "hue"), Place::default());
        files.append(b"one\ntwo\nthree\nfour\n", 24).unwrap();
        for (most_bytes, lines) in
            [(4, ""), (5, "four"), (14, "three four"), (15, "two three four")]
        {
            assert_eq!(read(&files, &mut Place::default(), most_bytes), (lines.into(), true));
        }
        fs::write(&files.newer, "three\nfo").unwrap();
        assert_eq!(read(&files, &mut place, 99), ("one two three".into(), false));
        fs::write(&files.newer, "three\nfour\n").unwrap();
        assert_eq!(read(&files, &mut place, 99), ("four".into(), false));
        fs::remove_file(&files.older).unwrap();
        fs::write(&files.newer, "five\n").unwrap();
        assert_eq!(read(&files, &mut place, 99), ("five".into(), true));
    }
}
