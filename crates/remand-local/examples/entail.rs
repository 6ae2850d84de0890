//! Scores pairs with an entailment model, and times it. `bench/entailment.py` drives this.
//!
//! Usage: `entail MODEL`. Each line of stdin is a JSON list of `[premise, hypothesis]` pairs, and is
//! answered by a line with their scores. The first line printed says how long loading took.

use std::io::{self, Write};
use std::time::Instant;

use remand_local::Entailment;
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).ok_or("usage: entail MODEL")?;
    let started = Instant::now();
    let model = Entailment::load(&name, &|_| {}).map_err(|error| error.to_string())?;
    writeln!(io::stdout(), "{}", json!({ "seconds": started.elapsed().as_secs_f64() }))?;

    for line in io::stdin().lines() {
        let pairs: Vec<(String, String)> = serde_json::from_str(&line?)?;
        let started = Instant::now();
        let scores = model.score(&pairs).map_err(|error| error.to_string())?;
        let seconds = started.elapsed().as_secs_f64();
        writeln!(io::stdout(), "{}", json!({ "seconds": seconds, "scores": scores }))?;
    }
    Ok(())
}
