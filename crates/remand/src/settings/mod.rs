//! One table of settings for the Rust builder, Python keywords, `remand.toml`, flags and the environment.

mod config;
mod policy;
mod provider;
mod value;

pub use config::Config;
pub use provider::Provider;
use remand_core::{Secret, is_slip_for, unknown_name};
use remand_judge::{Check, Grounding};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
#[doc(hidden)]
pub use value::Form;
use value::Setting;
pub use value::{List, Place, Seconds};

use crate::cache::bare;
use crate::{AgentBuilder, Error};

/// The settings that change only how an answer is got.
#[rustfmt::skip]
const PROCEDURE: &[&str] = &[
    "retries", "backoff", "max_wait", "hedge_after", "deadline",
    "timeout", "idle_timeout", "first_token_timeout", "tool_timeout", "mcp_timeout",
    "max_attempts", "max_steps", "max_calls", "max_total_tokens", "max_cost",
    "cache", "cache_ttl", "redis", "hold", "ledger", "retain", "review", "judge_api_key", "debug", "inherit_checks",
];

/// The name, form and meaning of one setting.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Field {
    /// As in `remand.toml`.
    pub name: &'static str,
    /// What kind of value it takes.
    pub form: Form,
    /// What it does, and its default.
    pub help: &'static str,
}

/// Each row is a name, what the builder takes, what is stored, and anything else that the builder then does.
macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident($input:ty): $stored:ty $(=> $then:ident)?,)*) => {
        /// Settings as the user gave them. `None` means the default.
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $help])+ #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$stored>,)*
        }

        impl Settings {
            /// Every setting.
            #[doc(hidden)]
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

        impl AgentBuilder {
            $(
                $(#[doc = $help])+
                #[must_use]
                pub fn $name(mut self, $name: $input) -> Self {
                    Setting::store($name.into(), &mut self.settings.$name);
                    $(self.settings.$then();)?
                    self
                }
            )*
        }
    };
}

