//! Fetches what the catalog is made of, and notices when it has changed.

use std::collections::BTreeSet;
use std::time::Duration;

use sump_client::{Error, Server};
use sump_core::assistant::{AssistantConfig, ToolName, Values};
use sump_core::router::SEPARATOR;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::catalog::Sources;

/// How long a conversation waits for a newer list before it goes on with the one that it has.
const RELIST_TIMEOUT: Duration = Duration::from_secs(1);
/// How long it waits for a tool that values come from, which may be stuck behind its lane.
const FIRST_VALUES_TIMEOUT: Duration = Duration::from_secs(5);
const VALUES_TIMEOUT: Duration = Duration::from_secs(1);
const VALUES_LIFETIME: Duration = Duration::from_secs(30);
const ZONE_TABLE: &str = "/usr/share/zoneinfo/zone.tab";

pub struct Inventory {
    pub sources: Sources,
    values_expire: Instant,
}

impl Inventory {
    pub async fn fetch(server: &Server, config: AssistantConfig) -> Result<Self, Error> {
        let list = server.tool_list().await?;
        let zone_table = std::fs::read_to_string(ZONE_TABLE).unwrap_or_default();
        let sources = Sources {
            config,
            tools: list.items,
            missing: list.missing,
            zone_table,
            ..Sources::default()
        };
        let mut inventory = Self { sources, values_expire: Instant::now() };
        inventory.fetch_values(server, FIRST_VALUES_TIMEOUT).await;
        Ok(inventory)
    }

    /// A write may have added a machine, or removed one.
    pub fn note_write(&mut self, server: &str) {
        if self.sources.results.keys().any(|source| source.server == server) {
            self.values_expire = Instant::now();
        }
    }

    /// Whether anything has changed. What cannot be fetched now stays as it was.
    pub async fn refresh(&mut self, server: &Server, config: AssistantConfig) -> bool {
        let before = self.sources.clone();
        self.sources.config = config;
        if let Ok(Ok(list)) = timeout(RELIST_TIMEOUT, server.tool_list()).await {
            self.sources.tools = list.items;
            self.sources.missing = list.missing;
        }
        if self.sources != before || Instant::now() >= self.values_expire {
            self.fetch_values(server, VALUES_TIMEOUT).await;
        }
        self.sources != before
    }

    async fn fetch_values(&mut self, server: &Server, limit: Duration) {
        let all = self.sources.config.tools.iter().flat_map(|words| words.values.values());
        let sources: BTreeSet<&ToolName> = all
            .filter_map(|values| match &values.value {
                Values::FromTool(source) => Some(source),
                Values::Listed(_) => None,
            })
            .collect();
        let mut calls = JoinSet::new();
        for source in sources {
            let name = format!("{}{SEPARATOR}{}", source.server, source.tool);
            let mut listed = self.sources.tools.iter().filter(|tool| tool.name == name);
            if listed.any(|tool| tool.effect() == Some("read") && !tool.asks()) {
                let (source, call) = (source.clone(), server.call_tool(&name, ()));
                calls.spawn(async move { (source, timeout(limit, call).await) });
            }
        }
        for (source, result) in calls.join_all().await {
            if let Some(result) = result.ok().and_then(Result::ok).filter(|it| !it.is_error) {
                // Python's SDK wraps a text that is no JSON as {"result": TEXT}.
                let structured =
                    result.structured_content.as_ref().filter(|it| !it["result"].is_string());
                let text = structured.map_or_else(|| result.text(), ToString::to_string);
                self.sources.results.insert(source, text);
            }
        }
        self.values_expire = Instant::now() + VALUES_LIFETIME;
    }
}
