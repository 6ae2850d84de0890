//! A flag for each setting, made from the one table of them.

use clap::{Arg, ArgAction, ArgMatches, Command};
use remand::Settings;
use remand::settings::{Field, Form};
use serde_json::Value;

/// The settings that were given, as they were typed.
#[derive(Clone)]
pub(crate) struct SettingFlags(Vec<(&'static str, Value)>);

impl SettingFlags {
    /// Not checked while parsing, where an error would come with the usage of another command.
    pub(crate) fn settings(self) -> anyhow::Result<Settings> {
        let mut settings = Settings::default();
        self.0.into_iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }
}

impl clap::Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Settings::FIELDS.iter().flat_map(flags))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn flags(field: &Field) -> Vec<Arg> {
    let long = field.name.replace('_', "-");
    let repeatable = if field.form == Form::List { " Repeatable." } else { "" };
    let help = field.help.trim().to_owned() + repeatable;
    let flag = Arg::new(field.name).long(&long).help(help).help_heading("Settings");
    let text = match field.name {
        "model" | "fallback" | "judge_model" | "escalate_to" | "grounding_model" => "MODEL",
        "provider" | "grounding" | "tool_choice" => "NAME",
        "reasoning_effort" => "LEVEL",
        "exec" => "CMD",
        "ledger" => "on|off|FILE",
        "mcp" => "CMD|URL",
        "redis" | "judge_url" => "URL",
        _ => "TEXT",
    };
    let one = flag.clone().overrides_with(field.name).allow_negative_numbers(true);
    let on = match field.form {
        Form::Text => one.value_name(text).allow_hyphen_values(text == "TEXT"),
        Form::Count | Form::Number => one.value_name("N"),
        Form::Seconds => one.value_name("SECONDS"),
        Form::List if field.name == "checks" => {
            flag.long("check").alias(&long).value_name("JSON").action(ArgAction::Append)
        }
        Form::List => flag.value_name(text).allow_hyphen_values(text == "TEXT").action(ArgAction::Append),
        Form::Switch => one.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
    };
    let off = Arg::new(format!("no_{}", field.name)).long(format!("no-{long}")).action(ArgAction::SetTrue);
    [on].into_iter().chain(has_off_flag(field).then(|| off.overrides_with(field.name).hide(true))).collect()
}

fn has_off_flag(field: &Field) -> bool {
    field.form == Form::Switch || field.name == "ledger"
}

impl clap::FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Vec::new());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for field in Settings::FIELDS {
            let given = matches.get_many::<String>(field.name).map(|values| values.cloned());
            let value = match (field.form, given) {
                _ if has_off_flag(field) && matches.get_flag(&format!("no_{}", field.name)) => Value::Bool(false),
                (_, None) => continue,
                (Form::List, Some(values)) => values.collect(),
                (_, Some(mut values)) => values.next_back().into(),
            };
            self.0.push((field.name, value));
        }
        Ok(())
    }
}
