//! Finds a judge model's quotation in the answer. Models copy the words, but not always the marks between them.

use std::ops::Range;

/// A text in lower case, without its spaces, quotation marks and Markdown.
pub(super) struct Text {
    bare: String,
    /// For each byte of `bare`, the character that it came from.
    sources: Vec<Range<u32>>,
}

impl Text {
    pub(super) fn new(text: &str) -> Self {
        let (mut bare, mut sources) = (String::new(), Vec::new());
        for (at, character) in text.char_indices().filter(|(_, c)| !c.is_whitespace() && !"*_`\"'‘’“”\\|#".contains(*c))
        {
            match character {
                '‐'..='―' | '−' => bare.push('-'),
                _ => bare.extend(character.to_lowercase()),
            }
            sources.resize(bare.len(), at as u32..(at + character.len_utf8()) as u32);
        }
        Self { bare, sources }
    }

    /// Where `words` stand, if possible not as the start of a longer number. An ellipsis in them may stand for anything.
    pub(super) fn find(&self, words: &str) -> Option<Range<usize>> {
        let ends_number = |found: &Range<usize>| !self.bare[found.end..].starts_with(|c: char| c.is_ascii_digit());
        let found = self.matches(words).find(ends_number).or_else(|| self.matches(words).next())?;
        Some(self.sources[found.start].start as usize..self.sources[found.end - 1].end as usize)
    }

    /// Each place where `words` stand.
    pub(super) fn matches(&self, words: &str) -> impl Iterator<Item = Range<usize>> {
        let words = Self::quotation(words);
        std::iter::successors(self.find_from(0, &words), move |found| self.find_from(found.end, &words))
    }

    fn quotation(words: &str) -> String {
        Self::new(&words.replace('…', "...")).bare
    }

    fn find_from(&self, from: usize, words: &str) -> Option<Range<usize>> {
        let (mut start, mut end) = (None, from);
        for part in words.split("...").map(|part| part.trim_matches([',', '.'])).filter(|part| !part.is_empty()) {
            let at = end + self.bare[end..].find(part)?;
            (start, end) = (start.or(Some(at)), at + part.len());
        }
        Some(start?..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_found_through_marks_case_and_an_ellipsis_but_not_when_changed() {
        let answer = "Größe: it’s **$12**\n– for İris, `today` only.";
        let found = |words| Text::new(answer).find(words).map(|span| &answer[span]);
        assert_eq!(found("It's $12 - for"), Some("it’s **$12**\n– for"));
        assert_eq!(found("größe … only."), Some("Größe: it’s **$12**\n– for İris, `today` only"));
        assert_eq!([found("$13"), found(""), found("..."), found("only … Größe")], [None; 4]);
        assert_eq!(Text::new("$100 or $10").find("$10"), Some(8..11));
    }
}
