//! One layer of the encoder. Sequences lie end to end in one matrix, so nothing is padded.

use std::ops::Range;

use rayon::prelude::*;

use super::config::{Config, Family};
use super::relative::{Distances, Relative};
use crate::Error;
use crate::nn::weights::Weights;
use crate::nn::{Head, LayerNorm, Linear, Matrix, Quantized, add, gelu};

/// Rows that go through the feed-forward part together: enough to pay for reading its weights, and few enough to
/// stay in the cache.
const FEED_ROWS: usize = 96;

/// Which rows attend to which.
#[derive(Clone, Copy)]
pub(super) enum Pattern<'a> {
    /// Each run of rows attends to itself.
    Separate(&'a [Range<usize>]),
    /// The first run is a context, which attends to itself. Each later run reads as if it alone followed that context,
    /// with its first token in the place of the context's.
    Shared(&'a [Range<usize>]),
}

pub(super) struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    /// One for each head in DeBERTa, and otherwise empty.
    relative: Vec<Relative>,
    head_size: usize,
    attention_output: Linear,
    attention_norm: LayerNorm,
    expand: Linear,
    contract: Linear,
    output_norm: LayerNorm,
}

/// One head's part of some rows.
type Rows<'a> = Vec<&'a [f32]>;

/// One head's part of a run of tokens. There may be queries for only the first few.
struct Run<'a> {
    queries: Rows<'a>,
    keys: Rows<'a>,
    values: Rows<'a>,
}

impl Layer {
    pub(super) fn load(
        weights: &Weights,
        config: &Config,
        name: &str,
        distances: Option<&Distances>,
    ) -> Result<Self, Error> {
        let (width, inner) = (config.shape.hidden_size, config.shape.intermediate_size);
        let linear = |part: &str, inputs, outputs| Linear::load(weights, &format!("{name}.{part}"), inputs, outputs);
        let norm = |part| LayerNorm::load(weights, &format!("{name}.{part}"), width, config.layer_norm_eps);
        let suffix = if config.family == Family::Deberta { "_proj" } else { "" };
        let projection =
            |weights, part| Linear::load(weights, &format!("{name}.attention.self.{part}{suffix}"), width, width);
        // An adapter changes how tokens are projected, and not distances.
        let base = weights.base();
        let relative =
            |distances: &Distances| Ok(distances.project(&projection(base, "query")?, &projection(base, "key")?));
        Ok(Self {
            relative: distances.map(relative).transpose()?.unwrap_or_default(),
            query: projection(weights, "query")?,
            key: projection(weights, "key")?,
            value: projection(weights, "value")?,
            head_size: config.head_size(),
            attention_output: linear("attention.output.dense", width, width)?,
            attention_norm: norm("attention.output.LayerNorm")?,
            expand: linear("intermediate.dense", width, inner)?,
            contract: linear("output.dense", inner, width)?,
            output_norm: norm("output.LayerNorm")?,
        })
    }

