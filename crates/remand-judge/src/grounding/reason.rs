//! Says what is wrong with a claim, in words that can be the next prompt.

use super::claims::Claim;
use super::conflict::Conflict;
use super::sources::Sources;
use super::values::{Match, Values};
use crate::fault::{Fault, excerpt};

/// The fault that `claim` has, or would have if it were found unsupported.
pub(super) fn fault(
    claim: &Claim,
    conflict: Option<&Conflict>,
    values: &Values<'_>,
    nearest: Option<usize>,
    sources: &Sources<'_>,
) -> Fault {
    let (rule, nearest) = match conflict {
        Some(Conflict::Value { rule, passage }) => (*rule, Some(*passage)),
        Some(Conflict::Citation { passage, .. }) => ("citation", Some(*passage)),
        None => ("unsupported", nearest),
    };
    let evidence = nearest.map(|id| excerpt(&sources.get(id).passage.text, 400).into_owned());
    let quoted = evidence
        .as_ref()
        .map(|text| format!("\"{text}\"{}", if text.ends_with(['.', '!', '?', '。']) { "" } else { "." }));
    let subject = match &claim.field {
        Some((path, value)) => format!("The value \"{value}\" at `{path}`"),
        None => format!("\"{}\"", excerpt(&claim.text, 400)),
    };
    let reason = match (conflict, quoted) {
        (Some(Conflict::Citation { cited, actual, .. }), _) => {
            format!("{subject} cites source {cited}, but it comes from source {actual}. Correct the citation.")
        }
        (Some(_), Some(quoted)) => {
            format!("{subject} is not supported: the evidence says {quoted} Correct it or remove it.")
        }
        (_, quoted) => {
            let absent = values.iter().filter(|(_, found)| *found == Match::Absent).take(5);
            let mut absent: Vec<_> = absent.map(|(value, _)| format!("\"{}\"", value.text(&claim.text))).collect();
            absent.dedup();
            let why = if absent.is_empty() { "say so".into() } else { format!("have {}", absent.join(" or ")) };
            let nearest = quoted.map(|quoted| format!(" The nearest evidence is {quoted}")).unwrap_or_default();
            format!("{subject} is not supported: the evidence does not {why}.{nearest} Correct it or remove it.")
        }
    };
    Fault { evidence, ..Fault::new("grounding", rule, reason).at(claim.span.clone()) }
}
