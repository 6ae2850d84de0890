use std::time::Duration;

use remand_judge::eval::{Metrics, Row, Scored, calibrate};
use serde_json::json;

fn rows(good: &[f64], bad: &[f64]) -> Vec<Scored> {
    let row = |supported, score| Scored { supported, score, sent_back: false, time: Duration::from_millis(2) };
    good.iter().map(|score| row(true, *score)).chain(bad.iter().map(|score| row(false, *score))).collect()
}

#[test]
fn metrics_match_a_worked_example() {
    let judged: Vec<_> = rows(&[0.9, 0.8, 0.6, 0.4], &[0.6, 0.1]).into_iter().map(|row| row.at(0.5)).collect();
    let metrics = Metrics::of(&judged);
    assert_eq!(metrics.auroc, Some(6.5 / 8.0));
    assert_eq!((metrics.caught, metrics.false_alarms, metrics.balanced_accuracy), (Some(0.5), Some(0.25), Some(0.625)));
    assert_eq!(Metrics::of(&rows(&[0.9], &[])).auroc, None);
}

#[test]
fn calibration_gives_the_highest_threshold_within_the_rate() {
    let sets = [rows(&[0.2, 0.4, 0.6, 0.8], &[0.3])];
    assert_eq!([0.0, 0.25, 0.49, 1.0].map(|rate| calibrate(&sets, rate)), [0.2, 0.4, 0.4, 0.8].map(Some));
    assert_eq!(calibrate(&[rows(&[], &[0.3])], 0.1), None);
}

#[test]
fn a_row_needs_only_an_answer_evidence_and_a_label() {
    let read = |row| serde_json::from_value::<Row>(row).map_err(|error| error.to_string());
    assert!(
        read(json!({"agent_output": "a", "evidence": "e", "supported": 1, "id": 7, "extra": 0})).unwrap().supported
    );
    assert!(read(json!({"agent_output": "a", "evidence": "e"})).unwrap_err().contains("supported"));
    assert!(read(json!({"agent_output": "a", "evidence": null, "supported": true})).unwrap_err().contains("null"));
}
