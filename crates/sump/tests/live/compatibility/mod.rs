//! What the releases stored, and their processes that still run after an upgrade.

mod first_files;
mod processes;
mod second_files;
mod stored;
