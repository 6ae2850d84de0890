//! From settings to a builder: a method for each setting, and the agents of a `remand.toml`.

use remand_core::{Effort, Secret, unknown_name};
use remand_judge::{Check, Grounding};

use super::{Agent, AgentBuilder};
use crate::settings::{Hold, LedgerSetting, List, Seconds, Setting, with_settings};
use crate::{Config, Error};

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
