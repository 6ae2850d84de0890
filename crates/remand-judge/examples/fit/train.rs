//! Trains the network by gradient descent. Labels are for whole answers, and for single claims where spans are known.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use remand_judge::fitting::{Effect, Network, Neuron};

/// The networks that are averaged, each from its own start and order of answers, so that no one run's luck counts.
const MEMBERS: u64 = 4;
const HIDDEN: usize = 8;
const EPOCHS: usize = 25;
const BATCH: usize = 64;
const RATE: f32 = 0.01;
const DECAY: f32 = 0.005;
/// A stem gets a weight only if this many sources show it, so that no one document's subject is learnt.
const MIN_SOURCES: usize = 8;
const STEM_RATE: f32 = 5.0;
const STEM_DECAY: f32 = 2.0;
/// How much the label of one claim counts beside that of its answer.
const CLAIM_WEIGHT: f32 = 0.5;

pub(crate) struct Answer {
    pub claims: Vec<Claim>,
    pub unsupported: bool,
    pub weight: f32,
    pub source: u64,
}

pub(crate) struct Claim {
    pub features: Vec<f32>,
    pub new_stems: Vec<String>,
    pub unsupported: Option<bool>,
}

/// The linear term and then each hidden neuron. Each is its weights, its bias and its gain.
type Parameters = Vec<Vec<f32>>;
type Stems = HashMap<String, f32>;

/// The mean of several networks' log odds, as one wider network.
pub(crate) fn train(features: &[(&str, Effect, f32)], answers: &[&Answer]) -> Network {
    let members: Vec<_> = (0..MEMBERS).map(|seed| train_member(features, answers, seed)).collect();
    let round = |value: f32| (value * 1e4).round() / 1e4;
    let mean = |of: &dyn Fn(&Network) -> f32| round(members.iter().map(of).sum::<f32>() / MEMBERS as f32);
    let rounded = |neuron: &Neuron| Neuron {
        bias: round(neuron.bias),
        weights: neuron.weights.iter().copied().map(round).collect(),
    };
    let hidden = members
        .iter()
        .flat_map(|member| &member.hidden)
        .map(|(gain, neuron)| (round(gain / MEMBERS as f32), rounded(neuron)));
    let stems = members[0].stems.keys().map(|stem| (stem.clone(), mean(&|member| member.stems[stem])));
    Network {
        features: members[0].features.clone(),
        linear: Neuron {
            bias: mean(&|member| member.linear.bias),
            weights: (0..features.len()).map(|at| mean(&|member| member.linear.weights[at])).collect(),
        },
        hidden: hidden.filter(|(gain, _)| *gain > 0.0).collect(),
        stems: stems.filter(|(_, weight)| weight.abs() > 0.03).collect(),
    }
}

