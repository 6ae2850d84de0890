//! Scores lists of `[premise, hypothesis]` pairs with an entailment model.

use anyhow::Result;
use remand_local::Entailment;
use serde_json::json;

pub(crate) fn serve(name: &str) -> Result<()> {
    let model = Entailment::load(name, &|_| {})?;
    crate::answer_lines(|pairs: Vec<(String, String)>| Ok(json!(model.score(&pairs)?)))
}
