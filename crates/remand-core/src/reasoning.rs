//! Tells a model's answer from the reasoning that it wrote before it, in `<think>` tags.
//!
//! A server with no reasoning parser leaves both in `content`. Some chat templates open the block in the prompt, so
//! that only its end is in the reply. A block that does not begin the reply cannot be cut, and the judge sends it back.

use serde::de::IgnoredAny;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// The outcome's note on a reply that had some.
pub const NOTE: &str = "The model's reasoning, in `<think>` tags, was left out of its answer.";

/// The end of `text` that follows its reasoning: all of it if there is none, and nothing if a block never closes.
pub fn answer(text: &str) -> &str {
    let unopened = stray_tag(text).filter(|at| !text[..*at].contains(OPEN));
    after_blocks(unopened.map_or(text, |at| text[at + CLOSE.len()..].trim_start()))
}

/// The end of `text` that follows the blocks which begin it.
pub fn after_blocks(mut text: &str) -> &str {
    while let Some(block) = trim(text).strip_prefix(OPEN) {
        text = block.find(CLOSE).map_or(&block[block.len()..], |at| &block[at + CLOSE.len()..]).trim_start();
    }
    text
}

fn trim(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Where `text` closes a block, unless it only mentions the tag: as a word of a sentence, or in quotes, code or JSON.
pub fn stray_tag(text: &str) -> Option<usize> {
    let at = memchr::memmem::find(text.as_bytes(), CLOSE.as_bytes())?;
    let (before, after) = (&text[..at], &text[at + CLOSE.len()..]);
    let line_of = |before: &'_ str| before.len() - before.rfind('\n').map_or(0, |end| end + 1);
    let line = &before[at - line_of(before)..];
    let is_word = match line.rsplit(char::is_whitespace).next().unwrap_or_default() {
        "" if line.trim().is_empty() => line.starts_with("    ") || line.starts_with('\t'),
        "" => !line.trim_end().ends_with(['.', '!', '?', '。']) && !after.starts_with('\n'),
        marks => marks.chars().all(|mark| "`\"'“‘«„([*_".contains(mark)) && !after.starts_with(char::is_whitespace),
    };
    let is_in_code = before.matches("```").count() % 2 == 1 && after.contains("```");
    let is_opened_in_prose = before.find(OPEN).is_some_and(|open| line_of(before[..open].trim_end_matches(' ')) > 0);
    let is_json = || serde_json::from_str::<IgnoredAny>(text).is_ok() || crate::repair::whole(text).is_some();
    (!(is_word || is_in_code || is_opened_in_prose || is_json())).then_some(at)
}

/// Keeps the blocks that begin a reply out of its text, as that streams. A block with no opening tag cannot be known
/// before its end, so only [`answer`] finds that.
#[derive(Debug, Default)]
pub struct Filter {
    state: State,
    /// White space that belongs to the answer if no block follows.
    indent: String,
    /// Text that may yet turn out to be a tag.
    held: String,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    Starting,
    Reasoning,
    /// Between a block and the answer, where white space is dropped.
    Resuming,
    Answering,
}

impl Filter {
    /// For the reply to a `prompt` that a chat template wrote, which may have opened the block itself.
    pub fn after(prompt: &str) -> Self {
        let state = if prompt.trim_end().ends_with(OPEN) { State::Reasoning } else { State::Resuming };
        Self { state, ..Self::default() }
    }

    /// Takes the next piece of the reply, and returns what is now known to be answer.
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let mut rest = &*self.held;
        loop {
            match self.state {
                State::Starting | State::Resuming => {
                    let trimmed = trim(rest);
                    if self.state == State::Starting {
                        self.indent.push_str(&rest[..rest.len() - trimmed.len()]);
                    }
                    rest = trimmed;
                    if rest.starts_with(OPEN) {
                        (self.state, self.indent) = (State::Reasoning, String::new());
                    } else if OPEN.starts_with(rest) {
                        break;
                    } else {
                        self.state = State::Answering;
                    }
                }
                State::Reasoning => {
                    let Some((_, after)) = rest.split_once(CLOSE) else {
                        rest = &rest[rest.floor_char_boundary(rest.len().saturating_sub(CLOSE.len()))..];
                        break;
                    };
                    (self.state, rest) = (State::Resuming, after);
                }
                State::Answering => {
                    let answer = std::mem::take(&mut self.indent) + rest;
                    self.held.clear();
                    return answer;
                }
            }
        }
        self.held.drain(..self.held.len() - rest.len());
        String::new()
    }

    /// The end of the answer, if it stopped at something like the start of a tag.
    pub fn finish(self) -> String {
        if self.state == State::Reasoning { String::new() } else { self.indent + &self.held }
    }
}
