//! The first page: outcomes over time, the pass rate by draft, and why runs stopped.

use std::cmp::Reverse;

use axum::response::Response;
use http::HeaderMap;
use maud::{Markup, html};
use remand::internal::ledger::show::{count, counted, duration, judging, money, percent, priced_only, time};
use remand::ledger::{Ledger, Period, Query, Report, ReviewCounts, Share, Summary};
use remand::{Error, Status, Stop};

use super::breakdown::{self, counted_runs};
use super::fields::Fields;
use super::layout::{Page, choices, narrowing, with_code};
use super::session::Viewer;
use super::{charts, welcome};

const PERIODS: [&str; 4] = ["1h", "24h", "7d", "30d"];
const FILTERS: [&str; 3] = ["key", "agent", "model"];
/// Rows in a short list.
const REASONS: usize = 5;

pub(super) async fn page(viewer: Viewer, query: Fields, headers: HeaderMap) -> Response {
    let asked = query.clone();
    let read = viewer.read(move |ledger| {
        let (period, report) = report(ledger, &asked)?;
        Ok((period, report, ledger.review_counts(&wanted(&asked, period)?)?))
    });
    let page = read.await.map(|(period, report, reviews)| {
        // Every link carries the period, even one that nobody asked for.
        let query = query.with("period", Some(period));
        let body = match records(&report) {
            0 if FILTERS.iter().any(|name| query.get(name).is_some()) => no_match(&query),
            0 => welcome::card(&viewer, &headers),
            _ => draw(&report, reviews, &query),
        };
        Page::new("Overview", html! { (heading(&report, &query)) (body) })
    });
    viewer.show("/", page).await
}

fn wanted(query: &Fields, period: &str) -> Result<Query, Error> {
    let mut wanted = Query::from(Period::parse(period, None)?);
    (wanted.agent, wanted.model, wanted.key) = (query.owned("agent"), query.owned("model"), query.owned("key"));
    Ok(wanted)
}

/// Unless one is asked for, the period is the one that shows the latest runs best.
fn report(ledger: &Ledger, query: &Fields) -> Result<(&'static str, Report), Error> {
    let over = |period| Ok::<_, Error>((period, ledger.report(&wanted(query, period)?)?));
    if let Some(period) = PERIODS.into_iter().find(|period| *period == query.text("period")) {
        return over(period);
    }
    let (hour, day) = (over("1h")?, over("24h")?);
    match records(&day.1) {
        0 => over("30d"),
        all if all == records(&hour.1) => Ok(hour),
        _ => Ok(day),
    }
}

fn records(report: &Report) -> u64 {
    report.total.runs + report.total.judgements
}

fn heading(report: &Report, query: &Fields) -> Markup {
    let periods =
        PERIODS.map(|period| (period, query.with("period", Some(period)).link("/"), period == query.text("period")));
    html! {
        div.heading {
            h1 { "Overview" }
            (narrowing(query, &FILTERS, "/"))
            span.muted.end { "Since " (time(report.since, "%b %-d, %R UTC")) }
            (choices("Period", periods))
        }
    }
}

fn no_match(query: &Fields) -> Markup {
    html! {
        section.card.empty {
            h2 { "No such runs in this period" }
            @if query.get("model").is_some() {
                p { "A run counts here under the model that was first in line. " a href=(query.link("/runs")) { "List the runs that asked this model" } "." }
            }
        }
    }
}

fn draw(report: &Report, reviews: ReviewCounts, query: &Fields) -> Markup {
    let (total, runs) = (&report.total, counted_runs(query));
    html! {
        @if total.runs > 0 { (figures(total, &runs)) }
        @if total.judging.requests > 0 { p.footnote { "Judging took " (judging(total.judging)) "." } }
        @if total.runs > 0 { div.columns { (outcomes(report, &runs)) (drafts(total)) } }
        div.thirds { (stops(total, &runs)) (reasons(total)) (decisions(reviews)) }
        (breakdown::providers(&total.providers, query))
        @if total.runs > 0 { (breakdown::groups(&report.groups, query)) }
        @if total.judgement_statuses.total() > 0 { (breakdown::judgements(&report.groups, query)) }
        @if !report.keys.is_empty() { (breakdown::keys(&report.keys, query)) }
    }
}

