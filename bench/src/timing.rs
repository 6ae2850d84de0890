//! How a Rust client is given its jobs, and timed.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// As in `jobs.py`.
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_millis(200);

pub(crate) fn answer_lines<T: DeserializeOwned>(mut answer: impl FnMut(T) -> Result<Value>) -> Result<()> {
    for line in io::stdin().lines() {
        writeln!(io::stdout(), "{}", answer(serde_json::from_str(&line?)?)?)?;
    }
    Ok(())
}

/// The median CPU time of `work` in µs, and how often it ran.
pub(crate) async fn timed(work: impl AsyncFn() -> Result<()>) -> Result<Value> {
    work().await?;
    let (mut rounds, mut total) = (Vec::new(), 1);
    for _ in 0..ROUNDS {
        let (began, cpu, mut count) = (Instant::now(), ProcessTime::now(), 0);
        while began.elapsed() < ROUND {
            work().await?;
            count += 1;
        }
        rounds.push(cpu.elapsed() / count);
        total += count;
    }
    rounds.sort();
    Ok(json!([rounds[ROUNDS / 2].as_secs_f64() * 1e6, total]))
}
