//! OAuth for remote servers. `sump login` gets tokens and stores them, and each relay reads them
//! from the store and renews them.

mod callback;
mod challenge;
mod credentials;
mod discovery;
mod error;
mod fetch;
mod grants;
mod login;
mod registration;
mod store;

pub(super) use challenge::Challenge;
pub(super) use credentials::{Bearer, Credentials};
pub use error::LoginError;
pub use login::{LoggedOut, Person, log_in, log_out};
pub use store::Store;
