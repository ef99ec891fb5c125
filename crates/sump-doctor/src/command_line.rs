//! What a command line says about a process.

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ash", "ksh", "fish"];
const INTERPRETERS: [&str; 9] =
    ["python", "pypy", "node", "nodejs", "deno", "bun", "ruby", "perl", "php"];
const LAUNCHERS: [&str; 15] = [
    "npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "tsx", "uv", "uvx", "pipx", "poetry", "sudo",
    "timeout", "time", "tini",
];

fn base(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The program without its folder or version. A process that set its title has it all in one word.
fn program(arguments: &[String]) -> &str {
    let first = arguments.first().map_or("", |first| base(first));
    let first = first.split(' ').next().unwrap_or(first);
    first.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn is_interpreter(program: &str) -> bool {
    SHELLS.contains(&program) || INTERPRETERS.contains(&program)
}

/// What a person would call the process: an interpreter goes by its script.
pub fn label(name: &str, arguments: &[String]) -> String {
    const LONGEST_CHARS: usize = 48;
    let program = program(arguments);
    let script = || {
        let mut rest = arguments.iter().skip(1).map(String::as_str);
        let is_code = |word: &str| {
            let short = word.starts_with('-') && !word.starts_with("--");
            word == "--eval"
                || (short && word.ends_with('c'))
                || (word == "-e" && !SHELLS.contains(&program))
        };
        let takes_value = |flag: &str| {
            matches!(flag, "-X" | "-W" | "-r" | "-o" | "--require" | "--import" | "--loader")
        };
        let mut is_value = false;
        let path = rest.find(|word| {
            let skip = std::mem::replace(&mut is_value, takes_value(word));
            !skip && (is_code(word) || !(word.starts_with('-') || *word == "run"))
        })?;
        // Every package has its own `dist/index.js`.
        let telling = |part: &&str| {
            !matches!(*part, "dist" | "build" | "bin" | "src" | "lib" | "." | ".." | "")
                && !matches!(part.split('.').next(), Some("index" | "__main__"))
        };
        (!is_code(path)).then(|| path.rsplit('/').find(telling).unwrap_or(base(path)))
    };
    let script = is_interpreter(program).then(script).flatten();
    let label = script.unwrap_or_else(|| match arguments.first() {
        // The kernel cuts a name at 15 bytes.
        Some(first) if base(first).starts_with(name) && !base(first).contains(' ') => base(first),
        _ if name.is_empty() || name == "MainThread" => program,
        _ => name,
    });
    label.chars().take(LONGEST_CHARS).collect()
}

/// Whether the process only starts another and waits for it.
pub fn is_launcher(arguments: &[String]) -> bool {
    let program = program(arguments);
    if SHELLS.contains(&program) {
        // A shell that loops or reads is the server itself.
        let serves = |code: &str| code.split([' ', ';', '\n']).any(|word| word == "read");
        let is_flag = |flag: &str| flag.starts_with('-') && flag.ends_with('c');
        return matches!(arguments, [_, flag, code, ..] if is_flag(flag) && !serves(code));
    }
    LAUNCHERS.contains(&program) || LAUNCHERS.contains(&label("", arguments).as_str())
}

/// Whether the program or its script is named like an MCP server. Only the list of servers,
/// orphans and duplicates go by this: a freeze is explained without names.
pub fn names_mcp(name: &str, arguments: &[String]) -> bool {
    let interprets = is_interpreter(program(arguments));
    let script = arguments.iter().skip(1).find(|word| interprets && !word.starts_with('-'));
    let package =
        script.is_some_and(|path| !path.contains(' ') && path.contains("modelcontextprotocol"));
    let subcommand = arguments.iter().skip(1).any(|word| word.trim_start_matches('-') == "mcp");
    package || subcommand || label(name, arguments).to_lowercase().contains("mcp")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split('|').map(str::to_owned).collect()
    }

    #[test]
    fn an_interpreter_goes_by_its_script() {
        for (name, line, expected) in [
            ("python3", "/usr/bin/python3.11|-u|/srv/hue_server.py|x", "hue_server.py"),
            ("python3", "python3|-m|mcp_server_git", "mcp_server_git"),
            ("python3", "python3|-c|print(1)", "python3"),
            ("python3", "python3|-X|utf8|hue.py", "hue.py"),
            ("bash", "bash|-e|hue.sh", "hue.sh"),
            ("node", "node|/x/server-memory/dist/index.js", "server-memory"),
            ("a-very-long-pro", "/bin/a-very-long-program|x", "a-very-long-program"),
            ("sh", "sh|-c|git status", "sh"),
        ] {
            assert_eq!(label(name, &words(line)), expected);
        }
    }

    #[test]
    fn a_shell_that_reads_is_no_launcher() {
        for line in ["sh|-c|cd x && ./server", "npm exec server-memory", "node|/usr/bin/npx|x"] {
            assert!(is_launcher(&words(line)), "{line}");
        }
        for line in ["sh|-c|while read x; do git log; done", "bash|server.sh", "node|x.js"] {
            assert!(!is_launcher(&words(line)), "{line}");
        }
    }
}
