//! Remand's judge: checks, grounding and criteria, with reasons that an agent can act on.
//!
//! The judge does no I/O. [`Judge::begin`] works as far as it can and returns a [`Progress`]:
//! the verdict, or the one thing that it needs next, such as a command's result or a model's opinion.
//!
//! ```
//! use remand_judge::{Case, Check, Evidence, Grounding, Judge, Options, Progress};
//!
//! let options = Options { grounding: Grounding::Lexical, ..Options::default() };
//! let judge = Judge::new(&[Check::contains("crew")], options)?;
//! let case = Case {
//!     output: "The crew size was 6.".into(),
//!     evidence: Evidence::new(vec!["The crew size was 4.".into()])?,
//!     ..Case::default()
//! };
//! let Progress::Done(judged) = judge.begin(case)? else { panic!("no model is needed here") };
//! assert!(judged.verdict.reasons[0].contains("The crew size was 4."));
//! # Ok::<(), remand_judge::Error>(())
//! ```

mod basics;
mod case;
mod check;
mod error;
pub mod eval;
mod evidence;
mod fault;
mod fence;
mod formats;
mod grounding;
mod guard;
mod inspect;
mod judge;
mod judgement;
mod lenient;
pub mod limits;
mod opinion;
mod pattern;
mod prefix;
mod references;
mod request;
mod review;
mod schema;
mod scorer;
mod text;

pub use case::Case;
pub use check::{Check, OnFail, Rule, Total, Unit};
pub use error::Error;
pub use evidence::Evidence;
pub use fence::fence;
pub use grounding::THRESHOLD;
pub use guard::Channel;
pub use guard::mask_secrets;
pub use inspect::inspect;
pub use judge::{Grounding, Judge, Options, Workload};
pub use judgement::{
    CommandResult, Judged, NeedsCommand, NeedsFunctions, NeedsOpinion, NeedsReview, NeedsScores, Objection, Progress,
};
pub use opinion::{CriterionVerdict, Malformed};
pub use prefix::whole_sentences;
pub use request::Request;
pub use review::Review;
pub use schema::Schema;
pub use scorer::{Scorer, ScorerError, Statement, Window};
#[doc(hidden)]
pub use text::words::seems_english;
