//! The judge's own model.

use std::fs;
use std::sync::LazyLock;

use remand_judge::{Scorer, Statement, Window};
use remand_local::{Error, GroundingModel};
use tempfile::TempDir;

use crate::or_skip;

static MODEL: LazyLock<Option<GroundingModel>> = LazyLock::new(|| or_skip(GroundingModel::load(&|_| {})));

/// Over 512 tokens with the filler, which is as far as the model tells distances apart.
fn window(filler: usize) -> Window {
    let context = format!("Source: The ferry leaves at nine. {}", "The weather stayed calm all day. ".repeat(filler));
    let claims = [("", "The ferry goes at nine."), ("Ferry", "It may be late."), ("", "It was a mild day."), ("", "")];
    Window { context, claims: claims.map(|(lead, text)| Statement { lead: lead.into(), text: text.into() }).into() }
}

#[test]
fn scores_agree_with_the_trainer() {
    let Some(model) = &*MODEL else { return };
    // From `training/encoder.py`, with the built-in adapter.
    for (filler, expected) in [(1, [0.001, 0.977, 0.004, 0.003]), (80, [0.03, 0.136, 0.382, 0.096])] {
        let scores = model.score(&window(filler)).unwrap();
        assert!(scores.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.05), "{scores:?}");
    }
}

#[test]
fn a_claim_scores_the_same_alone_and_beside_others() {
    let Some(model) = &*MODEL else { return };
    let all = window(3);
    let alone = |claim: &Statement| model.score(&Window { claims: vec![claim.clone()], ..all.clone() }).unwrap()[0];
    assert_eq!(model.score(&all).unwrap(), all.claims.iter().map(alone).collect::<Vec<_>>());
    assert!(model.score(&Window { claims: Vec::new(), ..all }).unwrap().is_empty());
}

#[test]
fn an_oversized_window_is_refused() {
    let Some(model) = &*MODEL else { return };
    assert!(model.score(&window(2_000)).unwrap_err().to_string().contains("limit of 8192"));
}

#[test]
fn a_folder_is_used_only_for_a_sound_adapter_or_a_true_copy_of_the_base() {
    let Some(built_in) = &*MODEL else { return };
    let folder = TempDir::new().unwrap();
    let load = || GroundingModel::load_from(folder.path().to_str().unwrap(), &|_| {});
    fs::write(folder.path().join("config.json"), "{}").unwrap();
    assert!(load().unwrap().is_none());
    let (path, adapter) =
        (folder.path().join("adapter.safetensors"), include_bytes!("../../src/grounding/adapter.safetensors"));
    fs::write(&path, &adapter[..adapter.len() / 2]).unwrap();
    assert!(matches!(load(), Err(Error::Damaged { .. })));
    fs::write(&path, adapter).unwrap();
    assert_eq!(load().unwrap().unwrap().score(&window(1)).unwrap(), built_in.score(&window(1)).unwrap());
}
