//! The assistant: a sentence becomes calls on the daemon's tools, a question back, or a refusal.
//!
//! [`Dialogue`] makes every decision, as a machine with no I/O and no clock. [`Assistant`] drives
//! it: it is a client of the daemon like any other, and the only part that talks to a model.
//! [`speech`] turns sound into a sentence and a reply into sound.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

mod assistant;
mod call;
mod catalog;
mod dialogue;
mod inventory;
mod mode;
mod model;
mod plan;
mod reply;
pub mod speech;
pub mod spoken;
mod tasks;
mod transcript;
mod values;
mod wording;

pub use assistant::{Assistant, Options, Output};
pub use call::{Call, Outcome};
pub use catalog::{Catalog, Sources};
pub use dialogue::{Dialogue, Event};
pub use mode::{Confirmer, Medium, Mode, ReadBack};
pub use model::{ClientFor, Proposal};
pub use reply::{Action, CallId, Reply, Status};
