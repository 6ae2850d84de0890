//! Today's models: the API that each needs, what each refuses, and what its reply cost.

use remand::{Agent, AgentBuilder, Check, Document, Effort, Event, Price, Status, Stop, Tool};
use remand_mock::Strict::{Anthropic, DeepSeek, Gemini, Groq, Mistral, OpenAI};
use remand_mock::{Mock, Reply, Strict};
use serde_json::{Value, json};

use crate::support::{Starts, agent, assert_has, assert_none_refused, mock, outcome, pay, results, strict};

fn on(provider: Strict, model: &str, replies: impl IntoIterator<Item = Reply>) -> (Mock, AgentBuilder) {
    let (mock, table) = strict(provider, replies);
    let table = table.price("*", Price::new(3.0, 15.0).cached_input(0.3).cache_write(3.75));
    (mock, Agent::builder().add_provider("lab", table).model(format!("lab/{model}")).backoff(0.001))
}

fn last(mock: &Mock) -> Value {
    mock.requests().pop().expect("a request").body
}

fn paths(mock: &Mock) -> Vec<String> {
    mock.requests().into_iter().map(|request| request.path).collect()
}

#[tokio::test]
async fn a_tool_loop_on_responses_keeps_its_reasoning_and_its_commentary_apart() {
    for is_streamed in [false, true] {
        let turns =
            [pay(5).thinking("It is due.").commentary("I will pay."), Reply::text("4").commentary("I will check.")];
        let (mock, builder) = on(OpenAI, "gpt-6.3-astra", turns);
        let builder = if is_streamed { builder.idle_timeout(60) } else { builder };
        assert_eq!(outcome(builder.tool(Starts::default().pay())).await.output.as_deref(), Some("4"));

        assert_none_refused(&mock);
        assert_eq!(paths(&mock), ["/v1/responses"; 2]);
        let body = last(&mock);
        let kinds = Vec::from_iter(body["input"].as_array().unwrap().iter().map(|item| &item["type"]));
        assert_eq!(kinds, ["message", "reasoning", "message", "function_call", "function_call_output"]);
        assert_eq!((&body["store"], &body["input"][2]["phase"]), (&json!(false), &json!("commentary")));
    }
}

#[tokio::test]
async fn encrypted_reasoning_goes_to_no_other_model() {
    let (first, builder) = on(OpenAI, "gpt-6-luna", [pay(5).thinking("It is due."), Reply::quota()]);
    let (second, table) = strict(OpenAI, [Reply::text("Paid.")]);
    let builder = builder.add_provider("spare", table).fallback("spare/gpt-6.2-sol").tool(Starts::default().pay());
    assert_eq!(results(&outcome(builder).await), ["ok", "quota", "ok"]);
    assert!(last(&first).to_string().contains("gAAAA") && !last(&second).to_string().contains("gAAAA"));
}

#[tokio::test]
async fn commentary_alone_is_no_answer() {
    let (_mock, builder) = on(OpenAI, "gpt-5.5-pro", [Reply::empty().commentary("I will check."), Reply::text("4")]);
    assert_eq!(outcome(builder).await.output.as_deref(), Some("4"));
}

#[tokio::test]
async fn an_unknown_server_stays_on_chat_until_its_model_says_otherwise() {
    for model in ["gpt-6.3-astra", "gpt-5.3-codex"] {
        let (mock, _) = strict(OpenAI, [Reply::text("4")]);
        let agent = agent(&mock).model(format!("lab/{model}")).tool(Starts::default().pay()).build().unwrap();
        for _ in 0..2 {
            agent.run("Count.").await.unwrap();
        }
        assert_eq!(paths(&mock), ["/v1/chat/completions", "/v1/responses", "/v1/responses"]);
    }
}

#[tokio::test]
async fn a_proxy_without_responses_gets_tools_on_chat() {
    let missing = Reply::raw(404, [("content-type", "text/plain")], "Not Found").when("\"input\"");
    let (mock, builder) = on(OpenAI, "gpt-6-luna", [missing, Reply::text("4")]);
    let outcome = outcome(builder.tool(Starts::default().pay())).await;
    assert_eq!((outcome.status, &last(&mock)["reasoning_effort"]), (Status::Accepted, &json!("none")));
    assert_has(outcome.notes.join(" "), "reasoning was turned off");
}

