//! A server's two log files, which several processes may write at once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::store::home::{Home, make_folder_for};

/// `NAME.log`, and `NAME.log.1` before it.
#[derive(Clone, Debug)]
pub struct LogFiles {
    pub newer: PathBuf,
    pub older: PathBuf,
}

impl LogFiles {
    pub fn of(home: &Home, server: &str) -> Self {
        let file = |ending| home.logs().join(format!("{server}{ending}"));
        Self { newer: file(".log"), older: file(".log.1") }
    }

    /// Appends whole lines. Each file gets half of `max_log`.
    pub(super) fn append(&self, mut lines: &[u8], max_log: usize) -> io::Result<()> {
        let half = (max_log / 2).max(1);
        // What would be rotated away at once need not be written.
        let excess = lines.len().saturating_sub(2 * max_log);
        lines = &lines[memchr::memrchr(b'\n', &lines[..excess]).map_or(0, |end| end + 1)..];
        while !lines.is_empty() {
            let mut file = lock(&self.newer)?;
            let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
            let room = half.saturating_sub(size).min(lines.len());
            match memchr::memrchr(b'\n', &lines[..room]) {
                Some(end) => {
                    file.write_all(&lines[..=end])?;
                    lines = &lines[end + 1..];
                }
                // It was written under a larger limit.
                None if size > half => fs::remove_file(&self.newer)?,
                None if size > 0 => fs::rename(&self.newer, &self.older)?,
                None => {
                    file.write_all(&[&lines[..room - 1], b"\n"].concat())?;
                    lines = memchr::memchr(b'\n', lines).map_or(&[], |end| &lines[end + 1..]);
                }
            }
        }
        Ok(())
    }
}

fn lock(path: &Path) -> io::Result<File> {
    make_folder_for(path)?;
    loop {
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        file.lock()?;
        // Whoever held the lock may have rotated the file.
        if is_still_at(&file, path) {
            return Ok(file);
        }
    }
}

/// Whether `path` still names the file that is open.
pub fn is_still_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    file.metadata().ok().map(identity) == fs::metadata(path).ok().map(identity)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_side_by_side_keep_whole_lines_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let files = LogFiles::of(&Home::at(folder.path()), "hue");
        std::thread::scope(|threads| {
            for letter in ["a", "b", "c"] {
                let (files, line) = (&files, letter.repeat(99) + "\n");
                threads.spawn(move || {
                    (0..200).for_each(|_| files.append(line.repeat(7).as_bytes(), 4000).unwrap())
                });
            }
        });
        let log =
            [&files.older, &files.newer].map(|file| fs::read_to_string(file).unwrap()).concat();
        assert!((2000..=4000).contains(&log.len()), "{}", log.len());
        assert!(log.lines().all(|line| line == line[..1].repeat(99)));
    }

    #[test]
    fn a_line_longer_than_a_file_is_cut() {
        let folder = tempfile::tempdir().unwrap();
        let files = LogFiles::of(&Home::at(folder.path()), "hue");
        files.append(b"0123456789abcdef\nend\n", 20).unwrap();
        let log = [&files.older, &files.newer].map(|file| fs::read_to_string(file).unwrap());
        assert_eq!(log, ["012345678\n", "end\n"]);
    }
}
