//! The page in a real browser. The steps of each visit are in peers/dashboard.

use std::process::Command;

use crate::support::nginx::nginx;
use crate::support::served::{fault_table, server_table};
use crate::support::site::Site;
use crate::support::{Running, SUMP, Sandbox, finish, peers};

fn lamp(keys: &str) -> String {
    server_table("lamp", &[&*peers::python(), &peers::script("dashboard/server.py")], keys)
}

fn lamp_and_echo() -> String {
    let lane = "lane = 'home'";
    lamp(lane) + &fault_table("echo", "none", lane)
}

fn browser(site: &Site, script: &str, visit: &str) -> Command {
    let mut browser = site.sandbox.command(peers::node());
    browser.args([&peers::script(&format!("dashboard/{script}")), SUMP, visit]);
    browser
}

fn run(browser: &mut Command) {
    // Each of its steps has a deadline. One for them all would depend on the machine's load.
    let ended = browser.output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
}

fn visit(config: &str, script: &str, visit: &str) {
    run(&mut browser(&Site::new(config), script, visit));
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn a_browser_calls_a_tool_sees_its_server_die_and_return_and_shows_markup_as_text() {
    visit(&lamp_and_echo(), "visit.mjs", "call");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn a_browser_shows_lanes_wraps_a_broken_config_and_a_lost_connection() {
    visit(&lamp_and_echo(), "visit.mjs", "steer");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn nothing_that_has_changed_or_gone_looks_live() {
    let config = lamp("era = 'handshake'") + &fault_table("echo", "none", "");
    visit(&config, "visit.mjs", "stale");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn among_forty_servers_what_needs_attention_comes_first() {
    let mut config = lamp_and_echo() + &fault_table("own", "none", "scope = 'client'");
    config.extend((1..=40).map(|number| fault_table(&format!("s{number}"), "none", "")));
    config += &server_table("broken", &["false"], "restart = false");
    visit(&config, "visit.mjs", "crowd");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn what_is_typed_is_sent_and_all_of_an_answer_can_be_read() {
    visit(&lamp(""), "calls.mjs", "forms");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn progress_is_shown_and_long_calls_in_several_tabs_leave_the_status_room() {
    visit(&lamp(""), "calls.mjs", "progress");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn a_servers_question_is_a_form() {
    visit(&lamp("era = 'handshake'"), "calls.mjs", "question");
}

#[test]
#[ignore = "needs Chromium, Node, the Python SDK and real servers"]
fn a_search_starts_no_listed_server_and_real_tools_get_forms() {
    let sandbox = Sandbox::new();
    let (node, folder) = (peers::node(), sandbox.path("").canonicalize().unwrap());
    let files = [&*node, &peers::npm("mcp-server-filesystem"), folder.to_str().unwrap()];
    let config = lamp("")
        + &server_table("everything", &[&node, &peers::npm("mcp-server-everything")], "")
        + &server_table("files", &files, "");
    let mut first = Site::start(sandbox, &config, &[]);
    for server in ["lamp", "everything", "files"] {
        first.sandbox.run(&["tools", server]).expect_code(0);
    }
    first.sandbox.run(&["stop"]).expect_code(0);
    first.daemon.wait();
    run(&mut browser(&Site::start(first.sandbox, &config, &[]), "calls.mjs", "search"));
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn the_history_is_filtered_and_a_call_goes_back_into_its_form() {
    visit(&lamp("history = 'arguments'"), "calls.mjs", "history");
}

#[test]
#[ignore = "needs Chromium, Node and the Python SDK"]
fn pending_calls_are_shown_whole_and_answered_and_no_button_moves() {
    visit(&lamp("confirm = 'always'\nconfirm_timeout = '10m'"), "calls.mjs", "pending");
}

#[test]
#[ignore = "needs Chromium, Node, the Python SDK, nginx and openssl"]
fn behind_nginx_with_tls_a_household_gets_only_its_profile() {
    let site = Site::new(&lamp("[profiles.home]\nallow = ['lamp.repeat']"));
    let (_nginx, address) = nginx_with_tls(&site);
    run(browser(&site, "calls.mjs", "household").env("PROXY", format!("https://{address}")));
}

/// Starts nginx with the example's config and a new certificate, and gives its address.
fn nginx_with_tls(site: &Site) -> (Running, String) {
    let certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert";
    finish(site.sandbox.command("openssl").args(certify.split(' '))).expect_code(0);
    let tls = " ssl; ssl_certificate cert; ssl_certificate_key key";
    nginx(&site.sandbox, [&site.address; 2], tls)
}

#[test]
#[ignore = "needs Chromium and Node"]
fn the_chat_has_buttons_for_answers_and_for_the_scenes_of_its_login() {
    let pretend = |name, keys| server_table(name, &[SUMP, "pretend", name], keys);
    let config = pretend("tv", "")
        + &pretend("vm", "tools.destroy.values.name = 'vm.list'")
        + "[scenes.movie]\nexamples = ['movie time']\nsteps = ['tv.turn_on']\n\
           [scenes.work]\nexamples = ['time for work']\nsteps = ['vm.list']\n\
           [profiles.home]\nallow = ['tv.*']\n";
    visit(&config, "calls.mjs", "chat");
}
