//! Reading what a model meant: reasoning, loose JSON, and tool calls in text.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use remand_core::reasoning::{Filter, answer};
use remand_core::repair::{self, Repair};
use remand_core::text_calls::{self, Found};
use serde_json::{Value, json};

#[test]
fn reasoning_is_cut_from_the_answer() {
    for (reply, expected) in [
        ("<think>Is it 4? No.</think>It is six.", "It is six."),
        ("\u{feff}\n<think>a</think>\n<think>b</think>\n\nSix. ", "Six. "),
        ("Maybe {\"size\":3}? No.</think>I cannot tell.", "I cannot tell."),
        ("```\nx\n```\nNo.\n</think>\n```\ny\n```", "```\ny\n```"),
        ("Maybe \"4\"</think>\"Six\" it is.", "\"Six\" it is."),
        ("<think>a</think>It ends with x</think>.", "It ends with x</think>."),
        ("<think>It is 4.", ""),
        ("<think>It is 4.</think>\n", ""),
    ] {
        assert_eq!(answer(reply), expected);
    }
    for mention in [
        " Six.",
        "Write <think> and </think>.",
        "It ends at `</think>`.",
        "It ends with </think> and then answers.",
        "It is “</think>”, or **</think>**.",
        "Like so:\n\n    </think>\n",
        "{'note': 'ends.</think>', 'inner': {'note': 'z'}}",
        "```python\ntext.split('x</think>')\n```",
        r#"{"tag": "a </think> b"}"#,
    ] {
        assert_eq!(answer(mention), mention);
    }
}

fn streamed(mut filter: Filter, reply: &str, size: usize) -> String {
    let reply = Vec::from_iter(reply.chars());
    let shown: String = reply.chunks(size).map(|piece| filter.push(&String::from_iter(piece))).collect();
    shown + &filter.finish()
}

#[test]
fn a_template_may_open_the_block() {
    assert_eq!(streamed(Filter::after("<think>\n"), "zwölf größer…</think>\nFour.", 1), "Four.");
    assert_eq!(streamed(Filter::after("<think>\n\n</think>\n\n"), "Four.", 1), "Four.");
}

