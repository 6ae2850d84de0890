//! Validates the settings that go into each request, once.

use remand_core::dialect::{Instructions, PromptCache, ToolChoice, ToolSpec};
use remand_core::{stop_sequences, unknown_name};

use super::Settings;
use crate::Error;

impl Settings {
    /// All of a request's instructions but its tools and its schema.
    pub(crate) fn instructions(&self) -> Result<Instructions, Error> {
        let stop = self.stop.as_deref().unwrap_or_default().to_vec();
        stop_sequences::validate(&stop).map_err(Error::Settings)?;
        let prompt_cache = PromptCache { marks_system: self.prompt_cache == Some(true), ..PromptCache::default() };
        Ok(Instructions {
            system: self.system.clone(),
            tool_choice: self.demanded_tool_choice(),
            temperature: up_to("temperature", self.temperature, 2.0)?,
            top_p: up_to("top_p", self.top_p, 1.0)?,
            seed: self.seed,
            effort: self.reasoning_effort,
            stop,
            prompt_cache: (self.prompt_cache != Some(false)).then_some(prompt_cache),
            ..Instructions::default()
        })
    }

    /// Refuses a `tool_choice` that no reply with these tools could meet.
    pub(crate) fn check_tool_choice(&self, tools: &[ToolSpec]) -> Result<(), Error> {
        let names = Vec::from_iter(tools.iter().map(|tool| &*tool.name));
        let problem = match self.demanded_tool_choice() {
            Some(choice) if choice.is_forced() && tools.is_empty() => {
                "there are no tools; add one, or leave it out".into()
            }
            Some(ToolChoice::Named(name)) if !names.contains(&&*name) => unknown_name("tool", &name, &names),
            _ => return Ok(()),
        };
        Err(Error::Settings(format!("`tool_choice`: {problem}")))
    }

    fn demanded_tool_choice(&self) -> Option<ToolChoice> {
        let choice = self.tool_choice.as_deref().filter(|choice| *choice != "auto")?;
        Some(ToolChoice::read(&choice.into()).unwrap_or_else(|| ToolChoice::Named(choice.to_owned())))
    }
}

fn up_to(name: &str, value: Option<f64>, highest: f64) -> Result<Option<f64>, Error> {
    match value {
        Some(value) if !(0.0..=highest).contains(&value) => {
            Err(Error::Settings(format!("`{name}` is {value}; give a number from 0 to {highest}")))
        }
        value => Ok(value),
    }
}
