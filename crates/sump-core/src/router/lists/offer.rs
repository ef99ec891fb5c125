//! Builds the lists that a client is offered, out of those that its servers gave.

use std::borrow::Cow;
use std::sync::Arc;

use sump_wire::era::meta::SERVER_INFO;
use sump_wire::{Id, Message, raw};

use super::catalog::{Item, Listing};
use super::mend::{Fitness, fitness};
use super::names::{long_name, short_name};
use crate::config::{Config, ServerConfig};
use crate::policy::{Caller, ConfirmBy, Effect};

/// The member of a merged list's `_meta` that says which servers or tools are not in it, and why.
pub const MISSING: &str = "sump/missing";
/// The member of a list's `_meta` that tells a guest that no running process gave it.
pub const CACHED: &str = "sump/cached";
/// The member of a request's `_meta` by which a client refuses a list from the cache.
pub const FRESH: &str = "sump/fresh";
/// The members of a tool's `_meta` that tell a guest its effect, whether it needs a yes, and whose.
pub const EFFECT: &str = "sump/effect";
pub const ASKS: &str = "sump/asks";
pub const CONFIRM_BY: &str = "sump/confirm_by";

/// The member of a tool's `_meta` that tells a guest its server's name for it, if that differs.
const OWN_NAME: &str = "sump/own_name";

/// All that makes one client's list differ from another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Viewer {
    pub profile: Option<Arc<str>>,
    pub is_guest: bool,
    pub is_assistant: bool,
    /// Whether it uses all servers as one, and so sees each name behind its server's.
    pub is_merged: bool,
}

/// One server's list.
#[derive(Clone)]
pub struct Source {
    pub config: Arc<ServerConfig>,
    pub items: Arc<[Item]>,
}

/// Equal lists of one server are one allocation, so this need not read them.
impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.config, &other.config) && Arc::ptr_eq(&self.items, &other.items)
    }
}

/// All that a list is built from. Equal offers give equal lists.
#[derive(Clone, PartialEq)]
pub struct Offer {
    pub listing: Listing,
    pub viewer: Viewer,
    pub sources: Vec<Source>,
    /// The servers that have no list to give, each with the cause.
    pub missing: Vec<(String, String)>,
    pub is_cached: bool,
    /// The JSON of the `serverInfo` that a stateless client of one server expects in each result.
    pub server_info: Option<String>,
}

