//! What a server offers, as last seen. It is kept on disk, so that opening a client starts nothing.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sump_wire::{Message, era, raw};

use crate::config::ServerConfig;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub(super) introduction: Option<Introduction>,
    pub(super) lists: BTreeMap<Listing, Arc<[Item]>>,
}

/// What a server says of itself. `capabilities` and `info` are JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Introduction {
    pub capabilities: String,
    pub info: Option<String>,
    pub instructions: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Item {
    /// Its name, URI or template.
    pub key: String,
    pub json: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Listing {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Listing {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn of(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|listing| listing.method() == method)
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of the result that holds the items.
    pub fn member(self) -> &'static str {
        match self {
            Self::Templates => "resourceTemplates",
            Self::Tools | Self::Prompts | Self::Resources => self.capability(),
        }
    }

    pub fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Templates => "resources",
        }
    }

    pub fn has_names(self) -> bool {
        matches!(self, Self::Tools | Self::Prompts)
    }

    pub fn changed(self) -> Message {
        era::list_changed(self.capability(), "{}")
    }

    /// The items on one page.
    pub fn items(self, reply: &Message) -> Option<Vec<Item>> {
        let key = match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        };
        let item =
            |json: &str| Some(Item { key: raw::get_str(json, &[key])?.into(), json: json.into() });
        let items = raw::items(reply.get(&[self.member()]).filter(|_| !reply.is_error())?)?;
        Some(items.into_iter().filter_map(item).collect())
    }
}

impl Catalog {
    /// Whether the server has this capability. `None` if it has never been seen.
    pub(super) fn offers(&self, capability: &str) -> Option<bool> {
        let declared = raw::get(&self.introduction.as_ref()?.capabilities, &[capability]);
        Some(declared.is_some_and(|it| it != "null"))
    }
}

/// Names the catalog of one command in one directory. Should another build hash differently, that
/// costs one start.
pub(super) fn key(config: &ServerConfig, directory: Option<&Path>) -> String {
    let mut hasher = DefaultHasher::new();
    (format!("{:?}", config.transport), config.handshake_first, directory).hash(&mut hasher);
    format!("{}-{:016x}", config.name, hasher.finish())
}
