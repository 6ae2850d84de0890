//! Tests of `remand-core` through its public API.
#![allow(clippy::unwrap_used)]

mod adjust;
mod classify;
mod health;
mod join;
mod promises;
mod reading;
mod relay;
mod render;
mod rules;
mod simulation;

/// The same cases on every machine.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
