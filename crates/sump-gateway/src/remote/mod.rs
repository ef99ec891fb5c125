//! Remote servers. The daemon runs `sump relay` for each, which is a stdio server that passes every
//! message on over HTTP. So both kinds of server have the same supervisor, with all the deadlines.
//!
//! A message goes from `relay` through `dispatch` to one of `session`, `stateless` and `sse`, and
//! leaves by `endpoint`. Whatever comes back passes through `output`, which masks it.

mod dispatch;
mod endpoint;
mod error;
mod events;
mod exchange;
mod http;
mod mask;
mod output;
mod pause;
mod relay;
mod session;
mod settings;
mod sse;
mod stateless;
#[cfg(not(target_os = "macos"))]
mod tls;

pub use relay::{RelayError, run};
pub use settings::launch;
