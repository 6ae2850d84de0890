//! Five text transformations through a function that fails 30% of the time, with up to three attempts each.
//!
//! `cargo run -p remand --example batch -- 10000` runs that many items. About 97.3% complete: 1 - 0.3³.

#![expect(clippy::print_stdout, reason = "an example prints")]

use remand::batch::{Batch, Input};
use remand::{Agent, Brief, Fault};
use serde_json::json;

const TASKS: [(&str, &str); 5] = [
    ("uppercase", "hello world"),
    ("lowercase", "QUIET PLEASE"),
    ("reverse", "stressed"),
    ("initials", "portable network graphics"),
    ("count words", "one two three"),
];

async fn transform(brief: Brief) -> Result<String, Fault> {
    if fastrand::f64() < 0.3 {
        return Err("the service is busy".into());
    }
    match brief.task.split_once(": ") {
        Some(("uppercase", text)) => Ok(text.to_uppercase()),
        Some(("lowercase", text)) => Ok(text.to_lowercase()),
        Some(("reverse", text)) => Ok(text.chars().rev().collect()),
        Some(("initials", text)) => Ok(text.split(' ').filter_map(|word| word.chars().next()).collect()),
        Some(("count words", text)) => Ok(text.split(' ').count().to_string()),
        _ => Err(Fault::permanent("there is no such transformation")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let items = std::env::args().nth(1).map_or(Ok(TASKS.len()), |count| count.parse())?;
    let rows = TASKS.iter().cycle().take(items).map(|(how, text)| json!({"how": how, "text": text}));
    let agent = Agent::builder().function(transform).retries(2).backoff(0.05).build()?;

    // With `.out("results.jsonl")`, the batch would also survive a crash.
    let mut report = Batch::new(agent, Input::rows(rows)).prompt("{how}: {text}").run().await?;

    for row in report.results().take(TASKS.len()) {
        let row = row?;
        println!("{} -> {} ({} calls)", row.input, row.output.as_deref().unwrap_or("failed"), row.calls);
    }
    println!("Completion rate: {:.1}%", report.summary.completion_rate() * 100.0);
    for failure in report.summary.failures.iter().take(10) {
        println!("Row {} failed: {}", failure.row, failure.reasons[0]);
    }
    println!("{}", report.summary);
    Ok(())
}
