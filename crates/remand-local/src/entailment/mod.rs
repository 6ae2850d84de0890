//! Natural language inference: does a premise support a hypothesis?

mod windows;

use std::fmt;

use rayon::prelude::*;
use remand_judge::{Scorer, ScorerError, Statement, Window};
use tokenizers::{EncodeOptions, Tokenizer};

use self::windows::Layout;
use crate::encoder::{Config, Encoder, Sequence};
use crate::folder::Folder;
use crate::hub::Hub;
use crate::nn::weights::Weights;
use crate::nn::{on_workers, softmax};
use crate::{Download, Error};

/// Tokens in a batch: enough to pay for reading the weights, few enough to stay in the cache.
const BATCH_TOKENS: usize = 192;

/// A BERT, RoBERTa or DeBERTa-v3 model that was trained for natural language inference.
///
/// ```no_run
/// let model = remand_local::Entailment::load("cross-encoder/nli-MiniLM2-L6-H768", &|_| {})?;
/// let pair = ("The crew size was 4.".to_owned(), "There were four in the crew.".to_owned());
/// let [entailment, _neutral, _contradiction] = model.score(&[pair])?[0];
/// assert!(entailment > 0.5);
/// # Ok::<(), remand_local::Error>(())
/// ```
pub struct Entailment {
    folder: Folder,
    tokenizer: Tokenizer,
    layout: Layout,
    encoder: Encoder,
    label_places: Vec<usize>,
}

impl Entailment {
    /// Loads a model from a folder, or by its Hugging Face name.
    ///
    /// A model that is not in the cache is downloaded first, with calls to `progress`.
    pub fn load(name_or_folder: &str, progress: &dyn Fn(Download)) -> Result<Self, Error> {
        let folder = Hub::from_env().find::<Config>(name_or_folder, progress)?;
        let config: Config = folder.config()?;
        let label_places = config.label_places().unwrap_or_default();
        let weights = Weights::open(&folder)?;
        let (tokenizer, encoder) = on_workers(|| {
            let encoder = || Encoder::load(&weights, &config, label_places.len());
            let (tokenizer, encoder) = rayon::join(|| folder.tokenizer(), encoder);
            Ok((tokenizer?, encoder?))
        })?;
        let layout = Layout::of(&folder, &tokenizer, config.max_tokens())?;
        Ok(Self { folder, tokenizer, layout, encoder, label_places })
    }

    /// The probabilities of `[entailment, neutral, contradiction]` for each `(premise, hypothesis)`.
    ///
    /// A pair's score does not depend on the other pairs. No text is cut off: when a pair is longer
    /// than the model reads at once (512 tokens), the premise is read in overlapping windows and the
    /// most supporting one counts. A hypothesis that is itself too long is read in pieces, and the
    /// least supported one counts. A pair of over 8,192 tokens is [`Error::ContextOverflow`].
    pub fn score(&self, pairs: &[(String, String)]) -> Result<Vec<[f32; 3]>, Error> {
        // A `</s>` in a text is text, and not the model's separator.
        let options = EncodeOptions::no_specials().with_encode_special_tokens(true);
        let encode = |text| self.folder.encode(&self.tokenizer, text, options.clone());
        let mut sequences = Vec::new();
        let mut window_counts = Vec::new();
        for (premise, hypothesis) in pairs {
            let pieces = self.layout.split(&encode(premise)?, &encode(hypothesis)?)?;
            window_counts.push(pieces.iter().map(Vec::len).collect::<Vec<_>>());
            sequences.extend(pieces.into_iter().flatten());
        }

        let mut scores = self.classify(&sequences)?.into_iter();
        let by_support = |a: &[f32; 3], b: &[f32; 3]| a[0].total_cmp(&b[0]);
        let mut best_of = |windows| scores.by_ref().take(windows).max_by(by_support);
        let weakest_piece = |pieces: Vec<_>| pieces.into_iter().filter_map(&mut best_of).min_by(by_support);
        Ok(window_counts.into_iter().filter_map(weakest_piece).collect())
    }

    fn classify(&self, sequences: &[Sequence]) -> Result<Vec<[f32; 3]>, Error> {
        let mut tokens = 0;
        let batches = sequences.split_inclusive(|sequence| {
            tokens += sequence.ids.len();
            let full = tokens >= BATCH_TOKENS;
            if full {
                tokens = 0;
            }
            full
        });
        let batches: Vec<_> = batches.collect();
        let logits: Vec<_> = on_workers(|| batches.par_iter().map(|batch| self.encoder.classify(batch)).collect())?;
        logits.iter().flat_map(|batch| batch.rows()).map(|row| self.probabilities(row)).collect()
    }

    fn probabilities(&self, logits: &[f32]) -> Result<[f32; 3], Error> {
        if !logits.iter().all(|logit| logit.is_finite()) {
            return Err(self.folder.no_finite_result());
        }
        let mut shares = logits.to_vec();
        softmax(&mut shares);
        let mut ordered = [0.0; 3];
        self.label_places.iter().zip(shares).for_each(|(&place, share)| ordered[place] += share);
        Ok(ordered)
    }
}

/// Reads the context anew with each claim, and doubts whatever it does not entail, courtesies too.
impl Scorer for Entailment {
    fn score(&self, window: &Window) -> Result<Vec<f32>, ScorerError> {
        let pair = |Statement { lead, text }: &Statement| (format!("{} {lead}", window.context), text.clone());
        let scores = Self::score(self, &window.claims.iter().map(pair).collect::<Vec<_>>())?;
        Ok(scores.into_iter().map(|[entailment, ..]| 1.0 - entailment).collect())
    }

    /// Its user chose it, and knows which languages it reads.
    fn is_multilingual(&self) -> bool {
        true
    }
}

impl fmt::Debug for Entailment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entailment").field(&self.folder.name).finish()
    }
}
