//! The page in Chromium and in Firefox. The steps of each visit are in peers/dashboard.

use std::process::Command;

use crate::remote::hosted::Hosted;
use crate::support::nginx::nginx;
use crate::support::served::{fault_table, server_table};
use crate::support::site::Site;
use crate::support::{Running, SUMP, Sandbox, finish, peers};

/// Makes each of these functions a test in the module `chromium`, and one in `firefox`.
macro_rules! in_both_browsers {
    ($browser:ident: $($test:ident,)*) => {
        mod $browser {
            $(
                #[test]
                #[ignore = "needs the browser, Node, the Python SDK, real servers and nginx"]
                fn $test() {
                    super::$test(stringify!($browser));
                }
            )*
        }
    };
    ($($test:ident,)*) => {
        in_both_browsers!(chromium: $($test,)*);
        in_both_browsers!(firefox: $($test,)*);
    };
}

in_both_browsers! {
    a_browser_calls_a_tool_sees_its_server_die_and_return_and_shows_markup_as_text,
    a_browser_shows_lanes_wraps_a_broken_config_and_a_lost_connection,
    nothing_that_has_changed_or_gone_looks_live,
    a_hidden_tabs_rate_a_needed_login_and_a_stopping_daemon_are_told_truly,
    among_forty_servers_what_needs_attention_comes_first,
    what_is_typed_is_sent_and_all_of_an_answer_can_be_read,
    progress_is_shown_and_long_calls_in_several_tabs_leave_the_status_room,
    a_servers_question_is_a_form,
    a_search_starts_no_listed_server_and_real_tools_get_forms,
    the_history_is_filtered_and_a_call_goes_back_into_its_form,
    pending_calls_are_shown_whole_and_answered_and_no_button_moves,
    behind_nginx_with_tls_a_household_gets_only_its_profile,
    the_chat_has_buttons_for_answers_and_for_the_scenes_of_its_login,
}

fn lamp(keys: &str) -> String {
    server_table("lamp", &[&*peers::python(), &peers::script("dashboard/server.py")], keys)
}

fn lamp_and_echo() -> String {
    let lane = "lane = 'home'";
    lamp(lane) + &fault_table("echo", "none", lane)
}

fn steps(browser: &str, site: &Site, script: &str, visit: &str) -> Command {
    let mut node = site.sandbox.command(peers::node());
    node.args([&peers::script(&format!("dashboard/{script}")), SUMP, browser, visit]);
    node
}

fn run(steps: &mut Command) {
    // Each of its steps has a deadline. One for them all would depend on the machine's load.
    let ended = steps.output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
}

fn visit(browser: &str, config: &str, script: &str, visit: &str) {
    run(&mut steps(browser, &Site::new(config), script, visit));
}

fn a_browser_calls_a_tool_sees_its_server_die_and_return_and_shows_markup_as_text(browser: &str) {
    visit(browser, &lamp_and_echo(), "visit.mjs", "call");
}

fn a_browser_shows_lanes_wraps_a_broken_config_and_a_lost_connection(browser: &str) {
    visit(browser, &lamp_and_echo(), "visit.mjs", "steer");
}

fn nothing_that_has_changed_or_gone_looks_live(browser: &str) {
    let config = lamp("era = 'handshake'") + &fault_table("echo", "none", "");
    visit(browser, &config, "visit.mjs", "stale");
}

fn a_hidden_tabs_rate_a_needed_login_and_a_stopping_daemon_are_told_truly(browser: &str) {
    let config = fault_table("echo", "none", "")
        + &fault_table("stuck", "never-answers", "")
        + &Hosted::start().table("far", "");
    visit(browser, &config, "visit.mjs", "states");
}

fn among_forty_servers_what_needs_attention_comes_first(browser: &str) {
    let mut config = lamp_and_echo() + &fault_table("own", "none", "scope = 'client'");
    config.extend((1..=40).map(|number| fault_table(&format!("s{number}"), "none", "")));
    config += &server_table("flaky", &["false"], "");
    config += &server_table("broken", &["false"], "restart = false");
    visit(browser, &config, "visit.mjs", "crowd");
}

fn what_is_typed_is_sent_and_all_of_an_answer_can_be_read(browser: &str) {
    visit(browser, &lamp(""), "calls.mjs", "forms");
}

fn progress_is_shown_and_long_calls_in_several_tabs_leave_the_status_room(browser: &str) {
    visit(browser, &lamp(""), "calls.mjs", "progress");
}

fn a_servers_question_is_a_form(browser: &str) {
    visit(browser, &lamp("era = 'handshake'"), "calls.mjs", "question");
}

fn a_search_starts_no_listed_server_and_real_tools_get_forms(browser: &str) {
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
    run(&mut steps(browser, &Site::start(first.sandbox, &config, &[]), "calls.mjs", "search"));
}

fn the_history_is_filtered_and_a_call_goes_back_into_its_form(browser: &str) {
    visit(
        browser,
        &lamp("history = 'arguments'\ntools.repeat.name = 'parrot'"),
        "calls.mjs",
        "history",
    );
}

fn pending_calls_are_shown_whole_and_answered_and_no_button_moves(browser: &str) {
    visit(browser, &lamp("confirm = 'always'\nconfirm_timeout = '10m'"), "calls.mjs", "pending");
}

fn behind_nginx_with_tls_a_household_gets_only_its_profile(browser: &str) {
    let site = Site::new(&lamp("[profiles.home]\nallow = ['lamp.repeat']"));
    let (_nginx, address) = nginx_with_tls(&site);
    run(steps(browser, &site, "calls.mjs", "household").env("PROXY", format!("https://{address}")));
}

/// Starts nginx with the example's config and a new certificate, and gives its address.
fn nginx_with_tls(site: &Site) -> (Running, String) {
    let certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert";
    finish(site.sandbox.command("openssl").args(certify.split(' '))).expect_code(0);
    let tls = " ssl; ssl_certificate cert; ssl_certificate_key key";
    nginx(&site.sandbox, [&site.address; 2], tls)
}

fn the_chat_has_buttons_for_answers_and_for_the_scenes_of_its_login(browser: &str) {
    let pretend = |name, keys| server_table(name, &[SUMP, "pretend", name], keys);
    let config = pretend("tv", "tools.turn_off.confirm = 'always'\nconfirm_timeout = '10m'")
        + &pretend("vm", "tools.destroy.values.name = 'vm.list'")
        + "[scenes.movie]\nexamples = ['movie time']\nsteps = ['tv.turn_on']\n\
           [scenes.work]\nexamples = ['time for work']\nsteps = ['vm.list']\n\
           [profiles.home]\nallow = ['tv.*']\n";
    visit(browser, &config, "calls.mjs", "chat");
}
