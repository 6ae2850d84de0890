//! Scores windows for the programs in `training/`, as the judge would, with the adapter in the folder that is named.
//!
//! Reads one window on each line, and writes the probability that each of its claims is unsupported.

use std::env;
use std::io::{self, Write};

use remand_judge::{Scorer, ScorerError};
use remand_local::GroundingModel;

fn main() -> Result<(), ScorerError> {
    let folder = env::args().nth(1).ok_or("name a folder with an adapter.safetensors")?;
    let model = GroundingModel::load_from(&folder, &|_| {})?.ok_or("that folder has no adapter.safetensors")?;
    for line in io::stdin().lines() {
        writeln!(io::stdout(), "{:?}", model.score(&serde_json::from_str(&line?)?)?)?;
    }
    Ok(())
}
