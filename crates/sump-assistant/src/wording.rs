//! Puts the assistant's questions and refusals into the words of the user's language.

use std::collections::BTreeSet;

use serde_json::Value;
use sump_language::{Hold, Kind, Match, Parameter, Reason, Understanding, first_sentence, spelled};

use crate::call::Call;
use crate::catalog::{Catalog, toml_key, tool_table};
use crate::reply::{Reply, Status};

/// A longer list is no help in a sentence.
const MAX_LISTED: usize = 12;

/// The items with commas between them, and an ellipsis for those that are too many.
pub fn listing(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<String> =
        items.into_iter().take(MAX_LISTED + 1).map(|it| it.to_string()).collect();
    if let Some(extra) = items.get_mut(MAX_LISTED) {
        *extra = "…".into();
    }
    items.join(", ")
}

/// Every one of the calls, in full.
pub fn all_of<'a>(calls: impl IntoIterator<Item = &'a Call>) -> String {
    calls.into_iter().map(Call::to_string).collect::<Vec<_>>().join("; ")
}

fn describe(catalog: &Catalog, found: &Match) -> String {
    catalog.calls(found).map_or_else(|_| catalog.name(found.tool), |calls| all_of(&calls))
}

pub fn ask_value(catalog: &Catalog, tool: usize, parameter: &Parameter) -> Reply {
    let options: Vec<String> = parameter.choices.iter().map(spelled).collect();
    let name = parameter.name.replace('_', " ");
    let values =
        [("tool", &*catalog.name(tool)), ("parameter", &name), ("values", &listing(&options))];
    let (text, options) = match parameter.kind {
        Kind::Choice if options.is_empty() => (catalog.say("no_values", &values), vec![]),
        Kind::Choice => (catalog.say("ask_choice", &values), options),
        Kind::Flag => (catalog.say("ask_flag", &values), yes_and_no(catalog)),
        _ => (catalog.say("ask_value", &values), vec![]),
    };
    let options = if options.len() > MAX_LISTED { vec![] } else { options };
    Reply { options, ..Reply::new(Status::Question, text) }
}

pub fn ask_instead(catalog: &Catalog, words: &str, tool: usize, parameter: &Parameter) -> Reply {
    let mut reply = ask_value(catalog, tool, parameter);
    reply.text = format!("{} {}", catalog.say("unknown", &[("words", words)]), reply.text);
    let line =
        format!("values.{} = {{ VALUE = [{}] }}", toml_key(&parameter.name), Value::from(words));
    reply.hint =
        Some(catalog.say("teach_value", &[("table", &catalog.table(tool)), ("line", &line)]));
    reply
}

pub fn ask_which(catalog: &Catalog, options: &[Match]) -> Reply {
    let described: Vec<String> = options.iter().map(|it| describe(catalog, it)).collect();
    if let [only] = &described[..] {
        let text = catalog.say("ask_meant", &[("call", only)]);
        return Reply { options: yes_and_no(catalog), ..Reply::new(Status::Question, text) };
    }
    let numbered: Vec<String> =
        (1..).zip(&described).map(|(n, it)| format!("({n}) {it}")).collect();
    let text = catalog.say("ask_which", &[("options", &numbered.join(", "))]);
    let options = options.iter().map(|option| catalog.name(option.tool)).collect();
    Reply { options, ..Reply::new(Status::Question, text) }
}

pub fn ask_yes(catalog: &Catalog, wording: &str, calls: Vec<Call>) -> Reply {
    let text = catalog.say(wording, &[("calls", &all_of(&calls))]);
    let hint = calls.iter().find(|call| call.is_unstated).map(|call| {
        catalog.say("state_effect", &[("table", &tool_table(&call.server, &call.tool))])
    });
    Reply { calls, hint, options: yes_and_no(catalog), ..Reply::new(Status::Confirm, text) }
}

fn yes_and_no(catalog: &Catalog) -> Vec<String> {
    vec![catalog.say("yes", &[]), catalog.say("no", &[])]
}

