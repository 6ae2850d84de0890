//! A model that cannot run gets an error that says why, and never a panic.

use std::fs;

use remand_local::{ChatModel, Entailment, Error};
use serde_json::{Value, json};

use crate::tiny::Tiny;
use crate::{ask, at_most, pair};

fn chat(tiny: &Tiny) -> Result<(), Error> {
    ask(&ChatModel::load(tiny.name(), &|_| {})?, "hello", &at_most(2)).map(drop)
}

fn entail(tiny: &Tiny) -> Result<(), Error> {
    Entailment::load(tiny.name(), &|_| {})?.score(&[pair("a crew", "four")]).map(drop)
}

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, expected: &str) {
    let message = result.map_or_else(|error| error.to_string(), |_| "no error".into());
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}

#[test]
fn an_unsupported_setting_is_named() {
    let cases = [
        (json!({"model_type": "gemma"}), "`gemma`; pick one of llama, qwen2, qwen3"),
        (json!({"quantization_config": {"bits": 4}}), "already quantized"),
        (json!({"rope_scaling": {"type": "yarn", "factor": 4.0}}), "`yarn` rope scaling"),
        (json!({"use_sliding_window": true}), "sliding-window"),
        (json!({"num_hidden_layers": 3}), "lack `model.layers.2."),
        (json!({"intermediate_size": 99}), "has shape [100, 72]"),
    ];
    for (changes, expected) in cases {
        let tiny = Tiny::chat("qwen2", "F32");
        tiny.set("config.json", changes);
        assert_says(chat(&tiny), expected);
    }
}

#[test]
fn a_model_of_another_kind_is_refused() {
    assert_says(chat(&Tiny::bert()), "its architecture is `bert`");
    assert_says(entail(&Tiny::chat("llama", "F32")), "its architecture is `llama`");

    let sentiment = Tiny::bert();
    sentiment.set("config.json", json!({"id2label": {"0": "NEGATIVE", "1": "POSITIVE"}}));
    assert_says(entail(&sentiment), r#"its labels are ["NEGATIVE", "POSITIVE"]"#);

    let base = Tiny::chat("llama", "F32");
    base.set("tokenizer_config.json", json!({"chat_template": null}));
    assert_says(chat(&base), "no chat template");
}

#[test]
fn a_missing_cut_or_pointer_file_is_named() {
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        let tiny = Tiny::bert();
        let whole = fs::read(tiny.path(file)).unwrap();
        let pointer = b"version https://git-lfs.github.com/spec/v1\n";
        for content in [&whole[..whole.len() - 1], &whole[..20], &[], pointer] {
            fs::write(tiny.path(file), content).unwrap();
            assert_says(entail(&tiny), &format!("{file} is damaged"));
        }
        fs::remove_file(tiny.path(file)).unwrap();
        assert_says(entail(&tiny), &format!("it has no {file}"));
    }
}

#[test]
fn weights_that_are_not_numbers_give_no_result() {
    type Run = fn(&Tiny) -> Result<(), Error>;
    for (tiny, run) in [(Tiny::bert(), entail as Run), (Tiny::chat("qwen2", "F32"), chat)] {
        let mut bytes = fs::read(tiny.path("model.safetensors")).unwrap();
        let middle = bytes.len() * 3 / 4;
        bytes[middle..middle + 8].fill(0xff);
        fs::write(tiny.path("model.safetensors"), bytes).unwrap();
        assert_says(run(&tiny), "no finite result");
    }
}

#[test]
fn no_size_in_a_config_causes_a_panic() {
    type Run = fn(&Tiny) -> Result<(), Error>;
    for (tiny, run) in [(Tiny::bert(), entail as Run), (Tiny::chat("qwen3", "F32"), chat)] {
        let config: Value = serde_json::from_slice(&fs::read(tiny.path("config.json")).unwrap()).unwrap();
        for (key, _) in config.as_object().unwrap().iter().filter(|(_, value)| value.is_u64()) {
            for size in [json!(0), json!(-1), json!("many"), json!(1_u64 << 40), json!(u64::MAX)] {
                tiny.set("config.json", json!({key: size}));
                let may_run = key == "max_position_embeddings" || key == "type_vocab_size";
                assert!(run(&tiny).is_err() || may_run, "{key} = {size}");
            }
            tiny.set("config.json", config.clone());
        }
    }
}

#[test]
fn a_config_saved_with_a_byte_order_mark_loads() {
    let tiny = Tiny::bert();
    let config = fs::read_to_string(tiny.path("config.json")).unwrap();
    fs::write(tiny.path("config.json"), format!("\u{feff}{config}")).unwrap();
    entail(&tiny).unwrap();
}

#[test]
fn an_endless_template_is_stopped() {
    let tiny = Tiny::chat("qwen2", "F32");
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    fs::write(tiny.path("chat_template.jinja"), endless).unwrap();
    assert_says(chat(&tiny), "chat template failed");
}

#[test]
fn a_wrong_path_is_explained() {
    let tiny = Tiny::bert();
    let load = |file| Entailment::load(tiny.path(file).to_str().unwrap(), &|_| {});
    assert_says(load("model.safetensors"), "name the folder");
    assert_says(load("missing"), "neither a folder nor a model");
}
