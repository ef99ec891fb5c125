//! Lists: cached, merged and filtered.

use serde_json::{Value, json};

use super::{assert_quiet, message, opened, puppet_table, with_puppet};
use crate::support::Sandbox;
use crate::support::lines::{Lines, echo, initialize, request, stateless, text_of};
use crate::support::puppet::Puppets;
use crate::support::served::{Served, call, fault_table};

fn list_tools() -> Value {
    request("list", "tools/list", json!({}))
}

fn tools(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name, "inputSchema": {}})).collect::<Vec<_>>()})
}

fn names(reply: &Value) -> Vec<&str> {
    let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[test]
fn a_cached_list_starts_nothing_and_is_corrected_once_the_server_runs() {
    let (mut served, mut puppets) = with_puppet("");
    let mut client = served.attach("hue");
    client.send(list_tools());
    let mut hue = opened(&mut puppets);
    let asked = hue.expect("tools/list");
    hue.answer(&asked, tools(&["old"]));
    client.reply();
    served.sandbox.run(&["stop"]).expect_code(0);
    served.run(served.sandbox.sump(&["serve"]));

    let (mut client, mut of_all) = (served.attach("hue"), served.client());
    assert_eq!(client.ask(initialize(1))["result"]["serverInfo"]["name"], "puppet");
    client.ask(request(2, "logging/setLevel", json!({"level": "info"})));
    assert_eq!(names(&client.ask(list_tools())), ["old"]);
    assert_eq!(names(&of_all.ask(stateless(list_tools()))), ["hue__old"]);
    assert_eq!(served.server("hue")["state"], "idle");

    client.send(echo(3, ""));
    let mut hue = opened(&mut puppets);
    let asked =
        std::iter::repeat_with(|| hue.next()).find(|it| it["method"] == "tools/list").unwrap();
    hue.answer(&asked, tools(&["new"]));
    client.expect("notifications/tools/list_changed");
}

#[test]
fn a_dead_or_slow_server_does_not_hold_up_the_list_of_all() {
    let others = fault_table("dead", "dies-at-start", "") + &fault_table("tv", "none", "");
    let (served, mut puppets) = with_puppet(&others);
    let mut client = served.client();
    client.open();
    client.ask(call(1, "tv__echo", ""));
    let first = client.ask(list_tools());
    assert_eq!(names(&first), ["tv__echo"]);
    let missing = first["result"]["_meta"]["sump/missing"].as_object().unwrap();
    assert_eq!(missing.keys().collect::<Vec<_>>(), ["dead", "hue"]);

    let mut hue = opened(&mut puppets);
    let mut page = tools(&["one"]);
    page["nextCursor"] = "more".into();
    let asked = hue.expect("tools/list");
    hue.answer(&asked, page);
    let asked = hue.expect("tools/list");
    assert_eq!(asked["params"]["cursor"], "more");
    hue.answer(&asked, tools(&["two"]));
    client.expect("notifications/tools/list_changed");
    assert_eq!(names(&client.ask(list_tools())), ["hue__one", "hue__two", "tv__echo"]);
}

#[test]
fn allow_and_deny_hide_tools_and_refuse_calls_to_them() {
    let (served, mut puppets) = with_puppet("allow = [\"get_*\"]\ndeny = [\"*_secret\"]");
    let (mut client, mut of_all) = (served.attach("hue"), served.client());
    client.send(list_tools());
    let mut hue = opened(&mut puppets);
    for (client, expected) in [(&mut client, "get_light"), (&mut of_all, "hue__get_light")] {
        if expected.contains("__") {
            client.send(list_tools());
        }
        let asked = hue.expect("tools/list");
        hue.answer(&asked, tools(&["get_light", "get_secret", "wipe"]));
        assert_eq!(names(&client.reply()), [expected]);
    }
    assert!(message(&of_all.ask(call(1, "hue__wipe", ""))).contains("allow and deny"));
    for params in [
        r#"{"name":"get_secret"}"#,
        r#"{"name":"get_light","name":"wipe"}"#,
        r#"{"name":"get_\u0073ecret"}"#,
    ] {
        client.send(format!(r#"{{"id":1,"method":"tools/call","params":{params}}}"#));
        assert_eq!(client.reply()["error"]["code"], -32602);
    }
    assert_eq!(hue.unread_bytes(), 0);
}

#[test]
fn a_resource_is_read_from_the_server_that_lists_it_even_before_any_list() {
    let sandbox = Sandbox::new();
    let mut puppets = ["hue", "tv"].map(|name| (name, Puppets::new(&sandbox, name)));
    let config: String =
        puppets.iter().map(|(name, puppets)| puppet_table(name, puppets, "")).collect();
    let served = Served::start(sandbox, &config);
    let mut client = served.client();
    let read = |client: &Lines, uri| client.send(request(1, "resources/read", json!({"uri": uri})));
    read(&client, "home://tv/volume");
    let [_hue, mut tv] = puppets.each_mut().map(|(name, puppets)| {
        let mut puppet = opened(puppets);
        let lists = [puppet.expect("resources/list"), puppet.expect("resources/templates/list")];
        puppet.answer(
            &lists[0],
            json!({"resources": [{"uri": format!("home://{name}/power"), "name": "power"}]}),
        );
        puppet.refuse(&lists[1], -32601);
        puppet
    });
    let asked = tv.expect("resources/read");
    tv.say(&asked, "loud");
    assert_eq!(text_of(&client.reply()), "loud");
    read(&client, "other://thing");
    assert_eq!(client.reply()["error"]["code"], -32002);
    assert_quiet(&mut client);
}

#[test]
fn a_wrong_name_is_answered_with_the_right_ones() {
    let served = Served::start(Sandbox::new(), &fault_table("hue", "none", ""));
    let mut client = served.client();
    assert!(
        message(&client.ask(request(0, "sump/attach", json!({"server": "huh"}))))
            .contains("there are: hue")
    );
    assert!(message(&client.ask(call(1, "huh__echo", ""))).contains("there are: hue"));
    assert!(message(&client.ask(call(2, "echo", ""))).contains("SERVER__NAME"));
    assert!(
        message(&client.ask(request(3, "sump/attach", json!({"server": "hue"}))))
            .contains("first request")
    );
}
