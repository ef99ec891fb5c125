//! Request ids and progress tokens, kept as their sender spelled them.

use std::fmt;
use std::sync::Arc;

/// A JSON string or number. It displays as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Id {
    /// A plain whole number, which nearly every id is.
    Number(u64),
    /// Any other string or number, as JSON text, so that no digit or escape changes.
    Spelled(Arc<str>),
}

impl Id {
    /// The id that this valid JSON spells, if it is a string or a number.
    pub fn from_json(json: &str) -> Option<Self> {
        if let Ok(number) = json.parse() {
            return Some(Self::Number(number));
        }
        let usable = json.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit());
        usable.then(|| Self::Spelled(json.into()))
    }

    pub fn from_text(text: &str) -> Self {
        Self::Spelled(crate::raw::quote(text).into())
    }

    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Spelled(_) => None,
        }
    }

    /// One spelling for each string, since a peer that echoes an id may escape it differently.
    pub fn normalized(self) -> Self {
        match &self {
            Self::Spelled(json) if json.contains('\\') => {
                crate::raw::string(json).map_or_else(|| self.clone(), |text| Self::from_text(&text))
            }
            _ => self,
        }
    }

    /// The length of its JSON.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Number(number) => number.checked_ilog10().unwrap_or(0) as usize + 1,
            Self::Spelled(json) => json.len(),
        }
    }

    pub(crate) fn spell<'a>(&'a self, digits: &'a mut itoa::Buffer) -> &'a str {
        match self {
            Self::Number(number) => digits.format(*number),
            Self::Spelled(json) => json,
        }
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spell(&mut itoa::Buffer::new()))
    }
}
