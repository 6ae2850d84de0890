//! Shows a person what a batch would do, is doing, and has done.

use std::fmt::Write;
use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use console::style;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use remand::batch::{Preview, Progress, Summary};
use serde_json::json;

use crate::output::{self, inert};

/// Without a terminal, a line of progress is written this often.
const LOG_SECONDS: u64 = 30;
const SHOWN_FAILURES: usize = 20;
const SHOWN_REASON_CHARS: usize = 300;

#[derive(Clone)]
pub(super) struct Display {
    bar: ProgressBar,
    logged: Arc<AtomicU64>,
}

impl Display {
    /// The lines of `debug` would tear a bar.
    pub(super) fn new(is_logged: bool) -> Self {
        let has_bar = stderr().is_terminal() && !is_logged;
        let bar = if has_bar { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{wide_bar:.green/dim} {human_pos}/{human_len}\n{wide_msg}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸─"));
        Self { bar, logged: Arc::default() }
    }

    pub(super) fn show(&self, progress: &Progress) {
        let done = progress.total - progress.pending;
        if !self.bar.is_hidden() {
            self.bar.update(|bar| {
                bar.set_len(progress.total as u64);
                bar.set_pos(done as u64);
            });
            return self.bar.set_message(describe(progress));
        }
        let period = progress.seconds as u64 / LOG_SECONDS;
        if self.logged.swap(period, Relaxed) != period {
            output::tell(format_args!("{done}/{}: {}", progress.total, describe(progress)));
        }
    }

    pub(super) fn note(&self, note: &str) {
        self.bar.suspend(|| output::warning(note));
    }

    pub(super) fn tell(&self, line: &str) {
        self.bar.suspend(|| output::tell(line));
    }

    pub(super) fn end(&self) {
        self.bar.finish_and_clear();
    }
}

fn describe(progress: &Progress) -> String {
    let counts = [(progress.rejected, "rejected"), (progress.failed, "failed"), (progress.waiting, "waiting")];
    let mut parts = vec![format!("{} accepted", progress.accepted)];
    parts.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")));
    let limited = if progress.pace.is_some() { " (rate limit)" } else { "" };
    parts.push(format!("{:.1}/s{limited}", progress.rate));
    let left = progress.seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    if progress.is_in_outage {
        parts.push("waiting for the provider to come back".into());
    } else {
        parts.extend(left.map(|left| format!("{:#} left", HumanDuration(left))));
    }
    parts.extend(spending(progress));
    parts.join(", ")
}

fn spending(progress: &Progress) -> impl Iterator<Item = String> {
    let tokens = (progress.tokens > 0).then(|| counted(progress.tokens, "token"));
    tokens.into_iter().chain((progress.cost > 0.0).then(|| format!("cost {:.4}", progress.cost)))
}

fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(super) fn preview(preview: &Preview, as_json: bool) -> anyhow::Result<()> {
    for (row, item) in (1..).zip(&preview.items) {
        match item {
            Ok(item) if as_json => output::print_json(
                &json!({"row": row, "task": item.task, "evidence": item.evidence, "values": item.values}),
            )?,
            Err(problem) if as_json => output::print_json(&json!({"row": row, "error": problem}))?,
            Ok(item) => {
                let mut text = format!("--- row {row}\n{}\n", item.task);
                item.evidence.iter().try_for_each(|evidence| writeln!(text, "[evidence] {evidence}"))?;
                item.values.iter().try_for_each(|(name, value)| writeln!(text, "[{name} in checks] {value}"))?;
                output::print_text(&text)?;
            }
            Err(problem) => output::print_text(&format!("--- row {row} cannot be run: {problem}"))?,
        }
    }
    let (rows, tokens) = (counted(preview.rows as u64, "row"), counted(preview.tokens, "token"));
    output::tell(format_args!("{rows}, with about {tokens} of prompts. Nothing was sent."));
    Ok(())
}

pub(super) fn conclude(summary: &Summary, out: &Path, as_json: bool) -> anyhow::Result<()> {
    let counts = &summary.counts;
    for failure in summary.failures.iter().take(SHOWN_FAILURES) {
        let reasons = inert(&failure.reasons.join(" ")).replace('\n', " ");
        let label = style(format!("row {} {}:", failure.row, failure.status)).for_stderr().yellow();
        output::tell(format_args!("{label} {reasons:.SHOWN_REASON_CHARS$}"));
    }
    if let Some(more @ 1..) = (counts.rejected + counts.failed).checked_sub(SHOWN_FAILURES) {
        output::tell(format_args!("and {more} more, with their reasons in the output"));
    }
    if let Some(pause) = &summary.pause {
        output::error("paused", &pause.message);
    }

    let mut facts = vec![format!("{} in {:.1} s", counted(counts.calls, "call"), counts.seconds)];
    facts.extend(spending(counts));
    output::tell(style(summary).for_stderr().bold());
    output::tell(format_args!("{}. Wrote {}.", facts.join(", "), out.display()));
    if counts.pending > 0 {
        output::tell("Run the same command to go on with the pending rows.");
    } else if !summary.is_complete() {
        output::tell("With --retry-failed, the same command runs the others again.");
    }
    if as_json {
        let mut json = serde_json::to_value(summary)?;
        json["completion_rate"] = summary.completion_rate().into();
        output::print_json(&json)?;
    }
    Ok(())
}
