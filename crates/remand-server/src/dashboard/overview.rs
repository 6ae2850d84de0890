//! The first page: outcomes over time, the pass rate by draft, and providers' health.

use axum::response::Response;
use maud::{Markup, html};
use remand::internal::ledger::show::{count, counted, duration, judging, money, percent, time};
use remand::ledger::{Group, KeyRow, Ledger, Period, ProviderRow, Query, Report, Summary};
use remand::{Error, Status};

use super::charts;
use super::fields::Fields;
use super::layout::{Page, choices, narrowing, table, with_code};
use super::session::Viewer;

const PERIODS: [&str; 4] = ["1h", "24h", "7d", "30d"];
/// Rows in a long table, and in a short list.
const ROWS: usize = 20;
const REASONS: usize = 5;

pub(super) async fn page(viewer: Viewer, query: Fields) -> Response {
    let asked = query.clone();
    let read = viewer.read(move |ledger| report(ledger, &asked)).await;
    viewer.show("/", read.map(|(period, report)| Page::new("Overview", draw(&report, period, &query)))).await
}

/// Unless one is asked for, the period is the one that shows the latest runs best.
fn report(ledger: &Ledger, query: &Fields) -> Result<(&'static str, Report), Error> {
    let over = |period| {
        let mut wanted = Query::from(Period::parse(period, None)?);
        (wanted.agent, wanted.model, wanted.key) = (query.owned("agent"), query.owned("model"), query.owned("key"));
        Ok::<_, Error>((period, ledger.report(&wanted)?))
    };
    if let Some(period) = PERIODS.into_iter().find(|period| *period == query.text("period")) {
        return over(period);
    }
    let (hour, day) = (over("1h")?, over("24h")?);
    match day.1.total.runs {
        0 => over("30d"),
        runs if runs == hour.1.total.runs => Ok(hour),
        _ => Ok(day),
    }
}

fn draw(report: &Report, current: &str, query: &Fields) -> Markup {
    let total = &report.total;
    let periods = PERIODS.map(|period| (period, query.with("period", Some(period)).link("/"), period == current));
    html! {
        div.heading {
            h1 { "Overview" }
            (narrowing(query, "/"))
            span.muted.end { "Since " (time(report.since, "%b %-d, %R UTC")) }
            (choices("Period", periods))
        }
        @if total.runs == 0 {
            section.card.empty {
                h2 { "No runs in this period" }
                p { "Point a client at this server's " code { "/v1" } ", or " a href="/judge" { "try the judge" } "." }
            }
        } @else {
            (figures(total))
            div.columns {
                section.card {
                    header {
                        h2 { "Outcomes over time" }
                        ul.legend {
                            @for status in Status::ALL.iter().filter(|status| total.statuses.of(**status) > 0) {
                                li { a href=(query.with("period", None).with("status", Some(status.as_str())).link("/runs")) {
                                    span.dot.(status.as_str()) {} (status) " " b { (count(total.statuses.of(*status))) }
                                } }
                            }
                        }
                    }
                    (charts::outcomes(report))
                    (saved(total))
                }
                (drafts(total))
                (providers(&total.providers))
                (reasons(total))
            }
            (groups(&report.groups, query))
            @if !report.keys.is_empty() { (keys(&report.keys, query)) }
        }
    }
}

fn figures(total: &Summary) -> Markup {
    let figure = |name: &str, value: Option<String>, detail: Option<String>| {
        html! { div.card { dt { (name) } dd { (value.as_deref().unwrap_or("–")) } dd.muted { (detail.unwrap_or_default()) } } }
    };
    let first =
        total.drafts.first().map(|first| format!("{} of judged runs at the first draft", percent(first.passed.rate)));
    let judgements = (total.judgements > 0).then(|| format!("{} among them", counted(total.judgements, "judgement")));
    let tokens = counted(total.usage.total(), "token");
    html! {
        dl.figures {
            (figure("Runs", Some(count(total.runs)), judgements.or(Some(tokens))))
            (figure("Accepted", Some(percent(total.accepted.rate)), first))
            (figure(
                "Tokens per accepted answer",
                total.tokens_per_accepted.map(|tokens| count(tokens.round() as u64)),
                total.cost_per_accepted.map(|cost| format!("at a cost of {}", money(cost))),
            ))
            (figure("Median time", total.p50_ms.map(duration), total.p95_ms.map(|ms| format!("95% within {}", duration(ms)))))
        }
        @if total.judging.requests > 0 { p.footnote { "Judging took " (judging(total.judging)) "." } }
    }
}

