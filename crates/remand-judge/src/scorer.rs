//! What a model is asked about an answer's claims.

use serde::{Deserialize, Serialize};

/// Claims of one answer, with the part of the sources that bears on them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The system prompt, the evidence and the conversation, or a few kilobytes of them.
    pub context: String,
    /// Each is judged apart from the others.
    pub claims: Vec<Statement>,
}

/// A sentence of an answer, or a value of a JSON answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// What to read first: the statement's heading, and how its numbers follow from the context's. May be empty.
    pub lead: String,
    /// What to judge.
    pub text: String,
}

/// Why a [`Scorer`] gave no scores.
pub type ScorerError = Box<dyn std::error::Error + Send + Sync>;

/// A model that says whether claims are supported.
///
/// The default threshold suits the built-in model, so calibrate it for any other.
pub trait Scorer: Send + Sync {
    /// For each claim, the probability that it asserts something which the context does not support.
    /// A courtesy or a question asserts nothing, and gets a low one. The call may block.
    ///
    /// # Errors
    /// If the model cannot run. The draft then gets no verdict.
    fn score(&self, window: &Window) -> Result<Vec<f32>, ScorerError>;

    /// Whether it reads other languages than English.
    fn is_multilingual(&self) -> bool {
        false
    }
}