#[tokio::test]
async fn what_a_model_refuses_is_adjusted_noted_and_remembered() {
    let choices = json!({"type": "object", "anyOf": [{"properties": {"id": {"type": "string"}}}, {"properties": {"url": {"type": "string"}}}]});
    let lookup = || Tool::from_schema("look", "", choices.clone(), |_, _| async { Ok(Value::Null.into()) });
    let size = json!({"type": ["string", "null"], "enum": ["four", null]});
    let nullable =
        json!({"type": "object", "properties": {"size": size}, "required": ["size"], "additionalProperties": false});
    type Set<'a> = &'a dyn Fn(AgentBuilder) -> AgentBuilder;
    let cases: [(Strict, &str, Set<'_>, &str, Value); 16] = [
        (OpenAI, "gpt-6.3-astra", &|it| it.temperature(0.2), "/temperature", Value::Null),
        (OpenAI, "gpt-6-luna", &|it| it.top_p(0.5).reasoning_effort(Effort::High), "/top_p", Value::Null),
        (OpenAI, "gpt-6-luna", &|it| it.stop("END"), "/stop", Value::Null),
        (OpenAI, "gpt-6-luna", &|it| it.max_tokens(200_000), "/max_completion_tokens", json!(128_000)),
        (OpenAI, "gpt-6.3-astra", &|it| it.reasoning_effort(Effort::None), "/reasoning_effort", json!("low")),
        (OpenAI, "gpt-5.4", &|it| it.reasoning_effort(Effort::Max), "/reasoning_effort", json!("xhigh")),
        (OpenAI, "gpt-4.1", &|it| it.reasoning_effort(Effort::Low), "/reasoning_effort", Value::Null),
        (
            OpenAI,
            "gpt-4.1",
            &|it| it.tool(lookup()),
            "/tools/0/function/parameters/properties/url/type",
            json!("string"),
        ),
        (Anthropic, "claude-opus-5-6", &|it| it.temperature(0.2), "/temperature", Value::Null),
        (Anthropic, "claude-haiku-4-5", &|it| it.temperature(0.2).top_p(0.5), "/temperature", json!(0.2)),
        (Anthropic, "claude-haiku-4-5", &|it| it.max_tokens(100_000), "/max_tokens", json!(64_000)),
        (Anthropic, "claude-opus-5-6", &|it| it.reasoning_effort(Effort::None), "/output_config/effort", json!("low")),
        (Anthropic, "claude-haiku-4-5", &|it| it.tool(lookup()), "/tools/0/input_schema/anyOf", Value::Null),
        (
            Anthropic,
            "claude-haiku-4-5",
            &|it| it.checks(Check::json_schema(nullable.clone())),
            "/output_config",
            Value::Null,
        ),
        (DeepSeek, "deepseek-flash", &|it| it.max_tokens(500_000), "/max_tokens", json!(393_216)),
        (Groq, "openai/gpt-oss-120b", &|it| it.max_tokens(100_000), "/max_tokens", json!(65_536)),
    ];
    for (provider, model, set, path, sent) in cases {
        let (mock, builder) = on(provider, model, [Reply::text(r#"{"size": "four"}"#)]);
        let agent = set(builder).retries(0).build().unwrap();
        for expected in [&["bad_request", "ok"][..], &["ok"]] {
            let outcome = agent.run("Count.").outcome().await.unwrap();
            assert_eq!(results(&outcome), expected, "{model} {path}: {:?}", outcome.error);
            assert_has(outcome.notes.join(" "), "does not take");
            assert_eq!(last(&mock).pointer(path).unwrap_or(&Value::Null), &sent, "{model} {path}");
        }
    }
}

#[tokio::test]
async fn adjusting_stays_within_max_calls_and_an_adjustment_that_did_not_help_is_forgotten() {
    let (_mock, builder) = on(Anthropic, "claude-opus-5-6", [Reply::text("4")]);
    assert_eq!(outcome(builder.temperature(0.2).max_calls(1)).await.stop, Stop::MaxCalls);

    let error = json!({"error": {"message": "The tool `temperature` is not supported."}});
    let mock =
        mock([Reply::raw(400, [("content-type", "application/json")], error.to_string()).times(2), Reply::text("4")]);
    let agent = agent(&mock).temperature(0.2).build().unwrap();
    assert_eq!(agent.run("Count.").outcome().await.unwrap().stop, Stop::BadRequest);
    agent.run("Count.").await.unwrap();
    assert_eq!(last(&mock)["temperature"], 0.2);
}

#[tokio::test]
async fn a_forced_tool_that_the_model_refuses_is_held_by_remand_for_the_first_turn() {
    let turns =
        [Reply::text("No need."), Reply::tool_call("look", json!({})), pay(5).thinking("Fine."), Reply::text("Paid.")];
    let (mock, builder) = on(Anthropic, "claude-sonnet-5-6", turns);
    let starts = Starts::default();
    let look = starts.tool("look", |_| async { Ok(String::new()) });
    let outcome = outcome(builder.tool(starts.pay()).tool(look).tool_choice("pay")).await;

    assert_eq!(results(&outcome), ["bad_request", "ok", "ok", "ok", "ok"]);
    assert_eq!((outcome.output.as_deref(), starts.count()), (Some("Paid."), 1));
    assert_has(mock.requests()[1].text(), "call the tool `pay`");
    assert!(last(&mock)["tool_choice"].is_null());
    assert_has(
        agent(&mock).tool(starts.pay()).tool_choice("pey").build().unwrap_err().to_string(),
        "unknown tool `pey`",
    );
}

#[tokio::test]
async fn a_stop_that_the_model_ignores_ends_the_text_and_the_stream() {
    let mock = mock([Reply::text("Four. END OF it END NOW and on").calling("pay", json!({}))]);
    let agent = agent(&mock).stop(["END NOW", "never"]).build().unwrap();
    let (mut events, mut shown) = (agent.run("Count.").stream(), String::new());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Text { text, .. } => shown += &text,
            Event::Outcome(outcome) => assert_eq!(outcome.output.as_deref(), Some("Four. END OF it ")),
            _ => {}
        }
    }
    assert_eq!(shown, "Four. END OF it ");
}

#[tokio::test]
async fn each_provider_gets_its_own_spelling() {
    let cases = [
        (OpenAI, "gpt-6-luna", Effort::Medium, json!({"reasoning_effort": "medium", "seed": 7})),
        (
            Anthropic,
            "claude-opus-4-8",
            Effort::Max,
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}),
        ),
        (
            Anthropic,
            "claude-haiku-4-5",
            Effort::Medium,
            json!({"thinking": {"type": "enabled", "budget_tokens": 4096}}),
        ),
        (DeepSeek, "deepseek-flash", Effort::Medium, json!({"reasoning_effort": "high"})),
        (DeepSeek, "deepseek-flash", Effort::None, json!({"thinking": {"type": "disabled"}, "reasoning_effort": null})),
        (Groq, "openai/gpt-oss-120b", Effort::Max, json!({"reasoning_effort": "high"})),
        (Mistral, "mistral-small-latest", Effort::High, json!({"random_seed": 7, "seed": null})),
    ];
    for (provider, model, effort, expected) in cases {
        let (mock, builder) = on(provider, model, [Reply::text("4")]);
        assert_eq!(results(&outcome(builder.reasoning_effort(effort).seed(7)).await), ["ok"], "{model}");
        expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&last(&mock)[name], value, "{model}"));
    }
}

