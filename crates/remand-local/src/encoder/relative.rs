//! DeBERTa's disentangled attention, which scores a query against a key and also each of them
//! against the distance between the two.

use std::borrow::Cow;
use std::ops::Range;

use super::config::Config;
use crate::Error;
use crate::nn::weights::Weights;
use crate::nn::{Columns, LayerNorm, Linear, Matrix, Quantized, add};

/// Tokens that are multiplied by one stretch of a table. Fewer waste less at its ends.
const BAND_ROWS: usize = 12;

/// The embeddings of distances, which every layer projects with its own weights.
pub(super) struct Distances {
    embeddings: Quantized,
    /// The embedding for each distance of a query past a key, from the most negative.
    rows: Vec<usize>,
    heads: usize,
}

impl Distances {
    pub(super) fn load(weights: &Weights, config: &Config) -> Result<Self, Error> {
        let (width, count) = (config.shape.hidden_size, config.buckets().saturating_mul(2));
        let table = weights.table("deberta.encoder.rel_embeddings.weight", count, width)?;
        let norm = LayerNorm::load(weights, "deberta.encoder.LayerNorm", width, config.layer_norm_eps)?;
        // All that lies further apart than this is in the last bucket.
        let reach = config.max_tokens() as isize;
        let row = |distance| {
            let bucket = bucket(distance, config.buckets(), config.max_distance());
            config.buckets().saturating_add_signed(bucket).min(count - 1)
        };
        Ok(Self {
            embeddings: Quantized::new(&norm.apply(table.read(0..count)?)),
            rows: (-reach..=reach).map(row).collect(),
            heads: config.shape.num_attention_heads,
        })
    }

    /// One layer's tables, for each head. They do not depend on the input, so they are made once.
    pub(super) fn project(&self, query: &Linear, key: &Linear) -> Vec<Relative> {
        let queries = query.apply_quantized(&self.embeddings);
        let keys = key.apply_quantized(&self.embeddings);
        let size = keys.width / self.heads;
        let project_head = |head: usize| {
            let mut relative = Relative { reach: self.rows.len() / 2, ..Relative::default() };
            for (&ahead, &behind) in self.rows.iter().zip(self.rows.iter().rev()) {
                relative.for_keys.push(&queries.row(ahead)[head * size..][..size]);
                relative.for_queries.push(&keys.row(behind)[head * size..][..size]);
            }
            relative
        };
        (0..self.heads).map(project_head).collect()
    }
}

/// Near distances have a bucket each, and far ones share buckets on a log scale.
fn bucket(distance: isize, buckets: usize, max_distance: usize) -> isize {
    let near = (buckets / 2) as f32;
    let length = distance.unsigned_abs() as f32;
    if length <= near {
        return distance;
    }
    let share = (length / near).ln() / ((max_distance - 1) as f32 / near).ln();
    distance.signum() * ((share * (near - 1.0)).ceil() + near) as isize
}

/// One head's tables. Column `reach + n` is for a partner that comes `n` tokens later, so a token's
/// terms for all of its partners lie side by side.
#[derive(Default)]
pub(super) struct Relative {
    for_queries: Columns,
    for_keys: Columns,
    reach: usize,
}

/// Tokens that follow one another, and the position of the first.
type Tokens<'a> = (&'a [&'a [f32]], usize);

impl Relative {
    /// Adds each query's terms for the first `keys` positions to its scores, which start at `row`.
    pub(super) fn add_for_queries(&self, scores: &mut Matrix, row: usize, queries: Tokens<'_>, keys: usize) {
        self.terms(&self.for_queries, queries, 0..keys, |band, terms| {
            terms.iter().zip(row + band..).for_each(|(terms, row)| add(scores.row_mut(row), terms));
        });
    }

    /// Adds each key's terms for the positions of `queries` to their scores, which start at `row`.
    pub(super) fn add_for_keys(&self, scores: &mut Matrix, row: usize, keys: Tokens<'_>, queries: Range<usize>) {
        self.terms(&self.for_keys, keys, queries.clone(), |band, terms| {
            let terms: Vec<&[f32]> = terms.iter().map(|terms| &**terms).collect();
            for (query, scores) in scores.rows_mut().skip(row).take(queries.len()).enumerate() {
                scores[keys.1 + band..].iter_mut().zip(&terms).for_each(|(score, terms)| *score += terms[query]);
            }
        });
    }

    /// Calls `each` for every band of tokens, with the index of its first and each one's terms for the `partners`.
    fn terms(
        &self,
        table: &Columns,
        (tokens, first): Tokens<'_>,
        partners: Range<usize>,
        mut each: impl FnMut(usize, &[Cow<'_, [f32]>]),
    ) {
        let Some(last_partner) = partners.clone().last() else { return };
        let column =
            |position: usize, partner: usize| (self.reach + partner).saturating_sub(position).min(2 * self.reach);
        for (index, band) in (0..).step_by(BAND_ROWS).zip(tokens.chunks(BAND_ROWS)) {
            let positions = first + index..first + index + band.len();
            let wanted = column(positions.end - 1, partners.start)..column(positions.start, last_partner) + 1;
            let (products, start) = table.dot(band, wanted.clone());
            let of_token = |(index, position): (usize, usize)| {
                let place = |partner| start + column(position, partner) - wanted.start;
                let near = &products.row(index)[place(partners.start)..=place(last_partner)];
                if near.len() == partners.len() {
                    return Cow::Borrowed(near);
                }
                // Partners beyond the table's reach share the term at its end.
                let mut terms = vec![near[0]; position.saturating_sub(self.reach + partners.start).min(partners.len())];
                terms.extend_from_slice(near);
                terms.resize(partners.len(), near[near.len() - 1]);
                Cow::Owned(terms)
            };
            each(index, &positions.enumerate().map(of_token).collect::<Vec<_>>());
        }
    }
}
