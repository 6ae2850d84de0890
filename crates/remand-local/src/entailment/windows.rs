//! Turns a pair of texts into sequences that fit the model, leaving none of either text out.

use tokenizers::{EncodeOptions, Tokenizer};

use crate::Error;
use crate::encoder::Sequence;
use crate::folder::Folder;

/// The most tokens in one pair. Past this, the caller should search for the passage that matters.
const MAX_PAIR_TOKENS: usize = 8192;

/// The special tokens around the two texts, and the room that they leave.
pub(super) struct Layout {
    before: Vec<u32>,
    between: Vec<u32>,
    after: Vec<u32>,
    room: usize,
}

impl Layout {
    /// Learns the layout from how the tokenizer frames a sample pair.
    pub(super) fn of(folder: &Folder, tokenizer: &Tokenizer, max_tokens: usize) -> Result<Self, Error> {
        let word = folder.encode(tokenizer, "a", EncodeOptions::no_specials())?;
        let ids = folder.encode(tokenizer, ("a", "a"), EncodeOptions::default())?;
        let frame: Vec<_> = ids.split(|id| [*id] == *word).collect();
        match frame[..] {
            [before, between, after] if !before.is_empty() && ids.len() <= max_tokens / 2 => Ok(Self {
                before: before.to_vec(),
                between: between.to_vec(),
                after: after.to_vec(),
                room: max_tokens - (ids.len() - 2),
            }),
            _ => Err(folder.bad_tokenizer("it has no template for a pair of texts")),
        }
    }

    /// For each piece of the hypothesis, a sequence with each window of the premise.
    /// A pair that fits is one piece with one window.
    pub(super) fn split(&self, premise: &[u32], hypothesis: &[u32]) -> Result<Vec<Vec<Sequence>>, Error> {
        let tokens = premise.len() + hypothesis.len();
        if tokens > MAX_PAIR_TOKENS {
            return Err(Error::ContextOverflow { tokens, limit: MAX_PAIR_TOKENS });
        }
        let longest_piece = self.room - premise.len().min(self.room / 2);
        let pieces = cover(hypothesis, longest_piece, 0).map(|piece| {
            let size = self.room - piece.len();
            cover(premise, size, size / 4).map(|window| self.frame(window, piece)).collect()
        });
        Ok(pieces.collect())
    }

    fn frame(&self, premise: &[u32], hypothesis: &[u32]) -> Sequence {
        Sequence {
            ids: [&self.before, premise, &self.between, hypothesis, &self.after].concat(),
            second: self.before.len() + premise.len() + self.between.len(),
        }
    }
}

/// The fewest windows of even length, at most `size`, that cover `ids` and share `overlap` tokens.
fn cover(ids: &[u32], size: usize, overlap: usize) -> impl Iterator<Item = &[u32]> {
    let fresh = ids.len().saturating_sub(overlap);
    let count = fresh.div_ceil((size - overlap).max(1)).max(1);
    let start = move |index| index * fresh / count;
    (0..count).map(move |index| &ids[start(index)..ids.len().min(start(index + 1) + overlap)])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_token_of_both_texts_meets_the_other_in_a_sequence_that_fits() {
        let layout = Layout { before: vec![0], between: vec![0, 0], after: vec![0], room: 28 };
        for premise_len in 0..70 {
            for hypothesis_len in 0..70 {
                let premise: Vec<_> = (100..100 + premise_len).collect();
                let hypothesis: Vec<_> = (200..200 + hypothesis_len).collect();
                let pieces = layout.split(&premise, &hypothesis).unwrap();
                let mut read = Vec::new();
                for windows in &pieces {
                    assert!(windows.iter().all(|window| window.ids.len() <= 32));
                    let ids = windows.iter().flat_map(|window| window.ids.iter().copied());
                    let seen: BTreeSet<_> = ids.collect();
                    assert!(seen.range(100..200).eq(&premise));
                    read.extend(seen.range(200..).copied());
                }
                assert_eq!(read, hypothesis);
                let fits = premise_len + hypothesis_len <= 28;
                assert_eq!(pieces.iter().flatten().count() == 1, fits);
            }
        }
    }
}
