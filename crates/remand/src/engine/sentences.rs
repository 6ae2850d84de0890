//! Judges a reply sentence by sentence as it streams, so that each can be sent on as soon as it has passed.

use std::sync::Mutex;

use remand_core::{Transcript, Verdict, join};
use remand_judge::{Case, Grounding, Progress, whole_sentences};
use tokio::sync::Notify;

use super::sources::Sources;
use super::{Job, Output};
use crate::support::lock;

/// With no sentence's end in this much text, the rest of the reply is held whole.
const LONGEST_SENTENCE_BYTES: usize = 64 << 10;

pub(super) struct Sentences<'a> {
    job: &'a Job<'a>,
    /// What has come since it was last read.
    arrived: Mutex<String>,
    has_news: Notify,
}

impl<'a> Sentences<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        Self { job, arrived: Mutex::default(), has_news: Notify::new() }
    }

    pub(super) fn push(&self, text: &str) {
        lock(&self.arrived).push_str(text);
        self.has_news.notify_one();
    }

    /// Releases each sentence that passes after the text that was `sent`. It ends only at one that does not, with
    /// the answer up to there and the verdict. What cannot be judged here waits for the verdict on the whole.
    pub(super) async fn first_rejected(&self, model: &str, sent: &str) -> (String, Verdict) {
        let (plan, mut text, mut passed) = (self.job.plan, sent.to_owned(), sent.len());
        let sources = Sources::new(self.job, &[], 0).ok();
        while let Some(sources) = sources.as_ref().filter(|_| text.len() - passed <= LONGEST_SENTENCE_BYTES) {
            self.has_news.notified().await;
            text += &std::mem::take(&mut *lock(&self.arrived));
            // Reasoning in tags and data are read as a whole.
            if passed == 0 && (text.trim_start().starts_with('<') || !join::is_prose(&text)) {
                break;
            }
            let end = passed + whole_sentences(&text[passed..]);
            if text[passed..end].trim().is_empty() {
                continue;
            }
            let verdict = match plan.judge.prefix_verdict(&text[..end], passed, plan.agent.keys()) {
                None if !sources.evidence.is_empty() => match self.ground(sources, &text[passed..end]).await {
                    Some(verdict) => Some(verdict).filter(|verdict| !verdict.passed()),
                    None => break,
                },
                verdict => verdict,
            };
            if let Some(mut verdict) = verdict {
                verdict.findings.iter_mut().for_each(|finding| (finding.start, finding.end) = (None, None));
                text.truncate(end);
                return (text, verdict);
            }
            self.job.frontend.output(Output::Passed { model, text: &text[passed..end] });
            passed = end;
        }
        std::future::pending().await
    }

    /// The local judge's verdict, if it has one.
    async fn ground(&self, sources: &Sources, sentence: &str) -> Option<Verdict> {
        let (job, shared) = (self.job, self.job.plan.agent.shared());
        let settings = &job.plan.agent.settings;
        let grounding = settings.grounding.filter(|it| *it == Grounding::Lexical).unwrap_or(Grounding::Model);
        let judge = job.plan.judge.clone().without_checks().with_grounding(grounding);
        let Transcript { system, turns: conversation } = sources.transcript.clone();
        let (task, output, evidence) = (job.task.clone(), sentence.to_owned(), sources.evidence.clone());
        let case = Case { task, system, conversation, output, evidence, ..Case::default() };
        let mut progress =
            shared.queues().checks.run(move |is_wanted| judge.begin_while(case, is_wanted)).await.ok()?.ok()?;
        if let Progress::Scores(need) = progress {
            let (name, slot) = (settings.grounding_model.as_deref(), shared.queues().grounding.enter().await);
            progress = shared.local_models().score(name, need, &job.plan.observers, slot).await.ok()?;
        }
        if let Progress::Done(judged) = progress { Some(judged.verdict) } else { None }
    }
}
