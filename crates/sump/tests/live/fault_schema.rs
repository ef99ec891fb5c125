//! `sump fault` writes what the schemas allow.

use serde_json::json;

use crate::support::{Sandbox, finish, peers};

#[test]
#[ignore = "needs Python and the MCP schemas"]
fn the_fault_servers_results_are_valid_in_both_eras() {
    let validate = "
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.validate(json.loads(sys.argv[3]), {**schema, '$ref': '#/$defs/' + sys.argv[2]})";
    let stateless = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let sandbox = Sandbox::new();
    for (revision, meta, opening) in [
        ("2025-11-25", json!({}), ("initialize", "InitializeResult")),
        ("2026-07-28", stateless, ("server/discover", "DiscoverResult")),
    ] {
        for (method, shape) in
            [opening, ("tools/list", "ListToolsResult"), ("tools/call", "CallToolResult")]
        {
            let params = json!({"_meta": meta, "name": "echo", "arguments": {"text": "hi"}});
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            let input = std::fs::File::open(sandbox.write("input", request.to_string())).unwrap();
            let result =
                finish(sandbox.sump(&["fault", "none"]).stdin(input)).json()["result"].take();
            let schema = format!("{}/{revision}.json", peers::schemas());
            let args = ["-c", validate, &schema, shape, &result.to_string()];
            finish(sandbox.command(peers::python()).args(args)).expect_code(0);
        }
    }
}
