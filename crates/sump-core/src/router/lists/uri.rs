//! Which server a resource's URI belongs to. URIs pass through all as one unchanged, so that links
//! in results work, and so they do not name their server.

use sump_wire::raw;

use super::catalog::{Catalog, Listing};

/// How well a server's lists account for a URI, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UriClaim {
    /// It lists a URI of the same scheme, which begins with this many of the same bytes.
    Similar(usize),
    /// One of its templates matches, with this many bytes outside the variables.
    Template(usize),
    /// One of its results linked to it, or the `_meta` of one of its tools names it.
    Named,
    Listed,
}

pub fn claim(catalog: &Catalog, uri: &str) -> Option<UriClaim> {
    let [resources, templates] =
        [Listing::Resources, Listing::Templates].map(|it| catalog.items(it));
    let keys = || resources.iter().chain(templates).map(|item| item.key.as_str());
    if keys().any(|key| key == uri) {
        return Some(UriClaim::Listed);
    }
    let quoted = raw::quote(uri);
    let names_it = |tool: &str| {
        tool.contains(&quoted) && raw::get(tool, &["_meta"]).is_some_and(|it| it.contains(&quoted))
    };
    if catalog.items(Listing::Tools).iter().any(|tool| names_it(&tool.json)) {
        return Some(UriClaim::Named);
    }
    if let Some(fixed) = templates.iter().filter_map(|it| fixed_bytes(&it.key, uri)).max() {
        return Some(UriClaim::Template(fixed));
    }
    let common = |key: &str| uri.bytes().zip(key.bytes()).take_while(|(a, b)| a == b).count();
    let scheme = uri.find(':')?;
    keys().map(common).max().filter(|common| *common > scheme).map(UriClaim::Similar)
}

/// If `uri` fits a template of RFC 6570, how many of its bytes the template spells out. Any text
/// may stand for a variable, since real servers differ in which characters they allow there.
fn fixed_bytes(template: &str, uri: &str) -> Option<usize> {
    let mut pieces = template.split('{');
    let first = pieces.next()?;
    let mut rest = uri.strip_prefix(first)?;
    let mut between: Vec<&str> = pieces.filter_map(|it| Some(it.split_once('}')?.1)).collect();
    rest = rest.strip_suffix(between.pop()?)?;
    let ends = uri.len() - rest.len();
    for literal in &between {
        rest = rest.split_once(literal)?.1;
    }
    Some(ends + between.iter().map(|literal| literal.len()).sum::<usize>())
}

#[cfg(test)]
mod tests {
    use super::fixed_bytes;

    #[test]
    fn a_template_matches_by_all_that_it_spells_out() {
        assert_eq!(fixed_bytes("file:///{+path}", "file:///a/b"), Some(8));
        assert_eq!(fixed_bytes("db://{base}/rows/{id}.json", "db://a/rows/1.json"), Some(16));
        assert_eq!(fixed_bytes("db://{base}/rows/{id}.json", "db://a/keys/1.json"), None);
        assert_eq!(fixed_bytes("db://{base}/rows/{id}.json", "db://a/rows/1.csv"), None);
        assert_eq!(fixed_bytes("db://fixed", "db://fixed/more"), None);
    }
}
