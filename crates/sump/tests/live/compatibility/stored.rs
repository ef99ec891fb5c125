//! The files that a release left when it was killed, which are in `fixtures/stored-COMMIT`.
//!
//! The release wrote them. Only the home folder's path was changed in them, to `{home}`, and the
//! address of a remote server, to `{origin}`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{SUMP, Sandbox, repository};

pub const CLIENT_CONFIGS: [(&str, &str); 2] =
    [("cursor.json", ".cursor/mcp.json"), ("codex.toml", ".codex/config.toml")];

pub struct Stored<'a> {
    pub commit: &'a str,
    pub origin: &'a str,
    /// Each server's program, with the arguments of the sump that plays it.
    pub servers: &'a [(&'a str, &'a str)],
}

impl Stored<'_> {
    /// The home folder as the release left it. Its servers note each start in `started`.
    pub fn home(&self) -> Sandbox {
        let home = Sandbox::new();
        self.copy_folder(&home, "sump");
        for (name, place) in CLIENT_CONFIGS {
            home.write(place, self.text(&home, &format!("adopted/{name}")));
        }
        for (name, args) in self.servers {
            let script = format!("#!/bin/sh\necho \"$0\" >> ~/started\nexec '{SUMP}' {args}\n");
            set_mode(&home.write(&format!("bin/{name}"), script), 0o755);
        }
        home
    }

    pub fn text(&self, home: &Sandbox, name: &str) -> String {
        let text = fs::read_to_string(self.path(name)).unwrap().replace("{origin}", self.origin);
        text.replace("{home}", home.path("").to_str().unwrap().trim_end_matches('/'))
    }

    fn path(&self, name: &str) -> PathBuf {
        repository(&format!("crates/sump/tests/fixtures/stored-{}/{name}", self.commit))
    }

    fn copy_folder(&self, home: &Sandbox, folder: &str) {
        for entry in fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap) {
            let name = format!("{folder}/{}", entry.file_name().display());
            if entry.path().is_dir() {
                self.copy_folder(home, &name);
                continue;
            }
            let bytes = if name.contains("history.db") {
                fs::read(entry.path()).unwrap()
            } else {
                self.text(home, &name).into_bytes()
            };
            // Git does not keep the mode that sump gave its files.
            set_mode(&home.write(&name, bytes), 0o600);
        }
    }
}

/// A `PATH` on which the servers of [`Stored::home`] are.
pub fn search_path(home: &Sandbox) -> String {
    format!("{}:/usr/bin:/bin", home.path("bin").display())
}

fn set_mode(file: &Path, mode: u32) {
    fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn named<'a>(status: &'a Value, name: &str) -> &'a Value {
    let found = status["servers"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no server {name} in {status}"))
}

#[track_caller]
pub fn expect_every_field(old: &Value, new: &Value) {
    for field in old.as_object().unwrap().keys() {
        assert!(new.get(field).is_some(), "{field} is missing from {new}");
    }
}
