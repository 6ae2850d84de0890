//! What a judge model is shown. The parts that stay the same between drafts come first, for the provider's prompt cache.

use std::collections::HashSet;
use std::fmt::Write;

use crate::fault::excerpt;
use crate::opinion::fenced;
use crate::{Case, grounding};

/// Up to this much of each is shown whole. Together they are about 100,000 tokens, which hosted models take.
const EVIDENCE_BYTES: usize = 256 << 10;
const CONVERSATION_BYTES: usize = 128 << 10;

/// The question about `answer`, whose fields at the paths `opinions` need no support.
pub(crate) fn prompt(case: &Case, answer: &str, opinions: &[String]) -> String {
    let mut room = CONVERSATION_BYTES;
    let newest = case.turns().rev().map_while(|(speaker, text)| {
        let shown = (room > 0).then(|| excerpt(text, room))?;
        room = room.saturating_sub(text.len());
        Some((speaker, shown))
    });
    let turns = Vec::from_iter(newest);
    let system = excerpt(&case.system, EVIDENCE_BYTES);
    // With `ground_on_prompt` or `ground_on_tools` the evidence repeats these, and need not be paid for twice.
    let shown: HashSet<&str> = turns.iter().map(|(_, text)| &**text).chain([&*system]).collect();
    let texts = case.evidence.texts().iter().filter(|text| !text.trim().is_empty() && !shown.contains(text.as_str()));

    let mut prompt = if texts.clone().map(String::len).sum::<usize>() > EVIDENCE_BYTES {
        fenced(&[("evidence", &grounding::digest(&case.evidence, answer, EVIDENCE_BYTES / 2))])
    } else {
        // Each apart, since an answer may cite them by number.
        texts.map(|text| fenced(&[("evidence", text)])).collect()
    };
    prompt += &fenced(&[("system", &system)]);
    prompt.extend(turns.iter().rev().map(|(speaker, text)| fenced(&[(speaker.as_str(), text)])));
    prompt += &fenced(&[("answer", answer)]);
    prompt += "List the unsupported passages of the answer.";
    if !opinions.is_empty() {
        let _ = write!(
            prompt,
            " These fields of it are the agent's opinion, and need no support: {}.",
            opinions.join(", ")
        );
    }
    if !case.criteria.is_empty() {
        prompt += " Then rule on each of these criteria:";
        (1..).zip(&case.criteria).for_each(|(number, criterion)| _ = write!(prompt, "\n{number}. {criterion}"));
    }
    prompt
}
