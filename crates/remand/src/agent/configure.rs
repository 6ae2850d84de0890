//! From settings to an agent: a method for each setting, on a builder and on a run, and the agents of a `remand.toml`.

use remand_core::{Effort, Secret, unknown_name};
use remand_judge::{Check, Grounding};

use super::{Agent, AgentBuilder, Run};
use crate::settings::{Hold, LedgerSetting, List, Seconds, Setting, with_settings};
use crate::{Config, Error, Settings};

macro_rules! define_methods {
    ($($(#[doc = $help:literal])+ $name:ident($input:ty): $stored:ty $(=> $then:ident)?,)*) => {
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

with_settings!(define_methods);

macro_rules! define_run_methods {
    // A run adds to these.
    (@ evidence $($rest:tt)*) => {};
    (@ criteria $($rest:tt)*) => {};
    (@ checks $($rest:tt)*) => {};
    // All of an agent's runs share these.
    (@ redis $($rest:tt)*) => {};
    (@ ledger $($rest:tt)*) => {};
    (@ mcp $($rest:tt)*) => {};
    (@ mcp_timeout $($rest:tt)*) => {};
    (@ $name:ident($input:ty)) => {
        #[doc = concat!("Sets [`", stringify!($name), "`](AgentBuilder::", stringify!($name), ") for this run only.")]
        pub fn $name(mut self, $name: $input) -> Self {
            Setting::store($name.into(), &mut self.settings.get_or_insert_default().$name);
            self
        }
    };
    ($($(#[doc = $help:literal])+ $name:ident($input:ty): $stored:ty $(=> $then:ident)?,)*) => {
        impl Run<'_> {
            $(define_run_methods!(@ $name($input));)*
        }
    };
}

with_settings!(define_run_methods);

impl Agent {
    /// This agent with other `settings`, for one run. It shares all that they leave as it was.
    pub(super) fn with(&self, settings: &Settings) -> Result<Self, Error> {
        let Settings { redis, ledger, mcp, mcp_timeout, tool_timeout, .. } = settings;
        let shared = [
            ("redis", redis.is_some()),
            ("ledger", ledger.is_some()),
            ("mcp", mcp.is_some()),
            ("mcp_timeout", mcp_timeout.is_some()),
            ("tool_timeout", tool_timeout.is_some() && self.0.mcp.is_some()),
        ];
        if let Some((name, _)) = shared.iter().find(|(_, is_set)| *is_set) {
            return Err(Error::Settings(format!("`{name}` is shared by all of an agent's runs; set it on the agent")));
        }
        let mut builder = AgentBuilder::clone(&self.1).settings(settings.clone());
        if settings.model.is_some() || settings.provider.is_some() || settings.exec.is_some() {
            (builder.function, builder.settings.exec) = (None, settings.exec.clone());
        }
        builder.finish(true, Some(&self.0))
    }
}

impl Config {
    /// A builder for the agent of this name or, with none, for the defaults.
    ///
    /// # Errors
    /// If there is no such agent.
    pub fn agent(&self, name: Option<&str>) -> Result<AgentBuilder, Error> {
        let mut builder = Agent::builder().settings(self.defaults.clone());
        if let Some(name) = name {
            let settings = self.agents.get(name).ok_or_else(|| {
                let known: Vec<_> = self.agents.keys().map(String::as_str).collect();
                Error::Settings(
                    unknown_name("agent", name, &known) + " (agents are the [agents.NAME] tables of remand.toml)",
                )
            })?;
            builder = builder.name(name).settings(settings.clone());
        }
        (builder.providers, builder.pools) = (self.providers.clone(), self.pools.clone());
        builder.keys = self.keys.clone();
        Ok(builder.settings(self.overrides.clone()))
    }
}
