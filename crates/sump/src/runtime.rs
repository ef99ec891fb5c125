//! The one thread on which a command's tasks run.

/// Runs `command` to its end. Threads that are stuck in blocking work are not waited for.
pub fn run<T: Send + 'static>(
    command: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(sump_client::internal::reap_orphans());
    // Waking the future of `block_on` costs a system call, and waking a task does not.
    let outcome = runtime.block_on(runtime.spawn(command));
    runtime.shutdown_background();
    sump_client::internal::wait_for_ended_processes();
    outcome?
}
