//! What a judge says about one draft.

use serde::{Deserialize, Serialize};

/// The three things that a judge can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The draft is good.
    Pass,
    /// The agent can mend the draft.
    Retry,
    /// Another try is pointless or unsafe.
    Fail,
}

impl Decision {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Retry => "retry",
            Self::Fail => "fail",
        }
    }
}

/// A decision on one draft, with the reasons for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Verdict {
    /// Pass, retry or fail.
    #[serde(rename = "verdict")]
    pub decision: Decision,
    /// From 0 to 1; higher is better.
    #[cfg_attr(feature = "schema", schemars(range(min = 0, max = 1)))]
    pub score: f64,
    /// `llm` if a judge model was asked, else `deterministic`. A remote judge may use other names.
    #[serde(default)]
    pub engine: String,
    /// Names this judgement in logs and in the ledger.
    #[serde(default)]
    pub request_id: String,
    /// Each gives the place, the fault and the fix, since it becomes the next prompt.
    #[serde(default)]
    pub reasons: Vec<String>,
    /// Where each reason comes from, in the order of `reasons`.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// What the draft was held to, such as `basics` and `grounding`.
    #[serde(default)]
    pub checked: Vec<String>,
    /// Whether the draft held a secret, and so must not be kept, shown or sent on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_secret: bool,
}

impl Verdict {
    /// A verdict by `engine` that has no reasons yet.
    pub fn new(decision: Decision, score: f64, engine: impl Into<String>) -> Self {
        Self {
            decision,
            score,
            engine: engine.into(),
            request_id: String::new(),
            reasons: Vec::new(),
            findings: Vec::new(),
            checked: Vec::new(),
            holds_secret: false,
        }
    }

    /// Whether the draft passed.
    pub fn passed(&self) -> bool {
        self.decision == Decision::Pass
    }
}

/// The source and place of one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// The check that objected, such as `contains` or `grounding`.
    pub check: String,
    /// A fixed code for the kind of fault. It holds no content, so it is safe to store and count.
    #[serde(default)]
    pub rule: String,
    /// Where the fault begins in the draft, in Unicode code points.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<usize>,
    /// Where the fault ends, exclusive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<usize>,
    /// For grounding, the nearest evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
}

impl Finding {
    /// A fault of the draft as a whole.
    pub fn new(check: impl Into<String>, rule: impl Into<String>) -> Self {
        Self { check: check.into(), rule: rule.into(), ..Self::default() }
    }
}
