//! No text makes the config reader panic, under the name of any client's file. What it accepts has
//! valid names and limits, and means the same with a byte order mark in front.

#![no_main]

// The reader's own crate has TLS, HTTP and SQLite, which would be slow to instrument.
#[path = "../../../crates/sump-gateway/src"]
#[expect(dead_code, unused_imports, reason = "only the reader is needed")]
mod gateway {
    pub mod config;
    pub mod store {
        pub mod home;
    }
}

use std::path::Path;

use config::document::Document;
use config::{from_document, is_valid_name};
use gateway::{config, store};

/// In a folder that does not exist, so that no other file is read beside them.
const FILES: [&str; 7] = [
    "/nonexistent/sump.toml",
    "/nonexistent/.codex/config.toml",
    "/nonexistent/any.json",
    "/nonexistent/.mcp.json",
    "/nonexistent/.gemini/settings.json",
    "/nonexistent/.vscode/mcp.json",
    "/nonexistent/opencode.json",
];

fn variable(name: &str) -> Option<String> {
    name.len().is_multiple_of(2).then(|| "/nonexistent/${é}".into())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for file in FILES.map(Path::new) {
        let read = |text: String| from_document(&Document::parse(file, text)?, &variable);
        let config = read(text.into());
        for server in config.iter().flat_map(|config| &config.servers) {
            assert!(is_valid_name(&server.name));
            server.limits.check().expect("the limits are within bounds");
            server.offers("a_tool");
        }
        if !text.starts_with('\u{feff}') {
            assert_eq!(read(format!("\u{feff}{text}")), config);
        }
    }
});
