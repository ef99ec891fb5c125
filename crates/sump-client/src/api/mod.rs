//! The typed API: a thin layer on the drivers.

mod builder;
mod call;
mod dispatcher;
mod error;
mod mailbox;
mod questions;
mod server;
mod transport;
mod types;

pub use builder::Builder;
pub use call::Call;
pub use error::{Error, RpcError};
pub use mailbox::Notifications;
pub use questions::{QuestionEvent, Questions};
pub use server::Server;
pub use types::{
    Content, List, Notification, Progress, ServerInfo, ServerRequest, Tool, ToolResult,
};
