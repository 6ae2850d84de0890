//! The list of runs.

use axum::response::Response;
use maud::{Markup, html};
use remand::internal::ledger::show::{count, duration};
use remand::ledger::{self, Filter, Record, Step};
use remand::{AttemptResult, Status};

use super::fields::Fields;
use super::layout::{self, Page, ago, badge, choices, narrowing, table};
use super::session::Viewer;

const PAGE: usize = 50;
/// Steps drawn in one row.
const STEPS: usize = 12;

pub(super) async fn page(viewer: Viewer, query: Fields) -> Response {
    let id = query.text("id").trim();
    if !id.is_empty() {
        return layout::redirect(&format!(
            "/runs/{}",
            String::from_iter(form_urlencoded::byte_serialize(id.as_bytes()))
        ));
    }
    let mut filter = Filter::default();
    filter.status = Status::ALL.iter().copied().find(|status| status.as_str() == query.text("status"));
    (filter.agent, filter.model) = (query.owned("agent"), query.owned("model"));
    filter.key = query.owned("key");
    filter.metadata.extend(query.text("metadata").split_once('=').map(|(name, text)| (name.into(), text.into())));
    filter.before = query.text("before").parse().ok();
    let found = viewer.read(move |ledger| ledger.runs(&filter, PAGE)).await;
    viewer.show("/runs", found.map(|found| Page::new("Runs", draw(&found, &query)))).await
}

fn draw(found: &ledger::Page, query: &Fields) -> Markup {
    let newest = query.with("before", None);
    let statuses = [None].into_iter().chain(Status::ALL.iter().map(|status| Some(status.as_str())));
    let statuses = statuses.map(|status| {
        (status.unwrap_or("all"), newest.with("status", status).link("/runs"), status == query.get("status"))
    });
    let rows = html! {
        @for run in &found.runs {
            tr {
                th scope="row" { a.id href={ "/runs/" (run.id) } { (run.id) } }
                td.nowrap.muted { (ago(run.started_at())) }
                td.nowrap { (badge(run.status.as_str())) @if let Some(stop) = run.fault() { " " span.muted { (stop) } } }
                td.name { @if let Some(agent) = &run.agent { (agent) " " } span.muted[run.agent.is_some()] { (run.model) } }
                td { (course(run)) }
                td.number { (count(run.usage.total())) }
                td.number { (duration(run.duration_ms)) }
            }
        }
    };
    html! {
        div.heading {
            h1 { "Runs" }
            (narrowing(&newest, "/runs"))
            form.end action="/runs" role="search" { input type="search" name="id" placeholder="Go to an id" aria-label="Go to an id"; }
            (choices("Status", statuses))
        }
        section.card {
            @if found.runs.is_empty() {
                p.blank { @if found.next.is_some() { "None so far, and there are older runs to look through." } @else { "No such runs." } }
            } @else {
                (table(&["Run", "Started", "Status", "Agent and model", "Course", ">Tokens", ">Time"], rows))
            }
        }
        nav.pager aria-label="Pages" {
            @if query.get("before").is_some() { a.button href=(newest.link("/runs")) { "Newest" } }
            @if let Some(next) = found.next { a.button rel="next" href=(query.with("before", Some(&next.to_string())).link("/runs")) { "Older" } }
        }
    }
}

/// A mark for each failed request and each verdict.
fn course(run: &Record) -> Markup {
    let steps = run.timeline().into_iter().filter_map(|step| match step {
        Step::Request(_, request) if matches!(request.result, AttemptResult::Failed(_)) => {
            Some(("failed", "!".into(), request.result.as_str()))
        }
        Step::Request(..) => None,
        Step::Verdict(verdict) => {
            Some((verdict.decision.as_str(), verdict.draft.to_string(), verdict.decision.as_str()))
        }
        Step::Wait(_) | Step::PassedOver(_) => None,
    });
    let steps: Vec<(_, String, _)> = steps.collect();
    html! {
        span.course {
            @if run.cached { span.tag { "cached" } } @else {
                @for (class, mark, meaning) in steps.iter().take(STEPS) { span.step.(class) role="img" aria-label=(meaning) title=(meaning) { (mark) } }
                @if steps.len() > STEPS { "…" }
            }
        }
    }
}
