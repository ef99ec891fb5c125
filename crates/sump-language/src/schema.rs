//! What a tool's JSON Schema says about its parameters: enough to show them and to type values.
//! Judging the arguments is left to the server.

use std::collections::HashSet;
use std::fmt;

use serde_json::Value;

/// A schema may refer to itself, and its branches may multiply.
const MOST_BRANCHES: usize = 256;

/// The keys that bound a number, and how each is put in words.
const BOUNDS: [(&str, &str); 4] = [
    ("minimum", "at least"),
    ("exclusiveMinimum", "over"),
    ("maximum", "at most"),
    ("exclusiveMaximum", "under"),
];

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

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
            let lists = ["anyOf", "oneOf", "allOf"].map(|key| branch[key].as_array());
            let next = referred_to(root, branch).into_iter();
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
        let mut budget = MOST_BRANCHES;
        self.branches.first().map(|own| self.required_by(own, &mut budget)).unwrap_or_default()
    }

    /// An alternative that is only `null` does not count, since it has no properties to give.
    fn required_by(&self, part: &'a Value, budget: &mut usize) -> Vec<&'a str> {
        let Some(left) = budget.checked_sub(1) else { return Vec::new() };
        *budget = left;
        let list = |key: &str| part[key].as_array().into_iter().flatten();
        let mut names: Vec<_> = list("required").filter_map(Value::as_str).collect();
        for also in referred_to(self.root, part).into_iter().chain(list("allOf")) {
            names.extend(self.required_by(also, budget));
        }
        let alternatives = list("anyOf").chain(list("oneOf")).filter(|it| it["type"] != "null");
        let of_each = alternatives.map(|it| self.required_by(it, budget));
        let common = |mut common: Vec<&'a str>, other: Vec<&'a str>| {
            let other: HashSet<_> = other.into_iter().collect();
            common.retain(|name| other.contains(name));
            common
        };
        names.extend(of_each.reduce(common).unwrap_or_default());
        distinct(names.into_iter())
    }

    /// The properties that are required if the first alternative is taken.
    pub fn required_by_first_alternative(&self) -> Vec<&'a str> {
        let lists = self.all("anyOf").chain(self.all("oneOf")).filter_map(Value::as_array);
        let first = lists.flatten().find(|it| it["type"] != "null");
        let own = first.map(|first| Self::at(self.root, vec![first]).required());
        distinct(self.required().into_iter().chain(own.unwrap_or_default()))
    }

    /// The schemas of a tuple's items, in their order.
    pub fn tuple_items(&self) -> Vec<Self> {
        let listed = self.all("prefixItems").chain(self.all("items")).find_map(Value::as_array);
        listed.into_iter().flatten().map(|item| Self::at(self.root, vec![item])).collect()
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
        let bound = |key| self.bound(key)?.as_f64();
        let above = |it: f64| if is_whole { it.floor() + 1.0 } else { it.next_up() };
        let below = |it: f64| if is_whole { it.ceil() - 1.0 } else { it.next_down() };
        (
            bound("minimum").or(bound("exclusiveMinimum").map(above)),
            bound("maximum").or(bound("exclusiveMaximum").map(below)),
        )
    }

    /// Whether `value` is a number that lies outside its [bounds](Self::bounds).
    pub fn is_out_of_bounds(&self, value: &Value) -> bool {
        let (Some(number), (least, most)) = (value.as_f64(), self.bounds()) else { return false };
        least.is_some_and(|least| number < least) || most.is_some_and(|most| number > most)
    }

    /// One of the keys that bound a number. If alternatives have bounds or choices of their own, no
    /// one range holds for them all.
    fn bound(&self, key: &'static str) -> Option<&'a Value> {
        let has_bound = |branch: &&&Value| BOUNDS.iter().any(|(key, _)| branch[key].is_number());
        let is_one_range =
            self.branches.iter().filter(has_bound).count() == 1 && self.choices().is_empty();
        // Zod gives every integer the bounds of what JavaScript can hold.
        let is_real = |it: &&Value| it.as_f64().is_some_and(|it| it.abs() != MAX_SAFE_INTEGER);
        self.all(key).find(is_real).filter(|_| is_one_range)
    }

    /// Its bounds as they are written, such as `at least 10` and `under 90`.
    pub fn stated_bounds(&self) -> Vec<String> {
        let state = |(key, words)| Some(format!("{words} {}", self.bound(key)?));
        BOUNDS.into_iter().filter_map(state).collect()
    }

    /// The kind of text that a string must be, such as `email` or `date`.
    pub fn format(&self) -> Option<&'a str> {
        self.all("format").find_map(Value::as_str)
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

/// What the `$ref` of `part` names, if that lies within `root`.
fn referred_to<'a>(root: &'a Value, part: &Value) -> Option<&'a Value> {
    root.pointer(part["$ref"].as_str()?.strip_prefix('#')?)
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
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
