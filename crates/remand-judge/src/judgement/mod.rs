//! One draft's way through the tiers: basics, checks, grounding, criteria.
//!
//! A tier reports all of its faults together, and no later tier runs after one that objects.

mod needs;

use std::ops::Range;

pub use needs::{
    CommandResult, Judged, NeedsCommand, NeedsFunctions, NeedsOpinion, NeedsReview, NeedsScores, Objection, Progress,
};
use remand_core::repair::{self, Repaired};
use remand_core::{Decision, Speaker, reasoning};

use crate::check::{Draft, secrets};
use crate::fault::{self, Fault, excerpt};
use crate::grounding::{self, Assessment, THRESHOLD};
use crate::opinion::{self, CriterionVerdict};
use crate::{Case, Error, Grounding, Judge, basics, limits, review};

/// How much evidence goes with the question about one criterion.
const CRITERION_EVIDENCE_BYTES: usize = 16_000;

impl Judge {
    /// Judges `case` as far as is possible without a command or a model.
    ///
    /// # Errors
    /// If the case is past one of the [limits](crate::limits).
    pub fn begin(&self, case: Case) -> Result<Progress, Error> {
        self.begin_while(case, &|| true)
    }

    /// As [`Judge::begin`], but it asks between checks whether the verdict `is_wanted`.
    ///
    /// # Errors
    /// As [`Judge::begin`], and [`Error::Cancelled`].
    pub fn begin_while(&self, mut case: Case, is_wanted: &dyn Fn() -> bool) -> Result<Progress, Error> {
        case.criteria.retain(|criterion| !criterion.trim().is_empty());
        limits::enforce("criteria", case.criteria.len(), limits::CRITERIA)?;
        if self.has_checks() || !case.evidence.is_empty() || !case.criteria.is_empty() {
            limits::enforce("bytes in the answer", case.output.len(), limits::OUTPUT_BYTES)?;
        }
        if !case.evidence.is_empty() {
            limits::enforce("bytes in the task", case.prompt_bytes(), limits::EVIDENCE_BYTES)?;
        }
        let width = self.checks.iter().map(|check| check.pattern_width).fold(0, u64::saturating_add);
        if width.saturating_mul(case.output.len() as u64) > limits::PATTERN_STEPS {
            return Err(Error::SlowPatterns(case.output.len()));
        }
        Judgement::begin(self.clone(), case, is_wanted)
    }
}

#[derive(Debug)]
pub(crate) struct Judgement {
    judge: Judge,
    case: Case,
    /// Where the extracted JSON is, if that is what the run returns.
    json: Option<Range<usize>>,
    assessment: Assessment,
    faults: Vec<Fault>,
    checked: Vec<String>,
    /// Set once grounding or a criterion has given one.
    score: Option<f64>,
    asked_model: bool,
    holds_secret: bool,
    /// The code points of reasoning that were cut from the start of the draft.
    reasoning_length: usize,
    /// The note on the repair of its JSON. Places in that are no longer places in the draft.
    repair: Option<String>,
}

/// What the checks found.
struct Checked {
    /// Where the returned JSON is.
    json: Option<Range<usize>>,
    repaired: Option<Repaired>,
    faults: Vec<Fault>,
}

