//! A batch's limits, and its terms: a hash of each setting that its results depend on.

use std::collections::BTreeMap;
use std::sync::Arc;

use remand_core::recovery::governor::Bounds;
use serde_json::{Value, json};

use super::{MAX_CONCURRENCY, Options};
use crate::backend::Model;
use crate::support::key::KeyWriter;
use crate::{Error, Pipeline, Price};

/// The term for the code of a pipeline's functions.
const FUNCTION: &str = "function";

pub(super) fn models(pipeline: &Pipeline) -> impl Iterator<Item = &Arc<Model>> {
    pipeline.stages().flat_map(|agent| agent.0.chain.all()).filter(|model| model.is_model())
}

impl Options {
    pub(super) fn bounds(&self) -> Result<Bounds, Error> {
        let refuse = |message: String| Err(Error::Settings(message));
        if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            let given = self.concurrency;
            return refuse(format!("`concurrency` is {given}; give a number from 1 to {MAX_CONCURRENCY}"));
        }
        let caps = [
            ("limit", self.limit.map(|rows| rows as f64)),
            ("batch_max_tokens", self.max_tokens.map(|tokens| tokens as f64)),
            ("batch_max_cost", self.max_cost),
        ];
        if let Some((name, Some(cap))) =
            caps.into_iter().find(|(_, cap)| cap.is_some_and(|cap| cap.is_nan() || cap <= 0.0))
        {
            return refuse(format!("`{name}` is {cap}; give a number above 0, or leave it out"));
        }
        let has_models = models(&self.pipeline).any(|_| self.drafts_with_model());
        if !has_models && (self.max_cost.is_some() || self.max_tokens.is_some()) {
            return refuse(
                "the tokens of a command or a function cannot be counted, so the batch cannot be capped; use `limit`"
                    .into(),
            );
        }
        let mut price = Price::new(0.0, 0.0);
        for model in models(&self.pipeline) {
            match model.route.price.map(Price::at_worst) {
                Some(own) => price = Price::new(price.input.max(own.input), price.output.max(own.output)),
                None if self.max_cost.is_some() => return Err(model.unpriced("batch_max_cost")),
                None => {}
            }
        }
        let stages = || self.pipeline.stages();
        Ok(Bounds {
            concurrency: self.concurrency,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            price,
            output_limit: stages().filter_map(|agent| agent.settings().max_tokens).max(),
            outage_timeout: stages().map(|agent| agent.0.policy.max_wait).max().unwrap_or_default(),
            is_remote: self.executor.is_none() && self.drafts_with_model(),
        })
    }

    fn drafts_with_model(&self) -> bool {
        self.pipeline.stages().any(|agent| agent.0.chain.drafters.iter().any(|model| model.is_model()))
    }

    /// The pipeline's [terms](terms_of), and the batch's own.
    pub(super) fn terms(&self) -> BTreeMap<String, String> {
        let own = [("prompt", json!(self.prompt)), ("evidence_column", json!(self.evidence_columns))];
        let code = (!self.functions.is_empty()).then(|| (FUNCTION, json!(self.functions)));
        let own =
            own.into_iter().chain(code).map(|(name, value)| (name.to_owned(), hex(KeyWriter::default().json(&value))));
        terms_of(&self.pipeline).into_iter().chain(own).collect()
    }
}

/// A hash of each thing that can change an answer, by name, so that a change can be named.
///
/// Unlike the cache's key, it leaves out addresses: a server that came back on another port must not
/// cost a batch its results.
pub fn terms_of(pipeline: &Pipeline) -> BTreeMap<String, String> {
    let mut terms = BTreeMap::<String, KeyWriter>::new();
    let mut add = |name: &str, value: Value| {
        terms.entry(name.to_owned()).or_default().json(&value);
    };
    for (stage, agent) in pipeline.stages().enumerate() {
        for (name, value) in agent.settings().answer_affecting() {
            match name.as_str() {
                // The model that they come to is added below.
                "model" | "provider" => {}
                "judge_url" => add(&name, json!([stage])),
                _ => add(&name, json!([stage, value])),
            }
        }
        let agent = &agent.0;
        let first = agent.chain.drafters.first();
        // A function's code cannot be seen, so the agent's name stands for it.
        let name = agent.name.as_ref().filter(|_| first.is_some_and(|first| !first.is_model()));
        add("model", json!([first.map(|first| &first.route.name), name]));
        let extras = agent.chain.all().filter_map(|model| model.extra_body()).filter(|fields| !fields.is_empty());
        extras.for_each(|fields| add("extra_body", json!([stage, fields])));
        agent.check_functions.iter().for_each(|(name, _)| add("checks", json!([stage, name])));
        agent.toolbox.specs.iter().for_each(|tool| add("tools", json!([stage, tool.name])));
    }
    terms.into_iter().map(|(name, writer)| (name, hex(&writer))).collect()
}

/// The names of the terms that differ.
pub(super) fn changed<'a>(old: &'a BTreeMap<String, String>, new: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    // A state from release 0.1.0 knows its functions only by their names, which the other terms hold.
    let added = new.keys().filter(|name| !old.contains_key(*name) && *name != FUNCTION);
    old.keys().chain(added).filter(|name| old.get(*name) != new.get(*name)).map(String::as_str).collect()
}

fn hex(writer: &KeyWriter) -> String {
    blake3::Hash::from(writer.key()).to_string()
}
