//! An agent or a judge, built from settings by name.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use remand::internal;
use remand::internal::JudgedDraft;
use remand::{AgentBuilder, Check, Config, Error, Event, Judge, JudgeRequest};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::callback::{self, CheckSpec, ToolSpec};
use crate::channel::{Message, Slot};
use crate::engine::{Engine, Owned, PerEngine};
use crate::task::Task;
use crate::text::Text;
use crate::{invalid, parse};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Spec {
    settings: Map<String, Value>,
    /// The evidence, criteria and checks. They are parsed as a judge's request, so evidence may be records, and empty
    /// evidence becomes one blank text.
    terms: JudgeRequest,
    config: Option<PathBuf>,
    name: Option<String>,
    tools: Vec<ToolSpec>,
    check_functions: Vec<CheckSpec>,
    function: Option<Slot>,
    approve: Option<Slot>,
    on_event: Option<Slot>,
    only_judges: bool,
    is_typed: bool,
}

impl Spec {
    /// Keywords override the file, as flags do, and their evidence, criteria and checks add to its own.
    pub(crate) fn into_builder(self) -> Result<AgentBuilder, Error> {
        let keywords = Config::from_map(self.settings)?;
        let mut config = self.config.as_ref().map(Config::load).transpose()?.unwrap_or_default();
        config.providers.extend(keywords.providers);
        config.pools.extend(keywords.pools);
        config.overrides = keywords.defaults;

        let mut builder = config
            .agent(self.config.and(self.name.as_deref()))?
            .criteria(self.terms.criteria)
            .checks(with_output_type(self.terms.checks, self.is_typed));
        if !self.terms.evidence.is_empty() {
            builder = builder.evidence(self.terms.evidence);
        }
        builder = self.name.into_iter().fold(builder, AgentBuilder::name);
        builder = self.tools.into_iter().map(Into::into).fold(builder, AgentBuilder::tool);
        for (name, slot, wants_context) in self.check_functions {
            builder = builder.check_with_context(name, move |context| callback::check(slot, context, wants_context));
        }
        if let Some(slot) = self.function {
            builder = builder.function(move |brief| callback::draft(slot, brief));
        }
        if let Some(slot) = self.approve {
            builder = builder.approve(move |request| callback::approve(slot, request));
        }
        if let Some(slot) = self.on_event {
            builder = builder.on_event(move |event| callback::notify(Some(slot), event));
        }
        Ok(builder)
    }
}

/// If `is_typed`, the first check holds the schema of the output's type.
pub(crate) fn with_output_type(checks: Vec<Check>, is_typed: bool) -> Vec<Check> {
    checks.into_iter().enumerate().map(|(at, check)| if is_typed && at == 0 { check.typed() } else { check }).collect()
}

/// Counted request by request, so that a run which is cancelled counts too.
#[derive(Default)]
struct Totals {
    calls: AtomicU64,
    input_tokens: AtomicU64,
    output_tokens: AtomicU64,
}

impl Totals {
    fn count(&self, event: &Event) {
        match event {
            Event::Request { .. } => _ = self.calls.fetch_add(1, Relaxed),
            Event::Attempt { attempt, .. } => {
                self.input_tokens.fetch_add(attempt.usage.input_tokens, Relaxed);
                self.output_tokens.fetch_add(attempt.usage.output_tokens, Relaxed);
            }
            _ => {}
        }
    }
}

struct Built {
    agent: Option<remand::Agent>,
    judge: Judge,
}

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Agent {
    builder: AgentBuilder,
    only_judges: bool,
    built: PerEngine<Built>,
    totals: Arc<Totals>,
}

impl Agent {
    fn built(&self, engine: &'static Engine) -> PyResult<Arc<Owned<Built>>> {
        self.built.on(engine, || {
            let builder = self.builder.clone().shared(&engine.shared);
            let built = if self.only_judges {
                builder.build_judge().map(|judge| Built { agent: None, judge })
            } else {
                builder.build().map(|agent| Built { judge: agent.judge(), agent: Some(agent) })
            };
            built.map_err(invalid)
        })
    }

    pub(crate) fn on(&self, engine: &'static Engine) -> PyResult<remand::Agent> {
        self.built(engine)?.agent.clone().ok_or_else(|| invalid("a judge writes no drafts"))
    }
}

#[pymethods]
impl Agent {
    #[new]
    fn new(py: Python<'_>, spec: Text) -> PyResult<Self> {
        let (spec, totals) = (parse::<Spec>(&spec)?, Arc::<Totals>::default());
        let (only_judges, counted) = (spec.only_judges, totals.clone());
        let builder = spec.into_builder().map_err(invalid)?;
        let builder = builder.on_event(move |event| counted.count(event));
        let agent = Self { builder, only_judges, built: PerEngine::default(), totals };
        agent.built(Engine::current(py)?)?;
        Ok(agent)
    }

    fn models(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self.on(Engine::current(py)?)?.models().map(str::to_owned).collect())
    }

    /// Requests, tokens read and tokens written.
    fn totals(&self) -> (u64, u64, u64) {
        let Totals { calls, input_tokens, output_tokens } = &*self.totals;
        (calls.load(Relaxed), input_tokens.load(Relaxed), output_tokens.load(Relaxed))
    }

    /// `terms` is the JSON of any further evidence, criteria and checks. `earlier` has
    /// the drafts that came before in a framework's loop.
    fn judge(
        &self,
        py: Python<'_>,
        task: Text,
        agent_output: Text,
        terms: Option<Text>,
        earlier: Option<Text>,
    ) -> PyResult<Task> {
        let earlier: Option<Vec<JudgedDraft>> = earlier.as_deref().map(parse).transpose()?;
        let terms = terms.as_deref().map(parse).transpose()?.unwrap_or_default();
        let engine = Engine::current(py)?;
        let judge = self.built(engine)?.judge.clone();
        let request = JudgeRequest { task: task.0, agent_output: agent_output.0, ..terms };
        Task::start(py, engine, async move {
            match earlier {
                Some(earlier) => internal::judge::outcome_after(&judge, &earlier, request).await,
                None => judge.outcome(request).await,
            }
        })
    }

    fn ending(
        &self,
        py: Python<'_>,
        terms: Text,
        drafts: Text,
        max_attempts: Option<u32>,
    ) -> PyResult<Option<Message>> {
        let (terms, drafts): (JudgeRequest, Vec<JudgedDraft>) = (parse(&terms)?, parse(&drafts)?);
        let judge = self.built(Engine::current(py)?)?.judge.clone();
        let ending = py.detach(|| {
            let _guard = remand::internal::fork::guard();
            internal::judge::ending(&judge, terms, &drafts, max_attempts)
        });
        Ok(ending.map_err(invalid)?.map(Message::from))
    }
}
