//! Reads a server's `oauth` table.

use sump_core::config::OAuthConfig;

use super::document::Member;
use super::error::ConfigError;
use super::table::Table;

const OAUTH_KEYS: &[&str] =
    &["client_id", "client_secret", "scopes", "callback_port", "grant", "issuer", "parameters"];

/// Parameters that sump sets itself, and on which the safety of a login rests.
const RESERVED_PARAMETERS: [&str; 12] = [
    "client_id",
    "client_secret",
    "code",
    "code_challenge",
    "code_challenge_method",
    "code_verifier",
    "grant_type",
    "redirect_uri",
    "refresh_token",
    "response_type",
    "scope",
    "state",
];

/// `expand` replaces the variables in a value.
pub fn read<'a>(
    table: &Table<'a>,
    expand: &dyn Fn(&str) -> Result<String, String>,
) -> Result<OAuthConfig, ConfigError> {
    let value = |table: &Table<'a>, member: &'a Member| {
        expand(table.scalar(member)?).map_err(|problem| table.error(member, problem))
    };
    table.allow_only(OAUTH_KEYS)?;
    let mut oauth = OAuthConfig::default();
    for &member in &table.members {
        let text = || value(table, member).map(|text| Some(text).filter(|text| !text.is_empty()));
        let wrong = |problem| table.error(member, problem);
        match member.key.as_str() {
            "client_id" => oauth.client_id = text()?,
            "client_secret" => oauth.client_secret = text()?,
            "issuer" => oauth.issuer = text()?,
            "scopes" => {
                let scopes = table.list(member)?.into_iter().flat_map(str::split_whitespace);
                oauth.scopes = Some(scopes.map(str::to_owned).collect());
            }
            "callback_port" => {
                let port = value(table, member)?.parse().ok().filter(|port| *port > 0);
                oauth.callback_port = Some(port.ok_or_else(|| wrong("must be from 1 to 65535"))?);
            }
            "grant" => {
                oauth.client_credentials = match table.text(member)? {
                    "authorization_code" => false,
                    "client_credentials" => true,
                    _ => {
                        return Err(wrong(
                            r#"must be "authorization_code" or "client_credentials""#,
                        ));
                    }
                }
            }
            "parameters" => {
                let parameters = table.table(member)?;
                for &member in &parameters.members {
                    if RESERVED_PARAMETERS.contains(&member.key.as_str()) {
                        return Err(
                            parameters.error(member, "is a parameter that sump sets itself")
                        );
                    }
                    oauth.parameters.insert(member.key.clone(), value(&parameters, member)?);
                }
            }
            // `allow_only` has refused every other key.
            _ => {}
        }
    }
    if oauth.client_secret.is_some() && oauth.client_id.is_none() {
        return Err(table.own_error("has a `client_secret`, and so needs a `client_id`"));
    }
    if oauth.client_credentials && oauth.client_secret.is_none() {
        return Err(table.own_error("needs a `client_id` and a `client_secret` for this `grant`"));
    }
    Ok(oauth)
}
