//! What every draft is held to: it says something, and it is not one phrase looping.

use crate::fault::{Fault, excerpt};

const MIN_REPEATS: usize = 8;
const MIN_LOOP_BYTES: usize = 80;
const MAX_PHRASE_BYTES: usize = 600;

pub(crate) fn empty(draft: &str, weighed: bool) -> Option<Fault> {
    // A lone ":" makes no false claim and has fooled LLM judges, so it must not reach either.
    let blank = |c: char| {
        c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200d}' | '\u{feff}') || weighed && ":;,.…".contains(c)
    };
    draft.chars().all(blank).then(|| Fault::new("basics", "empty", "The answer is empty. Answer the task."))
}

/// A model that loops does so to the end, so only the end is searched for a period.
pub(crate) fn looping(draft: &str, task: &str) -> Option<Fault> {
    let text = draft.trim_end();
    if text.len() < MIN_LOOP_BYTES || text.ends_with([']', '}']) {
        return None;
    }
    // The last bytes may be a closing mark.
    let bytes = &text.as_bytes()[..text.len() - 4];
    let tail = bytes.last_chunk::<8>()?;
    let periods = 1..=MAX_PHRASE_BYTES.min(text.len() / MIN_REPEATS);
    let (period, length) =
        periods.filter(|period| bytes[..bytes.len() - period].ends_with(tail)).find_map(|period| {
            let same = bytes.iter().rev().zip(bytes.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
            let length = same + period + 4;
            (length >= MIN_LOOP_BYTES.max(period * MIN_REPEATS)).then_some((period, length))
        })?;
    let start = text.ceil_char_boundary(text.len() - length);
    let phrase = text[start..text.ceil_char_boundary(start + period)].trim();
    let dominates = length * 5 >= text.len() * 4 || length >= 1_000 && length * 2 >= text.len();
    if !dominates || !phrase.chars().any(char::is_alphabetic) || asks_for_repeats(task, phrase) {
        return None;
    }
    let reason =
        format!("The answer repeats \"{}\" {} times. Say it once and finish.", excerpt(phrase, 80), length / period);
    Some(Fault::new("basics", "looping", reason).at(start..text.len()))
}

fn asks_for_repeats(task: &str, phrase: &str) -> bool {
    let task = task.to_lowercase();
    let phrase = phrase.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    (task.contains("repeat") || task.contains(" times")) && task.contains(&phrase)
}