fn figures(total: &Summary, runs: &Fields) -> Markup {
    let figure = |name: &str, value: Option<String>, detail: Markup| {
        html! { div.card { dt { (name) } dd { (value.as_deref().unwrap_or("–")) } dd.muted { (detail) } } }
    };
    let failed = total.statuses.failed;
    html! {
        dl.figures {
            (figure("Runs", Some(count(total.runs)), html! { (counted(total.usage.total(), "token")) }))
            (figure("Accepted", Some(percent(total.accepted.rate)), html! {
                @if let Some(first) = total.drafts.first() { (percent(first.passed.rate)) " of first drafts passed" }
            }))
            (figure("Failed", Some(percent(Share::new(failed, total.runs).rate)), html! {
                a href=(runs.with("status", Some("failed")).link("/runs")) { (counted(failed, "failed run")) }
            }))
            (figure("Tokens per accepted answer", total.tokens_per_accepted.map(|tokens| count(tokens.round() as u64)), html! {
                @if let Some(priced) = priced_only(total) { "Only some runs have prices. " (priced) }
                @else if let Some(cost) = total.cost_per_accepted { "at a cost of " (money(cost)) }
            }))
            (figure("Median time", total.p50_ms.map(duration), html! { @if let Some(ms) = total.p95_ms { "95% within " (duration(ms)) } }))
        }
    }
}

fn outcomes(report: &Report, runs: &Fields) -> Markup {
    let statuses = report.total.statuses;
    html! {
        section.card {
            header {
                h2 { "Outcomes over time" }
                ul.legend {
                    @for status in Status::ALL.iter().filter(|status| statuses.of(**status) > 0) {
                        li { a href=(runs.with("status", Some(status.as_str())).link("/runs")) {
                            span.dot.(status.as_str()) {} (status) " " b { (count(statuses.of(*status))) }
                        } }
                    }
                }
            }
            (charts::outcomes(report))
            (saved(&report.total))
        }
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

fn stops(total: &Summary, runs: &Fields) -> Markup {
    let mut stops = Vec::from_iter(&total.stops);
    stops.sort_by_key(|(_, stopped)| Reverse(**stopped));
    let rows = stops.into_iter().map(|(name, stopped)| {
        let meaning = Stop::ALL.iter().find(|stop| stop.as_str() == name).map(|stop| stop.explain());
        (html! { a href=(runs.with("stop", Some(name)).link("/runs")) title=[meaning] { (name) } }, "accent", *stopped)
    });
    ranking(html! { h2 { "Why runs stopped" } }, rows.collect(), "None stopped without an answer.")
}

fn reasons(total: &Summary) -> Markup {
    let rows = total.reasons.iter().take(REASONS).map(|reason| {
        (html! { (reason.check) " " span.muted { (reason.rule.replace('_', " ")) } }, "accent", reason.drafts)
    });
    ranking(html! { h2 { "Why drafts were sent back" } }, rows.collect(), "None was.")
}

fn decisions(ReviewCounts { pending, approved, edited, rejected, .. }: ReviewCounts) -> Markup {
    let decided = [("approved", approved), ("edited", edited), ("rejected", rejected)];
    let rows = decided.into_iter().filter(|_| approved + edited + rejected > 0);
    let rows = rows.map(|(state, reviews)| (html! { a href="/review?decided" { (state) } }, state, reviews));
    let header = html! { h2 { "Reviewers' decisions" } @if pending > 0 { a.end href="/review" { (count(pending)) " waiting" } } };
    ranking(header, rows.collect(), "None in this period.")
}

/// A card of bars. Each row has a name, a class for its colour, and a count.
fn ranking(header: Markup, rows: Vec<(Markup, &'static str, u64)>, if_empty: &str) -> Markup {
    let most = rows.iter().map(|(.., number)| *number).max().unwrap_or(0).max(1) as f64;
    html! {
        section.card {
            header { (header) }
            @if rows.is_empty() { p.blank { (if_empty) } }
            ul.ranking {
                @for (name, class, number) in rows {
                    li { span { (name) } (charts::meter(&[(class, 0.0, number as f64 / most)])) b { (count(number)) } }
                }
            }
        }
    }
}
