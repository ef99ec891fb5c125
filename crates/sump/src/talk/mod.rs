//! What `ask`, `chat` and `voice` share: the assistant, its input, and how its replies are shown.

mod input;
mod screen;
mod session;
mod setup;

pub use input::Input;
pub use screen::Screen;
pub use session::{Session, Waited, Watch};
pub use setup::{Flags, Kind, Setup};
