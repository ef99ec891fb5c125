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
mod headers;
mod http;
mod mask;
pub mod oauth;
mod output;
mod pause;
mod relay;
mod session;
mod settings;
mod sse;
mod stateless;
mod status;
#[cfg(not(target_os = "macos"))]
mod tls;

pub use http::client_for;
pub use relay::{RelayError, run};
pub(crate) use settings::headers_variable;
pub use settings::{Settings, is_url, launch, server_at};
pub use status::Logins;