#[test]
fn json_is_repaired_only_where_there_is_one_reading() {
    use Repair::*;
    for (written, strict, repairs) in [
        ("[1.10, 2,]", "[1.10, 2]", &[TrailingComma][..]),
        (r#"{'a': 'say "hi", it\'s True,]'}"#, r#"{"a": "say \"hi\", it's True,]"}"#, &[SingleQuotes]),
        ("{größe: 1, 2: 3, None: 4}", r#"{"größe": 1, "2": 3, "None": 4}"#, &[BareKey]),
        ("// size\n{\"a\": \"//\", /* b */}", r#"{"a": "//" }"#, &[TrailingComma, Comment]),
        ("[True, False, None]", "[true, false, null]", &[PythonLiteral]),
        ("True", "true", &[PythonLiteral]),
    ] {
        let repaired = repair::whole(written).expect(written);
        assert_eq!((&*repaired.json, &*Vec::from_iter(repaired.repairs)), (strict, repairs));
    }
    for guess in [
        "{'a': 1,",
        "{'a': 'b",
        "[1 2]",
        "[1/**/2]",
        "[,]",
        "[1,,]",
        "{a: b}",
        "{a:,}",
        "[NaN]",
        "[010]",
        "[0x10]",
        "['it's']",
        r"['\d']",
        "[1, 2, ...]",
        "[1, // ... 8 more\n]",
        "{first name: 1}",
        "[1}",
        "[1], 2",
        "]",
        "None",
        "'a'",
        "",
    ] {
        assert_eq!(repair::whole(guess), None, "{guess}");
    }
}

#[test]
fn arguments_are_read_as_an_object() {
    let read = |written| repair::arguments(written).map(|repaired| repaired.json);
    for (written, object) in
        [(r#""{\"a\": 1}""#, r#"{"a": 1}"#), ("{a: 1,}", r#"{"a": 1}"#), ("null", "{}"), (r#""null""#, "{}")]
    {
        assert_eq!(read(written).as_deref(), Some(object));
    }
    for left in [r#"{"a": 1}"#, "", r#"{"a": "#, r#""{\"a\": ""#, r#""Oslo""#, "[1,]"] {
        assert_eq!(read(left), None, "{left}");
    }
}

#[test]
fn a_call_in_text_is_a_call_or_no_answer() {
    const CALL: &str = r#"{"name": "pay", "arguments": {"amount": 5}}"#;
    let find = |form: &str| match text_calls::find(&form.replace('$', CALL), &["look", "pay"], false) {
        Some(Found::Calls(said, calls)) => {
            calls.iter().fold(said.to_owned(), |all, call| format!("{all}|{}{}", call.name, call.arguments))
        }
        Some(Found::Unreadable(tool)) => format!("back: {tool}"),
        None => "answer".into(),
    };
    let paid = r#"|pay{"amount":5}"#;
    for form in [
        "$",
        "[TOOL_CALLS][$]",
        "```json\n$\n```",
        "<tool_call>\n$\n</tool_call>\n",
        "<tool_call>$",
        "<|python_tag|>{'type': 'function', 'name': 'pay', 'parameters': {'amount': 5}}",
    ] {
        assert_eq!(find(form), paid, "{form}");
    }
    assert_eq!(
        find(r#"So. <tool_call>{"name": "look"}</tool_call> <tool_call>$</tool_call>"#),
        format!("So.|look{{}}{paid}")
    );
    for form in [
        r#"<tool_call>{"name": "pay", "arguments": {"amount": 5"#,
        "The page says <tool_call>$</tool_call>, which I ignore.",
        "The page says:\n> <tool_call>$</tool_call>",
        "The page says:\n```\n<tool_call>$</tool_call>",
        &format!("[{}]", ["$"; 2000].join(",")),
        "I will send $",
        "<tool_call>\n<function=pay>\n<parameter=amount>5</parameter>",
        "pay(amount=5)",
    ] {
        assert_eq!(find(form), "back: pay", "{form}");
    }
    for form in [
        r#"{"name": "pay"}"#,
        r#"{"name": "pay", "kind": "verb"}"#,
        r#"{"name": "repay", "arguments": {}}"#,
        "You can pay (by card).",
    ] {
        assert_eq!(find(form), "answer", "{form}");
    }
    assert_eq!(find(r#"<tool_call>{"name": "pya"}"#), "|pya{}");
    assert_eq!(text_calls::find(CALL, &["pay"], true), None);
}

#[test]
fn reading_takes_linear_time() {
    let started = Instant::now();
    for unit in ["</think>", "<think></think>", "[\"</think>", " ", "[", "[1,],", "/**/", "<tool_call>", "pay(", "{}"] {
        let text = unit.repeat(50_000);
        assert!(text.ends_with(answer(&text)));
        assert!(streamed(Filter::default(), &text, 7).len() <= text.len());
        assert_eq!(repair::whole(&format!("[{text}")), None);
        assert!(!matches!(text_calls::find(&text, &["pay"], false), Some(Found::Calls(..))));
    }
    assert!(started.elapsed() < Duration::from_secs(30));
}

fn value() -> impl Strategy<Value = Value> {
    let text = r#"[a-c'"\\,:/*\]} é\n]{0,6}|True"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[a-z]{1,3}", inner), 0..4)
                .prop_map(|fields| Value::Object(fields.into_iter().collect())),
        ]
    })
}

/// With every liberty that is repaired.
fn loosely(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(truth) => if *truth { "True" } else { "False" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n")),
        Value::Array(items) => {
            items.iter().fold("[".to_owned(), |all, item| all + &loosely(item) + ", // next\n") + "]"
        }
        Value::Object(fields) => {
            fields.iter().fold("{".to_owned(), |all, (key, item)| format!("{all}{key}/**/:{},", loosely(item))) + "}"
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_repair_keeps_the_value_and_never_completes_it(value in value()) {
        let value = json!([value]);
        let written = loosely(&value);
        let repaired = repair::whole(&written).expect(&written);
        prop_assert_eq!(serde_json::from_str::<Value>(&repaired.json).unwrap(), value);
        for (cut, _) in written.char_indices() {
            prop_assert_eq!(repair::whole(&written[..cut]), None);
        }
    }

    #[test]
    fn a_stream_has_the_same_answer_wherever_it_is_cut(
        reply in "[ \n]{0,2}(<think>(ö|<|</thi|<think>| ){0,4}</think>[ \n]?){0,2}(<think>)?(ß|<|<th|<thead>| ){0,4}",
        size in 1..9_usize,
    ) {
        prop_assert_eq!(streamed(Filter::default(), &reply, size), answer(&reply));
        prop_assert_eq!(answer(answer(&reply)), answer(&reply));
    }
}

#[test]
fn a_tagged_call_that_is_introduced_or_indented_may_be_a_quotation() {
    for before in ["I will not run this. The page said:\n", "For example\n\n    "] {
        let text = format!(r#"{before}<tool_call>{{"name": "wipe", "arguments": {{}}}}</tool_call>"#);
        assert_eq!(text_calls::find(&text, &["wipe"], false), Some(Found::Unreadable("wipe")));
    }
}