impl Judgement {
    pub(crate) fn begin(judge: Judge, case: Case, is_wanted: &dyn Fn() -> bool) -> Result<Progress, Error> {
        let mut judgement = Self {
            judge,
            case,
            json: None,
            assessment: Assessment::default(),
            faults: Vec::new(),
            checked: vec!["basics".into()],
            score: None,
            asked_model: false,
            holds_secret: false,
            reasoning_length: 0,
            repair: None,
        };
        let Case { output, keys, .. } = &judgement.case;
        let secrets = if judgement.judge.guards_secrets() { secrets::find(output, keys) } else { Vec::new() };
        if !secrets.is_empty() {
            // Other checks quote the draft, so they see it masked, and nothing outside sees it at all.
            let masked = secrets::mask(&judgement.case.output, &secrets);
            judgement.faults = judgement.run_checks(&masked, &secrets, is_wanted)?.faults;
            judgement.holds_secret = true;
            judgement.note_checks();
            return Ok(judgement.finish());
        }
        judgement.cut_reasoning();
        let Case { task, output, evidence, criteria, .. } = &judgement.case;
        let weighed = !evidence.is_empty() || !criteria.is_empty();
        let empty = basics::empty(output, weighed).filter(|_| !judgement.judge.has_command());
        judgement.faults.extend(empty.or_else(|| basics::looping(output, task)));
        // An `on_fail = "fail"` check must see even a looping draft, since that one would be retried.
        let settled = !judgement.faults.is_empty() && (output.trim().is_empty() || !judgement.judge.can_fail());
        if settled || !weighed && !judgement.judge.has_checks() {
            return Ok(judgement.finish());
        }
        let Checked { json, repaired, faults } = judgement.run_checks(output, &[], is_wanted)?;
        judgement.json = json;
        if let (Some(span), Some(Repaired { json, repairs })) = (&mut judgement.json, repaired) {
            judgement.case.output.replace_range(span.clone(), &json);
            span.end = span.start + json.len();
            judgement.repair = Some(repair::note("the answer's JSON", &repairs));
        }
        judgement.faults.extend(faults);
        judgement.note_checks();
        if judgement.faults.is_empty() && judgement.judge.options.grounding != Grounding::Llm {
            judgement.assessment =
                Assessment::new(&judgement.case, judgement.json.clone(), &judgement.judge.options.ungrounded_fields)?;
        }
        Ok(Box::new(judgement).commands_from(0))
    }

    /// Leaves only the answer to be judged. A caller that gets only a verdict keeps the whole text, so nothing is
    /// passed over that is not plainly marked as reasoning.
    fn cut_reasoning(&mut self) {
        let output = &mut self.case.output;
        let end = output.len() - reasoning::after_blocks(output).len();
        if end > 0 {
            self.faults = self.judge.reasoning_faults(&output[..end]);
            self.reasoning_length = output.drain(..end).count();
        }
        if reasoning::stray_tag(output).is_some() {
            let reason = "The answer has reasoning in it, before a closing think tag. Give only the answer.";
            self.faults.push(Fault::new("reasoning", "reasoning", reason));
        }
    }

    fn output(&self) -> &str {
        self.json.clone().map_or(&self.case.output, |json| &self.case.output[json])
    }

