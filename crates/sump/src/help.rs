//! `sump --help`, with the commands in groups.

use std::fmt::Write;

use clap::Command;

/// Each group's title and commands. A command that is in none of them comes last.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Commands", &["wrap", "adopt", "doctor", "demo"]),
    ("Use a server from the shell", &["tools", "call", "read", "prompt"]),
    ("Talk to your tools", &["ask", "chat", "voice"]),
    (
        "Share servers through the daemon",
        &["add", "remove", "connect", "serve", "service", "login", "logout", "token"],
    ),
    (
        "Watch and steer",
        &["status", "logs", "history", "dashboard", "approve", "refuse", "restart", "stop"],
    ),
    ("Test a client or a server", &["check", "fault"]),
];

/// Longer lines are hard to read, however wide the terminal is.
const MAX_WIDTH: usize = 100;

/// `sump` with a help that lists its commands by group.
pub fn grouped(sump: Command) -> Command {
    let (heading, literal) = (*sump.get_styles().get_header(), *sump.get_styles().get_literal());
    let shown: Vec<_> = sump.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    let names = shown.iter().map(|command| command.get_name().len()).max().unwrap_or(0);
    let is_grouped = |name: &str| GROUPS.iter().any(|(_, names)| names.contains(&name));
    let others: Vec<_> =
        shown.iter().map(|it| it.get_name()).filter(|it| !is_grouped(it)).collect();
    let columns = terminal_size::terminal_size().map(|(width, _)| usize::from(width.0));
    let width = columns.unwrap_or(MAX_WIDTH).min(MAX_WIDTH).saturating_sub(names + 4).max(20);
    let mut list = String::new();
    for (title, group) in GROUPS.into_iter().chain([("More", &others[..])]) {
        let find = |name: &&str| shown.iter().find(|command| command.get_name() == *name);
        for (index, command) in group.iter().filter_map(find).enumerate() {
            if index == 0 {
                let _ = write!(list, "\n{heading}{title}:{heading:#}\n");
            }
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let about = textwrap::wrap(&about, width).join(&format!("\n{:1$}", "", names + 4));
            let _ = writeln!(list, "  {literal}{:names$}{literal:#}  {about}", command.get_name());
        }
    }
    sump.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{list}\n{heading}Options:{heading:#}\n\
         {{options}}\n\nFor a command's own help: sump COMMAND --help"
    ))
}