    /// With `first_only`, the result has one row for each run: that of its first token.
    pub(super) fn apply(&self, mut hidden: Matrix, pattern: Pattern<'_>, first_only: bool) -> Matrix {
        let (Pattern::Separate(spans) | Pattern::Shared(spans)) = pattern;
        let mut input = Quantized::new(&hidden);
        let (keys, values) = (self.key.apply_quantized(&input), self.value.apply_quantized(&input));
        let mut query_spans = spans.to_vec();
        if first_only {
            hidden = hidden.select(spans.iter().map(|span| span.start));
            input = Quantized::new(&hidden);
            query_spans = (0..spans.len()).map(|row| row..row + 1).collect();
        }
        let queries = self.query.apply_quantized(&input);

        let attend = |head| {
            let runs = spans.iter().zip(&query_spans).map(|(span, query_span)| Run {
                queries: self.head_rows(&queries, query_span, head),
                keys: self.head_rows(&keys, span, head),
                values: self.head_rows(&values, span, head),
            });
            let (runs, relative): (Vec<_>, _) = (runs.collect(), self.relative.get(head));
            match (pattern, runs.split_first()) {
                (Pattern::Shared(_), Some((context, rest))) => self.attend_shared(relative, context, rest),
                _ => runs.iter().map(|run| self.attend(relative, run, &run.head())).collect(),
            }
        };
        let heads: Vec<Vec<Matrix>> = (0..hidden.width / self.head_size).into_par_iter().map(attend).collect();
        let mut mixed = Matrix::zeros(hidden.height(), hidden.width);
        for (head, runs) in heads.iter().enumerate() {
            for (out, row) in mixed.rows_mut().zip(runs.iter().flat_map(Matrix::rows)) {
                out[head * self.head_size..][..self.head_size].copy_from_slice(&row[..self.head_size]);
            }
        }

        let (width, size) = (hidden.width, FEED_ROWS * hidden.width);
        hidden.values.par_chunks_mut(size).zip(mixed.values.par_chunks(size)).for_each(|(hidden, mixed)| {
            let mut attended = self.attention_output.apply(&Matrix { values: mixed.to_vec(), width });
            add(&mut attended.values, hidden);
            let attended = self.attention_norm.apply(attended);
            let inner = self.expand.apply(&attended).map_rows(gelu);
            hidden.copy_from_slice(&self.output_norm.apply(self.contract.apply(&inner).plus(&attended)).values);
        });
        hidden
    }

    fn head_rows<'a>(&self, matrix: &'a Matrix, rows: &Range<usize>, head: usize) -> Rows<'a> {
        rows.clone().map(|row| &matrix.row(row)[head * self.head_size..][..self.head_size]).collect()
    }

    fn mix(&self, head: &Head, scores: Matrix, tokens: usize) -> Matrix {
        let terms = if self.relative.is_empty() { 1 } else { 3 };
        head.mix(scores, ((terms * self.head_size) as f32).sqrt().recip(), |_| tokens)
    }

    fn attend(&self, relative: Option<&Relative>, run: &Run<'_>, head: &Head) -> Matrix {
        let mut scores = head.scores(&run.queries);
        if let Some(relative) = relative {
            relative.add_for_queries(&mut scores, 0, (&run.queries, 0), run.keys.len());
            relative.add_for_keys(&mut scores, 0, (&run.keys, 0), 0..run.queries.len());
        }
        self.mix(head, scores, run.keys.len())
    }

    fn attend_shared(&self, relative: Option<&Relative>, context: &Run<'_>, runs: &[Run<'_>]) -> Vec<Matrix> {
        let (mut head, size) = (context.head(), context.keys.len());
        let mut mixed = vec![self.attend(relative, context, &head)];
        // A run's first token is at position 0 and its others follow the context, so these terms serve every run.
        let places = |queries: usize| [(0, 0..1), (1, size..size + queries - 1)];
        let longest = runs.iter().map(|run| run.queries.len()).max().unwrap_or(1);
        let mut shared = Matrix::zeros(longest, size);
        for (row, queries) in places(longest) {
            relative.inspect(|relative| relative.add_for_keys(&mut shared, row, (&context.keys[1..], 1), queries));
        }
        for run in runs {
            let tokens = size + run.keys.len() - 1;
            head.truncate(size);
            head.replace(0, run.keys[0], run.values[0]);
            run.keys.iter().zip(&run.values).skip(1).for_each(|(key, value)| head.push(key, value));
            let mut scores = head.scores(&run.queries);
            scores.rows_mut().zip(shared.rows()).for_each(|(scores, terms)| add(scores, terms));
            for (relative, (row, queries)) in relative.into_iter().cycle().zip(places(run.queries.len())) {
                relative.add_for_queries(
                    &mut scores,
                    row,
                    (&run.queries[row..][..queries.len()], queries.start),
                    tokens,
                );
                relative.add_for_keys(&mut scores, row, (&run.keys[..1], 0), queries.clone());
                relative.add_for_keys(&mut scores, row, (&run.keys[1..], size), queries);
            }
            mixed.push(self.mix(&head, scores, tokens));
        }
        mixed
    }
}

impl Run<'_> {
    fn head(&self) -> Head {
        let mut head = Head::default();
        self.keys.iter().zip(&self.values).for_each(|(key, value)| head.push(key, value));
        head
    }
}
