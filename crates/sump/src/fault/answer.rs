//! What a healthy server answers to each request, in either era.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sump_wire::era::{HANDSHAKE_VERSIONS as HANDSHAKE, STATELESS_VERSION as STATELESS};
use sump_wire::{Id, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Era {
    /// Revisions 2024-11-05 to 2025-11-25, which open with `initialize`
    Handshake,
    /// Revision 2026-07-28
    Stateless,
}

pub enum Answer<'a> {
    /// The text stays as the client encoded it, so a call costs no decoding.
    Echo {
        text: &'a RawValue,
        era: Era,
    },
    Result(Value),
    Error(Value),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
    #[serde(borrow)]
    protocol_version: Cow<'a, str>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<Meta<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Meta<'a> {
    #[serde(borrow, default, rename = "io.modelcontextprotocol/protocolVersion")]
    version: Cow<'a, str>,
}

impl<'a> Answer<'a> {
    /// The answer of a server that speaks `only` that era, or both.
    pub fn to(method: &str, params: &'a str, only: Option<Era>) -> Self {
        let params: Params = match serde_json::from_str::<Option<_>>(params) {
            Ok(params) => params.unwrap_or_default(),
            Err(error) => {
                return Self::error(code::INVALID_PARAMS, &format!("Invalid params: {error}"));
            }
        };
        let version = params.meta.as_ref().map_or("", |meta| &meta.version);
        let era = match (only, version) {
            (Some(Era::Stateless), _) if method == "initialize" => {
                return Self::unsupported(&params.protocol_version);
            }
            (Some(Era::Stateless), "") => {
                return Self::error(
                    code::INVALID_PARAMS,
                    "Invalid params: _meta names no protocol version",
                );
            }
            (Some(Era::Handshake), _) | (None, "") => Era::Handshake,
            (None, _) if method == "initialize" => Era::Handshake,
            (_, STATELESS) => Era::Stateless,
            (_, other) => return Self::unsupported(other),
        };
        let info = || json!({"name": "sump-fault", "version": env!("CARGO_PKG_VERSION")});
        match (method, era) {
            ("tools/call", _) => Self::call(&params, era),
            ("initialize", _) => {
                let version = HANDSHAKE.into_iter().find(|known| *known == params.protocol_version);
                Self::Result(json!({
                    "protocolVersion": version.unwrap_or(HANDSHAKE[0]),
                    "capabilities": {"tools": {}},
                    "serverInfo": info(),
                }))
            }
            ("server/discover", Era::Stateless) => Self::cacheable(
                json!({
                    "supportedVersions": [STATELESS],
                    "capabilities": {"tools": {}},
                    "_meta": {"io.modelcontextprotocol/serverInfo": info()},
                }),
                era,
            ),
            ("tools/list", _) => Self::cacheable(
                json!({"tools": [{
                    "name": "echo",
                    "description": "Returns the text that it is given.",
                    "inputSchema": {
                        "type": "object",
                        "properties": {"text": {"type": "string", "description": "What to return"}},
                        "required": ["text"],
                    },
                }]}),
                era,
            ),
            ("ping", _) => Self::result(json!({}), era),
            _ => Self::error(code::METHOD_NOT_FOUND, "Method not found"),
        }
    }

    fn call(params: &Params<'a>, era: Era) -> Self {
        if params.name != "echo" {
            return Self::error(code::INVALID_PARAMS, &format!("Unknown tool: {}", params.name));
        }
        match params.arguments.as_ref().and_then(|arguments| arguments.text) {
            Some(text) if text.get().starts_with('"') => Self::Echo { text, era },
            _ => {
                let problem = json!({"type": "text", "text": "echo needs `text`, a string"});
                Self::result(json!({"content": [problem], "isError": true}), era)
            }
        }
    }

    fn result(mut result: Value, era: Era) -> Self {
        if era == Era::Stateless {
            result["resultType"] = "complete".into();
        }
        Self::Result(result)
    }

    fn cacheable(mut result: Value, era: Era) -> Self {
        if era == Era::Stateless {
            result["ttlMs"] = 0.into();
            result["cacheScope"] = "private".into();
        }
        Self::result(result, era)
    }

    fn error(code: i64, message: &str) -> Self {
        Self::Error(json!({"code": code, "message": message}))
    }

    fn unsupported(requested: &str) -> Self {
        Self::Error(json!({
            "code": code::UNSUPPORTED_VERSION,
            "message": "Unsupported protocol version",
            "data": {"supported": [STATELESS], "requested": requested},
        }))
    }

    /// Writes the reply's line. `pad` may add to the end of an echoed text.
    pub fn write<W: Write>(
        &self,
        out: &mut W,
        id: &Id,
        pad: impl FnOnce(&mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        write!(out, r#"{{"jsonrpc":"2.0","id":{id}"#)?;
        match self {
            Self::Echo { text, era } => {
                let quoted = text.get().as_bytes();
                out.write_all(br#","result":{"content":[{"type":"text","text":"#)?;
                out.write_all(&quoted[..quoted.len() - 1])?;
                pad(out)?;
                out.write_all(match era {
                    Era::Handshake => b"\"}]}}\n",
                    Era::Stateless => b"\"}],\"resultType\":\"complete\"}}\n",
                })
            }
            Self::Result(result) => writeln!(out, r#","result":{result}}}"#),
            Self::Error(error) => writeln!(out, r#","error":{error}}}"#),
        }
    }
}
