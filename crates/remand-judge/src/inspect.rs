//! What the programs in `training/` need to know of a case.

use serde_json::{Map, Value, json};

use crate::grounding::{Assessed, Assessment};
use crate::{Case, Error};

/// What grounding makes of a case before any model reads it: its `windows`, whether it is in `english`, and its
/// `claims`. Each of those has its `span` in code points, its `features`, whether it is `verbatim`, and any `conflict`.
///
/// # Errors
/// If the case is past one of the [limits](crate::limits).
pub fn inspect(case: &Case) -> Result<Value, Error> {
    let assessment = Assessment::new(case, None, &[])?;
    let describe = |Assessed { features, fault, has_conflict, is_verbatim, .. }: &Assessed| {
        let span = fault.span.as_ref().map(|span| [span.start, span.end].map(|at| case.output[..at].chars().count()));
        let features: Map<_, _> = features.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
        json!({"span": span, "features": features, "verbatim": is_verbatim, "conflict": has_conflict.then_some(fault.rule)})
    };
    let claims: Vec<_> = assessment.claims.iter().map(describe).collect();
    Ok(json!({"windows": assessment.windows(), "english": assessment.is_english(), "claims": claims}))
}
