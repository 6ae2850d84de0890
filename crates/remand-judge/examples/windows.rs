//! Shows the programs in `training/` what the judge would show its model, so that the two cannot drift apart.
//!
//! Reads one case on each line, and writes what [`remand_judge::inspect`] makes of it.

use std::error::Error;
use std::io::{self, BufWriter, Write};

use remand_core::Speaker;
use remand_judge::{Case, Evidence};
use serde::Deserialize;

#[derive(Deserialize)]
struct Line {
    system: String,
    evidence: Vec<String>,
    turns: Vec<(Speaker, String)>,
    text: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut out = BufWriter::new(io::stdout().lock());
    for line in io::stdin().lines() {
        let Line { system, evidence, turns, text } = serde_json::from_str(&line?)?;
        let case =
            Case { system, conversation: turns, evidence: Evidence::new(evidence)?, output: text, ..Case::default() };
        writeln!(out, "{}", remand_judge::inspect(&case)?)?;
    }
    Ok(out.flush()?)
}
