//! Tells systemd how the daemon is. The usual library blocks when systemd does not read.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// They are meant for the daemon alone. A server that inherited them would report in its name, or
/// wait for an answer that never comes, as podman does.
pub const VARIABLES: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

pub fn notify(state: &str) {
    let send = || {
        let (address, socket) = (address()?, UnixDatagram::unbound().ok()?);
        socket.set_nonblocking(true).ok()?;
        socket.send_to_addr(state.as_bytes(), &address).ok()
    };
    send();
}

fn address() -> Option<SocketAddr> {
    let path = std::env::var_os("NOTIFY_SOCKET")?;
    match path.as_bytes().strip_prefix(b"@") {
        #[cfg(target_os = "linux")]
        Some(name) => {
            <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name).ok()
        }
        _ => SocketAddr::from_pathname(&path).ok(),
    }
}

/// How often the watchdog must be fed, if there is one for this process.
pub fn watchdog_period() -> Option<Duration> {
    let number = |name| std::env::var(name).ok()?.parse::<u64>().ok();
    let is_ours = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(std::process::id()));
    number("WATCHDOG_USEC")
        .filter(|micros| is_ours && *micros > 0)
        .map(|micros| Duration::from_micros(micros) / 3)
}
