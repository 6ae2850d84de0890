//! One table of settings for the Rust builder, Python keywords, `remand.toml`, flags and the environment.

mod config;
mod instructions;
mod key;
mod policy;
mod pool;
mod provider;
mod table;
mod value;

pub use config::Config;
pub use key::{NamedKey, SpendingPeriod};
pub use pool::Pool;
pub use provider::Provider;
use remand_core::dialect::OutputSchema;
use remand_core::{Effort, Secret, is_slip_for, unknown_name};
use remand_judge::{Check, Grounding};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
pub(crate) use table::with_settings;
pub use value::Form;
pub(crate) use value::Setting;
pub use value::{Hold, LedgerSetting, List, Seconds};

use crate::Error;
use crate::support::env::variable_value;
use crate::support::key::without_unset_options;

/// The settings that change only how an answer is got.
#[rustfmt::skip]
const PROCEDURE: &[&str] = &[
    "retries", "backoff", "max_wait", "hedge_after", "deadline",
    "timeout", "idle_timeout", "first_token_timeout", "tool_timeout", "mcp_timeout",
    "max_attempts", "max_steps", "max_calls", "max_total_tokens", "max_cost",
    "cache", "cache_ttl", "redis", "hold", "observe_sample", "ledger", "retain", "review", "judge_api_key", "debug", "inherit_checks",
    "prompt_cache",
];

/// The name, form and meaning of one setting.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// As in `remand.toml`.
    pub name: &'static str,
    /// What kind of value it takes.
    pub form: Form,
    /// What it does, and its default.
    pub help: &'static str,
}

macro_rules! define_settings {
    ($($(#[doc = $help:literal])+ $name:ident($input:ty): $stored:ty $(=> $then:ident)?,)*) => {
        /// Settings as the user gave them. `None` means the default.
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $help])+ #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$stored>,)*
        }

        impl Settings {
            /// Every setting.
            pub const FIELDS: &[Field] = &[$(Field { name: stringify!($name), form: <$stored>::FORM, help: concat!($($help),+) },)*];

            /// Sets one setting by name. Null unsets it, and text is read as a flag's value would be.
            ///
            /// # Errors
            /// If the name is unknown or the value is of the wrong kind.
            pub fn set(&mut self, name: &str, value: Value) -> Result<(), Error> {
                match name {
                    $(stringify!($name) => self.$name = value::read(name, value)?,)*
                    _ => return Err(Error::Settings(unknown_name("setting", name, &[$(stringify!($name)),*]))),
                }
                Ok(())
            }

            fn or(self, lower: &Self) -> Self {
                Self { $($name: self.$name.or_else(|| lower.$name.clone()),)* }
            }
        }
    };
}

with_settings!(define_settings);

impl Settings {
    /// Reads settings by name, as Python keywords and `remand.toml` give them.
    ///
    /// # Errors
    /// As [`Settings::set`].
    pub fn from_map(values: Map<String, Value>) -> Result<Self, Error> {
        let mut settings = Self::default();
        values.into_iter().try_for_each(|(name, value)| settings.set(&name, value))?;
        Ok(settings)
    }

    /// Reads each setting from `REMAND_<NAME>`.
    ///
    /// # Errors
    /// If a value is of the wrong kind, or a variable's name is nearly a setting's.
    pub fn from_env() -> Result<Self, Error> {
        for (variable, _) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
            let Some(name) = variable.to_str().and_then(|variable| variable.strip_prefix("REMAND_")) else { continue };
            let known = || Self::FIELDS.iter().map(|field| field.name.to_uppercase());
            if let Some(meant) =
                known().find(|known| is_slip_for(name, known)).filter(|_| known().all(|known| known != name))
            {
                return Err(Error::Settings(format!(
                    "unknown variable `REMAND_{name}`; did you mean `REMAND_{meant}`?"
                )));
            }
        }
        let mut settings = Self::default();
        for field in Self::FIELDS {
            let variable = format!("REMAND_{}", field.name.to_uppercase());
            if let Some(text) = variable_value(&variable) {
                settings
                    .set(field.name, text.into())
                    .map_err(|error| Error::Settings(format!("{variable}: {error}")))?;
            }
        }
        Ok(settings)
    }

    /// The settings that are set and can change an answer, by name. A new setting counts unless it is
    /// listed as procedure, and changes no stored key until it is set.
    pub(crate) fn answer_affecting(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut answer_affecting)) = serde_json::to_value(self) else { return Map::new() };
        answer_affecting
            .extend(self.checks.as_ref().map(|checks| ("checks".to_owned(), without_unset_options(checks))));
        answer_affecting.retain(|name, value| {
            !PROCEDURE.contains(&name.as_str()) && value.as_array().is_none_or(|list| !list.is_empty())
        });
        answer_affecting
    }

    /// These settings, with `lower` filling in what they leave unset. Checks and criteria add up, so that
    /// asking for one never switches off another, unless `inherit_checks` is off here.
    #[must_use]
    pub fn over(mut self, lower: &Self) -> Self {
        if self.inherit_checks != Some(false) {
            List::inherit(&mut self.checks, lower.checks.as_ref());
            List::inherit(&mut self.criteria, lower.criteria.as_ref());
        }
        let guards = (self.checks.take(), self.criteria.take());
        // These two name one model together, so one layer's choice replaces another's whole.
        let choice =
            (self.model.is_some() || self.provider.is_some()).then(|| (self.model.clone(), self.provider.clone()));
        let mut merged = self.or(lower);
        (merged.checks, merged.criteria) = guards;
        if let Some(choice) = choice {
            (merged.model, merged.provider) = choice;
        }
        merged
    }

    /// The schema that a provider is asked to follow.
    pub(crate) fn output_schema(&self, judge: &remand_judge::Judge) -> Option<OutputSchema> {
        judge.schema().filter(|_| self.structured_output != Some(false)).and_then(OutputSchema::new)
    }

    pub(crate) fn grounds_on_conversation(&self) -> bool {
        self.ground_on_tools == Some(true) || self.ground_on_prompt == Some(true)
    }

    /// Whether these settings ask for a judge model's review, whoever wrote the draft.
    pub(crate) fn names_reviewer(&self) -> bool {
        let grounding = self.grounding.unwrap_or_default();
        grounding == Grounding::Llm || (grounding == Grounding::Auto && self.judge_model.is_some())
    }

    pub(crate) fn drop_checks_unless_inherited(&mut self) {
        if self.inherit_checks == Some(false) {
            (self.checks, self.criteria) = (None, None);
        }
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_map(Map::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
