//! The judge, through its public API.

mod checks;
mod grounding;
mod limits;
mod metrics;
mod properties;
mod review;
mod short_answers;
mod tiers;

use remand_core::Verdict;
use remand_judge::{Case, Check, Evidence, Grounding, Judge, Judged, Options, Progress};

fn lexical() -> Options {
    Options { grounding: Grounding::Lexical, ..Options::default() }
}

fn case(output: &str, evidence: &[&str]) -> Case {
    let evidence = Evidence::new(evidence.iter().map(|text| text.to_string()).collect()).expect("small evidence");
    Case { output: output.into(), evidence, ..Case::default() }
}

fn done(progress: Progress) -> Judged {
    match progress {
        Progress::Done(judged) => judged,
        other => panic!("expected a verdict, got {other:?}"),
    }
}

fn begin(checks: &[Check], options: Options, case: Case) -> Progress {
    Judge::new(checks, options).expect("valid checks").begin(case).expect("a small case")
}

fn grounded(output: &str, evidence: &[&str]) -> Verdict {
    done(begin(&[], lexical(), case(output, evidence))).verdict
}
