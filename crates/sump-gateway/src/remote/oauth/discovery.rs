//! Finds a server's authorization server, and what that supports (RFC 9728 and RFC 8414).

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::challenge::Challenge;
use super::error::{LoginError, Step};
use super::fetch::Fetcher;
use crate::remote::settings::Settings;

/// The metadata of an authorization server.
#[derive(Deserialize)]
pub struct Provider {
    pub issuer: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub grant_types_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

/// Whether one of the metadata's lists is there and has `item`.
pub fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

pub struct Discovered {
    pub provider: Provider,
    /// The server's name for itself, for which the tokens are asked. It is kept as text, since
    /// some providers refuse it with the slash that a URL parser would add.
    pub resource: String,
    /// The scopes that the server says it has.
    pub scopes: Vec<String>,
}

pub async fn discover(
    fetcher: &Fetcher,
    settings: &Settings,
    challenge: &Challenge,
) -> Result<Discovered, LoginError> {
    let url = &settings.url;
    let quote = |text: &str| fetcher.mask.quote(text.as_bytes());
    let failed = |problem: String| Step::Discovery.failed(problem);
    if fetcher.check(url.as_str()).is_err() {
        return Err(failed("a token would travel unencrypted. Set `url` to https://.".into()));
    }
    let addresses = match &challenge.resource_metadata {
        Some(address) => vec![address.clone()],
        None => resource_addresses(url),
    };
    let metadata: Option<ResourceMetadata> = first_document(fetcher, &addresses).await?;
    if let Some(ResourceMetadata { resource, .. }) = &metadata
        && !covers(resource, url)
    {
        // A token for that resource would be handed to this server, which could then use it there.
        let resource = quote(resource);
        return Err(failed(format!(
            "the server's metadata is that of \"{resource}\". If you mean that server, set `url` to it."
        )));
    }
    let origin = url.origin().ascii_serialization();
    let named = metadata.as_ref().and_then(|metadata| metadata.authorization_servers.first());
    // Until revision 2025-06-18, a server was its own authorization server and did not say so.
    let issuer = settings.oauth.issuer.as_ref().or(named).unwrap_or(&origin);
    let addresses = provider_addresses(&fetcher.check(issuer).map_err(failed)?);
    let Some(provider) = first_document::<Provider>(fetcher, &addresses).await? else {
        return Err(failed(format!(
            "\"{}\" publishes no OAuth metadata. If the server takes an API key, put that in its \
             `headers`. If its authorization server is elsewhere, set `oauth.issuer`.",
            quote(issuer)
        )));
    };
    // Real providers disagree with themselves about a last slash, which changes no host or tenant.
    let is_same = provider.issuer.trim_end_matches('/') == issuer.trim_end_matches('/');
    let is_own = *issuer == origin
        && named.is_none()
        && provider.issuer.starts_with(&(origin.clone() + "/"));
    if !is_same && !is_own {
        let (asked, answered) = (quote(issuer), quote(&provider.issuer));
        return Err(failed(format!(
            "the authorization server \"{asked}\" calls itself \"{answered}\". If you trust that \
             one, set `oauth.issuer` to it."
        )));
    }
    Ok(match metadata {
        Some(ResourceMetadata { resource, scopes_supported, .. }) => {
            Discovered { provider, resource, scopes: scopes_supported.unwrap_or_default() }
        }
        None => {
            let resource = origin + if url.path() == "/" { "" } else { url.path() };
            Discovered { provider, resource, scopes: Vec::new() }
        }
    })
}

/// The first of these addresses that holds a JSON object. Sites often answer any path with a page.
async fn first_document<T: DeserializeOwned>(
    fetcher: &Fetcher,
    addresses: &[String],
) -> Result<Option<T>, LoginError> {
    let mut problem = None;
    for address in addresses {
        let fetched = fetcher.get(address).await.map_err(|cause| Step::Discovery.failed(cause))?;
        let cause = if fetched.status.is_success() && fetched.body.trim_ascii().starts_with(b"{") {
            match serde_json::from_slice(&fetched.body) {
                Ok(document) => return Ok(Some(document)),
                Err(error) => fetcher.mask.quote(error.to_string().as_bytes()),
            }
        } else if fetched.status.is_server_error() {
            fetcher.describe(&fetched)
        } else {
            continue;
        };
        let address = fetcher.mask.quote(address.as_bytes());
        problem.get_or_insert(format!("the metadata at \"{address}\" cannot be used: {cause}"));
    }
    problem.map_or(Ok(None), |problem| Err(Step::Discovery.failed(problem)))
}

/// Whether `resource` is the server at `url`, or a folder above it.
fn covers(resource: &str, url: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|resource| {
        resource.origin() == url.origin() && folder(url).starts_with(&folder(&resource))
    })
}

fn resource_addresses(url: &Url) -> Vec<String> {
    let root = url.origin().ascii_serialization() + "/.well-known/oauth-protected-resource";
    let mut addresses = vec![root.clone() + url.path().trim_end_matches('/'), root];
    addresses.dedup();
    addresses
}

fn provider_addresses(issuer: &Url) -> Vec<String> {
    let (origin, path) =
        (issuer.origin().ascii_serialization(), issuer.path().trim_end_matches('/'));
    let mut addresses = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    addresses.dedup();
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_its_own_origin_and_folders() {
        let url = Url::parse("https://example.com/a/mcp?key=1").unwrap();
        for own in
            ["https://example.com", "https://EXAMPLE.com:443/a", "https://example.com/a/mcp/"]
        {
            assert!(covers(own, &url), "{own}");
        }
        for other in
            ["https://example.org/a/mcp", "http://example.com", "https://example.com/a/m", "a"]
        {
            assert!(!covers(other, &url), "{other}");
        }
    }
}
