//! The clouds spell a model's id in ways of their own. This finds the maker's id in them.

/// The maker's own id. `global.anthropic.claude-haiku-4-5-20251001-v1:0` gives `claude-haiku-4-5-20251001`, and
/// `google/gemini-3-pro` gives `gemini-3-pro`.
pub fn bare(model: &str) -> &str {
    let mut id = model.rsplit('/').next().unwrap_or(model);
    // Bedrock's geography and maker. A dot in a version follows a digit.
    while let Some((label, rest)) = id.split_once('.')
        && !label.contains(|c: char| c.is_ascii_digit())
    {
        id = rest;
    }
    let is_revision = |text: &str| text.split(':').next().is_some_and(is_number);
    match id.rsplit_once("-v") {
        Some((name, revision)) if name.starts_with("claude") && is_revision(revision) => name,
        _ => id.strip_suffix("@default").unwrap_or(id),
    }
}

/// Claude's major and minor version, if its id has them.
pub fn claude_version(model: &str) -> Option<(u8, u8)> {
    let mut numbers = undated(model).0.strip_prefix("claude-")?.split('-').filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

/// Whether two full names, `provider/model`, mean one model. Anthropic documents that a thinking block's signature is
/// valid on its own API, on Bedrock and on Vertex alike. Other servers answer to Claude's names with other models.
pub(crate) fn is_same_model(one: &str, other: &str) -> bool {
    fn claude(name: &str) -> Option<(&str, Option<&str>)> {
        let (provider, model) = name.split_once('/')?;
        let is_genuine = matches!(provider, "anthropic" | "bedrock" | "vertex") || model.contains("anthropic.claude");
        Some(undated(model)).filter(|(id, _)| is_genuine && id.starts_with("claude"))
    }
    one == other
        || claude(one).zip(claude(other)).is_some_and(|((one, date), (other, other_date))| {
            one == other && date.zip(other_date).is_none_or(|(date, other_date)| date == other_date)
        })
}

/// The maker's id without the date of its snapshot, and that date.
fn undated(model: &str) -> (&str, Option<&str>) {
    let id = bare(model);
    let dated = id.rsplit_once(['-', '@']).filter(|(_, date)| date.len() == 8 && is_number(date));
    dated.map_or((id, None), |(id, date)| (id, Some(date)))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_makers_id_is_found_in_a_clouds() {
        for (model, id, version) in [
            ("global.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001", Some((4, 5))),
            ("us-gov.anthropic.claude-opus-4-6-v1", "claude-opus-4-6", Some((4, 6))),
            ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5", "claude-opus-5", Some((5, 0))),
            ("claude-sonnet-4@20250514", "claude-sonnet-4@20250514", Some((4, 0))),
            ("claude-haiku-5-5@default", "claude-haiku-5-5", Some((5, 5))),
            ("us.openai.gpt-5.6-luna", "gpt-5.6-luna", None),
            ("google/gemini-3.1-pro", "gemini-3.1-pro", None),
            ("", "", None),
        ] {
            assert_eq!((bare(model), claude_version(model)), (id, version));
        }
    }

    #[test]
    fn only_the_same_claude_at_a_known_host_is_the_same_model() {
        for (other, is_same) in [
            ("bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0", true),
            ("frankfurt/eu.anthropic.claude-haiku-4-5-20251001-v1:0", true),
            ("vertex/claude-haiku-4-5@20251001", true),
            ("vertex/claude-haiku-4-5", true),
            ("vertex/claude-haiku-4-5@20260101", false),
            ("vertex/claude-haiku-5-5", false),
            ("lab/claude-haiku-4-5-20251001", false),
        ] {
            assert_eq!(is_same_model("anthropic/claude-haiku-4-5-20251001", other), is_same, "{other}");
        }
    }
}
