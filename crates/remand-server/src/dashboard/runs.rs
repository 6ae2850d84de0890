//! The list of runs.

use axum::response::Response;
use maud::{Markup, html};
use remand::internal::ledger::show::{count, duration};
use remand::ledger::{self, Filter, Period, Record, Step};
use remand::{AttemptResult, Status, Stop};

use super::fields::Fields;
use super::layout::{self, Page, ago, badge, choices, narrowing, table};
use super::session::Viewer;

const PAGE: usize = 50;
/// Steps drawn in one row.
const STEPS: usize = 12;
const FILTERS: [&str; 8] = ["period", "kind", "stop", "key", "agent", "model", "first_model", "metadata"];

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
    (filter.first_model, filter.key) = (query.owned("first_model"), query.owned("key"));
    filter.stop = Stop::ALL.iter().copied().find(|stop| stop.as_str() == query.text("stop"));
    filter.is_judgement = query.get("kind").map(|kind| kind == "judgement");
    filter.since = query.get("period").and_then(|period| Period::parse(period, None).ok()).map(|period| period.since);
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
                td.nowrap { (badge(run.status.as_str())) @if let Some(stop) = own_stop(run) { " " span.muted { (stop) } } }
                td { @if let Some(agent) = &run.agent { b { (agent) } " " } (models(run, &newest.with("first_model", None))) }
                td { (course(run)) }
                td.number.minor { (count(run.usage.total())) }
                td.number { (duration(run.duration_ms)) }
            }
        }
    };
    html! {
        div.heading {
            h1 { "Runs" }
            (narrowing(&newest, &FILTERS, "/runs"))
            form.end action="/runs" role="search" { input type="search" name="id" placeholder="Go to an id" aria-label="Go to an id"; }
            (choices("Status", statuses))
        }
        section.card.stacked {
            @if found.runs.is_empty() {
                p.blank { @if found.next.is_some() { "None so far, and there are older runs to look through." } @else { "No such runs." } }
            } @else {
                (table(&["Run", "Started", "Status", "Agent and models", "Course", ">Tokens", ">Time"], rows))
            }
        }
        nav.pager aria-label="Pages" {
            @if query.get("before").is_some() { a.button href=(newest.link("/runs")) { "Newest" } }
            @if let Some(next) = found.next { a.button rel="next" href=(query.with("before", Some(&next.to_string())).link("/runs")) { "Older" } }
        }
    }
}

/// What stopped a run, unless that is shown beside the model that caused it.
fn own_stop(run: &Record) -> Option<Stop> {
    run.fault().filter(|stop| !run.models().iter().any(|model| model.causes.contains(stop)))
}

/// Each model beside what went wrong with it. Its name narrows the list of `query` to its runs.
pub(super) fn models(run: &Record, query: &Fields) -> Markup {
    let models = run.models();
    html! {
        ul.models {
            @for model in &models {
                li {
                    a href=(query.with("model", Some(model.model)).link("/runs")) { (model.model) }
                    @for cause in &model.causes { " " span.badge.failed { (cause) } }
                    @if model.has_answered && (models.len() > 1 || !model.causes.is_empty()) { " " span.tag { "answered" } }
                }
            }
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