#[tokio::test]
async fn silence_after_tool_results_and_a_compaction_are_asked_to_go_on() {
    let compaction = json!({"content": [{"type": "compaction", "content": "So far."}], "stop_reason": "compaction"});
    let compaction = Reply::raw(200, [("content-type", "application/json")], compaction.to_string());
    for (reply, last_block) in [(Reply::empty(), "Continue."), (compaction, "So far.")] {
        let mock = mock([pay(5), reply, Reply::text("Paid.")]);
        let provider = remand::Provider::at(mock.url()).dialect("anthropic");
        let outcome = outcome(agent(&mock).add_provider("lab", provider).tool(Starts::default().pay())).await;
        assert_eq!((results(&outcome), outcome.output.as_deref()), (vec!["ok"; 3], Some("Paid.")));
        assert_has(last(&mock)["messages"].as_array().unwrap().last().unwrap().to_string(), last_block);
    }
    let (_mock, builder) = on(Anthropic, "m", [Reply::empty(), Reply::text("4")]);
    assert_eq!(results(&outcome(builder).await), ["transient", "ok"]);
}

#[tokio::test]
async fn only_a_known_good_ending_is_complete() {
    for (provider, reason, is_streamed, first) in [
        (Anthropic, "server_timeout", false, "transient"),
        (Gemini, "OTHER", true, "transient"),
        (OpenAI, "null", true, "transient"),
        (OpenAI, "null", false, "ok"),
        (OpenAI, "eos", true, "ok"),
    ] {
        let (_mock, builder) = on(provider, "m", [Reply::text("The cr").finish_reason(reason), Reply::text("4")]);
        let outcome = outcome(if is_streamed { builder.idle_timeout(60) } else { builder }).await;
        assert_eq!(results(&outcome)[0], first, "{reason}");
    }
}

