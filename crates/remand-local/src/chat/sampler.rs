//! Picks each next token, by the steps and in the order that `transformers` uses.

use std::collections::HashSet;

use super::Sampling;
use super::config::GenerationConfig;

/// What `transformers` long applied when a model's settings name none.
const DEFAULT_TOP_K: usize = 50;

pub(super) struct Sampler {
    /// 0 picks the likeliest token.
    temperature: f64,
    top_k: usize,
    top_p: f64,
    repetition_penalty: f32,
    seen: HashSet<u32>,
    rng: fastrand::Rng,
}

impl Sampler {
    pub(super) fn new(defaults: &GenerationConfig, sampling: &Sampling, prompt: &[u32]) -> Self {
        let usual = if defaults.do_sample == Some(true) { defaults.temperature.unwrap_or(1.0) } else { 0.0 };
        let temperature = sampling.temperature.unwrap_or(usual);
        let top_k = match defaults.top_k.unwrap_or(DEFAULT_TOP_K) {
            0 => usize::MAX,
            count => count,
        };
        Self {
            temperature,
            top_k: if temperature > 0.0 { top_k } else { 1 },
            top_p: defaults.top_p.unwrap_or(1.0),
            repetition_penalty: defaults.repetition_penalty.unwrap_or(1.0),
            seen: prompt.iter().copied().collect(),
            rng: fastrand::Rng::with_seed(sampling.seed),
        }
    }

    /// There must be at least one logit.
    pub(super) fn pick(&mut self, mut logits: Vec<f32>) -> u32 {
        for &id in &self.seen {
            if let Some(logit) = logits.get_mut(id as usize) {
                let penalty = self.repetition_penalty;
                *logit = if *logit > 0.0 { *logit / penalty } else { *logit * penalty };
            }
        }
        let mut ranked: Vec<(u32, f32)> = (0..).zip(logits).collect();
        let likelier = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if self.top_k < ranked.len() {
            ranked.select_nth_unstable_by(self.top_k - 1, likelier);
            ranked.truncate(self.top_k);
        }
        ranked.sort_unstable_by(likelier);
        let (id, _) = ranked[if ranked.len() > 1 { self.draw(&ranked) } else { 0 }];
        self.seen.insert(id);
        id
    }

    /// Draws a rank from the fewest leading tokens that hold `top_p` of the probability.
    fn draw(&mut self, ranked: &[(u32, f32)]) -> usize {
        let mut total = 0.0;
        let accumulate = |(_, logit): &(u32, f32)| {
            total += (f64::from(logit - ranked[0].1) / self.temperature).exp();
            total
        };
        let running: Vec<_> = ranked.iter().map(accumulate).collect();
        let reaching = |mass: f64| running.partition_point(|&sum| sum < mass).min(ranked.len() - 1);
        reaching(self.rng.f64() * running[reaching(self.top_p * total)])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// How often each of four tokens is picked, in percent, when their odds are 10 : 60 : 25 : 5.
    fn shares(defaults: Value, temperature: Option<f64>, prompt: &[u32]) -> [u32; 4] {
        let defaults = serde_json::from_value(defaults).unwrap();
        let mut counts = [0_u32; 4];
        for seed in 0..10_000 {
            let sampling = Sampling { temperature, seed, max_tokens: None };
            let logits = [10.0, 60.0, 25.0, 5.0].map(f32::ln).to_vec();
            counts[Sampler::new(&defaults, &sampling, prompt).pick(logits) as usize] += 1;
        }
        counts.map(|count| (count + 50) / 100)
    }

    #[test]
    fn tokens_are_picked_as_often_as_the_settings_imply() {
        let sampled = |mut more: Value| {
            more["do_sample"] = true.into();
            more
        };
        let cases = [
            (json!({"temperature": 0.7}), None, [0, 100, 0, 0]),
            (json!({}), Some(1.0), [10, 60, 25, 5]),
            (sampled(json!({})), None, [10, 60, 25, 5]),
            (sampled(json!({})), Some(0.0), [0, 100, 0, 0]),
            (sampled(json!({})), Some(f64::NAN), [0, 100, 0, 0]),
            (sampled(json!({"temperature": 0.5})), None, [2, 83, 14, 1]),
            (sampled(json!({"top_k": 3})), None, [11, 63, 26, 0]),
            (sampled(json!({"top_k": 0, "top_p": 0.8})), None, [0, 71, 29, 0]),
        ];
        for (defaults, temperature, expected) in cases {
            let found = shares(defaults.clone(), temperature, &[]);
            let near = found.iter().zip(expected).all(|(found, want)| found.abs_diff(want) <= 1);
            assert!(near, "{defaults} at {temperature:?} gave {found:?}");
        }
    }

    #[test]
    fn the_repetition_penalty_counts_the_prompt() {
        assert_eq!(shares(json!({"repetition_penalty": 1.5}), None, &[1]), [0, 0, 100, 0]);
    }
}
