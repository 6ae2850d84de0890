//! Takes a person's decision. It is final, so one that looks like a slip is asked about first.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use remand::ledger::{Choice, Review, ReviewState};

use super::fields::Fields;
use super::layout::{self, Page, hidden};
use super::review::{last_draft, show_item};
use super::session::{Submission, Viewer};
use crate::reply::invalid;

pub(super) async fn decide(Path(id): Path<String>, Submission(viewer, form): Submission) -> Response {
    let form = match form {
        Ok(form) => form,
        Err(problem) => return viewer.show("/review", Err(problem)).await,
    };
    let choice = match (form.text("choice"), form.text("approve").parse()) {
        ("edit", _) => Choice::Edit(form.text("answer").to_owned()),
        ("reject", _) => Choice::Reject,
        ("back", _) => return show_item(&viewer, id, &form, None).await,
        (_, Ok(draft)) => Choice::Approve(Some(draft)),
        _ => return show_item(&viewer, id, &form, Some(invalid("approve, edit or reject it"))).await,
    };
    if form.get("confirmed").is_none()
        && let Some(review) = find(&viewer, &id).await.filter(|review| review.state == ReviewState::Pending)
        && let Some(question) = question(&review, &choice, &form)
    {
        return viewer.show("/review", Ok(Page::new("Review", question))).await;
    }
    let (target, chosen, note) = (id.clone(), choice.clone(), form.owned("note"));
    let review = match viewer.read(move |ledger| ledger.decide(&target, chosen, note)).await {
        Ok(review) => review,
        // A double click sends the same decision twice.
        Err(problem) => match find(&viewer, &id).await.filter(|review| is_recorded(review, &choice, &form)) {
            Some(review) => review,
            None => return show_item(&viewer, id, &form, Some(problem)).await,
        },
    };
    layout::redirect(&format!("/review/{}", review.id))
}

async fn find(viewer: &Viewer, id: &str) -> Option<Review> {
    let id = id.to_owned();
    viewer.read(move |ledger| ledger.review(&id)).await.ok()?
}

/// Whether the review already has this decision, and any note that came with it.
fn is_recorded(review: &Review, choice: &Choice, form: &Fields) -> bool {
    let note = form.text("note");
    (note.trim().is_empty() || review.note.as_deref() == Some(note))
        && match choice {
            Choice::Approve(draft) => review.state == ReviewState::Approved && review.draft == *draft,
            Choice::Edit(text) => review.output.as_deref().is_some_and(|output| is_same(output, text)),
            _ => review.state == ReviewState::Rejected,
        }
}

/// A browser does not send a text back with the line ends that it had.
fn is_same(one: &str, other: &str) -> bool {
    one.trim().lines().eq(other.trim().lines())
}

/// The page that asks again, if the choice would drop a correction or approve a draft that was meant to be corrected.
fn question(review: &Review, choice: &Choice, form: &Fields) -> Option<Markup> {
    let typed = form.get("answer").filter(|typed| !typed.trim().is_empty())?;
    let mut drafts = review.content.drafts.iter().filter_map(|draft| Some((draft.draft, draft.text.as_deref()?)));
    let is_changed = !is_same(typed, last_draft(review));
    let (warning, draft, correction) = match choice {
        Choice::Edit(_) => {
            let same = drafts.rfind(|(_, text)| is_same(text, typed))?;
            (format!("This answer is draft {} unchanged, and the judge sent that back.", same.0), Some(same), None)
        }
        Choice::Approve(number) if is_changed => {
            let draft = drafts.find(|(draft, text)| Some(*draft) == *number && !is_same(text, typed))?;
            (
                format!("You wrote an answer of your own. Approving draft {} would discard it.", draft.0),
                Some(draft),
                Some(typed),
            )
        }
        Choice::Reject if is_changed => {
            ("You wrote an answer of your own. Rejecting would discard it.".into(), None, Some(typed))
        }
        _ => return None,
    };
    let kept = Fields::default().with("answer", Some(typed)).with("note", form.get("note"));
    Some(html! {
        div.heading { h1 { "Are you sure?" } span.muted { "A decision is final, and this one is not saved yet." } }
        form.card method="post" {
            p.notice.review role="alert" { (warning) }
            div.halves {
                @if let Some(correction) = correction { div { h2 { "Your answer" } div.text.draft { (correction) } } }
                @if let Some((number, text)) = draft { div { h2 { "Draft " (number) } div.text.draft { (text) } } }
            }
            (hidden(&kept.with("confirmed", Some("yes"))))
            div.actions {
                @if correction.is_some() { button.primary name="choice" value="edit" { "Use my answer" } }
                button.primary[correction.is_none()] name="choice" value="back" { "Go back and edit" }
                @match draft {
                    Some((number, _)) => button.danger name="approve" value=(number) { "Approve draft " (number) " anyway" },
                    None => button.danger name="choice" value="reject" { "Reject anyway" },
                }
            }
        }
    })
}
