//! Runs the commands whose output is a value of a server's `env` or `headers`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sump_client::Exit;
use sump_client::internal::{Ending, Launch, run_helper};
use sump_core::config::ValueCommand;
use sump_wire::secrets::Secrets;

use crate::store::home::Home;
use crate::store::lock::FileLock;

const MAX_OUTPUT_BYTES: usize = 64 * 1024;
const QUOTED_BYTES: usize = 400;

/// Gives each command's output, by the name of its value. It blocks for at most `timeout`.
///
/// All of sump's processes run these commands one at a time, since a password manager asks the
/// user once for each command that finds it locked.
pub fn run_all(
    commands: &BTreeMap<String, ValueCommand>,
    home: &Home,
    timeout: Duration,
) -> Result<BTreeMap<String, String>, String> {
    let deadline = Instant::now() + timeout;
    let _turn = FileLock::acquire(&home.value_commands_lock(), timeout)
        .map_err(|error| format!("could not run the commands for its values: {error}"))?;
    let mut outputs = BTreeMap::new();
    for (name, command) in commands {
        let known = Secrets::new(outputs.values());
        let output = run(command, deadline)
            .map_err(|cause| format!("could not get {name}: {}", known.mask_text(&cause)))?;
        outputs.insert(name.clone(), output);
    }
    Ok(outputs)
}

fn run(command: &ValueCommand, deadline: Instant) -> Result<String, String> {
    let launch = Launch {
        program: command.program.clone().into(),
        args: command.args.iter().map(Into::into).collect(),
        cwd: Some(command.folder.clone()),
        ..Launch::default()
    };
    let output = run_helper(&launch, deadline, MAX_OUTPUT_BYTES)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let value = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
    let is_text = str::from_utf8(&output.stdout).is_ok() && !value.contains('\0');
    let problem = match output.ending {
        Ending::Exited(Some(Exit::Code(0))) if value.is_empty() => "printed nothing".into(),
        Ending::Exited(Some(Exit::Code(0))) if !is_text => "printed what is not text".into(),
        Ending::Exited(Some(Exit::Code(0))) => return Ok(value.to_owned()),
        Ending::Exited(exit) => exit.map_or("ended".into(), |exit| exit.to_string()),
        Ending::TimedOut => "did not end within start_timeout".into(),
        Ending::TooMuchOutput => "printed more than 64 KiB".into(),
    };
    // Its stdout may hold the secret, so that is never quoted, and is masked where stderr repeats it.
    let stderr = Secrets::new([value]).mask_text(&String::from_utf8_lossy(&output.stderr));
    let said = launch.all_secrets().excerpt(stderr.trim(), QUOTED_BYTES);
    let said = if said.is_empty() { said } else { format!(", and said \"{said}\"") };
    Err(format!("`{}` {problem}{said}", command.program))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(script: &str, timeout: Duration) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let command = ValueCommand {
            program: "sh".into(),
            args: vec!["-c".into(), script.into()],
            folder: folder.path().into(),
            prefix: String::new(),
        };
        let commands = BTreeMap::from([("KEY".to_owned(), command)]);
        Ok(run_all(&commands, &Home::at(folder.path()), timeout)?["KEY"].clone())
    }

    const LONG: Duration = Duration::from_secs(90);

    #[test]
    fn a_value_is_the_output_less_one_line_end_whoever_still_holds_the_pipe() {
        for (script, value) in [
            (r"printf 'a b\n\n'", "a b\n"),
            (r"printf 'a\r\n'", "a"),
            ("sleep 600 & printf a", "a"),
        ] {
            assert_eq!(check(script, LONG).as_deref(), Ok(value));
        }
    }

    #[test]
    fn a_failure_names_the_value_and_quotes_only_stderr() {
        let leaks = "echo hunter22; echo locked hunter22 >&2; exit 4";
        for (script, timeout, cause) in [
            (leaks, LONG, "exited with code 4, and said \"locked ***\""),
            ("echo", LONG, "printed nothing"),
            (r"printf 'a\0b'", LONG, "printed what is not text"),
            ("head -c 100000 /dev/zero", LONG, "printed more than 64 KiB"),
            ("sleep 600", Duration::ZERO, "did not end within start_timeout"),
        ] {
            assert_eq!(check(script, timeout), Err(format!("could not get KEY: `sh` {cause}")));
        }
    }
}
