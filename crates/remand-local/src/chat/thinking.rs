//! Keeps a reasoning model's `<think>` block out of its answer, as the text streams.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Only a block that opens the reply is thought. A later `<think>` is part of the answer.
pub(super) struct ThinkingFilter {
    state: State,
    /// Text that may yet turn out to be a tag.
    held: String,
}

#[derive(PartialEq)]
enum State {
    Starting,
    Thinking,
    Answering,
}

impl ThinkingFilter {
    /// Some templates open the block themselves, at the end of the prompt.
    pub(super) fn after(prompt: &str) -> Self {
        let state = if prompt.trim_end().ends_with(OPEN) { State::Thinking } else { State::Starting };
        Self { state, held: String::new() }
    }

    /// Takes the next piece of the reply, and returns what is now known to be answer.
    pub(super) fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        loop {
            match self.state {
                State::Starting => {
                    self.held = self.held.trim_start().to_owned();
                    if self.held.starts_with(OPEN) {
                        self.state = State::Thinking;
                    } else if OPEN.starts_with(&self.held) {
                        return String::new();
                    } else {
                        self.state = State::Answering;
                    }
                }
                State::Thinking => {
                    let Some(at) = self.held.find(CLOSE) else {
                        let spent = self.held.len().saturating_sub(CLOSE.len());
                        self.held.drain(..self.held.floor_char_boundary(spent));
                        return String::new();
                    };
                    self.held.drain(..at + CLOSE.len());
                    self.state = State::Starting;
                }
                State::Answering => return std::mem::take(&mut self.held),
            }
        }
    }

    /// The end of the answer, if it stopped at something like the start of a tag.
    pub(super) fn finish(self) -> String {
        if self.state == State::Thinking { String::new() } else { self.held }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thought_is_dropped_wherever_the_stream_is_cut() {
        let cases = [
            ("", "Four.", "Four."),
            ("", "\n<think>\nzwölf größer…</think>\n\nFour. ", "Four. "),
            ("<think>\n", "Hm.</think>Four.", "Four."),
            ("<think>\n\n</think>\n\n", "Four.", "Four."),
            ("", "<think>never ends", ""),
            ("", "Write <think> and </think>.", "Write <think> and </think>."),
            ("", "<th", "<th"),
            ("", "<thead>", "<thead>"),
        ];
        for (prompt, reply, expected) in cases {
            let reply: Vec<_> = reply.chars().collect();
            for size in 1..=reply.len() {
                let mut filter = ThinkingFilter::after(prompt);
                let pieces = reply.chunks(size).map(String::from_iter);
                let answer: String = pieces.map(|piece| filter.push(&piece)).collect();
                assert_eq!(answer + &filter.finish(), expected);
            }
        }
    }
}