#[tokio::test]
async fn a_long_reply_from_anthropic_is_streamed() {
    for (limit, is_streamed) in [(21_000, false), (22_000, true)] {
        let (mock, builder) = on(Anthropic, "claude-opus-5-6", [Reply::text("It was 4.")]);
        assert_eq!(outcome(builder.max_tokens(limit)).await.output.as_deref(), Some("It was 4."));
        assert_eq!(last(&mock)["stream"] == true, is_streamed);
    }
}

#[tokio::test]
async fn cached_tokens_are_counted_and_priced_in_every_dialect() {
    for (provider, model) in [(OpenAI, "gpt-6-luna"), (OpenAI, "gpt-5.5-pro"), (Anthropic, "claude-sonnet-5-6")] {
        let (_mock, builder) = on(provider, model, [Reply::text("4").usage(100_000, 10).cached(99_000, 600)]);
        let outcome = outcome(builder).await;
        let usage = outcome.usage;
        assert_eq!((usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens), (100_000, 99_000, 600));
        let cost = (400.0 * 3.0 + 99_000.0 * 0.3 + 600.0 * 3.75 + 10.0 * 15.0) / 1e6;
        assert!((outcome.cost.unwrap() - cost).abs() < 1e-12, "{model}");
    }
}

#[tokio::test]
async fn prompt_caching_is_asked_for_where_a_later_request_can_use_it() {
    let (mock, builder) = on(Anthropic, "claude-haiku-4-5", [Reply::text("4")]);
    let (builder, pay) = (builder.system("Be brief."), Starts::default().pay());
    let cases = [
        (builder.clone(), 0),
        (builder.clone().tool(pay.clone()), 1),
        (builder.clone().tool(pay).prompt_cache(false), 0),
        (builder.prompt_cache(true), 2),
    ];
    for (builder, marks) in cases {
        outcome(builder).await;
        assert_eq!(last(&mock).to_string().matches("cache_control").count(), marks);
    }
    assert_none_refused(&mock);
}

#[tokio::test]
async fn a_pdf_is_sent_as_each_dialect_takes_it() {
    let (pdf, url) = (Document::pdf("terms.pdf", b"%PDF-1.7").unwrap(), "data:application/pdf;base64,JVBERi0xLjc=");
    for (provider, model, path, sent) in [
        (OpenAI, "gpt-6-luna", "/messages/0/content/0/file/file_data", url),
        (OpenAI, "gpt-5.5-pro", "/input/0/content/0/file_data", url),
        (Anthropic, "claude-haiku-4-5", "/messages/0/content/0/source/data", "JVBERi0xLjc="),
        (Gemini, "gemini-flash-latest", "/messages/0/content/0/image_url/url", url),
        (Mistral, "mistral-small-latest", "/messages/0/content/0/document_url", url),
    ] {
        let (mock, builder) = on(provider, model, [Reply::text("4")]);
        builder.build().unwrap().run("Count.").file(pdf.clone()).await.unwrap();
        assert_eq!(last(&mock).pointer(path), Some(&json!(sent)), "{model}");
    }
    assert_has(Document::pdf("terms.docx", b"PK").unwrap_err(), "not a PDF");
}
