//! A flag for each limit.

use clap::{Arg, ArgMatches, Command};
use sump_client::{LimitError, Limits};
use sump_core::limits::LIMIT_KEYS;

/// The default limits, changed by flags such as `--write-timeout 5s`.
#[derive(Clone, Debug, Default)]
pub struct LimitFlags(pub Limits, Vec<(&'static str, String)>);

impl LimitFlags {
    /// Other defaults, changed by the same flags.
    pub fn over(&self, mut limits: Limits) -> Result<Limits, LimitError> {
        self.1.iter().try_for_each(|(key, value)| limits.set(key, value)).map(|()| limits)
    }
}

impl clap::Args for LimitFlags {
    fn augment_args(command: Command) -> Command {
        command.args(LIMIT_KEYS.iter().map(|key| {
            let default = key.default_value().map(|value| format!(" [default: {value}]"));
            let check =
                |value: &str| Limits::default().set(key.name, value).map(|()| value.to_owned());
            Arg::new(key.name)
                .long(key.name.replace('_', "-"))
                .value_name(key.value_name())
                .value_parser(check)
                .help(format!("{}{}", key.help, default.unwrap_or_default()))
                .help_heading("Limits")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for LimitFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for key in LIMIT_KEYS {
            if let Some(value) = matches.get_one::<String>(key.name) {
                let invalid = |error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error);
                self.0.set(key.name, value).map_err(invalid)?;
                self.1.push((key.name, value.clone()));
            }
        }
        Ok(())
    }
}