fn saved(total: &Summary) -> Markup {
    html! {
        dl.saved {
            @for (cause, answers) in total.saved.by_cause() {
                div { dt { "saved by " (cause) } dd { (count(answers)) } }
            }
        }
    }
}

fn drafts(total: &Summary) -> Markup {
    let advice = &total.recommendation;
    html! {
        section.card {
            header { h2 { "Pass rate by draft" } span.muted { "with 95% intervals" } }
            @if total.drafts.is_empty() {
                p.blank { (with_code("No run was judged. Give an agent `checks`, `evidence` or `criteria` to see what a new draft buys.")) }
            } @else {
                (charts::drafts(total))
                p.advice {
                    @if let Some(cap) = advice.max_attempts { b { "Recommended: " code { "max_attempts = " (cap) } } }
                    (advice.reason)
                }
            }
        }
    }
}

fn providers(providers: &[ProviderRow]) -> Markup {
    let rows = html! {
        @for row in providers.iter().take(ROWS) {
            @let health = match row.ok.rate { 0.98.. => "accepted", 0.8.. => "review", _ => "failed" };
            tr {
                th.name scope="row" { span.dot.(health) {} (row.model) }
                td.number { (count(row.ok.of)) }
                td.number { @if row.ok.of > 0 { (percent(row.ok.rate)) } }
                td.number { (row.p50_ms.map(duration).unwrap_or_default()) }
                td.number { (row.p95_ms.map(duration).unwrap_or_default()) }
                td { @for (class, requests) in &row.failures { span.tag { (class) " " b { (count(*requests)) } } " " } }
            }
        }
    };
    html! {
        section.card {
            header { h2 { "Provider health" } }
            @if providers.is_empty() { p.blank { "No model was asked." } }
            @else { (table(&["Model", ">Requests", ">Ok", ">Median", ">95%", "Failures"], rows)) }
        }
    }
}

fn reasons(total: &Summary) -> Markup {
    let most = total.reasons.first().map_or(1, |reason| reason.drafts) as f64;
    html! {
        section.card {
            header { h2 { "Why drafts were sent back" } }
            @if total.reasons.is_empty() { p.blank { "None was." } }
            ul.ranking {
                @for reason in total.reasons.iter().take(REASONS) {
                    li {
                        span { (reason.check) " " span.muted { (reason.rule.replace('_', " ")) } }
                        (charts::meter(&[("accent", 0.0, reason.drafts as f64 / most)]))
                        b { (count(reason.drafts)) }
                    }
                }
            }
        }
    }
}

fn groups(groups: &[Group], query: &Fields) -> Markup {
    let rows = html! {
        @for group @ Group { summary, .. } in groups.iter().take(ROWS) {
            @let own = query.with("agent", Some(group.agent.as_deref().unwrap_or_default())).with("model", Some(&group.model));
            tr {
                th.name scope="row" { a href=(own.link("/")) { (group.title()) } }
                td.number { a href=(own.with("period", None).link("/runs")) { (count(summary.runs)) } }
                td.number { (percent(summary.accepted.rate)) }
                td.number { (summary.drafts.first().map(|first| percent(first.passed.rate)).unwrap_or_default()) }
                td.number { (summary.tokens_per_accepted.map(|tokens| count(tokens.round() as u64)).unwrap_or_default()) }
                td.number { (summary.cost_per_accepted.map(money).unwrap_or_default()) }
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

fn keys(keys: &[KeyRow], query: &Fields) -> Markup {
    let rows = html! {
        @for KeyRow { key, summary, .. } in keys {
            @let own = query.with("key", Some(key));
            tr {
                th.name scope="row" { a href=(own.link("/")) { (key) } }
                td.number { a href=(own.with("period", None).link("/runs")) { (count(summary.runs)) } }
                td.number { (percent(summary.accepted.rate)) }
                td.number { (count(summary.usage.total())) }
                td.number { (summary.cost.map(money).unwrap_or_default()) }
            }
        }
    };
    html! { section.card { header { h2 { "Keys" } } (table(&["Key", ">Runs", ">Accepted", ">Tokens", ">Cost"], rows)) } }
}
