//! A form to try the judge.

use axum::response::Response;
use maud::html;
use remand::internal::gateway::Problem;
use remand::internal::ledger::show::duration;
use remand::{JudgeRequest, Outcome};
use serde_json::{Value, json};

use super::fields::Fields;
use super::layout::{Page, sentence, textarea};
use super::session::{Submission, Viewer};
use super::{coverage, drafts};
use crate::judge::undecided;
use crate::reply::invalid;

const EXAMPLE: [(&str, &str); 3] = [
    ("task", "Summarise the mission."),
    ("answer", "The mission launched on 12 March. It carried a crew of 6."),
    ("evidence", "The mission launched on 12 March from Kourou. It carried a crew of 4."),
];

pub(super) async fn form(viewer: Viewer) -> Response {
    let example = EXAMPLE.iter().fold(Fields::default(), |form, (name, text)| form.with(name, Some(text)));
    viewer.show("/judge", Ok(draw(&viewer, &example, None))).await
}

pub(super) async fn judge(Submission(viewer, form): Submission) -> Response {
    let page = match form {
        Ok(form) => Ok(draw(&viewer, &form, Some(outcome(&viewer, &form).await))),
        Err(problem) => Err(problem),
    };
    viewer.show("/judge", page).await
}

async fn outcome(viewer: &Viewer, form: &Fields) -> Result<Outcome, Problem> {
    let filled = |name| Some(form.text(name)).filter(|text| !text.trim().is_empty());
    let checks: Option<Value> = filled("checks")
        .map(serde_json::from_str)
        .transpose()
        .map_err(|error| invalid(format!("the checks are not JSON: {error}")))?;
    let criteria: Vec<_> = form.text("criteria").lines().filter(|line| !line.trim().is_empty()).collect();
    let request = json!({
        "task": form.text("task"), "agent_output": form.text("answer"), "evidence": filled("evidence"), "criteria": criteria, "checks": checks,
    });
    let request: JudgeRequest = serde_json::from_value(request).map_err(invalid)?;
    let outcome = viewer.app.gateway.verdict(viewer.key.as_deref(), request).await?;
    match outcome.verdict {
        Some(_) => Ok(outcome),
        None => Err(undecided(&outcome)),
    }
}

fn draw(viewer: &Viewer, form: &Fields, judged: Option<Result<Outcome, Problem>>) -> Page {
    let field = |label, hint, name, rows| textarea(label, hint, name, rows, form.text(name));
    let body = html! {
        div.heading { h1 { "Try the judge" } span.muted { "The same judge as " code { "POST /v1/judge" } ", with this server's settings." } }
        @match &judged {
            Some(Ok(Outcome { verdict: Some(verdict), duration_ms, .. })) => {
                @let unchecked = coverage::unchecked(&viewer.app.gateway.judge(), form, verdict);
                @let judge = match verdict.engine.as_str() { "llm" => "judged by a language model", "deterministic" => "no language model was asked", other => other };
                (drafts::trial(form.text("answer"), verdict, &unchecked, html! { span.muted { (judge) " · " (duration(*duration_ms)) } }))
            }
            Some(Err(problem)) => p.notice.failed.text role="alert" { (sentence(&problem.message)) },
            _ => {}
        }
        form.card method="post" action="/judge" {
            div.halves {
                div { (field("Task", "optional", "task", 2)) (field("Answer", "what the agent wrote", "answer", 8)) }
                div {
                    (field("Evidence", "what its claims must rest on", "evidence", 4))
                    (field("Criteria", "one on each line, judged by a model", "criteria", 2))
                    (field("Checks", r#"JSON, such as {"type": "length", "max": 200}"#, "checks", 2))
                }
            }
            div.actions { button.primary { "Judge" } }
        }
    };
    Page::new("Try the judge", body).despite(judged.as_ref().and_then(|judged| judged.as_ref().err()))
}