settings! {
    /// `provider/model`, a provider alone for its default model, or `local` to run one in process.
    /// Default: `REMAND_MODEL`, else the first of OpenAI, Anthropic and Mistral whose key is set.
    model(impl Into<String>): String,
    /// The provider of `model`, if that does not name it.
    provider(impl Into<String>): String,
    /// Models to try in order when `model` gives no answer.
    fallback(impl Into<List<String>>): List<String>,
    /// A shell command that drafts in place of a model: the prompt on stdin, the draft on stdout.
    exec(impl Into<String>): String,
    /// The system prompt.
    system(impl Into<String>): String,
    /// The output limit. Sent only when set, or when the provider demands one.
    max_tokens(u32): u32,
    /// The sampling temperature. Sent only when set.
    temperature(f64): f64,
    /// Resends to one model. Default: 2.
    retries(u32): u32,
    /// The first wait before a resend, in seconds. It doubles each time, within ±25%. Default: 1.
    backoff(impl Into<Seconds>): Seconds,
    /// The longest single wait. Default: 120.
    max_wait(impl Into<Seconds>): Seconds,
    /// The time for one request. Default: 600, which does not cut a stream that makes progress.
    timeout(impl Into<Seconds>): Seconds,
    /// The longest silence in a stream once output has begun. Default: 300.
    idle_timeout(impl Into<Seconds>): Seconds,
    /// The longest silence before output begins.
    first_token_timeout(impl Into<Seconds>): Seconds,
    /// Start the next model too when this one is silent so long. The first to answer wins.
    hedge_after(impl Into<Seconds>): Seconds,
    /// The time for the whole run, waits and tools included. Default: 1800.
    deadline(impl Into<Seconds>): Seconds,
    /// Drafts judged. Default: 3.
    max_attempts(u32): u32,
    /// Model turns in one draft's tool loop. Default: 25.
    max_steps(u32): u32,
    /// Requests of every kind in one run. Default: 100.
    max_calls(u32): u32,
    /// Tokens in one run. Each request gets an output limit that fits, and no reply past it is accepted.
    max_total_tokens(u64): u64,
    /// Cost of one run, kept as `max_total_tokens` is. It needs `prices` in the provider's table.
    max_cost(f64): f64,
    /// Send only the system prompt, the task and the newest whole exchanges: this many messages in all.
    max_messages(u32): u32,
    /// Send only the system prompt, the task and the newest whole exchanges within about this many tokens.
    max_context_tokens(u64): u64,
    /// Reuse accepted answers. Default: off.
    cache(bool): bool,
    /// How long a cached answer lives. Default: 86400.
    cache_ttl(impl Into<Seconds>): Seconds,
    /// Exact checks that a draft must pass.
    checks(impl Into<List<Check>>): List<Check>,
    /// Requirements in plain words, each judged by a model.
    criteria(impl Into<List<String>>): List<String>,
    /// Whether checks and criteria add to those of the sources that these settings beat, such as the top level of
    /// `remand.toml`. On a builder, `false` drops those given so far. Default: on.
    inherit_checks(bool): bool => drop_checks_unless_inherited,
    /// Texts that a draft's claims must rest on. Given and empty, it supports no claim.
    evidence(impl Into<List<String>>): List<String>,
    /// Show the drafting model the evidence, the criteria and the schema. Default: on, but off at the gateway.
    show_evidence(bool): bool,
    /// Ask the provider to enforce the answer's schema, where it can. Default: on.
    structured_output(bool): bool,
    /// Count every tool result of the run as evidence. Default: off.
    ground_on_tools(bool): bool,
    /// Count the system prompt, the user's turns and the tool calls with their results as evidence. Default: off.
    ground_on_prompt(bool): bool,
    /// Paths in a JSON answer that hold opinions, such as a category, and are not held to the evidence.
    ungrounded_fields(impl Into<List<String>>): List<String>,
    /// Who holds claims to the evidence: `llm`, `model` (local), or `lexical` for no download. Default: auto, which is
    /// `llm` if `judge_model` is set or a hosted model wrote the draft, and else `model`.
    grounding(Grounding): Grounding,
    /// Another model for the local judge: a folder, or a Hugging Face name.
    grounding_model(impl Into<String>): String,
    /// The grounding score below which a draft is sent back. `remand eval --calibrate` fits it.
    grounding_threshold(f64): f64,
    /// Judges claims and criteria, in place of the run's own model.
    judge_model(impl Into<String>): String,
    /// A server whose `/v1/judge` rules on evidence and criteria. Checks still run here, and first.
    judge_url(impl Into<String>): String,
    /// The key for `judge_url`. Default: `REMAND_JUDGE_API_KEY`, which unlike a flag other users cannot see.
    judge_api_key(impl Into<Secret>): Secret,
    /// A stronger model that drafts once after the others were sent back.
    escalate_to(impl Into<String>): String,
    /// Safe text to show when nothing is accepted.
    fallback_answer(impl Into<String>): String,
    /// MCP servers whose tools the model may call: a command line or a URL each.
    mcp(impl Into<List<String>>): List<String>,
    /// The time for an MCP server to start and list its tools. Default: 60.
    mcp_timeout(impl Into<Seconds>): Seconds,
    /// The time for a tool that sets none. Default: 120.
    tool_timeout(impl Into<Seconds>): Seconds,
    /// At the gateway, stream only whole answers. Default: on if anything is judged.
    hold(bool): bool,
    /// The URL of a Redis or Valkey through which processes share the cache, `rpm`, `tpm` and models' rests.
    redis(impl Into<Secret>): Secret,
    /// Record runs: `on`, `off`, or the path of a file. Default: on for the command and the server, and off in a library.
    ledger(impl Into<Place>): Place,
    /// Keep each run's task, evidence, drafts and reasons in the ledger for 24 hours. Default: off.
    retain(bool): bool,
    /// Queue what is rejected for a person. It needs a ledger. Default: off.
    review(bool): bool,
    /// Write a line for each attempt to stderr. Default: off.
    debug(bool): bool,
}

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
    pub(crate) fn essence(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut essence)) = serde_json::to_value(self) else { return Map::new() };
        essence.extend(self.checks.as_ref().map(|checks| ("checks".to_owned(), bare(checks))));
        essence.retain(|name, value| {
            !PROCEDURE.contains(&name.as_str()) && value.as_array().is_none_or(|list| !list.is_empty())
        });
        essence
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

    pub(crate) fn grounds_on_conversation(&self) -> bool {
        self.ground_on_tools == Some(true) || self.ground_on_prompt == Some(true)
    }

    /// Whether these settings ask for a judge model's review, whoever wrote the draft.
    pub(crate) fn names_reviewer(&self) -> bool {
        let grounding = self.grounding.unwrap_or_default();
        grounding == Grounding::Llm || (grounding == Grounding::Auto && self.judge_model.is_some())
    }

    fn drop_checks_unless_inherited(&mut self) {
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

/// An environment variable, unless it is blank, which is how scripts unset one.
pub(crate) fn variable_value(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
