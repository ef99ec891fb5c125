//! `${VAR}`, `${VAR:-default}` and a leading `~`.

/// The most that a config's values and env files may hold together. Each use of a variable copies
/// it, so a small file could otherwise fill the memory.
pub const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// Gives the value of a variable, if it is set.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The [`Lookup`] in this process's environment.
pub fn own_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub fn too_large() -> String {
    format!("the config's values come to more than {} MiB", MAX_EXPANDED_BYTES >> 20)
}

pub fn within_size_limit(expanded: &str) -> Result<(), String> {
    if expanded.len() > MAX_EXPANDED_BYTES { Err(too_large()) } else { Ok(()) }
}

/// Expands `text` once: what a variable holds is never expanded again.
pub fn expand(text: &str, variable: Lookup<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    if text.starts_with("$~") {
        rest = &text[1..];
    } else if text == "~" || text.starts_with("~/") {
        expanded = variable("HOME").ok_or("`~` needs the variable HOME, which is not set")?;
        rest = &text[1..];
    }
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after
            .split_once('}')
            .ok_or("a `${` has no closing `}`; write `$${` to mean those two characters")?;
        expanded += &resolve(inside, variable)?;
        within_size_limit(&expanded)?;
        rest = after;
    }
    Ok(expanded + rest)
}

fn resolve(inside: &str, variable: Lookup<'_>) -> Result<String, String> {
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inside, None),
    };
    // The spellings of VS Code and Cursor.
    let name = if name == "userHome" { "HOME" } else { name.trim_start_matches("env:") };
    if name.starts_with("input:") || name.starts_with("workspaceFolder") {
        return Err(format!("only the client can expand `${{{name}}}`; write its value"));
    }
    if !is_variable_name(name) || default.is_some_and(|default| default.contains("${")) {
        let forms = "write `${NAME}` or `${NAME:-default}`, or `$${` to mean those two characters";
        return Err(format!("a `${{…}}` is not a plain variable; {forms}"));
    }
    match (variable(name), default) {
        (Some(value), None) => Ok(value),
        (Some(value), Some(_)) if !value.is_empty() => Ok(value),
        (_, Some(default)) => expand(default, variable),
        (None, None) => Err(format!(
            "the variable {name} is not set; set it where sump starts, put it in the server's \
             `env_file`, or write `${{{name}:-default}}`"
        )),
    }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `text` as a config must spell it so that nothing in it is expanded.
pub fn literal(text: &str) -> String {
    let escape = if text == "~" || text.starts_with("~/") { "$" } else { "" };
    format!("{escape}{}", text.replace("${", "$${"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<String, String> {
        let set = [("HOME", "/home/me"), ("A", "${B}"), ("EMPTY", "")];
        expand(text, &|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn variables_and_the_home_folder_are_expanded_once() {
        for (text, expanded) in [
            ("~/x/~", "/home/me/x/~"),
            ("~other", "~other"),
            ("<${A}|${env:A}>", "<${B}|${B}>"),
            ("${EMPTY}|${EMPTY:-d}|${B:-}|${B:-~/d}", "|d||/home/me/d"),
            ("${userHome}", "/home/me"),
            ("pa$$word $A", "pa$$word $A"),
        ] {
            assert_eq!(check(text).unwrap(), expanded);
        }
    }

    #[test]
    fn what_cannot_be_expanded_is_named() {
        for (text, cause) in [
            ("${B}", "B is not set"),
            ("${A", "no closing"),
            ("${}", "not a plain variable"),
            ("${B:-${A}}", "not a plain variable"),
            ("${input:key}", "only the client"),
        ] {
            assert!(check(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_literal_comes_back_unchanged() {
        for text in ["~", "~/x", "${A}", "$${A}", "a${", "$"] {
            assert_eq!(check(&literal(text)).unwrap(), text);
        }
    }
}
