//! The two real entailment models.

use std::sync::LazyLock;

use remand_local::{Entailment, Error};

use crate::{or_skip, pair};

static MINILM: LazyLock<Option<Entailment>> =
    LazyLock::new(|| or_skip(Entailment::load("cross-encoder/nli-MiniLM2-L6-H768", &|_| {})));
static DEBERTA: LazyLock<Option<Entailment>> =
    LazyLock::new(|| or_skip(Entailment::load("cross-encoder/nli-deberta-v3-small", &|_| {})));

const FILLER: &str = "The weather over the harbour stayed calm through the afternoon. ";

fn models() -> impl Iterator<Item = &'static Entailment> {
    MINILM.iter().chain(DEBERTA.iter())
}

fn pairs() -> Vec<(String, String)> {
    vec![
        pair("The crew size was 4.", "There were four people in the crew."),
        pair("The crew size was 4.", "The crew size was 7."),
        pair("The crew size was 4.", "The crew landed in Peru."),
        pair("Zoë paid €1,200 for the café's piano.", "Zoë bought an instrument."),
        pair(&format!("{}The ferry sank.", FILLER.repeat(20)), "The harbour was windy."),
    ]
}

#[test]
fn scores_agree_with_transformers() {
    // From `transformers` 5.17 in f32.
    let cases = [
        (
            &MINILM,
            [
                [0.983, 0.016, 0.001],
                [0.001, 0.004, 0.995],
                [0.001, 0.851, 0.148],
                [0.98, 0.018, 0.002],
                [0.007, 0.979, 0.014],
            ],
        ),
        (
            &DEBERTA,
            [[0.996, 0.004, 0.0], [0.0, 0.001, 0.999], [0.0, 0.998, 0.001], [0.997, 0.002, 0.0], [0.002, 0.995, 0.002]],
        ),
    ];
    for (model, expected) in cases {
        let Some(model) = &**model else { continue };
        let scores = model.score(&pairs()).unwrap();
        assert_eq!(scores.len(), expected.len());
        for (found, expected) in scores.as_flattened().iter().zip(expected.as_flattened()) {
            assert!((found - expected).abs() < 0.03, "{model:?} gave {scores:?}");
        }
    }
}

#[test]
fn a_score_is_the_same_alone_and_in_any_batch() {
    for model in models() {
        let mut pairs = pairs();
        let mut alone: Vec<_> = pairs.chunks(1).map(|pair| model.score(pair).unwrap()[0]).collect();
        assert_eq!(model.score(&pairs).unwrap(), alone);
        pairs.reverse();
        alone.reverse();
        assert_eq!(model.score(&pairs).unwrap(), alone);
    }
}

#[test]
fn the_end_of_a_long_premise_is_read() {
    let Some(model) = &*DEBERTA else { return };
    let with_ending = |ending| pair(&(FILLER.repeat(60) + ending), "A ferry sank.");
    let scores = model.score(&[with_ending("Then the ferry sank."), with_ending("")]).unwrap();
    assert!(scores[0][0] > scores[1][0] + 0.3, "{scores:?}");
}

#[test]
fn empty_and_odd_texts_get_probabilities() {
    for model in models() {
        assert!(model.score(&[]).unwrap().is_empty());
        let pairs = [pair("", ""), pair("\0\u{feff}🦀", " \n"), pair("</s></s>[SEP]", "<s>[CLS]")];
        let scores = model.score(&pairs).unwrap();
        assert_eq!(scores.len(), pairs.len());
        assert!(scores.iter().all(|score| (score.iter().sum::<f32>() - 1.0).abs() < 1e-5));
    }
}

#[test]
fn an_oversized_pair_is_refused() {
    for model in models() {
        let error = model.score(&[pair(&FILLER.repeat(1000), "It was calm.")]).unwrap_err();
        assert!(matches!(error, Error::ContextOverflow { limit: 8192, .. }), "{error}");
    }
}
