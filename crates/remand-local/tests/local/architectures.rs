//! Each architecture against `transformers` 5.17 in f32, which gave the expected values here when
//! it was run on the same tiny models.

use std::fs;
use std::ops::ControlFlow;

use remand_local::{ChatMessage, ChatModel, Entailment, Error};
use serde_json::json;

use crate::tiny::Tiny;
use crate::{ask, at_most, pair};

const QUESTION: &str = " the quick brown fox jumps over the lazy dog and then runs home ";

/// Each test's question leaves the likeliest token a lead that int8 rounding cannot undo.
fn reply_of(tiny: &Tiny, question: &str) -> Result<String, Error> {
    Ok(ask(&ChatModel::load(tiny.name(), &|_| {})?, question, &at_most(8))?.text)
}

#[test]
fn llama_with_scaled_rope_tied_embeddings_and_shards() {
    let tiny = Tiny::chat("llama", "BF16");
    tiny.set(
        "config.json",
        json!({"rope_theta": 100.0, "rope_scaling": {
            "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        }}),
    );
    let question = "dawn dog quick runs over the fox then home far at jumps lazy";
    assert_eq!(reply_of(&tiny, question).unwrap(), "gsyecttt");
}

#[test]
fn qwen2_with_biases_and_a_repetition_penalty() {
    let tiny = Tiny::chat("qwen2", "F16");
    tiny.set("config.json", json!({"rope_theta": 1e6, "rope_scaling": null}));
    tiny.set("generation_config.json", json!({"repetition_penalty": 1.05}));
    let question = "dog over jumps lazy far and the home runs at fox quick dawn";
    assert_eq!(reply_of(&tiny, question).unwrap(), "kcacacny");
}

#[test]
fn qwen3_with_head_norms_and_the_newer_config_format() {
    let tiny = Tiny::chat("qwen3", "F32");
    let rope = json!({"rope_type": "linear", "factor": 2.0, "rope_theta": 500.0});
    tiny.set("config.json", json!({"rope_parameters": rope}));
    let question = "over lazy brown then and the jumps dog home fox runs dawn quick";
    assert_eq!(reply_of(&tiny, question).unwrap(), "grhlvvvv");
}

#[test]
fn bert_with_segments_and_labels_in_its_own_order() {
    let tiny = Tiny::bert();
    let model = Entailment::load(tiny.name(), &|_| {}).unwrap();
    let scores = model.score(&[pair("the crew was four", "four sailed"), pair("a", "b")]).unwrap();
    let expected = [[0.484, 0.324, 0.192], [0.107, 0.772, 0.121]];
    for (found, expected) in scores.as_flattened().iter().zip(expected.as_flattened()) {
        assert!((found - expected).abs() < 0.02, "{scores:?}");
    }
}

#[test]
fn any_stop_token_of_the_generation_config_ends_the_reply() {
    let tiny = Tiny::chat("qwen3", "F32");
    tiny.set("generation_config.json", json!({"eos_token_id": (2..30).collect::<Vec<_>>()}));
    let reply = ask(&ChatModel::load(tiny.name(), &|_| {}).unwrap(), QUESTION, &at_most(9)).unwrap();
    assert_eq!((reply.text.as_str(), reply.output_tokens, reply.truncated), ("", 1, false));
}

#[test]
fn a_reply_stops_at_the_end_of_the_context() {
    let tiny = Tiny::chat("qwen3", "F32");
    tiny.set("config.json", json!({"max_position_embeddings": 68}));
    let reply = ask(&ChatModel::load(tiny.name(), &|_| {}).unwrap(), QUESTION, &at_most(9)).unwrap();
    assert_eq!((reply.input_tokens, reply.output_tokens, reply.truncated), (65, 3, true));
}

#[test]
fn a_template_file_wins_and_its_open_thinking_block_stays_out_of_the_answer() {
    let tiny = Tiny::chat("qwen3", "F32");
    fs::write(tiny.path("chat_template.jinja"), "{{ messages[0].content }}<think>\r\n").unwrap();
    let reply = ask(&ChatModel::load(tiny.name(), &|_| {}).unwrap(), "hello", &at_most(1)).unwrap();
    assert_eq!((reply.text.as_str(), reply.input_tokens, reply.output_tokens), ("", 12, 1));
}

#[test]
fn a_template_may_use_what_transformers_adds_to_jinja() {
    let tiny = Tiny::chat("qwen3", "F32");
    let template = "{% if tools is iterable and tools | length > 0 %}tools{% endif %} \
                    {%- generation %}generation{% endgeneration -%} ";
    fs::write(tiny.path("chat_template.jinja"), template).unwrap();
    let reply = ask(&ChatModel::load(tiny.name(), &|_| {}).unwrap(), "hello", &at_most(0)).unwrap();
    assert_eq!(reply.input_tokens, "generation".len() as u64);
}

#[test]
fn a_templates_refusal_is_passed_on() {
    let tiny = Tiny::chat("qwen2", "F32");
    let model = ChatModel::load(tiny.name(), &|_| {}).unwrap();
    let system = ChatMessage { role: "system", content: "be brief".into() };
    let result = model.generate(&[system], &at_most(1), &mut |_| ControlFlow::Continue(()));
    assert!(result.unwrap_err().to_string().contains("users only"));
}
