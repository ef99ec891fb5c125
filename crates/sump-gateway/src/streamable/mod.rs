//! What both ends of Streamable HTTP need: the front that serves it, and the relay that speaks it.

pub mod body;
pub mod mirror;

pub const SESSION_HEADER: &str = "mcp-session-id";
pub const VERSION_HEADER: &str = "mcp-protocol-version";
pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// Whether the `Content-Type` is `media_type`, whatever its parameters.
pub fn has_type(headers: &hyper::HeaderMap, media_type: &str) -> bool {
    let value = headers.get(hyper::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = value.and_then(|value| value.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media_type))
}
