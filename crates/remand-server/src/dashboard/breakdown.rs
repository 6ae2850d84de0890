//! The overview's tables: by provider, by agent and model, by source of judgements, and by key.

use maud::{Markup, html};
use remand::internal::ledger::show::{count, duration, money, percent, priced_only};
use remand::ledger::{Group, KeyRow, ProviderRow, Share, Summary};

use super::fields::Fields;
use super::layout::table;

/// Rows in a long table.
const ROWS: usize = 20;

/// The query for a list of the runs that the overview of `query` counts.
pub(super) fn counted_runs(query: &Fields) -> Fields {
    query.with("first_model", query.get("model")).with("model", None).with("kind", Some("run"))
}

pub(super) fn providers(providers: &[ProviderRow], query: &Fields) -> Markup {
    let rows = html! {
        @for row in providers.iter().take(ROWS) {
            @let health = match row.ok.rate { 0.98.. => "accepted", 0.8.. => "review", _ => "failed" };
            tr {
                th.name scope="row" { span.dot.(health) {} a href=(counted_runs(query).with("kind", None).with("model", Some(&row.model)).link("/runs")) { (row.model) } }
                td.number { (count(row.ok.of)) }
                td.number { @if row.ok.of > 0 { (percent(row.ok.rate)) } }
                td.number { (row.p50_ms.map(duration).unwrap_or_default()) }
                td.number { (row.p95_ms.map(duration).unwrap_or_default()) }
                td { @for (class, requests) in &row.failures { span.tag { (class) " " b { (count(*requests)) } } " " } }
            }
        }
    };
    html! {
        section.card.providers {
            header { h2 { "Provider health" } }
            @if providers.is_empty() { p.blank { "No model was asked." } }
            @else { (table(&["Model", ">Requests", ">Ok", ">Median", ">95%", "Failures"], rows)) }
        }
    }
}

pub(super) fn groups(groups: &[Group], query: &Fields) -> Markup {
    let groups = Vec::from_iter(groups.iter().filter(|group| group.summary.runs > 0));
    let rows = html! {
        @for group @ Group { summary, .. } in groups.iter().take(ROWS) {
            @let own = narrowed(query, group);
            tr {
                th.name scope="row" { a href=(own.link("/")) { (group.title()) } }
                td.number { a href=(counted_runs(&own).link("/runs")) { (count(summary.runs)) } }
                td.number { (percent(summary.accepted.rate)) }
                td.number { (summary.drafts.first().map(|first| percent(first.passed.rate)).unwrap_or_default()) }
                td.number { (summary.tokens_per_accepted.map(|tokens| count(tokens.round() as u64)).unwrap_or_default()) }
                td.number { (cost_per_accepted(summary)) }
                td.number title=(summary.recommendation.reason) {
                    @if let Some(cap) = summary.recommendation.max_attempts { b { (cap) } }
                    @else if !summary.drafts.is_empty() { span.muted { "too few runs to say" } }
                }
            }
        }
    };
    let headers = [
        "Agent and model",
        ">Runs",
        ">Accepted",
        ">At first draft",
        ">Tokens per accepted",
        ">Cost per accepted",
        ">Recommended cap",
    ];
    html! {
        section.card {
            header { h2 { "Agents and models" } @if groups.len() > ROWS { span.muted { "the busiest " (ROWS) " of " (groups.len()) } } }
            (table(&headers, rows))
        }
    }
}

/// Verdicts on answers that were written elsewhere, which are not runs.
pub(super) fn judgements(groups: &[Group], query: &Fields) -> Markup {
    let rows = html! {
        @for group in groups.iter().filter(|group| group.summary.runs == 0).take(ROWS) {
            @let (own, ends) = (counted_runs(&narrowed(query, group)).with("kind", Some("judgement")), group.summary.judgement_statuses);
            @let verdicts = ends.total() - ends.failed;
            tr {
                th scope="row" {
                    @if let Some(agent) = &group.agent { (agent) " · " }
                    @if group.model == "observed" { "Observed answers" } @else { "Requests to the judge, and trials" }
                }
                td.number { a href=(own.link("/runs")) { (count(ends.total())) } }
                td.number { @if verdicts > 0 { (percent(Share::new(ends.accepted, verdicts).rate)) } }
                td.number { (count(ends.failed)) }
            }
        }
    };
    html! {
        section.card {
            header { h2 { "Judgements" } span.muted { "on answers from elsewhere, and not counted as runs" } }
            (table(&["Source", ">Judgements", ">Passed", ">No verdict"], rows))
        }
    }
}

fn narrowed(query: &Fields, group: &Group) -> Fields {
    query.with("agent", Some(group.agent.as_deref().unwrap_or_default())).with("model", Some(&group.model))
}

fn cost_per_accepted(summary: &Summary) -> Markup {
    html! {
        @if let Some(priced) = priced_only(summary) { small { (priced) } }
        @else { (summary.cost_per_accepted.map(money).unwrap_or_default()) }
    }
}

pub(super) fn keys(keys: &[KeyRow], query: &Fields) -> Markup {
    let rows = html! {
        @for KeyRow { key, summary, .. } in keys {
            @let own = query.with("key", Some(key));
            tr {
                th.name scope="row" { a href=(own.link("/")) { (key) } }
                td.number { a href=(counted_runs(&own).link("/runs")) { (count(summary.runs)) } }
                td.number { @if summary.runs > 0 { (percent(summary.accepted.rate)) } }
                td.number { a href=(counted_runs(&own).with("kind", Some("judgement")).link("/runs")) { (count(summary.judgements)) } }
                td.number { (count(summary.usage.total())) }
                td.number { @if summary.priced.is_some() { small { "at least " } } (summary.cost.map(money).unwrap_or_default()) }
            }
        }
    };
    html! { section.card.keys { header { h2 { "Keys" } } (table(&["Key", ">Runs", ">Accepted", ">Judgements", ">Tokens", ">Cost"], rows)) } }
}
