//! The points at which the judge waits for its caller.

use std::time::Duration;

use remand_core::{Decision, Verdict};
use serde_json::Value;

use super::Judgement;
use crate::fault::{Fault, excerpt};
use crate::opinion::{self, CriterionVerdict, Malformed};
use crate::review::{self, Review};
use crate::{Error, Scorer, Window};

/// How far the judge has come: a verdict, or the one thing that it needs next.
#[derive(Debug)]
#[must_use]
pub enum Progress {
    /// The verdict is in.
    Done(Judged),
    /// Run a `command` check.
    Command(NeedsCommand),
    /// Run the caller's function checks.
    Functions(NeedsFunctions),
    /// Have a [`Scorer`] read the draft's claims.
    Scores(NeedsScores),
    /// Have a judge model review the whole draft.
    Review(NeedsReview),
    /// Put one criterion to a judge model.
    Opinion(NeedsOpinion),
}

/// A judged draft.
#[derive(Clone, Debug, PartialEq)]
pub struct Judged {
    /// Its `request_id` is left empty for the caller to fill.
    pub verdict: Verdict,
    /// What the run returns: the extracted JSON under a `json` or `json_schema` check, else the draft without its reasoning.
    pub output: String,
    /// What was changed to read it, as notes for the outcome.
    pub notes: Vec<String>,
}

/// The judge waits for a command's result.
#[derive(Debug)]
pub struct NeedsCommand {
    pub(super) judgement: Box<Judgement>,
    pub(super) check: usize,
    pub(super) run: String,
    pub(super) timeout: Duration,
}

/// How a command ended. One that could not start is no result: drop the judgement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandResult {
    /// It exited with 0.
    Passed,
    /// It did not.
    Failed {
        /// None if a signal ended it.
        code: Option<i32>,
        /// The head and tail of what it printed.
        output: String,
    },
    /// It was stopped at its timeout.
    TimedOut,
}

impl NeedsCommand {
    /// The shell command line.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// How long it may take.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Its stdin: the extracted JSON if there is one, else the draft.
    pub fn draft(&self) -> &str {
        self.judgement.output()
    }

    /// Goes on with the command's result.
    pub fn resume(mut self, result: CommandResult) -> Progress {
        let run = excerpt(&self.run, 200);
        let fault = match result {
            CommandResult::Passed => None,
            CommandResult::TimedOut => {
                let seconds = self.timeout.as_secs_f64();
                Some(("timeout", format!("`{run}` did not finish within {seconds} s. Fix what makes it hang.")))
            }
            CommandResult::Failed { code, output } => {
                let end = code.map_or("was ended by a signal".into(), |code| format!("exited with {code}"));
                Some(match output.trim() {
                    "" => ("failed", format!("`{run}` {end} and printed nothing. Make it pass.")),
                    output => ("failed", format!("`{run}` {end}. Fix what it reports:\n{output}")),
                })
            }
        };
        let faults = fault.map(|(rule, reason)| Fault::new("command", rule, reason)).into_iter().collect();
        let faults = self.judgement.judge.checks[self.check].as_configured(faults);
        self.judgement.faults.extend(faults);
        self.judgement.commands_from(self.check + 1)
    }
}

/// The judge waits for the caller's function checks.
#[derive(Debug)]
pub struct NeedsFunctions(pub(super) Box<Judgement>);

/// What one function check holds against a draft.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// The function's name.
    pub check: String,
    /// Retry or fail. A pass is no objection.
    pub decision: Decision,
    /// The place, the fault and the fix.
    pub reason: String,
}

impl NeedsFunctions {
    /// The extracted JSON if there is one, else the draft.
    pub fn draft(&self) -> &str {
        self.0.output()
    }

    /// Goes on with what the functions found.
    pub fn resume(mut self, objections: Vec<Objection>) -> Progress {
        let objections = objections.into_iter().filter(|objection| objection.decision != Decision::Pass);
        self.0.faults.extend(
            objections.map(|Objection { check, decision, reason }| Fault {
                decision,
                ..Fault::new(check, "function", reason)
            }),
        );
        self.0.ground()
    }
}

/// The judge waits for a [`Scorer`].
#[derive(Debug)]
pub struct NeedsScores(pub(super) Box<Judgement>);

