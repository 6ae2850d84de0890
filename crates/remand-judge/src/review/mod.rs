//! A language model's review of a whole draft: one request for its claims and its criteria.

mod prompt;
mod quote;

use std::ops::Range;
use std::sync::LazyLock;

pub(crate) use prompt::prompt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::Path;
use crate::fault::{Fault, excerpt};
use crate::opinion::{CriterionVerdict, Malformed, read_object};
use crate::{Case, limits};

pub(crate) const SYSTEM: &str = include_str!("system.txt");

const FORM: &str = r#"{"unsupported": [{"words": "<copied exactly from the answer>", "fault": "…", "fix": "…"}], "criteria": [{"number": 1, "reason": "…", "verdict": "<pass, retry or fail>"}]}"#;

pub(crate) static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let object = |fields: Value| {
        let names = Vec::from_iter(fields.as_object().into_iter().flat_map(|fields| fields.keys()));
        json!({"type": "object", "required": names, "properties": fields, "additionalProperties": false})
    };
    let list = |fields| json!({"type": "array", "items": object(fields)});
    let (text, verdict) = (json!({"type": "string"}), json!({"type": "string", "enum": ["pass", "retry", "fail"]}));
    object(json!({
        "unsupported": list(json!({"words": text, "fault": text, "fix": text})),
        "criteria": list(json!({"number": {"type": "integer"}, "reason": text, "verdict": verdict})),
    }))
});

/// A judge model's findings on a draft, checked against it.
#[derive(Clone, Debug)]
pub struct Review {
    pub(crate) faults: Vec<Fault>,
    /// One for each criterion, in order.
    pub(crate) criteria: Vec<CriterionVerdict>,
}

#[derive(Deserialize)]
struct Reply {
    unsupported: Vec<Passage>,
    #[serde(default)]
    criteria: Vec<Numbered>,
}

#[derive(Deserialize)]
struct Passage {
    words: String,
    fault: String,
    #[serde(default)]
    fix: String,
}

#[derive(Deserialize)]
struct Numbered {
    number: usize,
    #[serde(flatten)]
    ruling: CriterionVerdict,
}

impl Review {
    /// Reads a reply about the part of the draft at `answer`.
    pub(crate) fn read(reply: &str, case: &Case, answer: Range<usize>, opinions: &[String]) -> Result<Self, Malformed> {
        let read = || {
            let Reply { unsupported, criteria } = read_object(reply)?;
            let (text, mut faults, mut misquoted) = (&case.output[answer.clone()], Vec::new(), None);
            let (quotable, opinions) = (quote::Text::new(text), values_at(opinions, text));
            for passage in unsupported.into_iter().take(limits::REASONS) {
                let Some(span) = quotable.find(&passage.words) else {
                    misquoted.get_or_insert(passage.words);
                    continue;
                };
                // The same words may stand in an opinion and in a fact.
                let in_opinions = opinions.iter().map(|opinion| opinion.matches(&passage.words).count()).sum();
                if quotable.matches(&passage.words).nth(in_opinions).is_some() {
                    faults.push(
                        passage.fault(&text[span.clone()])?.at(answer.start + span.start..answer.start + span.end),
                    );
                }
            }
            // Asked again, the model might not repeat an objection that holds.
            if let Some(words) = misquoted.filter(|_| faults.is_empty()) {
                return Err(format!("the answer does not have the words \"{}\"", excerpt(&words, 200)));
            }
            let ruling = |number| {
                let numbered = criteria.iter().filter(|it| it.number == number).max_by_key(|it| it.ruling.decision);
                numbered.ok_or(format!("criterion {number} has no verdict"))?.ruling.clone().checked()
            };
            Ok(Self { faults, criteria: (1..=case.criteria.len()).map(ruling).collect::<Result<_, _>>()? })
        };
        read().map_err(|problem| Malformed { problem, form: FORM })
    }
}

impl Passage {
    fn fault(&self, words: &str) -> Result<Fault, String> {
        let sentence = |text: &str| format!("{}.", excerpt(text.trim().trim_end_matches('.'), 500));
        if self.fault.trim().is_empty() {
            return Err("a `fault` is empty".into());
        }
        let fix = sentence(if self.fix.trim().is_empty() { "Correct it or remove it" } else { &self.fix });
        let reason = format!("\"{}\" is not supported: {} {fix}", excerpt(words, 400), sentence(&self.fault));
        Ok(Fault::new("grounding", "judge_model", reason))
    }
}

/// Each field of a JSON answer at one of `paths`, as it would be quoted.
fn values_at(paths: &[String], answer: &str) -> Vec<quote::Text> {
    let Some(root) = paths.first().and_then(|_| serde_json::from_str::<Value>(answer).ok()) else { return Vec::new() };
    let places = paths.iter().flat_map(|path| Path::new(path)).flat_map(|path| path.places(&root));
    let field = |(place, value): (String, Option<&Value>)| Some(format!("{}: {}", place.rsplit('.').next()?, value?));
    places.filter_map(field).map(|field| quote::Text::new(&field)).collect()
}

/// Whether the answer is all of the evidence, word for word, which needs no review. A part of it does, since the rest
/// may hold its exception or deny it.
pub(crate) fn is_verbatim(answer: &str, evidence: &[String]) -> bool {
    matches!(evidence, [only] if only.trim() == answer.trim())
}
