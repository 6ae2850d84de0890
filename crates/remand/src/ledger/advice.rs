//! Turns pass rates by draft into a recommended `max_attempts`.

use serde::Serialize;

use super::show::{count, percent};

/// Fewer judged runs than this say nothing.
const MIN_RUNS: u64 = 30;
/// An interval this narrow settles the matter even if it straddles the bar.
const NARROW: f64 = 0.05;
/// A draft that a smaller share of runs than this gets to hardly matters.
const RARE: f64 = 0.01;

/// A proportion with its 95% Wilson interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Share {
    /// How many.
    pub count: u64,
    /// Out of how many.
    pub of: u64,
    /// Their ratio, or 0 if there were none.
    pub rate: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Share {
    /// `count` out of `of`.
    pub fn new(count: u64, of: u64) -> Self {
        const Z: f64 = 1.959_964;
        if of == 0 {
            return Self { count, of, rate: 0.0, low: 0.0, high: 1.0 };
        }
        let (n, rate) = (of as f64, (count as f64 / of as f64).min(1.0));
        let middle = rate + Z * Z / (2.0 * n);
        let half = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
        let end = |end: f64| (end / (1.0 + Z * Z / n)).clamp(0.0, 1.0);
        Self { count, of, rate, low: end(middle - half).min(rate), high: end(middle + half).max(rate) }
    }

    /// Whether the rate is at least `bar`, if the counts can tell.
    fn reaches(self, bar: f64) -> Option<bool> {
        let is_settled = self.low >= bar || self.high < bar || self.high - self.low < NARROW;
        is_settled.then_some(self.rate >= bar)
    }
}

/// How many drafts are worth allowing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The cap, or `None` if there are too few runs to say.
    pub max_attempts: Option<u32>,
    /// Why, in a sentence or two.
    pub reason: String,
}

impl Advice {
    /// `drafts` has the share that passed at each draft, from the first. A draft is worth asking for
    /// if at least `worth` of those who get to it pass.
    pub(super) fn new(drafts: &[Share], worth: f64) -> Self {
        let advise = |cap: Option<usize>, reason| Self { max_attempts: cap.map(|cap| cap as u32), reason };
        let (runs, bar) = (drafts.first().map_or(0, |first| first.of), percent(worth));
        if runs < MIN_RUNS {
            return advise(None, format!("Too few runs to say: {runs} were judged, and it takes at least {MIN_RUNS}."));
        }
        let mut cap = 1;
        loop {
            let (next, later) = (cap + 1, &drafts[cap..]);
            let last = drafts[cap - 1];
            let waiting = later.first().map_or(last.of - last.count, |draft| draft.of);
            match pays(later, worth) {
                Some(true) => cap = next,
                Some(false) => {
                    let (passed, of, rate) = (count(later[0].count), count(later[0].of), later[0].rate);
                    let reason = format!(
                        "Draft {next} passed {passed} of {of} times ({}), under the {bar} that makes a draft worth asking for.",
                        percent(rate)
                    );
                    return advise(Some(cap), reason);
                }
                None if Share::new(waiting, runs).high < RARE => {
                    let reason = format!(
                        "Under {} of runs need a draft {next}, so allowing it costs next to nothing.",
                        percent(RARE)
                    );
                    return advise(Some(next), reason);
                }
                None if later.is_empty() && waiting >= MIN_RUNS => {
                    let reason = format!(
                        "{} runs ended unaccepted at draft {cap}, where {} still passed, and none tried a draft {next}. Allow it, and look again.",
                        count(waiting),
                        percent(last.rate)
                    );
                    return advise(Some(next), reason);
                }
                None => {
                    let known = if cap > 1 { format!("Drafts up to {cap} pay. ") } else { String::new() };
                    let judged = later.first().map_or(0, |draft| draft.of);
                    return advise(
                        None,
                        format!("{known}Too few runs to say whether draft {next} pays: {judged} got that far."),
                    );
                }
            }
        }
    }
}

/// Whether going on to `drafts` pays. A poor draft may lead to a good one, so each stretch from the first is pooled.
fn pays(drafts: &[Share], worth: f64) -> Option<bool> {
    let stretches = drafts.iter().scan((0, 0), |(count, of), draft| {
        (*count, *of) = (*count + draft.count, *of + draft.of);
        Some(Share::new(*count, *of).reaches(worth))
    });
    let findings: Vec<_> = stretches.collect();
    if findings.contains(&Some(true)) { Some(true) } else { findings.first().copied().flatten() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cap(drafts: &[(u64, u64)]) -> Option<u32> {
        let shares: Vec<_> = drafts.iter().map(|(count, of)| Share::new(*count, *of)).collect();
        Advice::new(&shares, 0.1).max_attempts
    }

    #[test]
    fn the_interval_matches_the_textbook() {
        let Share { low, high, .. } = Share::new(81, 263);
        assert!((low - 0.2553).abs() < 1e-4 && (high - 0.3662).abs() < 1e-4, "{low} {high}");
    }

    #[test]
    fn the_cap_is_the_last_draft_that_pays() {
        assert_eq!(cap(&[(600, 1000), (200, 400), (4, 200), (3, 196)]), Some(2));
        assert_eq!(cap(&[(600, 1000), (4, 400), (4, 396)]), Some(1));
    }

    #[test]
    fn a_poor_draft_is_kept_if_it_leads_to_a_good_one() {
        assert_eq!(cap(&[(100, 500), (0, 400), (200, 400), (0, 200)]), Some(3));
    }

    #[test]
    fn a_cap_that_cuts_off_paying_drafts_is_raised() {
        assert_eq!(cap(&[(500, 1000), (250, 500)]), Some(3));
    }

    #[test]
    fn a_draft_that_is_hardly_ever_needed_is_allowed() {
        assert_eq!(cap(&[(1000, 1000)]), Some(2));
    }

    #[test]
    fn thin_counts_give_no_cap() {
        assert_eq!(cap(&[]), None);
        assert_eq!(cap(&[(10, 20), (10, 10)]), None);
        assert_eq!(cap(&[(50, 60), (1, 10), (1, 9)]), None);
    }
}