fn train_member(features: &[(&str, Effect, f32)], answers: &[&Answer], seed: u64) -> Network {
    let width = features.len();
    let all = || answers.iter().flat_map(|answer| &answer.claims);
    let mean_of = |term: &dyn Fn(&Claim) -> f32| all().map(term).sum::<f32>() / all().count() as f32;
    let means: Vec<_> = (0..width).map(|at| mean_of(&|claim| claim.features[at])).collect();
    // The floor keeps a rare feature from being blown up.
    let spreads: Vec<_> =
        (0..width).map(|at| mean_of(&|claim| (claim.features[at] - means[at]).powi(2)).sqrt().max(0.15)).collect();
    let standardise = |claim: &Claim| Claim {
        features: (0..width).map(|at| (claim.features[at] - means[at]) / spreads[at]).chain([1.0]).collect(),
        new_stems: claim.new_stems.clone(),
        unsupported: claim.unsupported,
    };
    let answers = answers.iter().filter(|answer| !answer.claims.is_empty());
    let mut answers: Vec<_> =
        answers.map(|answer| Answer { claims: answer.claims.iter().map(standardise).collect(), ..**answer }).collect();

    let mut sources = BTreeMap::<&str, BTreeSet<u64>>::new();
    for answer in &answers {
        for stem in answer.claims.iter().flat_map(|claim| &claim.new_stems) {
            sources.entry(stem).or_default().insert(answer.source);
        }
    }
    let common = sources.into_iter().filter(|(_, sources)| sources.len() >= MIN_SOURCES);
    let mut stems: Stems = common.map(|(stem, _)| (stem.to_owned(), 0.0)).collect();

    let mut random = fastrand::Rng::with_seed(seed);
    let mut parameters: Parameters =
        (0..=HIDDEN).map(|_| (0..width + 2).map(|_| (random.f32() - 0.5) * 0.4).collect()).collect();
    let zeros = || vec![vec![0.0_f32; width + 2]; HIDDEN + 1];
    let (mut momentum, mut variance) = (zeros(), zeros());
    for epoch in 0..EPOCHS {
        random.shuffle(&mut answers);
        let rate = RATE * (1.0 - epoch as f32 / EPOCHS as f32);
        stems.values_mut().for_each(|weight| *weight *= (-rate * STEM_RATE * STEM_DECAY).exp());
        for batch in answers.chunks(BATCH) {
            let mut gradient = zeros();
            batch.iter().for_each(|answer| learn(&parameters, answer, &mut gradient, &mut stems, rate * STEM_RATE));
            for (neuron, at) in (0..=HIDDEN).flat_map(|neuron| (0..width + 2).map(move |at| (neuron, at))) {
                let value = &mut parameters[neuron][at];
                let slope = gradient[neuron][at] / BATCH as f32 + if at == width { 0.0 } else { DECAY * *value };
                momentum[neuron][at] += 0.1 * (slope - momentum[neuron][at]);
                variance[neuron][at] += 0.01 * (slope * slope - variance[neuron][at]);
                *value -= rate * momentum[neuron][at] / (variance[neuron][at].sqrt() + 1e-6);
                *value = match features.get(at).map(|feature| feature.1) {
                    Some(Effect::Raises) => value.max(0.0),
                    Some(Effect::Lowers) => value.min(0.0),
                    None if at > width => value.max(0.0),
                    _ => *value,
                };
            }
        }
    }

    let neuron = |values: &[f32]| Neuron {
        bias: values[width] - (0..width).map(|at| values[at] * means[at] / spreads[at]).sum::<f32>(),
        weights: (0..width).map(|at| values[at] / spreads[at]).collect(),
    };
    Network {
        features: features.iter().map(|feature| feature.0.to_owned()).collect(),
        stems: stems.into_iter().collect(),
        linear: neuron(&parameters[0]),
        hidden: parameters[1..].iter().map(|values| (values[width + 1], neuron(values))).collect(),
    }
}

/// The loss is the cross-entropy of the summed odds, as the judge sums them, and of each labelled claim's own.
/// Adds to `gradient`, and moves the few stems that the answer has at once.
fn learn(parameters: &Parameters, answer: &Answer, gradient: &mut Parameters, stems: &mut Stems, stem_rate: f32) {
    let share = |claim: &Claim| (claim.new_stems.len().max(1) as f32).sqrt().recip();
    let gain_at = parameters[0].len() - 1;
    let forward = |claim: &Claim| {
        let sum = |values: &Vec<f32>| {
            values.iter().zip(&claim.features).map(|(weight, feature)| weight * feature).sum::<f32>()
        };
        let hidden: Vec<_> = parameters[1..].iter().map(|values| sum(values).tanh()).collect();
        let words = claim.new_stems.iter().filter_map(|stem| stems.get(stem)).sum::<f32>() * share(claim);
        let log_odds = words
            + sum(&parameters[0])
            + parameters[1..].iter().zip(&hidden).map(|(values, out)| values[gain_at] * out).sum::<f32>();
        (log_odds.clamp(-30.0, 30.0).exp(), hidden)
    };
    let passes: Vec<_> = answer.claims.iter().map(forward).collect();
    let total: f32 = passes.iter().map(|(odds, _)| odds).sum();
    let miss = |odds: f32, unsupported: bool| odds / (1.0 + odds) - f32::from(unsupported);
    for (claim, (odds, hidden)) in answer.claims.iter().zip(passes) {
        let own = claim.unsupported.map_or(0.0, |unsupported| CLAIM_WEIGHT * miss(odds, unsupported));
        let error = answer.weight * (miss(total, answer.unsupported) * odds / total + own);
        let spread = |slopes: &mut Vec<f32>, error: f32| {
            slopes.iter_mut().zip(&claim.features).for_each(|(slope, feature)| *slope += error * feature);
        };
        spread(&mut gradient[0], error);
        for stem in &claim.new_stems {
            if let Some(weight) = stems.get_mut(stem) {
                *weight -= stem_rate * error * share(claim);
            }
        }
        for (neuron, out) in (1..).zip(hidden) {
            gradient[neuron][gain_at] += error * out;
            spread(&mut gradient[neuron], error * parameters[neuron][gain_at] * (1.0 - out * out));
        }
    }
}