    fn run_checks(
        &self,
        text: &str,
        secrets: &[secrets::Found],
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Checked, Error> {
        let checks = &self.judge.checks;
        let returns_json = checks.iter().any(|check| check.returns_json());
        let draft = Draft::new(text, secrets, returns_json).with_repair(self.judge.repairs_json);
        let mut faults = Vec::new();
        for check in checks.iter() {
            if !is_wanted() {
                return Err(Error::Cancelled);
            }
            faults.extend(check.faults(&draft));
        }
        Ok(Checked { json: draft.returned_span(), repaired: draft.repaired().cloned(), faults })
    }

    fn note_checks(&mut self) {
        for check in self.judge.checks.clone().iter().filter(|check| check.command().is_none()) {
            self.note(check.check.rule.name());
        }
    }

    fn note(&mut self, name: &str) {
        if !self.checked.iter().any(|noted| noted == name) {
            self.checked.push(name.into());
        }
    }

    fn decision(&self) -> Decision {
        self.faults.iter().map(|fault| fault.decision).max().unwrap_or(Decision::Pass)
    }

    fn commands_from(mut self: Box<Self>, first: usize) -> Progress {
        // Commands and functions are promised JSON, and a draft that has failed is not worth their time.
        let lacks_json = self.json.is_none() && self.judge.checks.iter().any(|check| check.returns_json());
        if lacks_json || self.decision() == Decision::Fail {
            return self.finish();
        }
        let next =
            self.judge.checks.iter().enumerate().skip(first).find_map(|(at, check)| Some((at, check.command()?)));
        if let Some((check, (run, timeout))) = next {
            let run = run.to_owned();
            self.note("command");
            return Progress::Command(NeedsCommand { judgement: self, check, run, timeout });
        }
        if self.judge.options.functions {
            self.note("functions");
            return Progress::Functions(NeedsFunctions(self));
        }
        self.ground()
    }

    fn ground(mut self: Box<Self>) -> Progress {
        if !self.faults.is_empty() || self.case.evidence.is_empty() {
            return self.criteria_from(0);
        }
        self.note("grounding");
        if self.judge.options.grounding == Grounding::Llm {
            return self.review();
        }
        if self.judge.options.grounding != Grounding::Lexical && !self.assessment.windows().is_empty() {
            return Progress::Scores(NeedsScores(self));
        }
        self.weigh_claims()
    }

    /// No local rule runs beside the model's review, so none can keep a draft from it or overrule it.
    fn review(self: Box<Self>) -> Progress {
        // The user's own words prove nothing, though `ground_on_prompt` puts them among the evidence.
        let is_the_user_s =
            || self.case.turns().any(|(speaker, text)| speaker == Speaker::User && text.contains(self.output().trim()));
        if self.case.criteria.is_empty()
            && review::is_verbatim(self.output(), self.case.evidence.texts())
            && !is_the_user_s()
        {
            return self.finish();
        }
        let prompt = review::prompt(&self.case, self.output(), &self.judge.options.ungrounded_fields);
        Progress::Review(NeedsReview { judgement: self, prompt })
    }

    fn weigh_claims(mut self: Box<Self>) -> Progress {
        let (score, faults) = self.assessment.conclude(self.threshold());
        (self.score, self.faults) = (Some(score), faults);
        self.criteria_from(0)
    }

    fn threshold(&self) -> f64 {
        self.judge.options.threshold.unwrap_or(THRESHOLD)
    }

    fn criteria_from(self: Box<Self>, first: usize) -> Progress {
        let stopped = first == 0 && !self.faults.is_empty() || self.decision() == Decision::Fail;
        let Some(criterion) = self.case.criteria.get(first).filter(|_| !stopped) else {
            return self.finish();
        };
        let evidence = grounding::digest(&self.case.evidence, self.output(), CRITERION_EVIDENCE_BYTES);
        let prompt = opinion::about_criterion(&self.case.task, &evidence, self.output(), criterion);
        Progress::Opinion(NeedsOpinion { judgement: self, criterion: first, prompt })
    }

    fn record(&mut self, at: usize, CriterionVerdict { decision, reason }: CriterionVerdict) {
        self.asked_model = true;
        self.note("criteria");
        if decision != Decision::Pass {
            let criterion = excerpt(&self.case.criteria[at], 300);
            let reason = format!("The criterion \"{criterion}\" is not met: {reason}");
            let rule = if decision == Decision::Fail { "impossible" } else { "not_met" };
            self.faults.push(Fault { decision, ..Fault::new("criteria", rule, reason) });
            let met = (at + 1 - self.faults.len()) as f64 / self.case.criteria.len() as f64;
            self.score = Some(met * self.threshold());
        }
    }

    fn finish(self) -> Progress {
        let Self { judge, mut faults, case: Case { output, .. }, .. } = self;
        for fault in &mut faults {
            judge.redact(&mut fault.reason);
            fault.evidence.iter_mut().for_each(|evidence| judge.redact(evidence));
        }
        let mut verdict = fault::verdict(faults, &output);
        for place in verdict.findings.iter_mut().flat_map(|finding| [&mut finding.start, &mut finding.end]) {
            *place = place.filter(|_| self.repair.is_none()).map(|place| place + self.reasoning_length);
        }
        verdict.score = self.score.unwrap_or(verdict.score);
        (verdict.checked, verdict.holds_secret) = (self.checked, self.holds_secret);
        if self.asked_model {
            verdict.engine = "llm".into();
        }
        let output = match self.json {
            Some(json) if json.len() < output.len() => output[json].to_owned(),
            _ => output,
        };
        let notes = (self.reasoning_length > 0).then(|| reasoning::NOTE.to_owned()).into_iter().chain(self.repair);
        Progress::Done(Judged { verdict, output, notes: notes.collect() })
    }
}