impl Offer {
    /// The result, under an id that the caller must replace.
    pub fn build(&self, config: &Config) -> Message {
        let (mut shown, mut missing) = (Vec::new(), self.missing.clone());
        for Source { config: server, items } in &self.sources {
            for item in reachable(server, self.listing, items) {
                match self.show(config, server, item) {
                    Ok(json) => shown.extend(json),
                    Err(cause) => missing.push((long_name(&server.name, &item.key), cause.into())),
                }
            }
        }
        missing.sort_unstable();
        let mut meta = Vec::new();
        if !missing.is_empty() {
            let member =
                |(name, cause): &(String, String)| [raw::quote(name), raw::quote(cause)].join(":");
            let members: Vec<String> = missing.iter().map(member).collect();
            meta.push(format!(r#""{MISSING}":{{{}}}"#, members.join(",")));
        }
        if let Some(info) = &self.server_info {
            meta.push(format!(r#""{SERVER_INFO}":{info}"#));
        }
        if self.is_cached && self.viewer.is_guest {
            meta.push(format!(r#""{CACHED}":true"#));
        }
        let meta = if meta.is_empty() {
            String::new()
        } else {
            format!(r#","_meta":{{{}}}"#, meta.join(","))
        };
        let result = format!(r#"{{"{}":[{}]{meta}}}"#, self.listing.member(), shown.join(","));
        Message::result(&Id::Number(0), &result)
    }

    /// The JSON of one item, `None` if it is hidden, or why it must be left out.
    fn show<'a>(
        &self,
        config: &Config,
        server: &ServerConfig,
        item: &'a Item,
    ) -> Result<Option<Cow<'a, str>>, &'static str> {
        let renamed =
            |json: &str, name: &str| Some(raw::set(json, &["name"], &raw::quote(name)).into());
        match self.listing {
            Listing::Tools => {}
            Listing::Prompts if self.viewer.is_merged => {
                return Ok(renamed(&item.json, &long_name(&server.name, &item.key)));
            }
            _ => return Ok(Some(item.json.as_str().into())),
        }
        let Some(mut json) = show_tool(config, server, &self.viewer, item) else { return Ok(None) };
        if !self.viewer.is_merged {
            return Ok(Some(json));
        }
        match fitness(&json) {
            Fitness::Fit => {}
            Fitness::Mended(mended) => json = mended.into(),
            Fitness::Unfit(cause) => return Err(cause),
        }
        let shown = server.shown_name(&item.key);
        // sump's own commands have no limit on names, and show them as SERVER.TOOL.
        let short = short_name(&server.name, shown).filter(|_| !self.viewer.is_guest);
        Ok(renamed(&json, &short.unwrap_or_else(|| long_name(&server.name, shown))))
    }
}

/// The items but for those tools whose names the config has given to others.
fn reachable<'a>(
    server: &'a ServerConfig,
    listing: Listing,
    items: &'a [Item],
) -> impl Iterator<Item = &'a Item> {
    let taken = server.taken_names();
    items.iter().filter(move |item| listing != Listing::Tools || !taken.contains(&*item.key))
}

/// The JSON of a tool with what the config says about it, or `None` if it is hidden.
fn show_tool<'a>(
    config: &Config,
    server: &ServerConfig,
    viewer: &Viewer,
    Item { key: tool, json }: &'a Item,
) -> Option<Cow<'a, str>> {
    let profile = viewer.profile.as_deref().and_then(|name| config.profiles.get(name));
    if !server.offers(tool) || profile.is_some_and(|it| !it.offers(&server.name, tool)) {
        return None;
    }
    let rules = profile.map(|profile| profile.rules).unwrap_or_default();
    let policy = server.policy(tool, Caller { profile: rules, is_assistant: viewer.is_assistant });
    let mut json = policy.configured_effect.map_or(json.into(), |it| Cow::from(it.annotate(json)));
    if let Some(own) = server.tools.get(tool) {
        for (key, text) in [("name", &own.name), ("description", &own.description)] {
            if let Some(text) = text {
                json = raw::set(&json, &[key], &raw::quote(text)).into();
            }
        }
    }
    if viewer.is_guest {
        let effect = Effect::of_tool(&json);
        let marked = raw::set(&json, &["_meta", EFFECT], &serde_json::json!(effect).to_string());
        json = raw::set(&marked, &["_meta", ASKS], &policy.needs_yes(effect).to_string()).into();
        if policy.confirm_by == ConfirmBy::Owner {
            json = raw::set(&json, &["_meta", CONFIRM_BY], r#""owner""#).into();
        }
        if server.shown_name(tool) != tool {
            json = raw::set(&json, &["_meta", OWN_NAME], &raw::quote(tool)).into();
        }
    }
    Some(json)
}

/// A page of a server's own tools, as a client of that server alone may see it. A page that needs
/// no change stays as the server wrote it.
pub fn filter_page(
    config: &Config,
    server: &ServerConfig,
    viewer: &Viewer,
    tools: &[Item],
    page: Message,
) -> Message {
    let shown: Vec<_> = reachable(server, Listing::Tools, tools)
        .filter_map(|it| show_tool(config, server, viewer, it))
        .collect();
    if shown.len() == tools.len() && shown.iter().all(|json| matches!(json, Cow::Borrowed(_))) {
        return page;
    }
    page.with(&["tools"], &format!("[{}]", shown.join(",")))
}
