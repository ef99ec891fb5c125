//! The typed API: a thin layer on the driver.

mod builder;
mod call;
mod error;
mod mailbox;
mod server;
mod switchboard;
mod types;

pub use builder::Builder;
pub use call::Call;
pub use error::{Error, RpcError};
pub use mailbox::Notifications;
pub use server::Server;
pub use types::{Content, Notification, Progress, ServerInfo, ServerRequest, Tool, ToolResult};
