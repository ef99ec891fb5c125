//! The bytes of one line. A long one is checked piece by piece while it arrives, so that making a
//! message of it takes no longer than for a short one.

use std::fmt;
use std::ops::{Deref, Range};

use crate::parts::Parts;
use crate::scan::{Level, Member, Scan};
use crate::text::without_bom;

/// A line of this size is checked while it arrives.
const CHECK_FROM_BYTES: usize = 64 * 1024;

/// A scan that has fallen behind by this much has met a fault, or an absurd key or number. Trying
/// again after each piece would take quadratic time, so the rest waits until the line is whole.
const MAX_BEHIND_BYTES: usize = 4096;

/// Real params and results have a handful of members.
const MAX_INNER_MEMBERS: usize = 64;

/// A line that grows by doubling is copied each time, and leaves those copies resident in the heap.
/// So a long one gets more room at once than allocators keep in their heaps. Only the pages that it
/// fills cost memory.
const RESERVE_FROM_BYTES: usize = 512 * 1024;
const RESERVED_BYTES: usize = 33 << 20;

#[derive(Clone)]
pub struct Line(pub(crate) Content);

#[derive(Clone)]
pub(crate) enum Content {
    /// It is short, or came in one piece, or is not UTF-8.
    Bytes(Vec<u8>),
    Checked(Box<Checked>),
}

/// A line, and what is known of it so far.
#[derive(Clone)]
pub(crate) struct Checked {
    pub text: String,
    /// The first bytes of a character that the last piece ended in.
    cut_character: Vec<u8>,
    pub scan: Scan,
    pub parts: Parts,
    /// `None` if there are too many.
    pub inner_members: Option<Vec<Member>>,
}

impl Line {
    /// Adds a piece. The work grows with the piece, and not with the line.
    pub fn push(&mut self, piece: &[u8]) {
        match &mut self.0 {
            Content::Bytes(bytes) if bytes.len() >= CHECK_FROM_BYTES => {
                let _ = bytes.try_reserve(room_to_add(bytes.len()));
                bytes.extend_from_slice(piece);
            }
            Content::Bytes(bytes) => {
                bytes.extend_from_slice(piece);
                let start = without_bom(&bytes[..]);
                if bytes.len() >= CHECK_FROM_BYTES && start.len() > MAX_BEHIND_BYTES {
                    let mut checked = Checked::new(start);
                    if checked.push(start).is_ok() {
                        self.0 = Content::Checked(Box::new(checked));
                    }
                }
            }
            Content::Checked(checked) => {
                if let Err(rest) = checked.push(piece) {
                    let mut bytes = std::mem::take(self).into_bytes();
                    bytes.extend_from_slice(rest);
                    self.0 = Content::Bytes(bytes);
                }
            }
        }
    }

    /// Ends the line. Programs from Windows end it with CRLF, and may begin it with a byte order
    /// mark, so both are dropped.
    #[inline]
    pub fn trim(&mut self) {
        if matches!(&self.0, Content::Checked(checked) if checked.ends_mid_character()) {
            self.0 = Content::Bytes(std::mem::take(self).into_bytes());
        }
        match &mut self.0 {
            Content::Checked(checked) => checked.text.truncate(checked.text.trim_ascii_end().len()),
            Content::Bytes(bytes) => {
                bytes.truncate(bytes.trim_ascii_end().len());
                if let marks @ 1.. = bytes.len() - without_bom(&bytes[..]).len() {
                    bytes.drain(..marks);
                }
            }
        }
    }

    /// Whether it was checked while it arrived, and found to look like a message.
    pub fn is_checked(&self) -> bool {
        let Content::Checked(checked) = &self.0 else { return false };
        checked.scan.is_complete()
            && checked.scan.checked_bytes() == checked.text.len()
            && (checked.parts.id.is_some() || checked.parts.method.is_some())
    }

    pub fn into_bytes(self) -> Vec<u8> {
        match self.0 {
            Content::Bytes(bytes) => bytes,
            Content::Checked(checked) => {
                let mut bytes = checked.text.into_bytes();
                bytes.extend(checked.cut_character);
                bytes
            }
        }
    }

    /// The addresses of the room that a long line has been given, and has not filled yet.
    pub(crate) fn reserved_room(&self) -> Option<Range<usize>> {
        let Content::Checked(checked) = &self.0 else { return None };
        let (text, start) = (&checked.text, checked.text.as_ptr().addr());
        (text.capacity() >= RESERVED_BYTES).then(|| start + text.len()..start + text.capacity())
    }
}

fn room_to_add(length: usize) -> usize {
    if length >= RESERVE_FROM_BYTES { RESERVED_BYTES.saturating_sub(length) } else { 0 }
}

impl Checked {
    fn new(start: &[u8]) -> Self {
        Self {
            text: String::new(),
            cut_character: Vec::new(),
            scan: Scan::of_message(start),
            parts: Parts::default(),
            inner_members: Some(Vec::new()),
        }
    }

    /// If the piece is not UTF-8, the error is what was not taken of it.
    fn push<'a>(&mut self, piece: &'a [u8]) -> Result<(), &'a [u8]> {
        let is_stuck = self.text.len() > self.scan.checked_bytes() + MAX_BEHIND_BYTES;
        let _ = self.text.try_reserve(room_to_add(self.text.len()));
        self.push_text(piece)?;
        if !is_stuck {
            self.advance();
        }
        Ok(())
    }

    fn push_text<'a>(&mut self, mut piece: &'a [u8]) -> Result<(), &'a [u8]> {
        while !self.cut_character.is_empty()
            && let Some(byte) = piece.split_off_first()
        {
            self.cut_character.push(*byte);
            match str::from_utf8(&self.cut_character) {
                Ok(character) => {
                    self.text.push_str(character);
                    self.cut_character.clear();
                }
                Err(error) if error.error_len().is_none() => {}
                Err(_) => return Err(piece),
            }
        }
        let (whole, cut) = piece.split_at(piece.len() - cut_character_bytes(piece));
        self.text.push_str(str::from_utf8(whole).map_err(|_| piece)?);
        self.cut_character.extend_from_slice(cut);
        Ok(())
    }

    pub fn ends_mid_character(&self) -> bool {
        !self.cut_character.is_empty()
    }

    /// Scans what has been added.
    pub fn advance(&mut self) {
        self.scan.advance(self.text.as_bytes(), |level, member| {
            self.parts.note(&self.text, level, member);
            if level == Level::Inner {
                self.inner_members.take_if(|members| members.len() == MAX_INNER_MEMBERS);
                if let Some(members) = &mut self.inner_members {
                    members.push(member.clone());
                }
            }
        });
    }
}

/// How many bytes at the end of `piece` begin a character without finishing it.
fn cut_character_bytes(piece: &[u8]) -> usize {
    let is_cut = |count: &usize| {
        let error = str::from_utf8(&piece[piece.len() - count..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=piece.len().min(3)).find(is_cut).unwrap_or(0)
}

impl Default for Line {
    fn default() -> Self {
        Self(Content::Bytes(Vec::new()))
    }
}

impl<T: Into<Vec<u8>>> From<T> for Line {
    fn from(bytes: T) -> Self {
        Self(Content::Bytes(bytes.into()))
    }
}

/// Until the line is [trimmed](Line::trim), this may lack the first bytes of a last character.
impl Deref for Line {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Content::Bytes(bytes) => bytes,
            Content::Checked(checked) => checked.text.as_bytes(),
        }
    }
}

impl PartialEq for Line {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Line {}

impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(self).fmt(f)
    }
}
