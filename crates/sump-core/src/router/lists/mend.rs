//! Keeps one server's bad tool from spoiling the list of all servers. The TypeScript SDK checks a
//! list as a whole, and rejects every tool if one of them has the wrong shape.

use std::borrow::Cow;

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

/// A member that a tool may lack: the path of its object, its key, its value and the check of that.
type Optional<'a> = (&'static [&'static str], &'static str, Option<&'a str>, fn(&str) -> bool);

/// Each object of a fit tool is read once, since this runs on the serving thread for whole lists.
pub fn fitness(tool: &str) -> Fitness {
    let [title, description, annotations, execution, meta, input, output] = raw::pick(
        tool,
        [
            "title",
            "description",
            "annotations",
            "execution",
            "_meta",
            "inputSchema",
            "outputSchema",
        ],
    );
    if execution.and_then(|it| raw::get(it, &["taskSupport"])) == Some(r#""required""#) {
        return Fitness::Unfit("runs only as a task, so it needs a client of its server alone");
    }
    let [kind, properties, required] =
        raw::pick(input.unwrap_or("{}"), ["type", "properties", "required"]);
    let [label, read_only, destructive, idempotent, open_world] = raw::pick(
        annotations.unwrap_or("{}"),
        ["title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"],
    );
    let mut mended = match kind {
        Some(r#""object""#) => Cow::Borrowed(tool),
        Some(kind) if !kind.contains(r#""object""#) && kind != "null" => {
            return Fitness::Unfit("has an inputSchema that describes no object");
        }
        _ => raw::set(tool, &["inputSchema", "type"], r#""object""#).into(),
    };
    let optional: [Optional; _] = [
        (&[], "title", title, is_string),
        (&[], "description", description, is_string),
        (&[], "annotations", annotations, is_object),
        (&[], "execution", execution, is_object),
        (&[], "_meta", meta, is_object),
        (&[], "outputSchema", output, is_object),
        (&["inputSchema"], "properties", properties, is_object),
        (&["inputSchema"], "required", required, is_list_of_strings),
        (&["annotations"], "title", label, is_string),
        (&["annotations"], "readOnlyHint", read_only, is_boolean),
        (&["annotations"], "destructiveHint", destructive, is_boolean),
        (&["annotations"], "idempotentHint", idempotent, is_boolean),
        (&["annotations"], "openWorldHint", open_world, is_boolean),
    ];
    for (path, key, value, is_valid) in optional {
        if value.is_some_and(|value| !is_valid(value)) {
            mended = raw::remove_where(&mended, path, |it| it == key).map_or(mended, Cow::Owned);
        }
    }
    let of_output = output.and_then(|schema| raw::get(schema, &["properties"]));
    for (schema, properties) in [("inputSchema", properties), ("outputSchema", of_output)] {
        if let Some(objects) = properties.and_then(as_objects) {
            mended = raw::set(&mended, &[schema, "properties"], &objects).into();
        }
    }
    match mended {
        Cow::Borrowed(_) => Fitness::Fit,
        Cow::Owned(json) => Fitness::Mended(json),
    }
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
            (
                json!({
                    "inputSchema": {"type": "object", "properties": []},
                    "outputSchema": {"properties": {"a": true}},
                    "annotations": {"title": 1, "readOnlyHint": "yes", "openWorldHint": true},
                    "title": "T",
                    "_meta": [],
                }),
                Some(json!({
                    "inputSchema": {"type": "object"},
                    "outputSchema": {"properties": {"a": {}}},
                    "annotations": {"openWorldHint": true},
                    "title": "T",
                })),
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
