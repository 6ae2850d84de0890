//! A report as text.

use console::style;
use remand::Status;
use remand::internal::ledger::show::{count, counted, duration, judging, money, percent, priced_only, time};
use remand::ledger::{Group, KeyRow, Report, Statuses, Summary};

use crate::output::inert;
use crate::table::table;

/// Groups shown in full. The others get a line each.
const DETAILED: usize = 8;
const REASONS: usize = 5;

pub(super) fn text(report: &Report) -> String {
    let [since, until] = [report.since, report.until].map(|end| time(end, "%F %R"));
    let total = &report.total;
    if total.runs + total.judgements == 0 {
        return format!("No runs from {since} to {until} UTC.\n");
    }
    let mut text = format!("From {since} to {until} UTC: {}\n", outcomes(total));
    let (detailed, others) = report.groups.split_at(report.groups.len().min(DETAILED));
    for group in detailed {
        text += &format!("\n{}\n{}", style(inert(&group.title())).bold(), details(&group.summary));
    }
    if !others.is_empty() {
        text += &format!("\n{}\n", style("Others (for more, give --agent or --model)").bold());
        text += &table(["Agent and model", ">Runs", ">Accepted", ">Judgements"], others.iter().map(brief));
    }
    if !report.keys.is_empty() {
        text += &format!("\n{}\n", style("Keys").bold());
        text += &table(["Key", ">Runs", ">Accepted", ">Judgements", ">Tokens", ">Cost"], report.keys.iter().map(key));
    }
    if !total.providers.is_empty() {
        text += &format!("\n{}\n{}", style("Providers").bold(), providers(total));
    }
    text
}

fn outcomes(summary: &Summary) -> String {
    let kinds = [("run", summary.statuses), ("judgement", summary.judgement_statuses)];
    let kinds = kinds.into_iter().filter(|(_, statuses)| statuses.total() > 0);
    kinds.map(|(noun, statuses)| ends(noun, statuses)).collect::<Vec<_>>().join(" and ")
}

fn ends(noun: &str, statuses: Statuses) -> String {
    let ends = Status::ALL.iter().map(|status| (status, statuses.of(*status)));
    let ends = ends.filter(|(_, runs)| *runs > 0).map(|(status, runs)| format!("{} {status}", count(runs)));
    format!("{} ({})", counted(statuses.total(), noun), ends.collect::<Vec<_>>().join(", "))
}

fn accepted(summary: &Summary) -> String {
    if summary.runs > 0 { percent(summary.accepted.rate) } else { String::new() }
}

fn brief(group @ Group { summary, .. }: &Group) -> [String; 4] {
    [group.title(), count(summary.runs), accepted(summary), count(summary.judgements)]
}

fn key(KeyRow { key, summary, .. }: &KeyRow) -> [String; 6] {
    let (tokens, cost) = (count(summary.usage.total()), summary.cost.map(money).unwrap_or_default());
    [key.clone(), count(summary.runs), accepted(summary), count(summary.judgements), tokens, cost]
}

fn details(summary: &Summary) -> String {
    let mut text = format!("  {}\n", outcomes(summary));
    if !summary.drafts.is_empty() {
        let rows = summary.drafts.iter().map(|row| {
            [
                row.draft.to_string(),
                count(row.passed.of),
                count(row.passed.count),
                percent(row.passed.rate),
                format!("{} to {}", percent(row.passed.low), percent(row.passed.high)),
                percent(row.cumulative.rate),
                row.tokens_per_pass.map_or_else(String::new, |tokens| count(tokens.round() as u64)),
            ]
        });
        let headers = [">Draft", ">Judged", ">Passed", ">Rate", "95% interval", ">Accepted so far", ">Tokens a pass"];
        text += &format!("\n{}\n", table(headers, rows));
    }
    let mut line = |label: &str, parts: Vec<String>| {
        if !parts.is_empty() {
            text += &format!("  {} {}\n", style(format!("{label:<13}")).dim(), inert(&parts.join(", ")));
        }
    };
    if !summary.drafts.is_empty() {
        let advice = &summary.recommendation;
        let cap = advice.max_attempts.map(|cap| format!("max_attempts = {cap}. "));
        line("Recommended", vec![cap.unwrap_or_default() + &advice.reason]);
    }
    let tokens = summary.tokens_per_accepted.map(|tokens| counted(tokens.round() as u64, "token"));
    let cost = summary.cost_per_accepted.map(|cost| format!("cost {}", money(cost)));
    line("Per accepted", tokens.into_iter().chain(cost.filter(|_| summary.priced.is_none())).collect());
    line("With prices", Vec::from_iter(priced_only(summary)));
    line("Judging took", Vec::from_iter((summary.judging.requests > 0).then(|| judging(summary.judging))));

    let saved = summary.saved.by_cause().into_iter().filter(|(_, answers)| *answers > 0);
    line("Answers saved", saved.map(|(cause, answers)| format!("{} by {cause}", count(answers))).collect());
    if summary.saved.cache_tokens > 0 {
        let tokens = format!("about {}", counted(summary.saved.cache_tokens, "token"));
        let cost = summary.saved.cache_cost.map(|cost| format!("cost {}", money(cost)));
        line("Cache spared", [tokens].into_iter().chain(cost).collect());
    }
    let reasons = summary.reasons.iter().take(REASONS);
    line("Sent back for", reasons.map(|row| format!("{}/{} {}", row.check, row.rule, count(row.drafts))).collect());
    let stops = summary.stops.iter();
    line("Stopped by", stops.map(|(stop, runs)| format!("{stop} {}", count(*runs))).collect());
    text
}

fn providers(summary: &Summary) -> String {
    let rows = summary.providers.iter().map(|row| {
        let failures = row.failures.iter().map(|(class, requests)| format!("{class} {}", count(*requests)));
        [
            row.model.clone(),
            count(row.ok.of),
            percent(row.ok.rate),
            row.p50_ms.map(duration).unwrap_or_default(),
            row.p95_ms.map(duration).unwrap_or_default(),
            failures.collect::<Vec<_>>().join(", "),
        ]
    });
    table(["Model", ">Requests", ">Ok", ">Median", ">95%", "Failures"], rows)
}
