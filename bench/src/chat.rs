//! Times a chat model's reading of each prompt, and its writing of the reply.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Context, Result};
use remand_local::{ChatMessage, ChatModel, Sampling};
use serde_json::json;

pub(crate) fn serve(name: &str) -> Result<()> {
    let model = ChatModel::load(name, &|_| {})?;
    let sampling = Sampling { max_tokens: Some(64), ..Sampling::default() };
    crate::answer_lines(|content| {
        let (start, mut first_text) = (Instant::now(), None);
        let reply = model.generate(&[ChatMessage { role: "user", content }], &sampling, &mut |piece| {
            if !piece.is_empty() {
                first_text.get_or_insert_with(Instant::now);
            }
            ControlFlow::Continue(())
        })?;
        let first_text = first_text.context("the reply was empty")?;
        Ok(json!({
            "tokens": reply.input_tokens,
            "read": reply.input_tokens as f64 / (first_text - start).as_secs_f64(),
            "written": (reply.output_tokens - 1) as f64 / first_text.elapsed().as_secs_f64(),
        }))
    })
}
