//! The real servers, clients and interpreters that `peers/install` installs.

use serde_json::{Value, json};

use super::{Sandbox, finish, repository};

/// The path of something installed, as a word for a command line.
#[track_caller]
pub fn installed(path: &str) -> String {
    let root = repository("peers/installed").canonicalize().ok();
    let found = root.map(|root| root.join(path)).filter(|found| found.exists());
    let found = found.unwrap_or_else(|| panic!("{path} is missing: run peers/install"));
    found.to_str().unwrap().to_owned()
}

/// A Python that has `mcp` and `jsonschema`.
pub fn python() -> String {
    installed("venv/bin/python")
}

/// Node 22. A script anywhere in the repository can import the npm peers.
pub fn node() -> String {
    installed("conda/bin/node")
}

/// A program from npm, such as `mcp-server-everything`.
pub fn npm(program: &str) -> String {
    installed(&format!("node_modules/.bin/{program}"))
}

/// A program from PyPI, such as `mcp-server-time`.
pub fn pypi(program: &str) -> String {
    installed(&format!("venv/bin/{program}"))
}

/// A file in peers/, such as a script for [`python`] or [`node`].
pub fn script(path: &str) -> String {
    repository("peers").join(path).to_str().unwrap().to_owned()
}

/// The folder of the MCP schemas, one `REVISION.json` each.
pub fn schemas() -> String {
    std::env::var("MCP_SCHEMA_DIR").expect("MCP_SCHEMA_DIR names the folder of the MCP schemas")
}

/// Checks messages against a revision's schema. Each comes with the name of its definition.
#[track_caller]
pub fn validate(home: &Sandbox, revision: &str, messages: &[(&str, Value)]) {
    let schema = format!("{}/{revision}.json", schemas());
    let args = [script("wrap/validate.py"), schema, json!(messages).to_string()];
    finish(home.command(python()).args(args)).expect_code(0);
}
