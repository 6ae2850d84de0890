//! Times the basics, the schema check and lexical grounding, at a usual size and at multiples of it.
//!
//! Run it with `cargo bench -p remand-judge`.
#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use remand_judge::{Case, Check, Error, Evidence, Grounding, Judge, Options, Progress};
use serde_json::json;

fn main() -> Result<(), Error> {
    let options = Options { grounding: Grounding::Lexical, ..Options::default() };
    let plain = Judge::new(&[], options)?;
    let item = json!({
        "type": "object",
        "required": ["sku", "name", "quantity", "price"],
        "additionalProperties": false,
        "properties": {
            "sku": {"type": "string", "pattern": "^[A-Z]+-[0-9]+$"},
            "name": {"type": "string", "maxLength": 80},
            "quantity": {"type": "integer", "minimum": 1},
            "price": {"type": "number"},
        },
    });
    let with_schema = Judge::new(&[Check::json_schema(json!({"type": "array", "items": item}))], options)?;

    for scale in [1, 10] {
        let output = report(0..9 * scale, false);
        time("basics", output.len(), &plain, || Ok(Case { output: output.clone(), ..Case::default() }))?;
    }
    for scale in [1, 10] {
        let items = (0..14 * scale)
            .map(|n| json!({"sku": format!("AB-{n}"), "name": "A blue coffee mug", "quantity": 2, "price": 12.45}));
        let output = json!(items.collect::<Vec<_>>()).to_string();
        time("JSON Schema", output.len(), &with_schema, || Ok(Case { output: output.clone(), ..Case::default() }))?;
    }
    for (claims, facts) in [(6, 30), (60, 300), (6, 10_000), (6, 100_000)] {
        let (output, evidence) = (report(facts - claims..facts, true), report(0..facts, false));
        time(&format!("grounding, {claims} claims"), evidence.len(), &plain, || {
            Ok(Case { output: output.clone(), evidence: Evidence::new(vec![evidence.clone()])?, ..Case::default() })
        })?;
    }
    Ok(())
}

/// A sentence for each of `facts`, in one of two wordings.
fn report(facts: std::ops::Range<u64>, reworded: bool) -> String {
    let sentence = |fact| {
        let mut random = fastrand::Rng::with_seed(fact);
        let mut name = || format!("{}{}", random.uppercase(), (0..6).map(|_| random.lowercase()).collect::<String>());
        let (firm, town, tonnes, year) = (name(), name(), random.u32(100..90_000), random.u32(1950..2024));
        match reworded {
            true => format!("In {year}, {tonnes} tonnes of grain were shipped by {firm} to its customers in {town}. "),
            false => format!(
                "The trading company {firm} shipped {tonnes} tonnes of grain to customers in {town} in {year}. "
            ),
        }
    };
    facts.map(sentence).collect()
}

/// Prints the median time from a new case to its verdict, indexing included.
fn time(name: &str, bytes: usize, judge: &Judge, case: impl Fn() -> Result<Case, Error>) -> Result<(), Error> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || began.elapsed() < Duration::from_millis(500) {
        let (case, start) = (case()?, Instant::now());
        let progress = black_box(judge.begin(case)?);
        times.push(start.elapsed());
        assert!(matches!(progress, Progress::Done(_)));
    }
    times.sort();
    println!("{name:<22} {:>8.1} KB {:>12.1?}", bytes as f64 / 1e3, times[times.len() / 2]);
    Ok(())
}
