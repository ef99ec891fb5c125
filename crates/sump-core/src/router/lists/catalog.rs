//! What a server offers, as last seen. It is kept on disk, so that opening a client starts nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sump_wire::{Message, era, raw};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub(in crate::router) introduction: Option<Introduction>,
    pub(in crate::router) lists: BTreeMap<Listing, Arc<[Item]>>,
}

/// What a server says of itself. `capabilities` and `info` are JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Introduction {
    pub capabilities: String,
    pub info: Option<String>,
    pub instructions: Option<String>,
    /// The revision that it spoke, which also tells its era.
    #[serde(default)]
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// Its name, URI or template.
    pub key: String,
    pub json: String,
}

/// One of the four lists that a server may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Listing {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// Those that have a `list_changed` of their own. Templates share that of resources.
    pub const ANNOUNCED: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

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

    pub fn changed(self) -> Message {
        era::list_changed(self.capability(), "{}")
    }

    /// The items among `json`. What has no name, URI or template cannot be used, and is left out.
    pub fn items(self, json: Vec<&str>) -> Vec<Item> {
        let key = match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        };
        let item =
            |json: &str| Some(Item { key: raw::get_str(json, &[key])?.into(), json: json.into() });
        json.into_iter().filter_map(item).collect()
    }
}

impl Catalog {
    /// Whether the server has this capability. `None` if it has never been seen.
    pub(in crate::router) fn offers(&self, capability: &str) -> Option<bool> {
        let declared = raw::get(&self.introduction.as_ref()?.capabilities, &[capability]);
        Some(declared.is_some_and(|it| it != "null"))
    }

    /// Whether the server last spoke the handshake era, and so need not be probed.
    pub(in crate::router) fn spoke_handshake(&self) -> bool {
        let version = self.introduction.as_ref().and_then(|it| it.version.as_deref());
        version.is_some_and(|version| version != era::STATELESS_VERSION)
    }

    pub(in crate::router) fn items(&self, listing: Listing) -> &[Item] {
        self.lists.get(&listing).map_or(&[], |items| items)
    }
}
