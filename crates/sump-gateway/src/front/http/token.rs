//! The secret that opens the HTTP front.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::store::home::make_folder_for;
use crate::sys::random::unguessable;

const MIN_TOKEN_CHARS: usize = 16;

/// The token in `file`, which is made on first use.
pub fn load_token(file: &Path) -> io::Result<String> {
    read_or_make(file)
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", file.display())))
}

fn read_or_make(file: &Path) -> io::Result<String> {
    if !file.exists() {
        let mut draft = tempfile::NamedTempFile::new_in(make_folder_for(file)?)?;
        writeln!(draft, "{}", unguessable())?;
        match draft.persist_noclobber(file) {
            // Another process came first, and its token counts.
            Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => drop(outcome?),
        }
    }
    if file.metadata()?.permissions().mode() & 0o007 != 0 {
        return Err(io::Error::other("every user can reach the token; run chmod 600 on it"));
    }
    let text = std::fs::read_to_string(file)?;
    let token = sump_wire::text::without_bom(text.as_str()).trim();
    if token.len() < MIN_TOKEN_CHARS || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(io::Error::other(format!(
            "a token is one word of at least {MIN_TOKEN_CHARS} ASCII characters; \
             delete the file to get a new one"
        )));
    }
    Ok(token.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};

    use super::*;

    #[test]
    fn a_token_is_made_once_and_a_weak_or_exposed_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("new/token");
        assert_eq!(load_token(&file).unwrap(), load_token(&file).unwrap());
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::write(&file, "\u{feff}0123456789abcdef\r\n").unwrap();
        assert_eq!(load_token(&file).unwrap(), "0123456789abcdef");
        fs::write(&file, "\n").unwrap();
        assert!(load_token(&file).unwrap_err().to_string().contains("at least 16"));
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        assert!(load_token(&file).unwrap_err().to_string().contains("chmod 600"));
    }
}
