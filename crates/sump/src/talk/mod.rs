//! What `ask` and `chat` share: the assistant, its input, and how its replies are shown.

mod input;
mod screen;
mod session;

pub use input::Input;
pub use session::{Flags, Kind, Session};
