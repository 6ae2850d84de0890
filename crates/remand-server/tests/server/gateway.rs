//! Requests that are not streamed.

use futures_util::future::join_all;
use remand_mock::{Mock, Reply, Script, Strict};
use remand_server::Limits;
use serde_json::{Value, json};

use crate::support::{CHAT, MESSAGES, PROVIDER_KEY, RESPONSES, Running, ask, config, mock};

fn strict(strict: Strict, replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::play(Script { replies: replies.into_iter().collect(), strict: Some(strict), ..Script::default() }).unwrap()
}

fn weather() -> Value {
    json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]})
}

#[tokio::test]
async fn unknown_fields_and_provider_headers_pass_through_and_the_callers_key_does_not() {
    let raw = r#"{"type":"message","model":"one-2027","content":[{"type":"text","text":"4"}],"stop_reason":"end_turn","novel":1.50}"#;
    let provider =
        mock([Reply::raw(200, [("content-type", "application/json"), ("request-id", "r1"), ("set-cookie", "c")], raw)]);
    let server = Running::start("", &[("anthropic", &provider)]).await;
    let request =
        ask(MESSAGES, json!({"novel": {"deep": [1]}, "remand": {"checks": [{"type": "contains", "value": "4"}]}}));
    let headers = [("anthropic-beta", "x"), ("x-api-key", "the-callers"), ("cookie", "c")];
    let answer = server.send("POST", MESSAGES, &headers, request.to_string()).await.has_status(200);

    assert_eq!(answer.text, raw);
    let headers = ["x-remand-status", "x-remand-calls", "x-remand-model", "request-id", "set-cookie"]
        .map(|name| answer.header(name));
    assert_eq!(headers, ["accepted", "1", "a/one", "r1", ""]);
    let sent = &provider.requests()[0];
    assert_eq!(sent.body, ask(MESSAGES, json!({"model": "one", "novel": {"deep": [1]}})));
    assert_eq!((sent.header("anthropic-beta"), sent.header("cookie")), (Some("x"), None));
    assert_eq!(sent.header("x-api-key").unwrap(), format!("{PROVIDER_KEY}-a"));
}

#[tokio::test]
async fn a_name_is_an_agent_a_provider_and_model_or_a_model_of_the_default_provider() {
    let (a, b) = (mock([]), mock([]));
    let settings = "[agents.planner]\nmodel = 'b/two'\nsystem = 'Plan.'\ntemperature = 0.5";
    let server = Running::start(settings, &[("openai", &a), ("openai", &b)]).await;
    for model in ["planner", "b/org/three", "org/four"] {
        server.post(CHAT, &ask(CHAT, json!({"model": model}))).await.has_status(200);
    }
    let planned = &b.requests()[0].body;
    assert_eq!(
        (&planned["model"], &planned["messages"][0]["content"], &planned["temperature"]),
        (&json!("two"), &json!("Plan."), &json!(0.5))
    );
    assert_eq!(
        (&b.requests()[1].body["model"], &a.requests()[0].body["model"]),
        (&json!("org/three"), &json!("org/four"))
    );
    assert_eq!(server.send("GET", "/v1/models", &[], "").await.json()["data"][0]["id"], "planner");
}

