//! The lists of tools, prompts and resources: as servers give them, and as clients are shown them.
//! Nothing here has state.

mod catalog;
mod mend;
mod names;
mod offer;
mod search;
mod uri;
mod warnings;

pub use catalog::{Catalog, Introduction, Item, Listing};
pub use mend::{Fitness, fitness};
pub use names::{SEPARATOR, is_allowed_in_name, long_name, may_be_shortened, short_name};
pub use offer::{
    ASKS, CACHED, CONFIRM_BY, EFFECT, FRESH, MISSING, Offer, Source, Viewer, filter_page,
};
pub use search::{CALL_TOOL, FIND_TOOLS, MAX_QUERY_CHARS, SEARCH_TOOLS, Searchable};
pub use uri::{UriClaim, claim};
pub use warnings::warnings;
