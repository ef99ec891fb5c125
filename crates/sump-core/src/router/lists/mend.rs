//! Keeps one server's bad tool from spoiling the list of all servers. The TypeScript SDK checks a
//! list as a whole, and rejects every tool if one of them has the wrong shape.

use sump_wire::raw;

/// What becomes of a tool in the list of all servers as one.
#[derive(Debug, PartialEq, Eq)]
pub enum Fitness {
    Fit,
    /// The JSON of the mended tool.
    Mended(String),
    /// Why it is left out, in words that go on from the tool's name.
    Unfit(&'static str),
}

fn is_object(json: &str) -> bool {
    json.starts_with('{')
}

fn is_string(json: &str) -> bool {
    json.starts_with('"')
}

fn is_boolean(json: &str) -> bool {
    matches!(json, "true" | "false")
}

fn is_list_of_strings(json: &str) -> bool {
    raw::items(json).is_some_and(|items| items.into_iter().all(is_string))
}

/// A member that a tool may lack: the path of its object, its key, and the check of its value.
type Optional = (&'static [&'static str], &'static str, fn(&str) -> bool);

const OPTIONAL: [Optional; 13] = [
    (&[], "title", is_string),
    (&[], "description", is_string),
    (&[], "annotations", is_object),
    (&[], "execution", is_object),
    (&[], "_meta", is_object),
    (&[], "outputSchema", is_object),
    (&["inputSchema"], "properties", is_object),
    (&["inputSchema"], "required", is_list_of_strings),
    (&["annotations"], "title", is_string),
    (&["annotations"], "readOnlyHint", is_boolean),
    (&["annotations"], "destructiveHint", is_boolean),
    (&["annotations"], "idempotentHint", is_boolean),
    (&["annotations"], "openWorldHint", is_boolean),
];

pub fn fitness(tool: &str) -> Fitness {
    let [schema, execution] = raw::pick(tool, ["inputSchema", "execution"]);
    if execution.and_then(|it| raw::get(it, &["taskSupport"])) == Some(r#""required""#) {
        return Fitness::Unfit("runs only as a task, so it needs a client of its server alone");
    }
    let mut mended = tool.to_owned();
    match schema.filter(|it| is_object(it)).and_then(|schema| raw::get(schema, &["type"])) {
        Some(r#""object""#) => {}
        Some(kind) if !kind.contains(r#""object""#) && kind != "null" => {
            return Fitness::Unfit("has an inputSchema that describes no object");
        }
        _ => mended = raw::set(&mended, &["inputSchema", "type"], r#""object""#),
    }
    // Most of these are absent, and searching is many times faster than parsing.
    for (path, key, is_valid) in OPTIONAL.into_iter().filter(|(_, key, _)| tool.contains(key)) {
        let value = raw::get(&mended, &[path, &[key]].concat());
        if value.is_some_and(|value| !is_valid(value)) {
            mended = raw::remove_where(&mended, path, |other| other == key).unwrap_or(mended);
        }
    }
    for schema in ["inputSchema", "outputSchema"].into_iter().filter(|key| tool.contains(key)) {
        if let Some(properties) = raw::get(&mended, &[schema, "properties"]).and_then(as_objects) {
            mended = raw::set(&mended, &[schema, "properties"], &properties);
        }
    }
    if mended == tool { Fitness::Fit } else { Fitness::Mended(mended) }
}

/// The properties with each schema written as an object, or `None` if all are already. JSON Schema
/// also allows `true` and `false`.
fn as_objects(properties: &str) -> Option<String> {
    let (mut members, mut changed) = (Vec::new(), false);
    let _ = raw::members(properties, |key, schema| {
        changed |= !is_object(schema);
        let schema = match schema {
            "false" => r#"{"not":{}}"#,
            _ if is_object(schema) => schema,
            _ => "{}",
        };
        members.push((key, schema));
    });
    let members = members.into_iter().map(|(key, schema)| format!("{key}:{schema}"));
    changed.then(|| format!("{{{}}}", members.collect::<Vec<_>>().join(",")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_tool_of_the_wrong_shape_is_mended_or_left_out() {
        let object = json!({"inputSchema": {"type": "object"}});
        for (tool, expected) in [
            (json!({}), Some(object.clone())),
            (json!({"inputSchema": null, "description": null}), Some(object.clone())),
            (json!({"inputSchema": {"type": ["object", "null"], "required": true}}), Some(object)),
            (
                json!({"inputSchema": {"properties": {"a": true, "b": false}}}),
                Some(
                    json!({"inputSchema": {"type": "object", "properties": {"a": {}, "b": {"not": {}}}}}),
                ),
            ),
            (json!({"inputSchema": {"type": "array"}}), None),
            (json!({"inputSchema": {}, "execution": {"taskSupport": "required"}}), None),
        ] {
            let got = match fitness(&tool.to_string()) {
                Fitness::Mended(json) => Some(serde_json::from_str::<Value>(&json).unwrap()),
                Fitness::Unfit(_) => None,
                Fitness::Fit => panic!("{tool} passed as it is"),
            };
            assert_eq!(got, expected, "{tool}");
        }
        assert_eq!(fitness(r#"{"inputSchema": {"type": "object"}, "title": "T"}"#), Fitness::Fit);
    }
}
