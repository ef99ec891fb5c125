//! An MCP client for stdio servers that no server can freeze.
//!
//! ```no_run
//! use serde_json::json;
//! use sump_client::{Error, Server};
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), Error> {
//!     let server = Server::command("uvx").arg("mcp-server-time").start().await?;
//!     let result = server.call_tool("get_current_time", json!({"timezone": "UTC"})).await?;
//!     println!("{}", result.text());
//!     server.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! A [`Server`] speaks either era of MCP. Its stderr is always read, and every wait and buffer has
//! one of the [`Limits`]. If its process ends, the next call starts another. No call runs twice: a
//! [`Failure`] says whether it may have run, and quotes the server's last output. The process and
//! its descendants end when your program does, even by SIGKILL.
//!
//! [`Server::daemon`] gives the same handle for the servers that `sump serve` shares, and a
//! [`Daemon`] watches and steers them.
//!
//! It needs a tokio runtime with I/O and time enabled.

#![warn(missing_docs)]

mod api;
mod daemon;

#[doc(hidden)]
mod alarm;
#[doc(hidden)]
mod clock;
#[doc(hidden)]
mod driver;
#[cfg(test)]
mod driver_tests;
#[doc(hidden)]
mod examiner;
#[doc(hidden)]
mod journal;
#[doc(hidden)]
mod output;
#[doc(hidden)]
mod pausable;
#[doc(hidden)]
mod process;
#[doc(hidden)]
mod sys;
#[doc(hidden)]
mod tail;
#[doc(hidden)]
mod watch;

pub use api::{
    Builder, Call, Content, Error, List, Notification, Notifications, Progress, QuestionEvent,
    Questions, RpcError, Server, ServerInfo, ServerRequest, Tool, ToolResult,
};
pub use daemon::{Attach, Daemon, DaemonError, PendingCall, PendingId};
pub use sump_core::failure::{Delivered, Exit, Failure, FailureKind, Phase};
pub use sump_core::limits::{LimitError, Limits};
pub use sump_core::status::{CallStatus, State, Status};

/// What the other sump crates build on. Not part of the stable API.
#[doc(hidden)]
pub mod internal {
    pub use crate::alarm::{Alarm, continue_later};
    pub use crate::clock::{Timer, at, now};
    pub use crate::daemon::{DaemonDriver, daemon_limits, method, socket_address};
    pub use crate::driver::Driver;
    pub use crate::examiner::Examine;
    pub use crate::journal::{Log, Source};
    pub use crate::process::{
        Ending, HelperOutput, LateEnv, Launch, Piped, Pipes, reap_orphans, run_helper,
        wait_for_ended_processes,
    };
    pub use crate::sys::pipe::READ_BYTES;
    pub use crate::sys::thread::small_thread;
}
