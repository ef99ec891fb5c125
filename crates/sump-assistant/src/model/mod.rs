//! The model: any endpoint that speaks OpenAI's chat API.

mod endpoint;
mod prompt;

pub use endpoint::{ClientFor, consult};
pub use prompt::Proposal;
