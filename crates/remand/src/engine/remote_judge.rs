//! Refers a draft to the remote judge, once it has passed every check here.
//!
//! Checks are never sent: some can run only on this machine, and a judge that does not know the
//! field would pass what they reject.

use remand_core::dialect::Instructions;
use remand_core::{Decision, Finding, Verdict};
use remand_judge::{Evidence, Judged};
use serde::Deserialize;
use serde_json::json;

use super::caller::Caller;
use super::judging::Undecided;

/// Only the decision is demanded of a judge that is not ours.
#[derive(Deserialize)]
struct RemoteVerdict {
    verdict: Decision,
    score: Option<f64>,
    engine: Option<String>,
    reasons: Option<Vec<String>>,
    findings: Option<Vec<Finding>>,
    checked: Option<Vec<String>>,
}

impl Caller<'_> {
    /// `local` is the pass that the checks gave to `draft`.
    pub(super) async fn refer(&mut self, draft: &str, evidence: &Evidence, local: Judged) -> Result<Judged, Undecided> {
        let job = self.job;
        // Names and numbers in the system prompt count as given, and the API has no field for one.
        let task = [job.plan.instructions.system.as_deref().unwrap_or_default(), &job.task].join("\n\n");
        let mut request = json!({"task": task.trim(), "agent_output": local.output});
        for (field, texts) in [("evidence", evidence.texts()), ("criteria", &job.plan.criteria)] {
            if !texts.is_empty() {
                request[field] = texts.into();
            }
        }
        // The parser's own message may quote the reply, and so a key that it echoes.
        let read = |reply: &str| {
            serde_json::from_str::<RemoteVerdict>(reply).or(Err("the reply is not a verdict; check `judge_url`"))
        };
        let ruling = self.ask(job.plan.judges(), &Instructions::default(), &request.to_string(), read).await?;
        let mut verdict = ruling.after(local.verdict);
        if local.output != draft {
            // Its offsets are into the extracted JSON, and a finding's are into the draft.
            verdict.findings.iter_mut().for_each(|found| (found.start, found.end) = (None, None));
        }
        Ok(Judged { verdict, ..local })
    }
}

impl RemoteVerdict {
    fn after(self, local: Verdict) -> Verdict {
        let is_pass = self.verdict == Decision::Pass;
        let mut reasons = self.reasons.unwrap_or_default();
        if reasons.is_empty() && !is_pass {
            reasons.push("The judge did not accept the answer, and gave no reason.".into());
        }
        let mut findings = self.findings.unwrap_or_default();
        findings.resize(reasons.len(), Finding::new("remote", "failed"));

        let mut checked = local.checked;
        for name in self.checked.into_iter().flatten().chain(["remote".into()]) {
            if !checked.contains(&name) {
                checked.push(name);
            }
        }
        let score = self.score.unwrap_or(f64::from(is_pass)).clamp(0.0, 1.0);
        let mut verdict = Verdict::new(self.verdict, score, self.engine.as_deref().unwrap_or("remote"));
        (verdict.reasons, verdict.findings, verdict.checked) = (reasons, findings, checked);
        verdict
    }
}
