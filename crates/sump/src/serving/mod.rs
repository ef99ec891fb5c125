//! How a daemon comes to run: in the background, with the last one's flags, or in another's place.

pub mod background;
pub mod record;
pub mod takeover;
