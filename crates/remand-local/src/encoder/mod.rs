//! BERT, RoBERTa and DeBERTa-v3, with a classifier on the first token.

mod config;
mod layer;
mod relative;

use std::ops::Range;

use rten_simd::SimdUnaryOp;
use rten_vecmath::Tanh;

pub(crate) use self::config::Config;
use self::config::Family;
use self::layer::{Layer, Pattern};
use self::relative::Distances;
use crate::Error;
use crate::nn::weights::{Table, Weights};
use crate::nn::{LayerNorm, Linear, Matrix, gelu};

/// A premise and a hypothesis as the model reads them, with its special tokens.
pub(crate) struct Sequence {
    pub(crate) ids: Vec<u32>,
    /// Where the hypothesis starts.
    pub(crate) second: usize,
}

pub(crate) struct Encoder {
    embeddings: Embeddings,
    layers: Vec<Layer>,
    pooler: Linear,
    classifier: Linear,
    family: Family,
}

impl Encoder {
    pub(crate) fn load(weights: &Weights, config: &Config, labels: usize) -> Result<Self, Error> {
        let (root, pooler, classifier) = match config.family {
            Family::Bert => ("bert", "bert.pooler.dense", "classifier"),
            Family::Roberta => ("roberta", "classifier.dense", "classifier.out_proj"),
            Family::Deberta => ("deberta", "pooler.dense", "classifier"),
        };
        let distances = (config.family == Family::Deberta).then(|| Distances::load(weights, config));
        let distances = distances.transpose()?;
        let layers = (0..config.shape.num_hidden_layers)
            .map(|index| Layer::load(weights, config, &format!("{root}.encoder.layer.{index}"), distances.as_ref()));
        Ok(Self {
            embeddings: Embeddings::load(weights, config, &format!("{root}.embeddings"))?,
            layers: layers.collect::<Result<_, _>>()?,
            pooler: Linear::load(weights, pooler, config.shape.hidden_size, config.shape.hidden_size)?,
            classifier: Linear::load(weights, classifier, config.shape.hidden_size, labels)?,
            family: config.family,
        })
    }

    /// A row of logits for each sequence.
    pub(crate) fn classify(&self, sequences: &[Sequence]) -> Result<Matrix, Error> {
        let (hidden, spans) = self.embed(sequences.iter().map(|sequence| (&*sequence.ids, sequence.second)))?;
        Ok(self.run(hidden, Pattern::Separate(&spans)))
    }

    /// A row of logits for each claim, as if it alone followed a context that was read without it. So the context is
    /// computed once. It and each claim start with the classifier's token. The model's positions must be relative.
    pub(crate) fn classify_claims(&self, context: &[u32], claims: &[Vec<u32>]) -> Result<Matrix, Error> {
        let runs = [context].into_iter().chain(claims.iter().map(Vec::as_slice));
        let (hidden, spans) = self.embed(runs.map(|ids| (ids, ids.len())))?;
        Ok(self.run(hidden, Pattern::Shared(&spans)).select(1..spans.len()))
    }

    /// The embeddings of runs of tokens, end to end, and the rows of each run.
    fn embed<'a>(&self, runs: impl Iterator<Item = (&'a [u32], usize)>) -> Result<(Matrix, Vec<Range<usize>>), Error> {
        let (mut hidden, mut spans) = (Matrix::zeros(0, self.embeddings.words.width), Vec::new());
        for (ids, second) in runs {
            spans.push(hidden.height()..hidden.height() + ids.len());
            hidden.values.extend(self.embeddings.apply(ids, second)?.values);
        }
        Ok((hidden, spans))
    }

    fn run(&self, mut hidden: Matrix, pattern: Pattern<'_>) -> Matrix {
        for (index, layer) in self.layers.iter().enumerate() {
            // The classifier reads each first token alone, so the last layer computes no others.
            hidden = layer.apply(hidden, pattern, index + 1 == self.layers.len());
        }
        let pooled = self.pooler.apply(&hidden).map_rows(|row| match self.family {
            Family::Deberta => gelu(row),
            Family::Bert | Family::Roberta => Tanh {}.map_mut(row),
        });
        self.classifier.apply(&pooled)
    }
}

struct Embeddings {
    words: Table,
    positions: Option<Matrix>,
    segments: Option<Matrix>,
    norm: LayerNorm,
}

impl Embeddings {
    fn load(weights: &Weights, config: &Config, name: &str) -> Result<Self, Error> {
        let width = config.shape.hidden_size;
        let table = |kind, rows| weights.table(&format!("{name}.{kind}_embeddings.weight"), rows, width);
        let positions = config.first_position().map(|first| {
            table("position", config.shape.max_position_embeddings)?.read(first..first + config.max_tokens())
        });
        let segments = config.type_vocab_size;
        let segments = (segments > 0).then(|| table("token_type", segments)?.read(0..segments));
        Ok(Self {
            words: table("word", config.shape.vocab_size)?,
            positions: positions.transpose()?,
            segments: segments.transpose()?,
            norm: LayerNorm::load(weights, &format!("{name}.LayerNorm"), width, config.layer_norm_eps)?,
        })
    }

    /// The tokens from `second` on are of the second segment.
    fn apply(&self, ids: &[u32], second: usize) -> Result<Matrix, Error> {
        let mut hidden = self.words.gather(ids.iter().copied())?;
        if let Some(segments) = &self.segments {
            let segment = |at| usize::from(at >= second).min(segments.height() - 1);
            hidden = hidden.plus(&segments.select((0..ids.len()).map(segment)));
        }
        if let Some(positions) = &self.positions {
            hidden = hidden.plus(positions);
        }
        Ok(self.norm.apply(hidden))
    }
}
