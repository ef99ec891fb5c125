//! Other people's servers, with no examples.

use super::home::Chat;
use crate::support::Sandbox;
use crate::support::peers::{node, npm, pypi};
use crate::support::served::{Served, server_table};

#[test]
#[ignore = "needs Node and Python"]
fn the_time_filesystem_and_memory_servers_work_with_no_examples() {
    let sandbox = Sandbox::new();
    let note = sandbox.write("files/note.txt", "milk");
    let [note, folder, graph] = [note, sandbox.path("files"), sandbox.write("graph", GRAPH)]
        .map(|it| it.display().to_string());
    let config = [
        server_table("time", &[&pypi("mcp-server-time"), "--local-timezone", "UTC"], ""),
        server_table("files", &[&node(), &npm("mcp-server-filesystem"), &folder], ""),
        server_table(
            "memory",
            &[&node(), &npm("mcp-server-memory")],
            &format!("env.MEMORY_FILE_PATH = '{graph}'"),
        ),
    ];
    let served = Served::start(sandbox, &config.concat());
    for server in ["time", "files", "memory"] {
        served.sandbox.run(&["tools", server]).expect_code(0);
    }
    let mut chat = Chat::start(&served.sandbox, &[]);
    chat.expect("what time is it in Tokyo?", "call", "+09:00");
    chat.expect("convert 14:00 from UTC to Tokyo", "call", "T23:00");
    chat.expect("what time is it?", "question", "What timezone");
    chat.expect("Tokyo", "call", "+09:00");
    chat.expect(&format!("list the directory {folder}"), "call", "note.txt");
    chat.expect(&format!("read the text file {note}"), "call", "milk");
    chat.expect(&format!("search for *.txt in {folder}"), "call", "note.txt");
    chat.expect(&format!("write \"eggs\" to {note}"), "question", "Say yes or no.");
    chat.expect("yes", "call", "");
    assert_eq!(served.sandbox.read("files/note.txt"), "eggs");
    chat.expect("read the graph", "call", "Alice");
    chat.expect("search the memory for tea", "call", "Alice");
    chat.expect(
        "delete the entity Alice",
        "question",
        r#"memory.delete_entities entityNames=["Alice"]"#,
    );
    chat.expect("no", "none", "Not run");
    chat.expect("order a pizza", "none", "did not understand");
}

const GRAPH: &str =
    r#"{"type":"entity","name":"Alice","entityType":"person","observations":["likes tea"]}"#;
