//! One run.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use remand::internal::ledger::show::{count, duration, excerpt, may_be_running, money, time};
use remand::internal::metadata;
use remand::ledger::{Content, Record, Request, Step, StoredRun, VerdictRecord};
use remand::{AttemptResult, PassedOver, Wait};

use super::fields::Fields;
use super::layout::{Page, badge, table, with_code};
use super::session::Viewer;
use super::{charts, drafts, runs};
use crate::records::unknown;

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>) -> Response {
    let wanted = id.clone();
    let page = viewer.read(move |ledger| ledger.run(&wanted)).await.and_then(|run| match run {
        Some(run) => Ok(Page::new(&id, draw(&run))),
        None if may_be_running(&id) => Ok(Page::new(&id, not_ended()).despite(Some(&unknown("run", &id)))),
        None => Err(unknown("run", &id)),
    });
    viewer.show("/runs", page).await
}

fn not_ended() -> Markup {
    html! {
        section.card.empty {
            h1 { "Not recorded yet" }
            p { "This run began within the last hour, and may still be going. It shows here once it ends, unless it came with another key." }
            p { a href="" { "Look again" } }
        }
    }
}

fn facts(record: &Record) -> Markup {
    let fact = |name: &str, value: Markup| html! { div { dt { (name) } dd { (value) } } };
    let link =
        |filter, value: &str| html! { a href=(Fields::default().with(filter, Some(value)).link("/runs")) { (value) } };
    let waited: u64 = record.waits.iter().map(|wait| wait.duration_ms).sum();
    html! {
        dl.card.facts {
            (fact("Started", html! { (time(record.started_at(), "%b %-d, %T UTC")) }))
            @if let Some(key) = &record.key { (fact("Key", link("key", key))) }
            @if let Some(agent) = &record.agent { (fact("Agent", link("agent", agent))) }
            (fact("Model", runs::models(record, &Fields::default())))
            (fact("Time", html! { (duration(record.duration_ms)) @if waited > 0 { span.muted { ", of which " (duration(waited)) " waiting" } } }))
            (fact("Requests", html! { @if record.cached { "cached" } @else { (record.attempts.len()) } }))
            (fact("Tokens", html! { (count(record.usage.total())) }))
            @if let Some(cost) = record.cost { (fact("Cost", html! { (money(cost)) })) }
            @if !record.metadata.is_empty() {
                (fact("Metadata", html! {
                    @for (name, value) in record.metadata.iter() { div { (link("metadata", &format!("{name}={}", metadata::text(value)))) } }
                }))
            }
        }
    }
}

fn draw(StoredRun { record, content, .. }: &StoredRun) -> Markup {
    let steps = html! {
        @for step in record.timeline() {
            @match step {
                Step::Request(place, request) => (request_row(record, request, content.as_ref().and_then(|content| content.errors.get(place)?.as_deref()))),
                Step::Wait(wait) => (wait_row(record, wait)),
                Step::PassedOver(skipped) => (passed_over_row(skipped)),
                Step::Verdict(verdict) => (verdict_row(verdict)),
            }
        }
    };
    html! {
        div.heading {
            h1.id { (record.id) }
            (badge(record.status.as_str()))
            span.muted { (with_code(record.explain())) }
            @if record.queued { a.button.end href={ "/review/" (record.id) } { "Open its review" } }
        }
        (facts(record))
        section.card.timeline.stacked {
            header { h2 { "Timeline" } }
            (table(&["Draft", "Step", "Result", "When", ">Took", "Details"], steps))
        }
        @if !record.tools.is_empty() { (tools(record, content.as_ref())) }
        @if let Some(content) = content {
            (drafts::brief(content))
            @for draft in &content.drafts { (drafts::draft(draft, html! {})) }
        } @else {
            p.footnote { (with_code("Its text is not kept. With `retain`, the task, the evidence and each draft show here for 24 hours.")) }
        }
    }
}

fn request_row(record: &Record, request: &Request, error: Option<&str>) -> Markup {
    let class = match request.result {
        AttemptResult::Ok => "accent",
        AttemptResult::Cancelled => "wait",
        AttemptResult::Failed(_) => "failed",
    };
    let share = |ms: u64| ms as f64 / record.duration_ms.max(1) as f64;
    let (start, took) = (share(request.start_ms), share(request.duration_ms.max(1)));
    html! {
        tr {
            td.muted.minor { (request.draft) }
            th.name scope="row" { span.muted { (request.role) } " " (request.model) }
            td { span.badge.(class) { (request.result.as_str()) } }
            td.when title={ "at " (duration(request.start_ms)) } { (charts::meter(&[(class, start, took)])) }
            td.number { (duration(request.duration_ms)) }
            td.muted {
                (request.details().collect::<Vec<_>>().join(" · "))
                @if let Some(error) = error { div.error { (excerpt(error, 400)) } }
            }
        }
    }
}

fn wait_row(record: &Record, wait: &Wait) -> Markup {
    let share = |ms: u64| ms as f64 / record.duration_ms.max(1) as f64;
    html! {
        tr {
            td {}
            th.name scope="row" { span.muted { "wait" } " " (wait.model) }
            td { span.badge.wait { (wait.cause) } }
            td.when title={ "at " (duration(wait.start_ms)) } { (charts::meter(&[("wait", share(wait.start_ms), share(wait.duration_ms))])) }
            td.number { (duration(wait.duration_ms)) }
            td.muted { (with_code(wait.cause.explain())) }
        }
    }
}

fn passed_over_row(PassedOver { model, cause, .. }: &PassedOver) -> Markup {
    html! {
        tr {
            td {}
            th.name scope="row" { span.muted { "passed over" } " " (model) }
            td colspan="4" { span.badge.wait { (cause) } }
        }
    }
}

fn verdict_row(verdict: &VerdictRecord) -> Markup {
    html! {
        tr.verdict {
            td.muted.minor { (verdict.draft) }
            th scope="row" { "verdict" }
            td { (badge(verdict.decision.as_str())) }
            td colspan="3" {
                span.muted { "score " (format!("{:.2}", verdict.score)) } " "
                @for flaw in &verdict.findings { span.tag { b { (flaw.check) } " " (flaw.rule.replace('_', " ")) } " " }
            }
        }
    }
}

fn tools(record: &Record, content: Option<&Content>) -> Markup {
    let rows = html! {
        @for (place, tool) in record.tools.iter().enumerate() {
            @let kept = content.and_then(|content| content.tools.get(place));
            tr {
                th.name scope="row" { (kept.map_or(&tool.name, |kept| &kept.name)) }
                td { (badge(tool.outcome.as_str())) @if tool.replayed { " " span.tag { "replayed" } } }
                td.number { (duration(tool.duration_ms)) }
                td { @if let Some(kept) = kept {
                    code { (excerpt(&kept.arguments.to_string(), 400)) }
                    @if let Some(error) = &kept.error { div.error { (excerpt(error, 400)) } }
                } }
            }
        }
    };
    html! { section.card.stacked { header { h2 { "Tools" } } (table(&["Tool", "Outcome", ">Took", "Arguments"], rows)) } }
}
