//! OpenAI embeddings: unit vectors that depend only on their input.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::slice;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{ParsedRequest, Turn};

const DEFAULT_DIMENSIONS: u64 = 8;
const MAX_DIMENSIONS: u64 = 4096;

pub(super) fn whole(request: &ParsedRequest, turn: &Turn) -> Value {
    let inputs = match &request.body["input"] {
        // A list of numbers is one input, already split into tokens.
        Value::Array(inputs) if !inputs.iter().any(Value::is_number) => inputs,
        input => slice::from_ref(input),
    };
    let dimensions = request.body["dimensions"].as_u64().unwrap_or(DEFAULT_DIMENSIONS).min(MAX_DIMENSIONS);
    let data = inputs.iter().enumerate().map(|(index, input)| {
        let vector = vector(input, dimensions);
        let embedding = if request.body["encoding_format"] == "base64" {
            json!(BASE64_STANDARD.encode(vector.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>()))
        } else {
            json!(vector)
        };
        json!({"object": "embedding", "index": index, "embedding": embedding})
    });
    json!({
        "object": "list",
        "model": request.model(),
        "data": data.collect::<Value>(),
        "usage": {"prompt_tokens": turn.input_tokens, "total_tokens": turn.input_tokens},
    })
}

fn vector(input: &Value, dimensions: u64) -> Vec<f32> {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    let mut rng = fastrand::Rng::with_seed(hasher.finish());
    let vector: Vec<f32> = (0..dimensions).map(|_| rng.f32() - 0.5).collect();
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    vector.into_iter().map(|x| x / length).collect()
}