impl NeedsScores {
    /// The claims, each with what it is to be read against.
    pub fn windows(&self) -> &[Window] {
        self.0.assessment.windows()
    }

    /// Whether both the draft and the evidence are in English.
    pub fn is_english(&self) -> bool {
        self.0.assessment.is_english()
    }

    /// Goes on with the scores that `scorer` gives. It blocks for as long as the scorer does.
    ///
    /// # Errors
    /// If the scorer fails, or cannot read the language. Neither is a verdict.
    pub fn score_with(self, scorer: &dyn Scorer) -> Result<Progress, Error> {
        self.score_while(scorer, &|| true)
    }

    /// As [`NeedsScores::score_with`], but it asks between windows whether the verdict `is_wanted`.
    ///
    /// # Errors
    /// As [`NeedsScores::score_with`], and [`Error::Cancelled`].
    pub fn score_while(self, scorer: &dyn Scorer, is_wanted: &dyn Fn() -> bool) -> Result<Progress, Error> {
        if !self.is_english() && !scorer.is_multilingual() {
            return Err(Error::NotEnglish);
        }
        let mut scores = Vec::new();
        for window in self.windows() {
            if !is_wanted() {
                return Err(Error::Cancelled);
            }
            let given = scorer.score(window).map_err(|cause| Error::Scorer(cause.to_string()))?;
            if given.len() != window.claims.len() {
                return Err(Error::Scorer(format!(
                    "it gave {} scores for {} claims",
                    given.len(),
                    window.claims.len()
                )));
            }
            scores.extend(given);
        }
        Ok(self.resume(&scores))
    }

    /// Goes on with the probability that each claim of the windows is unsupported, in order.
    /// A claim left without one counts as unsupported.
    pub fn resume(mut self, scores: &[f32]) -> Progress {
        self.0.assessment.record(scores);
        self.0.weigh_claims()
    }
}

/// The judge waits for a judge model's ruling on one criterion.
#[derive(Debug)]
pub struct NeedsOpinion {
    pub(super) judgement: Box<Judgement>,
    pub(super) criterion: usize,
    pub(super) prompt: String,
}

impl NeedsOpinion {
    /// The system prompt.
    pub fn system(&self) -> &str {
        opinion::SYSTEM
    }

    /// The user message.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// Reads the model's reply.
    ///
    /// # Errors
    /// If it is anything but the JSON object that was asked for. Send the error back and ask again.
    pub fn parse(&self, reply: &str) -> Result<CriterionVerdict, Malformed> {
        opinion::parse(reply)
    }

    /// Goes on with the model's ruling.
    pub fn resume(mut self, ruling: CriterionVerdict) -> Progress {
        self.judgement.record(self.criterion, ruling);
        self.judgement.criteria_from(self.criterion + 1)
    }
}

/// The judge waits for a judge model's review of the draft's claims and criteria.
#[derive(Debug)]
pub struct NeedsReview {
    pub(super) judgement: Box<Judgement>,
    pub(super) prompt: String,
}

impl NeedsReview {
    /// The system prompt.
    pub fn system(&self) -> &str {
        review::SYSTEM
    }

    /// The user message.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// The JSON Schema of the reply.
    pub fn schema(&self) -> &Value {
        &review::SCHEMA
    }

    /// Reads the model's reply.
    ///
    /// # Errors
    /// If it is not the JSON object that was asked for, quotes words that the draft lacks, or skips a criterion.
    /// Send the error back and ask again.
    pub fn parse(&self, reply: &str) -> Result<Review, Malformed> {
        let Judgement { case, judge, json, .. } = &*self.judgement;
        Review::read(reply, case, json.clone().unwrap_or(0..case.output.len()), &judge.options.ungrounded_fields)
    }

    /// Goes on with the model's review.
    pub fn resume(mut self, Review { faults, criteria }: Review) -> Progress {
        let is_grounded = faults.is_empty();
        criteria.into_iter().enumerate().for_each(|(at, ruling)| self.judgement.record(at, ruling));
        self.judgement.faults.splice(..0, faults);
        (self.judgement.score, self.judgement.asked_model) =
            (if is_grounded { self.judgement.score } else { Some(0.0) }, true);
        self.judgement.finish()
    }
}
