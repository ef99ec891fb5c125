//! Finds the values of a parameter outside the config: in a tool's result, or in a description.

use serde_json::Value;
use sump_language::NamedValue;

/// More names than this are a listing of data, and no vocabulary.
const MAX_VALUES: usize = 2000;
const MAX_VALUE_BYTES: usize = 200;

/// The names in a result. JSON gives the strings of its lists, or from a list of objects the
/// member that is called like the parameter, or else `name` or `id`. Text gives one for each line.
pub fn in_result(result: &str, parameter: &str) -> Vec<NamedValue> {
    let mut names = Vec::new();
    let documents: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(result).into_iter().collect();
    match documents {
        Ok(documents) => in_json(&Value::Array(documents), parameter, &mut names),
        Err(_) => names.extend(result.split('\n').flat_map(in_line).map(str::to_owned)),
    }
    names.retain(|name| !name.is_empty() && name.len() <= MAX_VALUE_BYTES);
    names.truncate(MAX_VALUES);
    names.into_iter().map(|value| NamedValue { value, aliases: vec![] }).collect()
}

fn in_json(value: &Value, parameter: &str, names: &mut Vec<String>) {
    match value {
        Value::String(name) => names.push(name.clone()),
        Value::Array(items) => items.iter().for_each(|item| in_json(item, parameter, names)),
        Value::Object(members) => {
            let own = [parameter, "name", "id"].into_iter().find_map(|key| members.get(key));
            match own {
                Some(Value::Number(number)) => names.push(number.to_string()),
                Some(own) => in_json(own, parameter, names),
                None => {
                    for inner in members.values().filter(|it| it.is_array() || it.is_object()) {
                        in_json(inner, parameter, names);
                    }
                }
            }
        }
        _ => {}
    }
}

/// "- sandbox: running" names `sandbox`, and "a, b" names two.
fn in_line(line: &str) -> Vec<&str> {
    let line = line.trim().trim_start_matches(['-', '*', '•']).trim_start();
    if line.ends_with(':') {
        return vec![];
    }
    let ends = [": ", "\t", "  ", " ("].into_iter().filter_map(|end| line.find(end));
    line[..ends.min().unwrap_or(line.len())].split(',').map(str::trim).collect()
}

/// The time zones in the text of a `zone.tab`, each also under the name of its city.
pub fn time_zones(table: &str) -> Vec<NamedValue> {
    let rows = table.split('\n').filter(|row| !row.starts_with('#'));
    let zone = |zone: &str| NamedValue {
        value: zone.into(),
        aliases: zone.rsplit('/').take(1).map(str::to_owned).collect(),
    };
    rows.filter_map(|row| row.split('\t').nth(2)).chain(["UTC"]).map(zone).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_found_in_json_and_in_lines() {
        for result in [
            r#"["a", "b c"]"#,
            r#"{"count": 2, "status": "ok", "machines": [{"name": "a", "state": "on"}, {"name": "b c"}]}"#,
            "{\"vm\": \"a\", \"name\": \"x\"}\n{\"vm\": \"b c\"}",
            "Machines:\r\n- a: running\r\n- b c (stopped)\r\n",
            "a, b c",
        ] {
            let names: Vec<_> =
                super::in_result(result, "vm").into_iter().map(|it| it.value).collect();
            assert_eq!(names, ["a", "b c"], "{result}");
        }
    }
}
