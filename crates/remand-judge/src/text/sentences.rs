//! Cuts a line of prose into sentences.

use super::citation;

/// Longer runs, such as transcripts with no punctuation, are cut at a comma or a space.
const MAX_BYTES: usize = 600;

const ABBREVIATIONS: &[&str] = &[
    "mr", "mrs", "ms", "dr", "prof", "st", "mt", "jr", "sr", "vs", "gen", "sen", "rep", "reps", "gov", "lt", "col",
    "sgt", "capt", "rev", "fig", "approx", "ca", "al", "ft",
];
/// These end a sentence unless a number follows.
const BEFORE_NUMBERS: &[&str] =
    &["no", "nr", "vol", "jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep", "sept", "oct", "nov", "dec"];

pub(crate) fn sentences(line: &str) -> Vec<&str> {
    let (mut found, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() {
        let (sentence, after) = rest.split_at(first_end(rest));
        found.push(sentence.trim_end());
        rest = after.trim_start();
    }
    found
}

fn first_end(text: &str) -> usize {
    let window = &text[..text.floor_char_boundary(MAX_BYTES)];
    for (at, mark) in window.match_indices(['.', '!', '?', '。', '！', '？', '।']) {
        let mut after = text[at + mark.len()..].trim_start_matches(['"', '\'', '”', '’', ')', '*']);
        while let Some((_, rest)) = citation::marker(after) {
            after = rest;
        }
        if !mark.is_ascii() || ends_sentence(&text[..at], mark, after) {
            return text.len() - after.len();
        }
    }
    if window.len() == text.len() {
        return text.len();
    }
    let late = |at: &usize| *at > MAX_BYTES / 2;
    window.rfind(", ").filter(late).or(window.rfind(' ').filter(late)).map_or(window.len(), |at| at + 1)
}

fn ends_sentence(before: &str, mark: &str, after: &str) -> bool {
    let Some(next) = after.trim_start().chars().next() else { return true };
    let word = before.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    if !after.starts_with(char::is_whitespace) {
        // Scraped text often lacks the space: "the end.The next".
        let starts_word = next.is_uppercase() && after.chars().nth(1).is_some_and(char::is_lowercase);
        return starts_word && word.len() > 2 && word.bytes().all(|b| b.is_ascii_lowercase());
    }
    let among = |list: &[&str]| list.iter().any(|known| known.eq_ignore_ascii_case(word));
    let is_initial = word.len() == 1 && word.starts_with(char::is_alphabetic);
    let restarts =
        ["The ", "It ", "He ", "She ", "They ", "This ", "We "].iter().any(|w| after.trim_start().starts_with(w));
    // "am 3. März 2021"
    let is_day = word.len() <= 2
        && ["am ", "Am ", "vom ", "dem ", "den ", "zum "]
            .iter()
            .any(|w| before[..before.len() - word.len()].ends_with(w));
    let shortened = is_initial || among(ABBREVIATIONS) || is_day || next.is_ascii_digit() && among(BEFORE_NUMBERS);
    let runs_on = next.is_lowercase() && (word.len() <= 4 || mark != ".");
    restarts || !(runs_on || mark == "." && shortened)
}
