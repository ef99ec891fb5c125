//! The pretend devices: their tools, and what those do.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

const ROOMS: [&str; 3] = ["living_room", "kitchen", "bedroom"];

/// What a call gives, and how long the device pretends to work on it.
pub struct Work {
    pub result: Result<String, String>,
    pub time: Duration,
}

pub fn tools(device: &str) -> Vec<Value> {
    let room = ("room", json!({"type": "string", "enum": ROOMS}));
    let level = (
        "level",
        json!({"type": "integer", "minimum": 0, "maximum": 100, "description": "In percent"}),
    );
    let name = ("name", json!({"type": "string"}));
    let tool = |name: &str,
                description: &str,
                required: &[&(&str, Value)],
                optional: &[&(&str, Value)]| {
        let properties: Value =
            required.iter().chain(optional).map(|it| (it.0, it.1.clone())).collect();
        let required: Vec<&str> = required.iter().map(|it| it.0).collect();
        json!({
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {
                "readOnlyHint": matches!(name, "status" | "list"),
                "destructiveHint": name == "destroy",
            },
        })
    };
    match device {
        "lights" => vec![
            tool("turn_on", "Turns the lights on.", &[], &[&room]),
            tool("turn_off", "Turns the lights off.", &[], &[&room]),
            tool("set", "Sets the brightness of the lights.", &[&room, &level], &[]),
            tool("status", "Tells how bright the lights are.", &[], &[&room]),
        ],
        "blinds" => vec![
            tool("open", "Opens the blinds.", &[], &[]),
            tool("close", "Closes the blinds.", &[], &[]),
        ],
        "tv" => vec![
            tool("turn_on", "Turns the TV on.", &[], &[]),
            tool("turn_off", "Turns the TV off.", &[], &[]),
            tool("status", "Tells the state of the TV.", &[], &[]),
        ],
        "amp" => vec![
            tool("set_volume", "Sets the amplifier's volume.", &[&level], &[]),
            tool("mute", "Mutes the amplifier's sound.", &[], &[]),
            tool("status", "Tells the amplifier's volume.", &[], &[]),
        ],
        "vm" => vec![
            tool("list", "Lists the virtual machines.", &[], &[]),
            tool("start", "Starts a virtual machine.", &[&name], &[]),
            tool("stop", "Stops a virtual machine.", &[&name], &[]),
            tool("destroy", "Deletes a virtual machine and its disk.", &[&name], &[]),
        ],
        _ => vec![tool("run", "Runs a backup.", &[], &[])],
    }
}

#[derive(Default)]
pub struct State {
    /// A room's brightness, or the level of a device that has no rooms.
    levels: BTreeMap<String, u64>,
    /// Whether each virtual machine runs.
    machines: BTreeMap<String, bool>,
}

impl State {
    pub fn new() -> Self {
        Self {
            machines: [("preprod".into(), true), ("sandbox".into(), false)].into(),
            ..Self::default()
        }
    }

    pub fn call(&mut self, device: &str, tool: &str, arguments: &Value) -> Work {
        let level = match tool {
            "turn_on" => Some(100),
            "turn_off" | "mute" => Some(0),
            _ => arguments["level"].as_u64(),
        };
        let mut level_of = |key: &str| {
            let own = self.levels.entry(key.into()).or_default();
            *own = level.unwrap_or(*own);
            *own
        };
        let (result, seconds) = match device {
            "lights" => {
                let rooms = arguments["room"].as_str().map_or(ROOMS.to_vec(), |room| vec![room]);
                let line = |room: &str| {
                    format!("The {} lights are at {}%.", room.replace('_', " "), level_of(room))
                };
                (Ok(rooms.into_iter().map(line).collect::<Vec<_>>().join("\n")), 0)
            }
            "tv" => {
                (Ok(format!("The TV is {}.", if level_of(device) > 0 { "on" } else { "off" })), 0)
            }
            "amp" => (Ok(format!("The volume is at {}%.", level_of(device))), 0),
            "blinds" => (
                Ok(format!("The blinds are {}.", if tool == "open" { "open" } else { "closed" })),
                12,
            ),
            "vm" => (self.machine(tool, arguments["name"].as_str().unwrap_or_default()), 0),
            _ => (Ok("The backup is complete.".into()), 10),
        };
        Work { result, time: Duration::from_secs(seconds) }
    }

    fn machine(&mut self, tool: &str, name: &str) -> Result<String, String> {
        let line = |(name, runs): (&String, &bool)| {
            format!("{name}: {}", if *runs { "running" } else { "stopped" })
        };
        if tool == "list" {
            return Ok(self.machines.iter().map(line).collect::<Vec<_>>().join("\n"));
        }
        let (name, _) =
            self.machines.remove_entry(name).ok_or(format!("There is no machine {name}."))?;
        if tool == "destroy" {
            return Ok(format!("{name} is deleted."));
        }
        self.machines.insert(name.clone(), tool == "start");
        Ok(line((&name, &(tool == "start"))))
    }
}
