//! Load that the soak's own clients must not suffer from: a flooding server and a crowd of listers.

use serde_json::json;

use crate::crowd::{Crowd, Expect, call, request};
use crate::sandbox::server_table;

/// Their servers get no signals, and deadlines that never pass, so each request must get a result.
pub fn server_tables() -> String {
    let limits = ["start_timeout", "queue_timeout", "write_timeout", "timeout", "max_timeout"];
    let limits = limits.map(|key| format!("{key} = \"5m\"\n")).concat();
    let servers = [("flooding", "./bench server"), ("large", "./bench server --tools 500")];
    servers.map(|(name, command)| server_table(name, command) + &limits).concat()
}

/// Each crowd, with what its requests are.
pub fn crowds() -> [(&'static str, Crowd); 3] {
    let crowd = |server, clients, window, request| Crowd {
        server,
        clients,
        window,
        requests: vec![request],
        expect: Expect::Results,
    };
    let list = || request("tools/list", json!({}));
    let flood = call("echo", json!({"stray_lines": 50_000}));
    [
        ("floods of 50,000 stray lines", crowd(Some("flooding"), 1, 1, flood)),
        ("lists of one server", crowd(Some("large"), 20, 2, list())),
        ("lists of all servers", crowd(None, 20, 2, list())),
    ]
}
