//! The review queue, and the page on which a person decides.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use remand::internal::gateway::Problem;
use remand::internal::ledger::show::excerpt;
use remand::ledger::{Review, ReviewState};

use super::drafts;
use super::fields::Fields;
use super::layout::{Page, ago, badge, choices, sentence, table, textarea, with_code};
use super::session::Viewer;
use crate::records::unknown;

const PAGE: usize = 25;

pub(super) async fn queue(viewer: Viewer, query: Fields) -> Response {
    let (is_decided, after) = (query.get("decided").is_some(), query.owned("after"));
    let list = if is_decided { remand::ledger::Ledger::decided } else { remand::ledger::Ledger::pending };
    let reviews = viewer.read(move |ledger| list(ledger, after.as_deref(), PAGE + 1)).await;
    viewer.show("/review", reviews.map(|reviews| Page::new("Review", draw_queue(&reviews, &query, is_decided)))).await
}

fn draw_queue(reviews: &[Review], query: &Fields, is_decided: bool) -> Markup {
    let rows = html! {
        @for review in reviews.iter().take(PAGE) {
            tr {
                th.wide scope="row" { a href={ "/review/" (review.id) } {
                    @if review.content.task.trim().is_empty() { (review.id) } @else { (excerpt(&review.content.task, 110)) }
                } }
                td.wide.muted { (excerpt(review.reason(), 140)) }
                td.name { (review.agent.as_ref().unwrap_or(&review.model)) }
                td.nowrap.muted { (ago(review.queued_at)) }
                td { (badge(review.state.as_str())) }
            }
        }
    };
    html! {
        div.heading {
            h1 { "Review" }
            span.end {}
            (choices("State", [("waiting", "/review".into(), !is_decided), ("decided", "/review?decided".into(), is_decided)]))
        }
        @if !reviews.is_empty() {
            section.card.stacked { (table(&["Task", "Sent back because", "Agent", "Queued", "State"], rows)) }
        } @else {
            section.card.empty {
                h2 { @if is_decided { "Nothing is decided yet" } @else { "Nothing is waiting" } }
                p { (with_code("With `review` on, a run that the judge rejects waits here for a person.")) }
            }
        }
        @if reviews.len() > PAGE {
            nav.pager aria-label="Pages" { a.button rel="next" href=(query.with("after", Some(&reviews[PAGE - 1].id)).link("/review")) { "More" } }
        }
    }
}

pub(super) async fn item(viewer: Viewer, Path(id): Path<String>) -> Response {
    show_item(&viewer, id, &Fields::default(), None).await
}

/// What the person had typed in `form` is shown again, even if the review cannot be.
pub(super) async fn show_item(viewer: &Viewer, id: String, form: &Fields, problem: Option<Problem>) -> Response {
    let unknown = unknown("review", &id);
    let found = viewer.read(move |ledger| Ok((ledger.review(&id)?, ledger.pending(None, 1)?.pop()))).await;
    let page = match found.and_then(|(review, next)| Ok((review.ok_or(unknown)?, next))) {
        Ok((review, next)) => {
            Page::new("Review", draw_item(&review, next.as_ref(), form, problem.as_ref())).despite(problem.as_ref())
        }
        Err(problem) => {
            let page = Page::from(&problem);
            Page { body: html! { (page.body) (unsaved(form)) }, ..page }
        }
    };
    viewer.show("/review", Ok(page)).await
}

fn unsaved(form: &Fields) -> Markup {
    html! { @if let Some(answer) = form.get("answer") { (textarea("What you had written", "", "answer", 4, answer)) } }
}

/// What the box for an answer holds at first.
pub(super) fn last_draft(review: &Review) -> &str {
    review.content.drafts.last().and_then(|draft| draft.text.as_deref()).unwrap_or_default()
}

fn draw_item(review: &Review, next: Option<&Review>, form: &Fields, problem: Option<&Problem>) -> Markup {
    let is_pending = review.state == ReviewState::Pending;
    html! {
        div.heading {
            h1 { "Review" }
            (badge(review.state.as_str()))
            span.muted { a.id href={ "/runs/" (review.id) } { (review.id) } " · queued " (ago(review.queued_at)) }
            @if let Some(next) = next.filter(|_| !is_pending) { a.button.primary.end autofocus href={ "/review/" (next.id) } { "Next in the queue" } }
        }
        @if let Some(problem) = problem { p.notice.failed role="alert" { (sentence(&problem.message)) } }
        @if let Some(decided) = review.decided_at {
            section.card {
                header { h2 { "Decision" } span.muted { (ago(decided)) } }
                @if let Some(output) = &review.output { div.text.draft #answer { (output) } } @else { p { "The run has no answer." } }
                @if let Some(note) = &review.note { p.muted.text { "Note: " (note) } }
                (unsaved(form))
            }
        }
        (drafts::brief(&review.content))
        @for draft in &review.content.drafts {
            (drafts::draft(draft, html! {
                @if is_pending && draft.text.as_ref().is_some_and(|text| !text.trim().is_empty()) { button form="decision" name="approve" value=(draft.draft) { "Approve draft " (draft.draft) } }
            }))
        }
        @if is_pending {
            form.card #decision method="post" {
                header { h2 { "If no draft will do" } }
                (textarea("Answer", "it starts as the last draft", "answer", 5, form.get("answer").unwrap_or(last_draft(review))))
                // A textarea, because Enter in an input would press the first Approve button.
                (textarea("Note", "optional", "note", 1, form.text("note")))
                div.actions {
                    button.primary name="choice" value="edit" { "Use this answer" }
                    button.danger name="choice" value="reject" { "Reject" }
                    span.muted { "A decision is final." }
                }
            }
        }
    }
}
