//! One fuzzer for all of Remand's parsers. `FUZZ_TARGET` picks which.
#![no_main]

mod batch;
mod checks;
mod grounding;
mod growth;
mod mutate;
mod reply;
mod request;
mod support;
mod text;

use std::sync::LazyLock;

// The batch's readers are compiled from source, and look for these at the root.
use batch::Error;

/// Panics if an invariant does not hold for this input.
type Target = fn(&[u8]);

const PARSERS: &[(&str, Target)] = &[
    ("reply", reply::check),
    ("request", request::check),
    ("checks", checks::check),
    ("grounding", grounding::check),
    ("batch", batch::check),
    ("text", text::check),
];

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let mut targets = PARSERS.iter().copied().chain([("growth", growth::check as Target)]);
    targets.find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a target in README.md").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], size: usize, max_size: usize, seed: u32| {
    match mutate::json(&input[..size], seed).filter(|mutant| mutant.len() <= max_size) {
        Some(mutant) => {
            input[..mutant.len()].copy_from_slice(&mutant);
            mutant.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(input, size, max_size),
    }
});