pub fn out_of_range(catalog: &Catalog, parameter: &Parameter) -> String {
    let Kind::Number(range) = parameter.kind else { return String::new() };
    let [least, most] = [range.least, range.most].map(|it| it.map(|it| it.to_string()));
    let bounds = match (&least, &most) {
        (Some(least), Some(most)) => catalog.say("between", &[("least", least), ("most", most)]),
        (Some(least), None) => catalog.say("at_least", &[("least", least)]),
        (None, Some(most)) => catalog.say("at_most", &[("most", most)]),
        (None, None) => String::new(),
    };
    let reply = if range.is_whole { "whole_range" } else { "range" };
    catalog.say(reply, &[("parameter", &parameter.name.replace('_', " ")), ("bounds", &bounds)])
}

/// Why nothing is done about `sentence`, one of whose requests came to `understanding`.
pub fn decline(catalog: &Catalog, sentence: &str, understanding: &Understanding) -> Reply {
    let declined = |text| Reply::new(Status::Declined, text);
    let (text, nearest) = match understanding {
        Understanding::Held { hold, words } => {
            let reply = match hold {
                Hold::Negation => "negation",
                Hold::Condition => "condition",
                Hold::Exception => "exception",
                Hold::Time => "time",
                Hold::Statement => "statement",
                Hold::Question => "question",
            };
            return declined(catalog.say(reply, &[("words", words)]));
        }
        Understanding::OutOfRange { tool, parameter } => {
            let mut parameters = catalog.matcher.parameters(*tool).iter();
            let parameter = parameters.find(|it| it.name == *parameter);
            return declined(parameter.map(|it| out_of_range(catalog, it)).unwrap_or_default());
        }
        Understanding::Unknown { words, nearest, .. } => {
            (catalog.say("unknown_here", &[("words", words)]), Some(nearest.tool))
        }
        _ if catalog.matcher.tools().is_empty() && catalog.missing.is_empty() => {
            return declined(catalog.say("no_tools", &[]));
        }
        _ => (catalog.say("not_understood", &[]), None),
    };
    // Otherwise "cancel the backup" would be taught to the tool that runs it.
    let nearest = nearest.filter(|tool| !catalog.matcher.lacks_verb(*tool, sentence));
    let table = nearest.map_or_else(|| tool_table("SERVER", "TOOL"), |tool| catalog.table(tool));
    let line = format!("examples = [{}]", Value::from(sentence.trim()));
    let hint = catalog.say("teach_example", &[("table", &table), ("line", &line)]);
    let hint = sentence.contains(char::is_alphanumeric).then_some(hint);
    Reply { hint, ..declined(text + &unavailable(catalog)) }
}

fn unavailable(catalog: &Catalog) -> String {
    let line = |(server, cause): (&String, &String)| {
        format!("\n{}", catalog.say("unavailable", &[("server", server), ("cause", cause)]))
    };
    catalog.missing.iter().take(MAX_LISTED).map(line).collect()
}

/// Which rung decided, and why.
pub fn reason(catalog: &Catalog, found: &Match) -> String {
    match &found.reason {
        Reason::Example(example) => catalog.say("by_example", &[("example", example)]),
        Reason::Words(words) if words.is_empty() => catalog.say("by_values", &[]),
        Reason::Words(words) => catalog.say("by_words", &[("words", &listing(words))]),
        Reason::FollowUp => catalog.say("by_follow_up", &[]),
        Reason::Model => catalog.say("by_model", &[]),
    }
}

/// A line for each server, with what its tools do.
pub fn abilities(catalog: &Catalog) -> String {
    let tools = catalog.matcher.tools();
    if tools.is_empty() && catalog.missing.is_empty() {
        return catalog.say("no_tools", &[]);
    }
    let mut text = catalog.say("abilities", &[]);
    let mut seen = BTreeSet::new();
    for server in tools.iter().map(|tool| &tool.server).filter(|server| seen.insert(*server)) {
        let own = || tools.iter().filter(|tool| tool.server == *server);
        text += &format!("\n  {server}: {}", listing(own().map(|it| it.name.replace('_', " "))));
        let mut examples = own().flat_map(|tool| &tool.examples);
        if let Some(example) = examples.find(|it| !it.contains('{')) {
            text += &catalog.say("such_as", &[("example", first_sentence(example))]);
        }
    }
    text + &unavailable(catalog)
}
