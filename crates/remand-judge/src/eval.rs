//! Measures the judge on labelled rows, and calibrates its threshold.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::lenient;
use crate::{Case, Error, Evidence, request};

/// An answer with a label that says whether its evidence supports it. Other fields are ignored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(expecting = "an object with `agent_output`, `evidence` and `supported`")]
pub struct Row {
    /// Names the row.
    #[serde(default, deserialize_with = "text")]
    pub id: String,
    /// Rows are reported set by set.
    #[serde(default, deserialize_with = "text")]
    pub set: String,
    /// Rows that share a source document share a group.
    #[serde(default, deserialize_with = "text")]
    pub group: String,
    /// What the agent was asked.
    #[serde(default, deserialize_with = "text")]
    pub task: String,
    /// What it answered.
    #[serde(deserialize_with = "text")]
    pub agent_output: String,
    /// A string or a list.
    #[serde(deserialize_with = "evidence")]
    pub evidence: Vec<String>,
    /// The label: true or false, 1 or 0.
    #[serde(deserialize_with = "label")]
    pub supported: bool,
    /// The unsupported parts where they are known, in Unicode code points.
    #[serde(default)]
    pub spans: Option<Vec<(usize, usize)>>,
}

impl Row {
    /// The case to judge.
    ///
    /// # Errors
    /// If the evidence is too large.
    pub fn case(&self) -> Result<Case, Error> {
        let evidence = Evidence::new(self.evidence.clone())?;
        Ok(Case { task: self.task.clone(), output: self.agent_output.clone(), evidence, ..Case::default() })
    }
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Option::<Value>::deserialize(deserializer)?.map(lenient::text).unwrap_or_default())
}

fn evidence<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match request::evidence(Value::deserialize(deserializer)?).map_err(D::Error::custom)? {
        texts if texts.is_empty() => Err(D::Error::custom("`evidence` is null; give the text to judge against")),
        texts => Ok(texts),
    }
}

fn label<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match lenient::text(Value::deserialize(deserializer)?).to_lowercase().as_str() {
        "true" | "1" | "1.0" => Ok(true),
        "false" | "0" | "0.0" => Ok(false),
        _ => Err(D::Error::custom("`supported` must be true or false")),
    }
}

/// What the judge made of one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored {
    /// The row's label.
    pub supported: bool,
    /// The verdict's score.
    pub score: f64,
    /// Whether the verdict was other than a pass.
    pub sent_back: bool,
    /// How long the judge took.
    pub time: Duration,
}

/// The judge's record on one set. A figure is absent if the set lacks the kind of row that it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// How many rows there were.
    pub rows: usize,
    /// The chance that a supported answer scores higher than an unsupported one.
    pub auroc: Option<f64>,
    /// The mean of the shares of supported and of unsupported answers that were judged rightly.
    pub balanced_accuracy: Option<f64>,
    /// The share of unsupported answers sent back.
    pub caught: Option<f64>,
    /// The share of supported answers sent back.
    pub false_alarms: Option<f64>,
    /// The median time for a row, in milliseconds.
    pub median_ms: Option<f64>,
}

impl Metrics {
    /// Measures one set.
    pub fn of(rows: &[Scored]) -> Self {
        let sent_back = |label| mean(rows.iter().filter(|row| row.supported == label).map(|row| row.sent_back.into()));
        let (caught, false_alarms) = (sent_back(false), sent_back(true));
        let times = sorted(rows.iter().map(|row| row.time.as_secs_f64() * 1e3));
        Self {
            rows: rows.len(),
            auroc: auroc(rows),
            balanced_accuracy: caught.zip(false_alarms).map(|(caught, alarms)| (caught + 1.0 - alarms) / 2.0),
            caught,
            false_alarms,
            median_ms: times.get(times.len() / 2).copied(),
        }
    }

    /// The mean of each figure over `sets`, each set counting alike, and the sum of their rows.
    pub fn mean(sets: &[Self]) -> Self {
        let over = |figure: fn(&Self) -> Option<f64>| mean(sets.iter().filter_map(figure));
        Self {
            rows: sets.iter().map(|set| set.rows).sum(),
            auroc: over(|set| set.auroc),
            balanced_accuracy: over(|set| set.balanced_accuracy),
            caught: over(|set| set.caught),
            false_alarms: over(|set| set.false_alarms),
            median_ms: over(|set| set.median_ms),
        }
    }
}

/// The highest threshold at which the mean share of supported answers sent back, over `sets`, is at most
/// `false_alarms`. It is None if no row is supported.
///
/// The rows must have been judged with a threshold of 0. Those sent back even so may exceed the rate by themselves.
pub fn calibrate(sets: &[Vec<Scored>], false_alarms: f64) -> Option<f64> {
    let score = |row: &Scored| if row.sent_back { 0.0 } else { row.score };
    let good = sets.iter().map(|set| sorted(set.iter().filter(|row| row.supported).map(score)));
    let good: Vec<_> = good.filter(|scores| !scores.is_empty()).collect();
    let rate = |threshold: f64| {
        mean(good.iter().map(|scores| scores.partition_point(|score| *score < threshold) as f64 / scores.len() as f64))
    };
    let candidates = sorted(good.iter().flatten().copied());
    let allowed = candidates.partition_point(|threshold| rate(*threshold) <= Some(false_alarms + 1e-9));
    candidates.get(allowed.saturating_sub(1)).copied()
}

impl Scored {
    /// This row, judged with a threshold of 0, as it would be judged with `threshold`.
    #[must_use]
    pub fn at(self, threshold: f64) -> Self {
        Self { sent_back: self.sent_back || self.score < threshold, ..self }
    }
}

fn auroc(rows: &[Scored]) -> Option<f64> {
    let bad = sorted(rows.iter().filter(|row| !row.supported).map(|row| row.score));
    let beaten = |row: &Scored| {
        let below = bad.partition_point(|score| *score < row.score);
        let not_above = bad.partition_point(|score| *score <= row.score);
        (below + not_above) as f64 / 2.0 / bad.len() as f64
    };
    mean(rows.iter().filter(|row| row.supported && !bad.is_empty()).map(beaten))
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}