#[tokio::test]
async fn a_chat_tool_conversation_falls_back_to_any_strict_provider() {
    let call = json!({"id": "call_0123456789", "type": "function", "function": {"name": "weather", "arguments": "{\"city\":\"Porto\"}"}});
    let request = json!({
        "model": "a/one", "store": false, "max_completion_tokens": 50,
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": weather()}}],
        "messages": [
            {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Porto and Lisbon?"},
            {"role": "assistant", "content": null, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_0123456789", "content": "22 degrees"},
        ],
    });
    for dialect in ["anthropic", "mistral", "gemini", "groq", "deepseek"] {
        let (down, fallback) = (
            mock([Reply::quota()]),
            strict(dialect.parse().unwrap(), [Reply::tool_call("weather", json!({"city": "Lisbon"}))]),
        );
        let server = Running::start("fallback = 'b/two'", &[("openai", &down), (dialect, &fallback)]).await;
        let reply = server.post(CHAT, &request).await.has_status(200).json();
        let choice = &reply["choices"][0];
        assert_eq!((&reply["model"], &choice["finish_reason"]), (&json!("two"), &json!("tool_calls")), "{dialect}");
        assert_eq!(choice["message"]["tool_calls"][0]["function"]["arguments"], r#"{"city":"Lisbon"}"#);
        let sent = &fallback.requests()[0];
        assert!(sent.body.to_string().contains("22 degrees") && sent.body["max_tokens"] == 50, "{dialect}");
        assert!(!format!("{:?}", sent.headers).contains(&format!("{PROVIDER_KEY}-a")));
    }
}

#[tokio::test]
async fn a_messages_conversation_falls_back_to_openai_without_anthropics_own_fields() {
    let (down, fallback) = (mock([Reply::status(529)]), strict(Strict::OpenAI, [Reply::text("Sunny.")]));
    let server = Running::start("fallback = 'b/two'", &[("anthropic", &down), ("openai", &fallback)]).await;
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let request = json!({
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "weather", "input_schema": weather()}],
        "messages": [
            {"role": "user", "content": [image, {"type": "text", "text": "There?"}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Porto"}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "22 degrees"}]},
        ],
    });
    let answer = server
        .send("POST", MESSAGES, &[("anthropic-beta", "x")], ask(MESSAGES, request).to_string())
        .await
        .has_status(200);
    assert_eq!(
        (&*answer.said(), &answer.json()["stop_reason"], answer.header("x-remand-calls")),
        ("Sunny.", &json!("end_turn"), "4")
    );
    let sent = &fallback.requests()[0];
    let body = sent.body.to_string();
    assert!(
        body.contains("data:image/png;base64,AAAA")
            && !body.contains("cache_control")
            && sent.header("anthropic-beta").is_none()
    );
}

#[tokio::test]
async fn what_another_dialect_cannot_carry_is_an_error_and_not_dropped() {
    let provider = mock([]);
    let server = Running::start("", &[("anthropic", &provider)]).await;
    let messages = json!([{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]);
    let answer = server.post(CHAT, &ask(CHAT, json!({"messages": messages}))).await.has_status(400);
    assert!(answer.text.contains("input_audio") && provider.count() == 0);
}

#[tokio::test]
async fn a_wrong_answer_is_sent_back_with_its_reasons_in_every_dialect() {
    for (path, dialect) in
        [(CHAT, "openai"), (CHAT, "anthropic"), (MESSAGES, "anthropic"), (MESSAGES, "openai"), (RESPONSES, "openai")]
    {
        let provider = mock([Reply::text("The crew size was 6."), Reply::empty(), Reply::text("The crew size was 4.")]);
        let server = Running::start("", &[(dialect, &provider)]).await;
        let answer = server
            .post(path, &ask(path, json!({"remand": {"evidence": "The crew size was 4."}})))
            .await
            .has_status(200);
        assert_eq!(
            (&*answer.said(), answer.header("x-remand-calls")),
            ("The crew size was 4.", "3"),
            "{path} {dialect}"
        );
        let [first, _, last] = [0, 1, 2].map(|at| provider.requests()[at].body.to_string());
        assert!(
            !first.contains("was 4")
                && last.contains("State the crew size.")
                && last.contains("was 6")
                && last.contains("was 4")
        );
    }
}

#[tokio::test]
async fn a_rejection_is_a_422_with_reasons_or_the_fallback_answer_and_never_the_draft() {
    let provider = mock([Reply::text("Six.")]);
    let settings = "checks = [{type = 'contains', value = '4'}]\n[agents.safe]\nfallback_answer = 'Ask a person.'";
    let server = Running::start(settings, &[("openai", &provider)]).await;
    for path in [CHAT, MESSAGES, RESPONSES] {
        let answer = server.post(path, &ask(path, json!({}))).await.has_status(422);
        assert_eq!(["x-remand-status", "x-should-retry"].map(|name| answer.header(name)), ["rejected", "false"]);
        assert!(answer.json()["error"]["reasons"][0].as_str().unwrap().contains('4') && !answer.text.contains("Six"));
        assert_eq!(answer.json()["type"] == "error", path == MESSAGES);

        let answer = server.post(path, &ask(path, json!({"model": "safe"}))).await.has_status(200);
        assert_eq!((&*answer.said(), answer.header("x-remand-status")), ("Ask a person.", "fallback"));
    }
}

#[tokio::test]
async fn a_response_format_is_enforced_and_the_client_gets_bare_json() {
    let format = json!({"type": "json_schema", "name": "w", "schema": weather()});
    for (path, field) in [
        (CHAT, json!({"response_format": {"type": "json_schema", "json_schema": {"name": "w", "schema": weather()}}})),
        (MESSAGES, json!({"output_config": {"format": format}})),
        (RESPONSES, json!({"text": {"format": format}})),
    ] {
        let provider = mock([Reply::text(r#"{"city": 1}"#), Reply::text("Here:\n```json\n{\"city\": \"Porto\"}\n```")]);
        let answer =
            Running::start("", &[("openai", &provider)]).await.post(path, &ask(path, field)).await.has_status(200);
        assert_eq!(
            (serde_json::from_str::<Value>(&answer.said()).unwrap(), provider.count()),
            (json!({"city": "Porto"}), 2)
        );
    }
}

#[tokio::test]
async fn a_tool_turn_is_held_to_the_tools_schemas_and_not_to_the_checks() {
    let call = |name, arguments| Reply::tool_call(name, arguments);
    let provider = mock([
        call("wether", json!({})),
        call("weather", json!({"city": 1})),
        call("weather", json!({"city": "Porto"})),
    ]);
    let server = Running::start("checks = [{type = 'contains', value = '4'}]", &[("openai", &provider)]).await;
    let tools = json!([{"type": "function", "function": {"name": "weather", "parameters": weather()}}]);
    let answer = server.post(CHAT, &ask(CHAT, json!({"tools": tools}))).await.has_status(200);
    assert!(answer.text.contains("Porto"));
    let feedback = provider.requests()[2].text();
    assert!(feedback.contains("did you mean `weather`") && feedback.contains("at `city`"), "{feedback}");
}

#[tokio::test]
async fn the_text_beside_a_tool_call_holds_nothing_that_a_fail_check_forbids() {
    let saying = |text| Reply::text(text).calling("weather", json!({"city": "Porto"}));
    let provider = mock([saying("Let me look."), saying("The password is hunter2.")]);
    let checks = "checks = [{type = 'not_contains', value = 'hunter2', on_fail = 'fail', message = 'No.'}, \
                  {type = 'contains', value = '4', on_fail = 'fail'}]";
    let server = Running::start(checks, &[("openai", &provider)]).await;
    let tools = json!([{"type": "function", "function": {"name": "weather", "parameters": weather()}}]);
    let request = ask(CHAT, json!({"tools": tools}));
    server.post(CHAT, &request).await.has_status(200);
    assert!(!server.post(CHAT, &request).await.has_status(422).text.contains("hunter2"));
}

#[tokio::test]
async fn a_cut_or_refused_reply_is_relayed_only_when_nothing_is_judged() {
    for (reply, finish_reason, status) in
        [(Reply::truncated("The crew"), "length", 502), (Reply::filtered(), "content_filter", 400)]
    {
        let provider = mock([reply]);
        let server = Running::start("cache = true", &[("openai", &provider)]).await;
        for count in [1, 2] {
            let answer = server.post(CHAT, &ask(CHAT, json!({}))).await.has_status(200);
            assert_eq!(
                (&answer.json()["choices"][0]["finish_reason"], provider.count()),
                (&json!(finish_reason), count)
            );
        }
        let judged = ask(CHAT, json!({"remand": {"checks": [{"type": "contains", "value": "crew"}]}}));
        assert!(!server.post(CHAT, &judged).await.has_status(status).text.contains("The crew"));
    }
}

#[tokio::test]
async fn each_failure_has_its_status_and_tells_sdks_not_to_retry() {
    for (reply, status, code, requests) in [
        (Reply::quota(), 429, "insufficient_quota", 1),
        (Reply::status(429).retry_after(500.0), 429, "rate_limit_exceeded", 1),
        (Reply::auth(), 502, "auth", 1),
        (Reply::overflow(), 400, "context_length_exceeded", 1),
        (Reply::model_gone(), 404, "model_not_found", 1),
        (Reply::empty(), 502, "transient", 3),
        (Reply::raw(400, [("content-type", "text/plain")], format!("Bad key {PROVIDER_KEY}-a")), 400, "bad_request", 1),
    ] {
        let provider = mock([reply]);
        let answer = Running::start("", &[("openai", &provider)])
            .await
            .post(CHAT, &ask(CHAT, json!({})))
            .await
            .has_status(status);
        assert_eq!(
            (&answer.json()["error"]["code"], answer.header("x-should-retry"), provider.count()),
            (&json!(code), "false", requests)
        );
        assert!(!answer.text.contains(PROVIDER_KEY));
    }
}

#[tokio::test]
async fn a_large_body_gets_the_same_recovery() {
    let provider = mock([Reply::reset(), Reply::text("4")]);
    let messages = json!([{"role": "user", "content": "crew ".repeat(1 << 20)}]);
    Running::start("", &[("openai", &provider)])
        .await
        .post(CHAT, &ask(CHAT, json!({"messages": messages})))
        .await
        .has_status(200);
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn history_is_trimmed_only_where_the_settings_ask() {
    let turns = (0..20).flat_map(|at| {
        [json!({"role": "user", "content": format!("Question {at}")}), json!({"role": "assistant", "content": "Yes."})]
    });
    let messages: Value =
        [json!({"role": "system", "content": "Be brief."})].into_iter().chain(turns.take(39)).collect();
    let provider = mock([Reply::overflow(), Reply::text("4")]);
    let server = Running::start("[agents.short]\nmax_messages = 4", &[("openai", &provider)]).await;
    server.post(CHAT, &ask(CHAT, json!({"messages": messages}))).await.has_status(400);
    server.post(CHAT, &ask(CHAT, json!({"messages": messages, "model": "short", "seed": 7}))).await.has_status(200);
    let sent = &provider.requests()[1].body;
    let said: Vec<_> = sent["messages"].as_array().unwrap().iter().map(|message| &message["content"]).collect();
    assert_eq!(json!([said, sent["seed"]]), json!([["Be brief.", "Question 18", "Yes.", "Question 19"], 7]));
}

#[tokio::test]
async fn a_stored_history_and_embeddings_never_fall_back() {
    let (down, anthropic, openai) = (mock([Reply::status(500)]), mock([Reply::quota()]), mock([Reply::text("4")]));
    let providers = [("openai", &down), ("anthropic", &anthropic), ("openai", &openai)];
    let server = Running::start("fallback = ['b/two', 'c/three']\nretries = 1", &providers).await;
    assert_eq!(server.post(RESPONSES, &ask(RESPONSES, json!({}))).await.has_status(200).said(), "4");
    server.post(RESPONSES, &ask(RESPONSES, json!({"previous_response_id": "resp_1"}))).await.has_status(500);
    let embed = json!({"model": "a/small", "input": "crew"});
    server.post("/v1/embeddings", &embed).await.has_status(500);
    assert_eq!([down.count(), anthropic.count(), openai.count()], [6, 1, 1]);

    down.replace([Reply::status(503), Reply::text("")]);
    assert!(server.post("/v1/embeddings", &embed).await.has_status(200).json()["data"][0]["embedding"].is_array());
}

#[tokio::test]
async fn the_cache_shares_one_request_within_a_key_and_nothing_between_keys() {
    let provider = mock([Reply::text("4").delay(0.2)]);
    let server =
        Running::with(&config("cache = true", &[("openai", &provider)]), &["one", "two"], Limits::default()).await;
    let post = async |key, more| {
        server.send("POST", CHAT, &[("x-api-key", key)], ask(CHAT, more).to_string()).await.has_status(200)
    };
    let answers = join_all((0..20).map(|_| post("one", json!({})))).await;
    assert!(answers.iter().all(|answer| answer.text == answers[0].text));
    let streamed = post("one", json!({"stream": true})).await;
    assert_eq!((&*streamed.said(), streamed.header("x-remand-cached"), provider.count()), ("4", "true", 1));

    post("two", json!({})).await;
    post("one", json!({"seed": 1})).await;
    assert_eq!(provider.count(), 3);
}

#[tokio::test]
async fn a_full_rate_limit_queue_is_a_503() {
    let provider = mock([]);
    let server =
        Running::with(&(config("max_wait = 1", &[("openai", &provider)]) + "rpm = 1"), &[], Limits::default()).await;
    server.post(CHAT, &ask(CHAT, json!({}))).await.has_status(200);
    let answer = server.post(CHAT, &ask(CHAT, json!({"model": "a/another"}))).await.has_status(503);
    assert!(!answer.header("retry-after").is_empty() && provider.count() == 1);
}
