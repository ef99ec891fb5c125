//! Files of `NAME=value` lines.
//!
//! Nothing in them is expanded: they hold passwords, and a `$` in one must stay.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::ConfigError;
use super::expand::is_variable_name;
use sump_wire::text::without_bom;

pub fn parse(path: &Path, text: &str) -> Result<BTreeMap<String, String>, ConfigError> {
    let text = without_bom(text).replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = BTreeMap::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let after = if rest.starts_with('#') {
            split_line(rest).1
        } else {
            let (name, value, after) = assignment(rest).map_err(|problem| {
                let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
                ConfigError::new(path, Some(line), problem)
            })?;
            variables.insert(name.to_owned(), value);
            after
        };
        rest = after.trim_start();
    }
    Ok(variables)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name and value that `text` starts with, and the text after them.
fn assignment(text: &str) -> Result<(&str, String, &str), String> {
    let (line, next_line) = split_line(text);
    let (left, right) = line.split_once('=').ok_or("expected NAME=value")?;
    let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if is_variable_name(name) => name,
        _ => return Err("expected NAME=value, with only letters, digits and `_` in NAME".into()),
    };
    let value = right.trim_start();
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (value, after) = quoted(&text[line.len() - value.len() + 1..], quote)
                .ok_or_else(|| format!("the value of {name} has no closing quote"))?;
            let (trailer, next_line) = split_line(after);
            match trailer.trim_start().chars().next() {
                None | Some('#') => Ok((name, value, next_line)),
                Some(_) => Err(format!("the value of {name} goes on after its closing quote")),
            }
        }
        Some('“' | '‘') => Err(format!("the value of {name} is in curly quotes; use \" or '")),
        _ => {
            let comment = [" #", "\t#"].iter().filter_map(|mark| right.find(mark)).min();
            Ok((name, right[..comment.unwrap_or(right.len())].trim().to_owned(), next_line))
        }
    }
}

fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\' | '$') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        let text = "\u{feff}# keys\r\nexport A = pa$$#1 # why\r\n\r\nB=\"x\\ny \\\"z\\\"\" # c\r\n\
                    C='one\r\ntwo\\n'\r\nD=\r\nE=a=b c";
        let variables = parse(Path::new(".env"), text).unwrap();
        let values: Vec<_> = variables.values().collect();
        assert_eq!(values, ["pa$$#1", "x\ny \"z\"", "one\ntwo\\n", "", "a=b c"]);
    }

    #[test]
    fn a_bad_line_is_named_but_not_shown() {
        for bad in ["hunter2", "A B=hunter2", "A=\"hunter2", "A='a'hunter2", "A=“hunter2”"] {
            let error = parse(Path::new(".env"), &format!("OK=1\n\n{bad}\n")).unwrap_err();
            assert_eq!(error.line, Some(3));
            assert!(!error.problem.contains("hunter2"), "{error}");
        }
    }
}
