//! What a tool's JSON Schema says about its parameters: enough to show them and to type values.
//! Judging the arguments is left to the server.

use std::fmt;

use serde_json::Value;

/// A schema may refer to itself, and its branches may multiply.
const MOST_BRANCHES: usize = 256;

/// A part of a schema, with its alternatives and references followed.
pub struct Schema<'a> {
    root: &'a Value,
    branches: Vec<&'a Value>,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self::at(root, vec![root])
    }

    fn at(root: &'a Value, mut branches: Vec<&'a Value>) -> Self {
        let mut followed = 0;
        while let Some(&branch) = branches.get(followed) {
            let pointer = branch["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
            let lists = ["anyOf", "oneOf", "allOf"].map(|key| branch[key].as_array());
            let next = pointer.and_then(|pointer| root.pointer(pointer)).into_iter();
            let next = next.chain(lists.into_iter().flatten().flatten());
            branches.extend(next.take(MOST_BRANCHES.saturating_sub(branches.len())));
            followed += 1;
        }
        Self { root, branches }
    }

    fn all(&self, key: &'static str) -> impl Iterator<Item = &'a Value> {
        self.branches.iter().filter_map(move |branch| branch.get(key))
    }

    /// The names of its properties, in the server's order.
    pub fn names(&self) -> Vec<&'a str> {
        let tables = self.all("properties").filter_map(Value::as_object);
        distinct(tables.flat_map(|table| table.keys().map(String::as_str)))
    }

    /// The schema of a property, or `None` if that must be a slip of the finger.
    ///
    /// JSON Schema allows any other name by default. But a server that lists its parameters and
    /// ignores `dryrun=true` would do for real what was meant as a trial.
    pub fn property(&self, name: &str) -> Option<Self> {
        let listed: Vec<_> = self.all("properties").filter_map(|table| table.get(name)).collect();
        if !listed.is_empty() {
            return Some(Self::at(self.root, listed));
        }
        let others: Vec<_> = self.all("additionalProperties").collect();
        let is_open = self.all("patternProperties").next().is_some()
            || others.iter().any(|other| **other != false)
            || (others.is_empty() && self.names().is_empty());
        is_open.then(|| Self::at(self.root, others))
    }

    /// The properties that are required whichever alternative is taken.
    pub fn required(&self) -> Vec<&'a str> {
        let own = self.branches.first().and_then(|own| own["required"].as_array());
        own.into_iter().flatten().filter_map(Value::as_str).collect()
    }

    /// The schema of an array's items.
    pub fn items(&self) -> Self {
        Self::at(self.root, self.all("items").collect())
    }

    /// The names of the JSON types that it allows. None means any.
    pub fn types(&self) -> Vec<&'a str> {
        let one_or_many = |types: &'a Value| match types {
            Value::Array(many) => many.as_slice(),
            one => std::slice::from_ref(one),
        };
        let named = distinct(self.all("type").flat_map(one_or_many).filter_map(Value::as_str));
        match named[..] {
            [] | ["null"] => distinct(self.choices().into_iter().map(type_of).chain(named)),
            _ => named,
        }
    }

    /// The values of its `enum` and `const`.
    pub fn choices(&self) -> Vec<&'a Value> {
        let listed = self.all("enum").filter_map(Value::as_array).flatten();
        listed.chain(self.all("const")).collect()
    }

    /// What people should be shown for one of its choices: the `title` beside a `const`, or the
    /// entry of the older `enumNames`.
    pub fn title_of(&self, choice: &Value) -> Option<&'a str> {
        self.branches.iter().find_map(|branch| {
            if branch.get("const") == Some(choice) {
                return branch["title"].as_str();
            }
            let mut named = branch["enum"].as_array()?.iter().zip(branch["enumNames"].as_array()?);
            named.find(|(value, _)| *value == choice)?.1.as_str()
        })
    }

    /// The least and the most that a number may be.
    pub fn bounds(&self) -> (Option<f64>, Option<f64>) {
        let is_whole = self.types().contains(&"integer");
        let bound = |key| self.all(key).find_map(Value::as_f64);
        let above = |it: f64| if is_whole { it.floor() + 1.0 } else { it.next_up() };
        let below = |it: f64| if is_whole { it.ceil() - 1.0 } else { it.next_down() };
        (
            bound("minimum").or(bound("exclusiveMinimum").map(above)),
            bound("maximum").or(bound("exclusiveMaximum").map(below)),
        )
    }

    pub fn description(&self) -> Option<&'a str> {
        self.all("description").find_map(Value::as_str)
    }

    pub fn default_value(&self) -> Option<&'a Value> {
        self.all("default").find(|value| !value.is_null())
    }
}

/// Its types, as in `string|number` or `integer[]`.
impl fmt::Display for Schema<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |name: &str| match (name, &self.items().types()[..]) {
            ("array", [item]) => format!("{item}[]"),
            _ => name.to_owned(),
        };
        let mut types = self.types();
        if types.len() > 1 {
            types.retain(|name| *name != "null");
        }
        match types.is_empty() {
            true => f.write_str("any"),
            false => f.write_str(&types.into_iter().map(name).collect::<Vec<_>>().join("|")),
        }
    }
}

fn type_of(value: &Value) -> &str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
