//! Finds the members of a message while its JSON is checked.

use std::ops::Range;

use crate::raw;
use crate::scan::{Level, Member};

/// Where the value of each member of a JSON-RPC message lies, if it has that member.
#[derive(Clone, Default)]
pub struct Parts {
    pub id: Option<Range<usize>>,
    pub method: Option<Range<usize>>,
    pub params: Option<Range<usize>>,
    pub result: Option<Range<usize>>,
    pub error: Option<Range<usize>>,
    pub repeats_a_member: bool,
    pub has_miscased_member: bool,
    /// If not, the body has no `_meta`.
    pub may_have_meta: bool,
}

impl Parts {
    /// Takes a member that the scan of `text` has shown.
    #[inline(always)]
    pub fn note(&mut self, text: &str, level: Level, member: &Member) {
        let key = &text.as_bytes()[member.key.clone()];
        if level == Level::Inner {
            self.may_have_meta |= key == b"\"_meta\"" || member.key_has_escapes;
        } else if member.key_has_escapes {
            self.note_outer(raw::name_of(text, member).as_bytes(), &member.value);
        } else {
            self.note_outer(&key[1..key.len() - 1], &member.value);
        }
    }

    #[inline(always)]
    fn note_outer(&mut self, name: &[u8], value: &Range<usize>) {
        let part = match name {
            b"id" => &mut self.id,
            b"method" => &mut self.method,
            b"params" => &mut self.params,
            b"result" => &mut self.result,
            b"error" => &mut self.error,
            b"jsonrpc" => return,
            _ => return self.has_miscased_member |= is_miscased(name),
        };
        self.repeats_a_member |= part.replace(value.clone()).is_some();
    }
}

/// Go matches names in any case, with `ſ` for `s`. A server written in it would take `Method` for the
/// method, and so run a call that sump has not checked.
fn is_miscased(name: &[u8]) -> bool {
    name.len() <= "paramſ".len()
        && ["METHOD", "PARAMS"].contains(&String::from_utf8_lossy(name).to_uppercase().as_str())
}
