//! Confirmation, the history and cached polls, from end to end. `wrap` has those of its own flags.

mod durability;
mod http;
mod polls;
mod real_peers;
