//! DeBERTa's disentangled attention, which scores a query against a key and also each of them
//! against the distance between the two.

use super::config::Config;
use crate::Error;
use crate::nn::{Columns, LayerNorm, Linear, Matrix, Quantized, add};
use crate::weights::Weights;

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
        let reach = config.max_tokens() as isize - 1;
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

impl Relative {
    pub(super) fn add_to(&self, scores: &mut Matrix, queries: &[&[f32]], keys: &[&[f32]]) {
        self.terms(&self.for_queries, queries, keys.len(), |query, terms| {
            add(scores.row_mut(query), terms);
        });
        self.terms(&self.for_keys, keys, queries.len(), |key, terms| {
            scores.rows_mut().zip(terms).for_each(|(row, term)| row[key] += term);
        });
    }

    /// Calls `each` with every token's position and its terms for the first `partners` positions.
    fn terms(&self, table: &Columns, tokens: &[&[f32]], partners: usize, mut each: impl FnMut(usize, &[f32])) {
        for (first, band) in (0..).step_by(BAND_ROWS).zip(tokens.chunks(BAND_ROWS)) {
            let last = first + band.len() - 1;
            let (products, start) = table.dot(band, self.reach - last..self.reach - first + partners);
            for (position, row) in (first..).zip(products.rows()) {
                each(position, &row[start + last - position..][..partners]);
            }
        }
    }
}
