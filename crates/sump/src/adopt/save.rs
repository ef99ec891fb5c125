//! Replaces a file in one step, keeping all that is not its text.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::fs::{Access, XattrFlags};
use sump_gateway::config::ConfigError;
use sump_gateway::config::document::read_text;
use sump_gateway::store::home::{Home, make_folder_for};
use sump_gateway::store::lock::FileLock;

/// Linux allows no more for a value, nor for the list of names.
const MAX_XATTR_BYTES: usize = 64 << 10;

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// While it is held, no other sump changes the record, sump's config or a client's.
pub struct EditLock {
    _lock: FileLock,
}

impl EditLock {
    pub fn acquire(home: &Home) -> io::Result<Self> {
        Ok(Self { _lock: FileLock::acquire(&home.edit_lock(), LOCK_TIMEOUT)? })
    }
}

pub fn read_if_present(path: &Path) -> Result<Option<String>, ConfigError> {
    match read_text(path) {
        Err(error) if error.missing => Ok(None),
        read => read.map(Some),
    }
}

/// One file's text before and after. `None` is no file.
pub struct Rewrite {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    /// It takes in secrets, so only its owner may read it from now on.
    pub private: bool,
}

impl Rewrite {
    /// Says why the file must be left alone, if it must.
    pub fn check(&self) -> anyhow::Result<()> {
        let path = self.path.display();
        ensure!(
            read_if_present(&self.path)? == self.before,
            "{path} changed meanwhile and was left alone; quit its program and try again"
        );
        let Ok(real) = self.path.canonicalize() else { return Ok(()) };
        let old = real.metadata()?;
        // A rename would succeed on a read-only file, against its owner's wish.
        let folder = real.parent().unwrap_or(&real);
        ensure!(
            !old.permissions().readonly() && rustix::fs::access(folder, Access::WRITE_OK).is_ok(),
            "{path} or its folder is read-only; make it writable, or edit it where it is generated"
        );
        ensure!(old.nlink() == 1, "{path} has other hard links, which replacing it would cut off");
        Ok(())
    }

    pub fn save(&self) -> anyhow::Result<()> {
        let failed = || format!("cannot save {}", self.path.display());
        let real = self.path.canonicalize().unwrap_or(self.path.clone());
        let Some(text) = &self.after else {
            self.check()?;
            return fs::remove_file(&real).with_context(failed);
        };
        let draft = self.draft(&real, text).with_context(failed)?;
        // As late as can be: a client may be saving its own state into this file.
        self.check()?;
        draft.persist(&real).with_context(failed)?;
        // The record must reach the disk before the edits that it undoes.
        File::open(make_folder_for(&real)?)
            .and_then(|folder| folder.sync_all())
            .with_context(failed)
    }

    fn draft(&self, real: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
        let mut draft = tempfile::NamedTempFile::new_in(make_folder_for(real)?)?;
        draft.write_all(text.as_bytes())?;
        if self.before.is_some() {
            let (old, new) = (real.metadata()?, draft.as_file().metadata()?);
            if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
                fchown(&draft, Some(old.uid()), Some(old.gid()))?;
            }
            copy_attributes(real, draft.as_file());
            let mode = old.mode() & if self.private { 0o700 } else { 0o7777 };
            draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        }
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

/// Linux keeps access lists among the extended attributes. Those that only the system may set,
/// it sets by itself.
fn copy_attributes(from: &Path, to: &File) {
    let (mut names, mut value) = (vec![0; MAX_XATTR_BYTES], vec![0; MAX_XATTR_BYTES]);
    let listed = rustix::fs::listxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..listed].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::getxattr(from, name, &mut value[..]) {
            let _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}
