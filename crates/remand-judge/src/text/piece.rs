//! Cuts text into runs of letters, runs of digits and single marks, for the readers of values to match on.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Letters,
    Digits,
    Mark,
    /// Past the last piece.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Piece<'a> {
    /// In lower case.
    pub text: &'a str,
    pub start: usize,
    pub shape: Shape,
    /// No space comes before it.
    pub glued: bool,
    pub capital: bool,
}

/// The pieces from some point on. Looking past the end gives an empty piece.
#[derive(Clone, Copy)]
pub(super) struct Ahead<'a>(pub &'a [Piece<'a>]);

impl<'a> Ahead<'a> {
    pub(super) fn at(self, offset: usize) -> Piece<'a> {
        let end = Piece { text: "", start: 0, shape: Shape::End, glued: false, capital: false };
        self.0.get(offset).copied().unwrap_or(end)
    }

    pub(super) fn skip(self, count: usize) -> Self {
        Self(self.0.get(count..).unwrap_or_default())
    }

    /// Whether the piece at `offset` is one of `marks`, with no space on either side.
    pub(super) fn joins(self, offset: usize, marks: &[&str]) -> bool {
        self.at(offset).glued && self.at(offset + 1).glued && marks.contains(&self.at(offset).text)
    }
}

impl Piece<'_> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Its value, if it is a run of that many digits.
    pub(super) fn digits(&self, count: std::ops::RangeInclusive<usize>) -> Option<u16> {
        (self.shape == Shape::Digits && count.contains(&self.text.len())).then(|| self.text.parse().ok())?
    }
}

/// Lower case with every offset kept: a letter whose length would change is left alone.
pub(super) fn lowercase(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .map(|c| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c))
        .collect()
}

/// Thai, Chinese and Japanese put no space between words, so each character stands alone.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}')
}

pub(super) fn pieces<'a>(text: &str, lower: &'a str) -> Vec<Piece<'a>> {
    let mut pieces: Vec<Piece<'a>> = Vec::with_capacity(lower.len() / 4);
    let (mut glued, mut extends) = (false, false);
    for (start, c) in lower.char_indices() {
        let shape = match c {
            '0'..='9' => Shape::Digits,
            _ if c.is_alphabetic() && c != 'º' || matches!(c, '\u{300}'..='\u{36f}') => Shape::Letters,
            _ if c.is_whitespace() => {
                glued = false;
                continue;
            }
            _ => Shape::Mark,
        };
        let (end, runs) = (start + c.len_utf8(), shape != Shape::Mark && !is_unspaced(c));
        match pieces.last_mut() {
            Some(last) if glued && extends && runs && last.shape == shape => last.text = &lower[last.start..end],
            _ => {
                let capital = text.as_bytes()[start..end] != lower.as_bytes()[start..end];
                pieces.push(Piece { text: &lower[start..end], start, shape, glued, capital });
            }
        }
        (glued, extends) = (true, runs);
    }
    pieces
}
