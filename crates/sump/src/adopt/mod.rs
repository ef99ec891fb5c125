//! Edits other programs' configs and sump's own: puts sump in front of their servers, adds and
//! removes servers, and takes it all back.
//!
//! Each operation only makes a [`Plan`]. Nothing is written before [`Plan::apply`].

mod add;
mod client_file;
mod connect_entry;
mod definition;
mod edit;
mod forward;
mod moved_servers;
mod own_config;
mod plan;
mod record;
mod remote;
mod remove;
mod save;
mod settings;
mod share;
mod undo;
mod wrap;

pub use add::{NewServer, add};
pub use client_file::ClientFile;
pub use definition::{Definition, Target};
pub use forward::{Sharing, adopt};
pub use plan::Plan;
pub use record::Record;
pub use remove::remove;
pub use save::{EditLock, Rewrite, read_if_present};
pub use settings::{Settings, absolute_text};
pub use undo::undo;
