//! The items of a result, a prompt or a resource: shown as text, or saved as files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytesize::ByteSize;
use serde_json::Value;

use crate::exit::usage;

/// Some servers leave the padding out.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const MAX_STEM_CHARS: usize = 64;

#[derive(clap::Args)]
pub struct Saving {
    /// Save images, audio and other binary content as new files in DIR
    #[arg(long, value_name = "DIR", conflicts_with = "json")]
    save: Option<PathBuf>,
}

impl Saving {
    /// Makes the folder. A call may not be repeatable, so a wrong folder must show before it.
    pub fn prepare(&self) -> anyhow::Result<()> {
        let Some(folder) = &self.save else { return Ok(()) };
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder).map(drop))
            .map_err(|error| usage(format!("cannot save in {}: {error}", folder.display())))
    }

    pub fn is_on(&self) -> bool {
        self.save.is_some()
    }
}

/// Turns items into text, and saves the binary ones if that was asked for.
pub struct Renderer {
    folder: Option<PathBuf>,
    /// What the files' names begin with.
    stem: String,
    last_number: u64,
    /// Why items could not be saved.
    pub problems: Vec<String>,
}

impl Renderer {
    /// Files are named after `name`, which may come from the server.
    pub fn new(saving: Saving, name: &str) -> Self {
        let safe = |c: char| if c.is_alphanumeric() || c == '_' { c } else { '-' };
        let stem: String = name.chars().map(safe).take(MAX_STEM_CHARS).collect();
        let stem = match stem.trim_matches('-') {
            "" => "content".to_owned(),
            stem => stem.to_owned(),
        };
        Self { folder: saving.save, stem, last_number: 0, problems: Vec::new() }
    }

    /// The text of an item, or else what it is.
    pub fn render(&mut self, item: &Value) -> String {
        let kind = item["type"].as_str().unwrap_or("resource");
        let item = item.get("resource").unwrap_or(item);
        if let Some(text) = item["text"].as_str() {
            return text.to_owned();
        }
        let mime_type = item["mimeType"].as_str();
        let data = item["data"].as_str().or(item["blob"].as_str()).map(|base64| {
            let size = ByteSize(base64.trim_end_matches('=').len() as u64 * 3 / 4);
            match self.save(base64, mime_type) {
                Some(path) => format!("{size}, saved as {}", path.display()),
                None => format!("{size}, shown by --json"),
            }
        });
        let facts = [item["uri"].as_str(), mime_type, data.as_deref()];
        format!("[{kind}: {}]", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    fn save(&mut self, base64: &str, mime_type: Option<&str>) -> Option<PathBuf> {
        let folder = self.folder.clone()?;
        let saved = decode(base64).and_then(|bytes| self.write(&folder, &bytes, mime_type));
        let explain = |error| format!("cannot save an item in {}: {error}", folder.display());
        saved.map_err(|error| self.problems.push(explain(error))).ok()
    }

    /// Takes the next number that is free, so that no file is ever replaced.
    fn write(
        &mut self,
        folder: &Path,
        bytes: &[u8],
        mime_type: Option<&str>,
    ) -> io::Result<PathBuf> {
        loop {
            self.last_number += 1;
            let name = format!("{}-{}.{}", self.stem, self.last_number, extension(mime_type));
            let path = folder.join(name);
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return file?.write_all(bytes).map(|()| path),
            }
        }
    }
}

/// The bytes of an item's `data` or `blob`, which some servers break into lines.
pub fn decode(base64: &str) -> io::Result<Vec<u8>> {
    let unbroken: Vec<u8> = base64.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    BASE64.decode(unbroken).map_err(|error| io::Error::other(format!("it is not base64: {error}")))
}

/// Only types that a desktop shows and does not run get their own extension.
fn extension(mime_type: Option<&str>) -> &'static str {
    let essence = mime_type.and_then(|it| it.split(';').next()).unwrap_or_default();
    match essence.trim().to_lowercase().as_str() {
        "image/png" => "png",
        "image/jpeg" | "image/jpg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/svg+xml" => "svg",
        "audio/wav" | "audio/wave" | "audio/x-wav" => "wav",
        "audio/mpeg" | "audio/mp3" => "mp3",
        "audio/ogg" => "ogg",
        "audio/flac" => "flac",
        "audio/mp4" => "m4a",
        "audio/webm" | "video/webm" => "webm",
        "video/mp4" => "mp4",
        "application/pdf" => "pdf",
        "application/gzip" => "gz",
        "application/zip" => "zip",
        _ => "bin",
    }
}
