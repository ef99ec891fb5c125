//! The text of a systemd user unit.

use super::spec::{MARK, ServiceSpec};

pub const UNIT: &str = "sump.service";

pub fn unit(spec: &ServiceSpec) -> String {
    // systemd expands `$NAME` in a command's arguments, but not in its program or a variable.
    let args = spec.argv[1..].iter().map(|arg| word(&arg.replace('$', "$$")));
    let command = [word(&spec.argv[0])].into_iter().chain(args).collect::<Vec<_>>().join(" ");
    let line =
        |(name, value): &(_, String)| format!("Environment={}\n", word(&format!("{name}={value}")));
    let environment: String = spec.env.iter().map(line).collect();
    format!(
        "\
# {MARK}
# Make your own changes with: systemctl --user edit sump

[Unit]
Description=sump, the resident daemon for MCP servers

[Service]
Type=notify
ExecStart={command}
{environment}\
# The loop that serves calls feeds the watchdog, so a frozen daemon is restarted.
WatchdogSec=30
Restart=on-failure
# That is the exit code for a mistake in the config, which a restart would not mend.
RestartPreventExitStatus=2
# SIGTERM goes to sump alone, which lets live calls finish before it stops its servers.
KillMode=mixed
TimeoutStopSec=30
# If the kernel kills one server for lack of memory, the daemon and the others go on.
OOMPolicy=continue

[Install]
WantedBy=default.target
"
    )
}

/// One word of a setting, in which nothing is a specifier, an escape or a separator.
fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-=:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
