//! How much a tool can change.

use sump_wire::raw;

/// How much a tool can change, from least to most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
    Destructive,
}

impl Effect {
    /// What the annotations claim in `tool`, the JSON of one item of `tools/list`.
    pub fn of_tool(tool: &str) -> Self {
        let annotations = raw::get(tool, &["annotations"]).unwrap_or("{}");
        match raw::pick(annotations, ["readOnlyHint", "destructiveHint"]) {
            [Some("true"), _] => Self::Read,
            [_, Some("false")] => Self::Write,
            _ => Self::Destructive,
        }
    }

    /// Whether the server said anything about the effect of `tool`, an item of `tools/list`.
    pub fn is_annotated(tool: &str) -> bool {
        let annotations = raw::get(tool, &["annotations"]).unwrap_or("{}");
        raw::pick(annotations, ["readOnlyHint", "destructiveHint"]).iter().any(Option::is_some)
    }

    /// The JSON of `tool`, an item of `tools/list`, with annotations that state this effect.
    pub fn annotate(self, tool: &str) -> String {
        let (read_only, destructive) = (self == Self::Read, self == Self::Destructive);
        let tool = raw::set(tool, &["annotations", "readOnlyHint"], &read_only.to_string());
        raw::set(&tool, &["annotations", "destructiveHint"], &destructive.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_destructive_unless_it_plainly_says_otherwise() {
        for (annotations, effect) in [
            (r#"{"readOnlyHint":true,"destructiveHint":true}"#, Effect::Read),
            (r#"{"readOnlyHint":false,"destructiveHint":false}"#, Effect::Write),
            (r#"{"readOnlyHint":false}"#, Effect::Destructive),
            (r#"{"readOnlyHint":"true","destructiveHint":0}"#, Effect::Destructive),
            ("null", Effect::Destructive),
        ] {
            let tool = format!(r#"{{"name":"t","annotations":{annotations}}}"#);
            assert_eq!(Effect::of_tool(&tool), effect, "{annotations}");
        }
    }

    #[test]
    fn annotating_replaces_the_claim_and_keeps_the_rest() {
        let claimed = r#"{"name":"t","annotations":{"title":"T","readOnlyHint":true}}"#;
        for effect in [Effect::Read, Effect::Write, Effect::Destructive] {
            assert_eq!(Effect::of_tool(&effect.annotate(r#"{"name":"t"}"#)), effect);
            let annotated = effect.annotate(claimed);
            assert_eq!(Effect::of_tool(&annotated), effect);
            assert_eq!(raw::get(&annotated, &["annotations", "title"]), Some(r#""T""#));
        }
    }
}
