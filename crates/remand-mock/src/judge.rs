//! Plays the judge model, so that a script need hold only the agent's replies.
//!
//! It knows one rule: a number in the answer must stand somewhere in the sources.

use serde_json::{Value, json};

use crate::{Reply, prompt};

/// How Remand's request for a review begins.
const OPENING: &str = "You are the grounding judge.";

pub(crate) fn is_request(body: &Value) -> bool {
    let system = body.get("system").unwrap_or(&body["messages"][0]["content"]);
    prompt::string(system).starts_with(OPENING)
}

/// A review that objects to `words` or, with none, to each number that the sources lack. Every criterion is met.
pub(crate) fn review(body: &Value, words: Option<&str>) -> Reply {
    // A request that is made again ends with a correction, and the question is the first.
    let question = prompt::items(&body["messages"]).iter().find(|message| message["role"] == "user");
    let question = question.map(|message| prompt::text(&json!({"messages": [message]}))).unwrap_or_default();
    let (sources, answer, after) = split(&question).unwrap_or_default();
    let known: Vec<_> = sources.lines().filter(|line| !line.starts_with('<')).flat_map(numbers).collect();
    let unknown =
        words.map_or_else(|| numbers(answer).filter(|number| !known.contains(number)).collect(), |words| vec![words]);
    let passage =
        |words| json!({"words": words, "fault": "The sources do not say so.", "fix": "Correct it or remove it."});
    let is_listed = |number: &usize| after.contains(&format!("\n{number}. "));
    let criteria = (1..).take_while(is_listed).map(|number| json!({"number": number, "reason": "", "verdict": "pass"}));
    let review = json!({"unsupported": Value::from_iter(unknown.into_iter().map(passage)), "criteria": Value::from_iter(criteria)});
    Reply::text(review.to_string())
}

/// What stands before the answer, in it, and after it.
fn split(question: &str) -> Option<(&str, &str, &str)> {
    let (before, closing) = question.rsplit_once("\n</answer-")?;
    let (code, after) = closing.split_once('>')?;
    let (sources, answer) = before.split_once(&format!("<answer-{code}>\n"))?;
    Some((sources, answer, after))
}

fn numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty())
}
