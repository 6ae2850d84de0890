//! The programs that `bench/run` drives. Each but `simulate` answers a line of JSON on stdin with one on stdout.

mod chat;
mod entail;
mod jobs;
mod simulate;
mod timing;

use anyhow::{Result, bail};
use timing::answer_lines;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["jobs"] => jobs::serve(),
        ["entail", model] => entail::serve(model),
        ["chat", model] => chat::serve(model),
        ["simulate", ledger, runs, days, per_write] => {
            simulate::fill(ledger, runs.parse()?, days.parse()?, per_write.parse()?)
        }
        _ => bail!("usage: remand-bench jobs | entail MODEL | chat MODEL | simulate LEDGER RUNS DAYS RUNS_PER_WRITE"),
    }
}
