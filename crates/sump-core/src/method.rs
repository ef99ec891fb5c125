//! sump's own methods on the daemon's socket. docs/socket.md has their params.

/// As the first request, says who the client is and which servers it wants.
pub const ATTACH: &str = "sump/attach";
pub const STATUS: &str = "sump/status";
pub const RESTART: &str = "sump/restart";
/// Stops `server`, or without one the daemon.
pub const STOP: &str = "sump/stop";
pub const PENDING: &str = "sump/pending";
pub const APPROVE: &str = "sump/approve";
pub const REFUSE: &str = "sump/refuse";
/// Gives a yes ahead of time, for one later call on the same connection.
pub const CONFIRM: &str = "sump/confirm";
/// The notification that one of a guest's calls waits for a yes.
pub const QUESTION: &str = "sump/question";
/// The notification that such a call waits no longer.
pub const QUESTION_ENDED: &str = "sump/question_ended";
/// The notification that the daemon takes no more requests, to a client that `reconnects`.
pub const STOPPING: &str = "sump/stopping";
pub const HISTORY: &str = "sump/history";
