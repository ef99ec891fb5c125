//! What a service runs, whichever program manages it.

/// Marks a file as sump's, so that one which the user wrote is never replaced.
pub const MARK: &str = "Written by `sump service install`, which replaces it whole.";

pub struct ServiceSpec {
    /// sump's absolute path and its arguments.
    pub argv: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    pub home: String,
}

impl ServiceSpec {
    /// Neither format can hold a control character in a value.
    pub fn check(&self) -> Result<(), String> {
        let mut texts = self.argv.iter().chain(self.env.iter().map(|it| &it.1)).chain([&self.home]);
        match texts.find(|text| text.contains(char::is_control)) {
            Some(text) => {
                Err(format!("{text:?} holds a control character, which a service cannot"))
            }
            None => Ok(()),
        }
    }
}
