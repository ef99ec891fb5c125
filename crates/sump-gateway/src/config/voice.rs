//! Reads `[assistant.voice]`.

use sump_core::assistant::{Address, CommandLine, SpeechService, VoiceConfig};

use super::document::Member;
use super::error::ConfigError;
use super::expand::{Lookup, expand};
use super::table::Table;

pub const VOICE_KEYS: &[&str] = &[
    "listen",
    "speak",
    "wake",
    "wake_word",
    "record",
    "play",
    "confirm_by_voice",
    "pause",
    "timeout",
    "start_timeout",
];

const SERVICE_FORMS: &str = "must be an address such as \"tcp://127.0.0.1:10300\" or \
    \"unix:///run/whisper.sock\", or a command such as [\"wyoming-piper\", \"--uri\", \"{uri}\"]";

/// With no `environment`, as in the daemon, variables are left as they are written.
pub fn read(
    table: &Table<'_>,
    environment: Option<Lookup<'_>>,
) -> Result<VoiceConfig, ConfigError> {
    table.allow_only(VOICE_KEYS)?;
    let reader = Reader { table, environment };
    let service = |key| table.get(key).map_or(Ok(None), |member| reader.service(member));
    let command = |key| table.get(key).map(|member| reader.command(member)).transpose();
    let duration = |key, default| table.get(key).map_or(Ok(default), |it| table.duration(it));
    if let Some(member) = table.get("wake_word").filter(|_| table.get("wake").is_none()) {
        return Err(table.error(member, "needs `wake`, the service that listens for it"));
    }
    let defaults = VoiceConfig::default();
    Ok(VoiceConfig {
        listen: service("listen")?,
        speak: service("speak")?,
        wake: service("wake")?,
        wake_word: table.get("wake_word").map(|it| table.text(it)).transpose()?.map(Into::into),
        record: command("record")?,
        play: command("play")?,
        confirm_by_voice: table.get("confirm_by_voice").map_or(Ok(false), |it| table.flag(it))?,
        pause: duration("pause", defaults.pause)?,
        timeout: duration("timeout", defaults.timeout)?,
        start_timeout: duration("start_timeout", defaults.start_timeout)?,
    })
}

struct Reader<'a> {
    table: &'a Table<'a>,
    environment: Option<Lookup<'a>>,
}

impl<'a> Reader<'a> {
    fn expanded(&self, member: &Member, text: &str) -> Result<String, ConfigError> {
        let text = self.environment.map_or(Ok(text.to_owned()), |lookup| expand(text, lookup));
        text.map_err(|problem| self.table.error(member, problem))
    }

    /// Gives `None` for an address that depends on a variable of another process.
    fn service(&self, member: &'a Member) -> Result<Option<SpeechService>, ConfigError> {
        let wrong = || self.table.error(member, SERVICE_FORMS);
        if member.node.list().is_some() {
            let command = self.command(member)?;
            if !command.args.iter().any(|arg| arg.contains(SpeechService::PLACEHOLDER)) {
                let problem = "the command must be a Wyoming service that is told where to listen, \
                    as by \"--uri\", \"{uri}\"";
                return Err(self.table.error(member, problem));
            }
            return Ok(Some(SpeechService::Command(command)));
        }
        let text = member.node.text().ok_or_else(wrong)?;
        if self.environment.is_none() && text.contains("${") {
            return Ok(None);
        }
        let address = Address::parse(self.expanded(member, text)?.trim()).ok_or_else(wrong)?;
        Ok(Some(SpeechService::At(address)))
    }

    fn command(&self, member: &'a Member) -> Result<CommandLine, ConfigError> {
        let wrong =
            || self.table.error(member, r#"must be a command as a list: ["program", "argument"]"#);
        let words = self.table.list(member).map_err(|_| wrong())?;
        let mut words = words.into_iter().map(|word| self.expanded(member, word));
        Ok(CommandLine {
            program: words.next().ok_or_else(wrong)??,
            args: words.collect::<Result<_, _>>()?,
            folder: Some(self.table.document.path.with_file_name(".")),
        })
    }
}
