//! Threads that cost little.

/// For the threads that every server has. They need little stack, and there may be hundreds.
pub fn small_thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(name.into()).stack_size(128 * 1024)
}
