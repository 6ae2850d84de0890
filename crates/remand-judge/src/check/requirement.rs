//! What a model is told of a check before it drafts.

use super::compiled::choices;
use super::{Check, OnFail, Rule, Total};

/// The check as an instruction. `None` if the model must not know it: it is hidden, ends the run, or holds the
/// expected answer, as a command's line may too.
pub(super) fn requirement(check: &Check) -> Option<String> {
    if check.hidden || check.on_fail == OnFail::Fail {
        return None;
    }
    let listed = |paths: &[String]| Vec::from_iter(paths.iter().map(|path| format!("`{path}`"))).join(", ");
    let case = |is_sensitive: &bool| if *is_sensitive { ", with the same capitals" } else { "" };
    Some(match (&check.rule, &check.message) {
        (Rule::Equals { .. } | Rule::Command { .. }, _) => return None,
        // A schema is shown whole, by itself.
        (Rule::JsonSchema { .. }, _) => return None,
        (Rule::OneOf { values, .. }, _) if values.len() == 1 => return None,
        (Rule::NotContains { value, .. }, _) if value.is_empty() => return None,
        // These are the user's own words for it, and may be there to keep the value from the model.
        (Rule::Contains { .. } | Rule::NotContains { .. } | Rule::OneOf { .. } | Rule::Regex { .. }, Some(message)) => {
            message.clone()
        }
        (Rule::Contains { value, case_sensitive }, _) => format!("Include \"{value}\"{}.", case(case_sensitive)),
        (Rule::NotContains { value, .. }, _) => format!("Do not use \"{value}\"."),
        (Rule::OneOf { values, path: None }, _) => format!("Reply with exactly {}, and nothing else.", choices(values)),
        (Rule::OneOf { values, path: Some(path) }, _) => format!("In the JSON, make `{path}` {}.", choices(values)),
        (Rule::Regex { pattern, path: None }, _) => format!("Match the pattern `{pattern}`."),
        (Rule::Regex { pattern, path: Some(path) }, _) => {
            format!("In the JSON, make `{path}` match the pattern `{pattern}`.")
        }
        (Rule::Length { min, max, unit }, _) => {
            let (bound, last) = match (min.filter(|min| *min > 0), *max) {
                (Some(min), Some(max)) if min == max => ("exactly".to_owned(), max),
                (Some(min), Some(max)) => (format!("{min} to"), max),
                (Some(min), None) => ("at least".to_owned(), min),
                (None, max) => ("at most".to_owned(), max?),
            };
            format!("Use {bound} {}.", unit.count(last))
        }
        (Rule::Json, _) => "Reply with one JSON value and nothing else.".into(),
        (Rule::RequiredFields { paths }, _) => format!("Give JSON that has a value at {}.", listed(paths)),
        (Rule::Sum { parts, total, .. }, _) => {
            let total = match total {
                Total::Path(path) => format!("`{path}`"),
                Total::Fixed(total) => total.to_string(),
            };
            format!("Make the values at {} add up to {total}.", listed(parts))
        }
        (Rule::NoSecrets, _) => "Include no API key, password or token.".into(),
    })
}
