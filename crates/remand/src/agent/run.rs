//! A run that has not started, and the answer that it may give.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remand_core::{Document, Image, Message, Outcome, Part, Stage, Status};
use remand_judge::{Check, Evidence, Rule};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::input::Input;
use super::{Agent, Events};
use crate::backend::tool::schema_of;
use crate::engine::{self, CheckFunction, Direct, Frontend, Job, RunOptions, RunPlan};
use crate::settings::List;
use crate::{Assessment, CheckContext, Deps, Error, Event, Fault, RunError, Settings};

/// An answer that passed. There is no other way to come by one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer<T = String> {
    /// The answer.
    pub output: T,
    /// The account of the run.
    pub outcome: Outcome,
}

impl<T: fmt::Display> fmt::Display for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.output.fmt(f)
    }
}

impl TryFrom<Outcome> for Answer {
    type Error = RunError;

    fn try_from(outcome: Outcome) -> Result<Self, RunError> {
        match &outcome.output {
            Some(output) if outcome.status == Status::Accepted => Ok(Self { output: output.clone(), outcome }),
            _ => Err(RunError::ended(outcome)),
        }
    }
}

/// A run that starts when it is awaited, and gives `Result<Answer, RunError>`. Dropping it cancels it.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<'a> {
    /// The stages of a pipeline before its last.
    earlier: Vec<Agent>,
    agent: Agent,
    history: Option<&'a mut Vec<Message>>,
    pub(crate) task: String,
    /// In place of `task`.
    messages: Option<serde_json::Result<Vec<Value>>>,
    attachments: Vec<Part>,
    /// Those that beat the agent's.
    pub(super) settings: Option<Box<Settings>>,
    pub(crate) options: RunOptions,
}

impl<'a> Run<'a> {
    pub(super) fn new(earlier: Vec<Agent>, agent: Agent, history: Option<&'a mut Vec<Message>>, task: String) -> Self {
        let (messages, attachments, settings, options) = Default::default();
        Self { earlier, agent, history, task, messages, attachments, settings, options }
    }

    pub(crate) fn after(self, messages: serde_json::Result<Vec<Value>>) -> Self {
        Self { messages: Some(messages), ..self }
    }

    /// Lays `settings` over the agent's, for this run only. Each setting has a method of its own too. In a pipeline,
    /// they are for every stage.
    pub fn settings(mut self, settings: Settings) -> Self {
        let own = self.settings.get_or_insert_default();
        **own = settings.over(own);
        self
    }

