//! Notices that sump's own program has been replaced on disk, as by an upgrade.

use std::os::unix::fs::MetadataExt;

use super::home::own_program;

/// What tells one file at the program's path from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ProgramStamp(Option<(u64, u64, i64)>);

impl ProgramStamp {
    /// That of the file which is on disk now.
    pub fn read() -> Self {
        let file = std::fs::metadata(own_program()).ok();
        Self(file.map(|file| (file.ino(), file.size(), file.mtime())))
    }
}
