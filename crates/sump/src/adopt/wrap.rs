//! Puts `sump wrap` before one entry's command, and takes it away.

use sump_client::Limits;
use sump_gateway::config::client::{Entry, Launch};
use sump_gateway::config::make_valid_name;

use super::edit::{Editor, quote};
use super::record::{ArgsWas, Wrapped};

pub fn wrap(
    editor: &mut Editor<'_>,
    entry: &Entry<'_>,
    launch: &Launch<'_>,
    sump: &str,
) -> Wrapped {
    let mut words = vec!["wrap".into(), "--name".into(), make_valid_name(entry.name())];
    for (key, seconds) in entry.longer_timeouts(&Limits::default()) {
        words.extend([format!("--{}", key.replace('_', "-")), format!("{seconds}s")]);
    }
    words.push("--".into());

    let mut items: Vec<String> = words.iter().map(|word| quote(word)).collect();
    let command = &launch.command.node;
    let mut args_was = ArgsWas::List;
    if launch.is_one_list() {
        items.insert(0, quote(sump));
        editor.prepend(command, &items);
    } else {
        // The literal moves as it is spelled, so that it can move back.
        items.push(editor.raw(command).into());
        editor.replace(command.span.clone(), quote(sump));
        let list = format!("[{}]", items.join(", "));
        match launch.table.get("args") {
            Some(args) if args.list().is_some() => editor.prepend(args, &items),
            Some(null) => {
                editor.replace(null.span.clone(), list);
                args_was = ArgsWas::Null;
            }
            None => {
                editor.add_member(launch.table, launch.command, "args", &list);
                args_was = ArgsWas::Absent;
            }
        }
    }
    Wrapped { keys: entry.keys.clone(), words, args_was }
}

/// Leaves the command line from the word `program` on, as the user has it now.
pub fn unwrap(editor: &mut Editor<'_>, launch: &Launch<'_>, program: usize, args_was: ArgsWas) {
    let mut ours = &launch.words[..program];
    if !launch.is_one_list() {
        editor.replace(launch.command.node.span.clone(), editor.raw(launch.words[program]));
        ours = &launch.words[1..=program];
        if let Some(args) =
            launch.table.member("args").filter(|_| program + 1 == launch.words.len())
        {
            match args_was {
                ArgsWas::Absent => return editor.remove_member(launch.table, launch.command, args),
                ArgsWas::Null => return editor.replace(args.node.span.clone(), "null"),
                ArgsWas::List => {}
            }
        }
    }
    for word in ours {
        editor.remove_item(word.span.clone());
    }
}