    /// Labels the run, as with a user's id. The label is in the outcome, the ledger, the log and the run's span, and no
    /// model sees it.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.metadata.insert(name.into(), value.into());
        self
    }

    /// Hands a value to this run's tools and checks, which find it in their context's [`Deps`].
    pub fn deps(mut self, deps: impl Any + Send + Sync) -> Self {
        self.options.deps = Deps::new(deps);
        self
    }

    /// Adds evidence to the agent's. In a pipeline, every stage gets it. An empty list, as from a search that
    /// found nothing, supports no claim.
    pub fn evidence(mut self, evidence: impl Into<List<String>>) -> Self {
        self.options.evidence.extend(Evidence::given(evidence.into().0));
        self
    }

    /// Adds criteria to the agent's. In a pipeline, they are for the last stage.
    pub fn criteria(mut self, criteria: impl Into<List<String>>) -> Self {
        self.options.criteria.extend(criteria.into().0);
        self
    }

    /// Adds checks to the agent's. In a pipeline, they are for the last stage.
    pub fn checks(mut self, checks: impl Into<List<Check>>) -> Self {
        self.options.checks.extend(checks.into().0);
        self
    }

    /// Adds a function check, as [`AgentBuilder::check_with`](crate::AgentBuilder::check_with) does.
    /// In a pipeline, it is for the last stage.
    pub fn check_with<F>(self, name: impl Into<String>, check: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Assessment, Fault>> + Send + 'static,
    {
        self.check_with_context(name, move |context| check(context.draft))
    }

    /// As [`check_with`](Self::check_with), for a function that needs the task or the evidence.
    pub fn check_with_context<F>(
        mut self,
        name: impl Into<String>,
        check: impl Fn(CheckContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Assessment, Fault>> + Send + 'static,
    {
        let function: CheckFunction = Arc::new(move |context| check(context).boxed());
        self.options.check_functions.push((name.into(), function));
        self
    }

    /// Shows the model a picture with the task.
    pub fn image(mut self, image: Image) -> Self {
        self.attachments.push(Part::Image(image));
        self
    }

    /// Gives the model a PDF with the task.
    pub fn file(mut self, document: Document) -> Self {
        self.attachments.push(Part::Document(document));
        self
    }

    /// Shows `hook` every event of this run. It is called within the run, so it must be quick.
    pub fn on_event(mut self, hook: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.options.observers.add(Arc::new(hook));
        self
    }

    /// Runs, and gives the events as they happen, the text included. The last is [`Event::Outcome`].
    ///
    /// ```
    /// # use remand::Event;
    /// # async fn show(agent: remand::Agent) -> Result<(), remand::Error> {
    /// let mut events = agent.run("Write a haiku.").stream();
    /// while let Some(event) = events.next().await {
    ///     match event? {
    ///         Event::Text { text, .. } => print!("{text}"),
    ///         Event::Restart => println!(" (discard that)"),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn stream(self) -> Events<'a> {
        Events::new(self)
    }

    /// Runs for a value of type `T`. A draft that does not match its schema is sent back with the path and the fault.
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Mission {
    ///     crew: u8,
    /// }
    ///
    /// # async fn describe(agent: remand::Agent) -> Result<(), remand::RunError> {
    /// let mission: Mission = agent.run("Describe Artemis II.").output().await?.output;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If no draft is accepted.
    pub async fn output<T: DeserializeOwned + JsonSchema>(self) -> Result<Answer<T>, RunError> {
        let Answer { output, outcome } = self.typed::<T>().await?;
        let output = serde_json::from_str(&output)
            .map_err(|error| Error::Input(format!("the answer is not of its type: {error}")))?;
        Ok(Answer { output, outcome })
    }

    /// Holds the answer to the type `T`, as [`output`](Self::output) does. Its [`stream`](Self::stream) then has
    /// [`Event::Partial`]s, and the outcome's `output` is a `T` as JSON.
    pub fn typed<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        // First, since the first schema is the one that the model is shown.
        self.options.checks.insert(0, Check::json_schema(schema_of::<T>()).typed());
        self.options.type_check = Some(|json| serde_json::from_str::<T>(json).err().map(|error| error.to_string()));
        self
    }

    pub(super) fn has_schema(&self) -> bool {
        let is_schema = |check: &Check| matches!(check.rule, Rule::JsonSchema { .. });
        self.agent.0.judge.schema().is_some() || self.options.checks.iter().any(is_schema)
    }

    /// How many `Stage` events it will have.
    pub(super) fn named_stages(&self) -> usize {
        if self.earlier.is_empty() { 0 } else { self.earlier.len() + 1 }
    }

    /// Runs, and gives the account however it ended, for a caller that branches on its `status`.
    ///
    /// # Errors
    /// If the run could not start.
    pub fn outcome(self) -> impl Future<Output = Result<Outcome, Error>> + Send + use<'a> {
        self.outcome_for(&Direct)
    }

    pub(crate) async fn outcome_for(self, frontend: &dyn Frontend) -> Result<Outcome, Error> {
        let Self { mut earlier, mut agent, history, task, messages, attachments, settings, mut options } = self;
        let mut input = match messages {
            Some(messages) => {
                let unreadable = |error| Error::Input(format!("the messages cannot be written as JSON: {error}"));
                Input::of_messages(messages.map_err(unreadable)?, attachments)?
            }
            None => Input::of_task(task, attachments)?,
        };
        if let Some(settings) = settings {
            if settings.system.is_some() && !earlier.is_empty() {
                return Err(Error::Input("each stage of a pipeline has its own `system`; set it on that agent".into()));
            }
            for agent in earlier.iter_mut().chain([&mut agent]) {
                *agent = agent.with(&settings)?;
            }
        }
        // Only the first stage sees the history.
        let mut system = input.system.clone();
        let mut for_every_stage = || RunOptions {
            system: system.take(),
            metadata: options.metadata.clone(),
            deps: options.deps.clone(),
            evidence: options.evidence.clone(),
            observers: options.observers.clone(),
            fill: options.fill.clone(),
            pacing: options.pacing,
            ..RunOptions::default()
        };
        let mut plans = earlier
            .iter()
            .map(|agent| RunPlan::for_drafting(&agent.0, for_every_stage()))
            .collect::<Result<Vec<_>, _>>()?;
        options.system = system;
        let last = RunPlan::for_drafting(&agent.0, options)?;
        for plan in plans.iter().chain([&last]) {
            plan.prepare().await?;
        }
        let unrecorded = std::mem::take(&mut input.unrecorded);
        let mut outcome = if plans.is_empty() {
            run_stage(&last, input, history, frontend).await
        } else {
            plans.push(last);
            let outcome = Box::pin(run_stages(&plans, input, frontend)).await;
            outcome.ok_or_else(|| Error::Settings("the pipeline has no stage".into()))?
        };
        let stand_in = outcome.output.as_ref().filter(|_| outcome.status == Status::Fallback);
        outcome.turns.extend(stand_in.map(Message::assistant));
        if !outcome.turns.is_empty() && !unrecorded.is_empty() {
            outcome.turns.insert(0, Message::User { content: unrecorded });
        }
        Ok(outcome)
    }
}

