//! Subscriptions to resources, in the words of the handshake era.

use std::borrow::Cow;

use crate::{Message, raw};

pub const SUBSCRIBE: &str = "resources/subscribe";
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";
pub const UPDATED: &str = "notifications/resources/updated";

/// The params of a request about `uri`.
pub fn params(uri: &str) -> String {
    format!(r#"{{"uri":{}}}"#, raw::quote(uri))
}

/// The resource that a message is about. Empty if it names none.
pub fn uri(message: &Message) -> Cow<'_, str> {
    message.get_str(&["uri"]).unwrap_or_default()
}

/// The URIs whose subscribers hear of an update of `uri`, which may name a part of a resource.
pub fn wholes(uri: &str) -> impl Iterator<Item = &str> {
    let before_marks = uri.match_indices(['/', '#', '?']).map(|(at, _)| &uri[..at]);
    before_marks.chain(uri.match_indices('/').map(|(at, _)| &uri[..=at])).chain([uri])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_of_a_part_concerns_the_whole_but_no_namesake() {
        let concerns = |held| wholes("file:///notes/a.md#top").any(|whole| whole == held);
        assert!(
            ["file:///notes", "file:///notes/", "file:///notes/a.md"].into_iter().all(concerns)
        );
        assert!(!["file:///note", "file:///notes/a", "file:///notes/b"].into_iter().any(concerns));
    }
}
