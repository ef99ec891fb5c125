//! The two tools that stand in for the whole list under a profile with `search = true`.

use sump_language::Language;
use sump_language::search::Index;
use sump_wire::{Message, raw};

use super::offer::MISSING;

pub const FIND_TOOLS: &str = "find_tools";
pub const CALL_TOOL: &str = "call_tool";

/// The result of `tools/list`.
pub const SEARCH_TOOLS: &str = concat!(
    r#"{"tools":[{"name":"find_tools","description":"Finds tools for a task, among many that are "#,
    r#"not listed here. Gives the best matches with their names and input schemas. Run one with "#,
    r#"call_tool.","inputSchema":{"type":"object","properties":{"query":{"type":"string","#,
    r#""description":"What the tool should do, in a few words."}},"required":["query"]},"#,
    r#""annotations":{"readOnlyHint":true}},"#,
    r#"{"name":"call_tool","description":"Runs a tool that find_tools gave.","inputSchema":{"#,
    r#""type":"object","properties":{"name":{"type":"string","description":"The tool's whole "#,
    r#"name, as SERVER__TOOL."},"arguments":{"type":"object","description":"As its input schema "#,
    r#"describes them."}},"required":["name"]}}]}"#,
);

const MAX_MATCHES: usize = 5;
pub const MAX_QUERY_CHARS: usize = 2000;

/// A merged list of tools, ready to be searched. Making one costs far more than a search.
pub struct Searchable {
    list: Message,
    /// Where each tool lies in the list's body.
    tools: Vec<std::ops::Range<usize>>,
    index: Index,
}

impl Searchable {
    pub fn new(list: Message, language: &'static Language) -> Self {
        let tools = list.get(&["tools"]).and_then(raw::items).unwrap_or_default();
        let text = |json: Option<&str>| json.and_then(raw::string).unwrap_or_default().into_owned();
        let described =
            tools.iter().map(|tool| raw::pick(tool, ["name", "description"]).map(text).into());
        let index = Index::new(language, described.collect::<Vec<(String, String)>>());
        let tools = tools.into_iter().map(|tool| raw::span(list.body(), tool)).collect();
        Self { list, tools, index }
    }

    pub fn is_of(&self, list: &Message) -> bool {
        self.list.payload_address() == list.payload_address()
    }

    /// The result of `find_tools`: one text, which is JSON.
    pub fn find(&self, query: &str) -> String {
        let best = self.index.rank(query, MAX_MATCHES).into_iter();
        let best: Vec<&str> =
            best.map(|place| &self.list.body()[self.tools[place].clone()]).collect();
        let mut found = format!(r#"{{"tools":[{}]}}"#, best.join(","));
        if best.is_empty() {
            found = raw::set(&found, &["note"], r#""No tool matches. Try other words.""#);
        }
        if let Some(missing) = self.list.meta(MISSING) {
            found = raw::set(&found, &["not_searched"], missing);
        }
        format!(r#"{{"content":[{{"type":"text","text":{}}}]}}"#, raw::quote(&found))
    }
}
