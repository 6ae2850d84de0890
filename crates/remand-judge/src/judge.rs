//! The compiled judge, and what it is asked to judge.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::{Compiled, Path};
use crate::{Case, Check, Error, OnFail, Rule, limits, schema};

/// How claims are held to the evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Grounding {
    /// `Llm` if `judge_model` is set or a hosted model wrote the draft, and else `Model`.
    #[default]
    Auto,
    /// A language model rules on the whole draft, in one request.
    Llm,
    /// The local judge: exact comparison of values, and a small model.
    Model,
    /// Comparison of words and values alone, which needs no download.
    Lexical,
}

/// How a judge works, apart from its checks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// How claims are held to the evidence. The caller resolves `Auto` to `Llm` where it has a model to ask.
    pub grounding: Grounding,
    /// A grounding score below this sends the draft back. The default is [`THRESHOLD`](crate::THRESHOLD).
    pub threshold: Option<f64>,
    /// Paths in a JSON answer that hold opinions, and are not held to the evidence.
    pub ungrounded_fields: Arc<[String]>,
    /// The caller has function checks of its own, and wants [`Progress::Functions`](crate::Progress::Functions).
    pub functions: bool,
}

/// How long a judgement can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// A few milliseconds, which holds up no other work.
    Light,
    /// In proportion to a large input.
    Heavy,
    /// Seconds, even on a small one.
    SlowPatterns,
}

/// Compiled checks and options. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Judge {
    pub(crate) checks: Arc<[Arc<Compiled>]>,
    pub(crate) options: Options,
    pub(crate) repairs_json: bool,
}

impl Judge {
    /// Compiles `checks`.
    ///
    /// # Errors
    /// If a pattern, schema, path or bound is invalid, or the threshold is not from 0 to 1.
    pub fn new(checks: &[Check], options: Options) -> Result<Self, Error> {
        if let Some(threshold) = options.threshold.filter(|threshold| !(0.0..=1.0).contains(threshold)) {
            return Err(Error::Threshold(threshold.to_string()));
        }
        for path in options.ungrounded_fields.iter() {
            Path::new(path).map_err(Error::UngroundedField)?;
        }
        Self { options, ..Self::default() }.with_checks(checks)
    }

    /// This judge with `more` checks. Only those are compiled.
    ///
    /// # Errors
    /// As [`Judge::new`].
    pub fn with_checks(&self, more: &[Check]) -> Result<Self, Error> {
        if more.is_empty() {
            return Ok(self.clone());
        }
        limits::enforce("checks", self.checks.len() + more.len(), limits::CHECKS)?;
        let patterns = self.written().chain(more).map(|check| match &check.rule {
            Rule::JsonSchema { schema } => schema::patterns(schema).len(),
            rule => usize::from(matches!(rule, Rule::Regex { .. })),
        });
        let pattern_bytes = limits::pattern_share(patterns.sum());
        let more = more.iter().map(|check| Compiled::new(check, pattern_bytes).map(Arc::new));
        let checks = self.checks.iter().cloned().map(Ok).chain(more).collect::<Result<_, _>>()?;
        Ok(Self { checks, ..self.clone() })
    }

    /// This judge, with [`Options::functions`] on.
    #[must_use]
    pub fn with_functions(self) -> Self {
        Self { options: Options { functions: true, ..self.options }, ..self }
    }

    /// This judge, for a caller that uses [`Judged::output`](crate::Judged::output) and not the draft. JSON that has
    /// only one reading then passes a `json` or `json_schema` check, and the output is its strict form.
    #[must_use]
    pub fn with_json_repair(self) -> Self {
        Self { repairs_json: true, ..self }
    }

    /// This judge with no checks, which only grounds.
    #[must_use]
    pub fn without_checks(self) -> Self {
        Self { checks: Arc::default(), options: Options { functions: false, ..self.options }, ..self }
    }

    /// This judge, with another [`Options::grounding`].
    #[must_use]
    pub fn with_grounding(self, grounding: Grounding) -> Self {
        Self { options: Options { grounding, ..self.options }, ..self }
    }

    /// This judge with [`Check::map_values`] applied to each check, and the checks that this changed.
    ///
    /// # Errors
    /// If a changed check is invalid.
    pub fn map_values(&self, fill: impl Fn(&str) -> String) -> Result<(Self, Vec<Check>), Error> {
        let mut changed = Vec::new();
        let filled = |old: &Arc<Compiled>| {
            // A cell of spaces is an empty cell.
            let check = old.check.map_values(|value| match fill(value) {
                filled if filled != value && filled.trim().is_empty() => String::new(),
                filled => filled,
            });
            if check == old.check {
                return Ok(old.clone());
            }
            let mut compiled = Compiled::new(&check, limits::COMPILED_PATTERN_BYTES)?;
            // A cell may hold the expected answer.
            compiled.requirement = None;
            changed.push(check);
            Ok(Arc::new(compiled))
        };
        let checks = self.checks.iter().map(filled).collect::<Result<_, Error>>()?;
        Ok((Self { checks, ..self.clone() }, changed))
    }

    /// Whether there is any check, the caller's functions included.
    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty() || self.options.functions
    }

    /// Whether any check runs a command.
    pub fn has_command(&self) -> bool {
        self.written().any(Check::is_command)
    }

    /// Whether any check has `on_fail = "fail"`.
    pub fn can_fail(&self) -> bool {
        self.written().any(|check| check.on_fail == OnFail::Fail)
    }

    /// Whether `no_secrets` is among the checks.
    pub fn guards_secrets(&self) -> bool {
        self.written().any(|check| matches!(check.rule, Rule::NoSecrets))
    }

    /// Whether a draft may hold what nobody must see, so that no part of it may be shown before its verdict.
    pub fn must_hold(&self) -> bool {
        self.can_fail() || self.guards_secrets()
    }

    /// How long judging `case` can take at worst, a model's part aside.
    pub fn workload(&self, case: &Case) -> Workload {
        let read = if case.evidence.is_empty() { 0 } else { case.evidence.len() + case.prompt_bytes() };
        let steps = |cost: fn(&Arc<Compiled>) -> u64| {
            self.checks.iter().map(cost).fold(0, u64::saturating_add).saturating_mul(case.output.len() as u64)
        };
        match steps(|check| check.pattern_width) {
            steps if steps > 32 << 20 => Workload::SlowPatterns,
            _ if case.output.len() + read > 32 << 10 || steps(|check| check.cost) > 1 << 20 => Workload::Heavy,
            _ => Workload::Light,
        }
    }

    /// The schema of the first `json_schema` check that is not hidden.
    pub fn schema(&self) -> Option<&Value> {
        self.schemas().next()
    }

    /// The schema of each `json_schema` check that is not hidden.
    pub fn schemas(&self) -> impl Iterator<Item = &Value> {
        self.written().filter_map(|check| match &check.rule {
            Rule::JsonSchema { schema } if !check.hidden => Some(schema),
            _ => None,
        })
    }

    /// What a model may be told of the other checks before it drafts, as an instruction for each. Left out are those that
    /// are hidden, can `fail`, run a command or hold an expected value.
    pub fn requirements(&self) -> impl Iterator<Item = &str> {
        let has_schema = self.schema().is_some();
        let checks = self.checks.iter().filter(move |compiled| !(has_schema && compiled.check.rule == Rule::Json));
        checks.filter_map(|compiled| compiled.requirement.as_deref())
    }

    fn written(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().map(|compiled| &compiled.check)
    }
}
