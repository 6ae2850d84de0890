//! What a remote worker stores of an item's run, so that another can resume it.

use serde::{Deserialize, Serialize};

use crate::engine::Journal;

/// What a run of an [`Item`](super::Item) has done so far: the calls of its tools that are not idempotent, and the
/// replies that led to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint(pub(super) Journal);

impl Checkpoint {
    /// This checkpoint in at most `max_bytes` of JSON, or `None` if the calls alone take more.
    ///
    /// The replies go first, and are then paid for again. The tools' results go next, and then count as unknown.
    pub fn within(mut self, max_bytes: usize) -> Option<Self> {
        let fits = |checkpoint: &Self| serde_json::to_vec(checkpoint).is_ok_and(|json| json.len() <= max_bytes);
        for shrink in [Journal::forget_replies, Journal::forget_results] {
            if fits(&self) {
                return Some(self);
            }
            shrink(&mut self.0);
        }
        Some(self).filter(fits)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{ToolCall, ToolOutcome, ToolResult, Turn};

    #[test]
    fn a_large_checkpoint_loses_its_replies_then_its_results_and_never_a_call() -> serde_json::Result<()> {
        let mut call = ToolCall::new("call_1", "pay", "{}");
        call.result = Some(ToolResult::new(ToolOutcome::Ran, "receipt ".repeat(100)));
        let mut turn = Turn::default();
        turn.text = "reply ".repeat(200);
        let reply = json!({"place": 1, "model": "lab/qwen", "turn": turn, "is_paused": false});
        let whole: Checkpoint = serde_json::from_value(json!({"replies": [reply], "tools": [[0, call]]}))?;
        let kept = |max_bytes| {
            let json = Value::to_string(&json!(whole.clone().within(max_bytes)));
            ["reply", "receipt", "pay"].map(|word| json.contains(word))
        };
        let expected = [[true, true, true], [false, true, true], [false, false, true], [false, false, false]];
        assert_eq!([4000, 1500, 500, 10].map(kept), expected);
        Ok(())
    }
}