async fn run_stage(
    plan: &RunPlan<'_>,
    input: Input,
    chat: Option<&mut Vec<Message>>,
    frontend: &dyn Frontend,
) -> Outcome {
    let Input { system, mut earlier, task, attachments, steps, .. } = input;
    let mut job = Job { attachments, steps, frontend, ..Job::new(plan, task) };
    job.transcript.system = system.unwrap_or_default();
    engine::run(&job, chat.unwrap_or(&mut earlier)).await
}

/// Only an accepted answer goes on: never an error, a rejected draft or a `fallback_answer`.
async fn run_stages(plans: &[RunPlan<'_>], first: Input, frontend: &dyn Frontend) -> Option<Outcome> {
    let (finished, handover) =
        frontend.journal().map_or((0, None), |journal| (journal.stage(), journal.handover().map(str::to_owned)));
    let handed = |task| Input { task, ..Input::default() };
    let (mut stages, mut next) = (Vec::new(), Some(handover.map_or(first, handed)));
    for (number, plan) in (1..).zip(plans).skip(finished) {
        let Some(input) = next else { break };
        let name = plan.agent.name.clone().unwrap_or_else(|| format!("stage {number}"));
        plan.observers.emit(|| Event::Stage { name: name.clone() });
        let outcome = run_stage(plan, input, None, frontend).await;
        let answer = outcome.output.clone().filter(|_| outcome.status == Status::Accepted);
        if let Some((mut journal, answer)) = frontend.journal().zip(answer.as_ref()).filter(|_| number < plans.len()) {
            journal.finish_stage(answer);
        }
        next = answer.map(handed);
        stages.push(Stage::new(name, outcome));
    }
    Outcome::of_stages(stages)
}

impl<'a> IntoFuture for Run<'a> {
    type Output = Result<Answer, RunError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.outcome().map(|outcome| outcome?.try_into()).boxed()
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("agent", &self.agent).field("task", &self.task).finish_non_exhaustive()
    }
}
