//! Remand's judge: checks, grounding and criteria, with reasons that an agent can act on.
//!
//! The judge does no I/O. [`Judge::begin`] works as far as it can and returns a [`Progress`]:
//! the verdict, or the one thing that it needs next, such as a command's result or a model's opinion.
//!
//! ```
//! use remand_judge::{Case, Check, Evidence, Judge, Options, Progress};
//!
//! let judge = Judge::new(&[Check::contains("crew")], Options::default())?;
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
mod check;
mod error;
pub mod eval;
mod evidence;
mod fault;
mod fence;
mod grounding;
mod guard;
mod judge;
pub mod limits;
mod opinion;
mod pattern;
mod references;
mod request;
mod review;
mod schema;
mod trial;

pub use check::{Check, OnFail, Rule, Total, Unit};
pub use error::Error;
pub use evidence::Evidence;
pub use fence::fence;
#[doc(hidden)]
pub use grounding::fitting;
pub use grounding::{ENTAILMENT_MODEL, THRESHOLD};
pub use guard::Channel;
pub use judge::{Case, Grounding, Judge, Options, Workload};
pub use opinion::{Malformed, Ruling};
pub use request::Request;
pub use review::Review;
pub use schema::Schema;
pub use trial::{
    CommandResult, Judged, NeedsCommand, NeedsEntailment, NeedsFunctions, NeedsOpinion, NeedsReview, Objection,
    Progress,
};
