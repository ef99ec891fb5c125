//! Puts sump in front of the servers in other programs' configs, and takes it out again.
//!
//! [`adopt`] and [`undo`] only make a [`Plan`]. Nothing is written before [`Plan::apply`].

pub mod clients;
mod edit;
mod entry;
mod forward;
mod own_config;
mod plan;
mod record;
mod save;
mod share;
mod undo;
mod wrap;

pub use forward::{Settings, adopt};
pub use plan::Plan;
pub use record::Record;
pub use undo::undo;
