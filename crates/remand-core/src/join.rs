//! Joins a new reply to text that a client has been sent already.
//!
//! The model is asked to repeat the last words and go on. The repeat shows where it goes on from, and is dropped.
//! Without one, the two texts might be two different answers.

/// The words that a model is asked to repeat, and the least bytes that they must make up.
const ANCHOR: (usize, usize) = (8, 24);
/// The fewest that count as a repeat, unless they are all that was sent.
const SHORTEST: (usize, usize) = (3, 10);
/// A repeat of more words than this must be of the whole text.
const MAX_WORDS: usize = 200;

/// Whether a reply that began with `sent` is prose. Data that a program will parse is never joined.
pub fn is_prose(sent: &str) -> bool {
    let is_json = sent.trim_start().starts_with(['{', '[']);
    let is_in_data = sent.rsplit_once("```json").is_some_and(|(_, block)| !block.contains("```"));
    !is_json && !is_in_data && !sent.contains("<tool_call>")
}

/// The last words of `sent`, which the model is asked to repeat.
pub fn anchor(sent: &str) -> &str {
    let sent = sent.trim();
    endings(sent, ANCHOR).next().unwrap_or(sent)
}

/// The ends of `text` that begin at a word and have at least so many words and bytes, shortest first. In a script
/// without spaces, each character is a word.
fn endings(text: &str, (words, bytes): (usize, usize)) -> impl Iterator<Item = &str> {
    let starts_word = |(at, c): &(usize, char)| {
        !c.is_whitespace() && (*c >= '\u{2e80}' || text[..*at].ends_with(char::is_whitespace))
    };
    let ends = text.char_indices().rev().filter(starts_word).take(MAX_WORDS).map(|(at, _)| &text[at..]);
    ends.skip(words - 1).filter(move |end| end.len() >= bytes)
}

/// Takes a new reply as it comes, and gives what follows its repeat.
#[derive(Debug)]
pub struct Join<'a> {
    sent: &'a str,
    /// The repeats that the reply may yet turn out to begin with, and those that it does.
    possible: Vec<&'a str>,
    found: Vec<&'a str>,
    /// The reply, until that is decided.
    held: String,
    state: State,
}

#[derive(Debug, PartialEq)]
enum State {
    Deciding,
    /// Joined, with so much of the white space that ended the sent text not yet seen again.
    Joined(usize),
    Failed,
}

impl<'a> Join<'a> {
    /// A join to `sent`.
    pub fn new(sent: &'a str) -> Self {
        let whole = sent.trim();
        let possible = endings(whole, SHORTEST).chain([whole]).collect();
        let state = if whole.is_empty() { State::Joined(0) } else { State::Deciding };
        Self { sent, possible, found: Vec::new(), held: String::new(), state }
    }

    /// Takes the next piece, and gives the text that is now known to be new.
    pub fn push(&mut self, piece: &str) -> String {
        match &mut self.state {
            State::Failed => String::new(),
            State::Joined(space) => {
                let sent_space = &self.sent.as_bytes()[self.sent.len() - *space..];
                let again = sent_space.iter().zip(piece.bytes()).take_while(|(sent, new)| **sent == *new).count();
                let again = piece.floor_char_boundary(again);
                *space = if again == piece.len() { *space - again } else { 0 };
                piece[again..].to_owned()
            }
            State::Deciding => {
                self.compare(if self.held.is_empty() { piece.trim_start() } else { piece });
                if self.possible.is_empty() || self.found.contains(&anchor(self.sent)) {
                    self.decide()
                } else {
                    String::new()
                }
            }
        }
    }

    /// The new text that was still held when the reply ended, or `None` if it cannot be joined.
    pub fn finish(mut self) -> Option<String> {
        let mut rest = String::new();
        if self.state == State::Deciding {
            self.found.extend(self.possible.iter().filter(|repeat| **repeat == self.held));
            rest = self.decide();
        }
        (self.state != State::Failed).then_some(rest)
    }

    fn compare(&mut self, piece: &str) {
        let before = self.held.len();
        self.held += piece;
        let ends_word = self.sent.ends_with(char::is_whitespace);
        self.possible.retain(|repeat| {
            let same = repeat.as_bytes()[before..].iter().zip(piece.bytes()).take_while(|(old, new)| **old == *new);
            let matched = before + same.count();
            let rest = self.held.get(matched..).filter(|rest| matched == repeat.len() && !rest.is_empty());
            self.found.extend(rest.filter(|rest| !ends_word || rest.starts_with(char::is_whitespace)).map(|_| *repeat));
            matched == self.held.len()
        });
    }

    /// In a text that repeats itself, several ends may match. Only what was asked for can then be trusted.
    fn decide(&mut self) -> String {
        let trusted = [anchor(self.sent), self.sent.trim()].into_iter().find(|repeat| self.found.contains(repeat));
        let repeat = match self.found[..] {
            [only] => Some(only),
            _ => trusted,
        };
        self.state = repeat.map_or(State::Failed, |_| State::Joined(self.sent.len() - self.sent.trim_end().len()));
        let held = std::mem::take(&mut self.held);
        self.push(&held[repeat.map_or(0, str::len)..])
    }
}
