//! One history, written for each provider in turn, against mocks that refuse what the real ones refuse.

use remand::{Agent, Check, Image, Provider, Status, Tool, ToolOutput};
use remand_mock::{Reply, Strict};
use serde_json::json;

use crate::support::{
    Starts, agent, agent_with_fallback, assert_has, assert_none_refused, last_prompt, mock, outcome, pay, strict,
};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ";

fn camera() -> Tool {
    Tool::from_schema("camera", "", json!({"type": "object"}), async |_, _| {
        Ok(ToolOutput::new("").image(Image::base64("image/png", PIXEL)))
    })
}

#[tokio::test]
async fn any_provider_takes_over_from_any_other_in_mid_conversation() {
    let pairs = Strict::ALL.into_iter().flat_map(|from| Strict::ALL.map(|to| (from, to)));
    for ((from, to), is_streamed) in pairs.flat_map(|pair| [(pair, false), (pair, true)]) {
        let (primary, first) = strict(
            from,
            [
                pay(5).calling("camera", json!({})).thinking("Both are needed."),
                Reply::text("Once more.").calling("pay", json!({"amount": 6})).thinking("Again."),
                Reply::text("six").thinking("A guess."),
                Reply::quota(),
            ],
        );
        let (spare, second) = strict(to, [pay(5).thinking("Was it paid?"), Reply::text("4")]);
        let starts = Starts::default();
        let mut builder = Agent::builder()
            .add_provider("first", first)
            .add_provider("second", second)
            .model("first/a")
            .fallback("second/b")
            .system("Be brief.")
            .tool(starts.pay())
            .tool(camera())
            .checks(Check::equals("4"));
        if is_streamed {
            builder = builder.idle_timeout(30);
        }
        let outcome = outcome(builder).await;
        assert_none_refused(&primary);
        assert_none_refused(&spare);
        assert_eq!((outcome.status, starts.count()), (Status::Accepted, 2), "{from:?} to {to:?}");
        let handed_over = spare.requests().remove(0).body.to_string();
        for part in ["receipt 1", "receipt 2", "six", PIXEL] {
            assert_has(&handed_over, part);
        }
        assert!(!handed_over.contains("Both are needed."), "{from:?} to {to:?}");
    }
}

#[tokio::test]
async fn a_model_gets_its_own_reasoning_back_with_its_calls() {
    for provider in [Strict::Anthropic, Strict::DeepSeek] {
        let (mock, table) = strict(provider, [pay(5).thinking("Pay first."), Reply::text("4")]);
        outcome(agent(&mock).add_provider("lab", table).tool(Starts::default().pay())).await;
        assert_none_refused(&mock);
        assert_has(mock.requests()[1].body.to_string(), "Pay first.");
    }
}

#[tokio::test]
async fn a_trimmed_or_failed_conversation_stays_valid_for_every_provider() {
    for provider in Strict::ALL {
        let think = |reply: Reply| reply.thinking("Hm.");
        let (mock, table) = strict(
            provider,
            [pay(1), pay(2), Reply::text("six"), pay(3), Reply::text("4"), pay(4), Reply::text("no")].map(think),
        );
        let builder = agent(&mock).add_provider("lab", table).tool(Starts::default().pay());
        let agent = builder.checks(Check::equals("4")).max_messages(7).build().unwrap();
        let mut chat = agent.chat();
        chat.run("First.").await.unwrap();
        chat.run("Second.").await.unwrap_err();
        mock.replace([pay(5), Reply::text("4")].map(think));
        chat.run("Third.").await.unwrap();
        assert_none_refused(&mock);
    }
}

#[tokio::test]
async fn a_picture_in_the_task_reaches_each_dialect_in_its_own_form() {
    let inline = format!("data:image/png;base64,{PIXEL}");
    for (provider, place, value) in [
        (Strict::OpenAI, "/messages/0/content/0/image_url/url", inline.as_str()),
        (Strict::Anthropic, "/messages/0/content/0/source/data", PIXEL),
    ] {
        let (mock, table) = strict(provider, [Reply::text("A dot.")]);
        let agent = agent(&mock).add_provider("lab", table).build().unwrap();
        agent.run("What is it?").image(Image::base64("image/png", PIXEL)).await.unwrap();
        assert_eq!(mock.requests()[0].body.pointer(place), Some(&json!(value)));
    }
}

#[tokio::test]
async fn a_paused_turn_is_continued_and_judged_whole() {
    let (mock, table) = strict(Strict::Anthropic, [Reply::paused("The crew"), Reply::text(" was 4.")]);
    let builder = agent(&mock).add_provider("lab", table);
    let ended = outcome(builder.clone().checks(Check::equals("The crew was 4."))).await;
    assert_eq!((ended.output.as_deref(), ended.calls), (Some("The crew was 4."), 2));
    assert_none_refused(&mock);

    mock.replace([Reply::paused("And")]);
    let endless = outcome(builder.max_steps(3)).await;
    assert_eq!((endless.output, endless.calls), (None, 3));
}

#[tokio::test]
async fn nothing_of_one_provider_reaches_another() {
    let (primary, spare) = (mock([Reply::status(400)]), mock([Reply::text("4")]));
    let table = Provider::at(primary.url())
        .dialect("anthropic")
        .api_key("sk-ant-primary-key")
        .extra_field("cache_control", json!({"type": "ephemeral"}));
    outcome(agent_with_fallback(&primary, &spare).add_provider("lab", table)).await;
    assert!(primary.requests()[0].body["cache_control"].is_object());
    let request = spare.requests().remove(0);
    let messages = json!([{"role": "user", "content": "State the crew size."}]);
    assert_eq!(request.body, json!({"model": "large", "messages": messages}));
    for header in ["authorization", "x-api-key", "anthropic-version"] {
        assert_eq!(request.header(header), None);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed_since_the_key_would_go_with_it() {
    let elsewhere = mock([Reply::text("4")]);
    let location = format!("{}/chat/completions", elsewhere.openai_url());
    let mock = mock([Reply::raw(307, [("location", location)], "")]);
    assert_eq!((outcome(agent(&mock)).await.status, elsewhere.count()), (Status::Failed, 0));
}

#[tokio::test]
async fn a_key_that_a_tool_or_a_provider_repeats_is_masked() {
    const KEY: &str = "sk-lab-0123456789";
    let echo = json!({"error": {"message": format!("Bad key {KEY}")}}).to_string();
    let json = [("content-type", "application/json")];
    let mock = mock([Reply::tool_call("env", json!({})), Reply::raw(401, json, echo)]);
    let builder = agent(&mock)
        .add_provider("lab", Provider::at(mock.openai_url()).api_key(KEY))
        .tool(Starts::default().tool("env", async |_| Ok(format!("LAB_API_KEY={KEY}"))));
    let shown = format!("{builder:?} {:?} {}", outcome(builder.clone()).await, last_prompt(&mock));
    assert_has(&shown, "Bad key");
    assert!(!shown.contains(KEY), "{shown}");
}

#[tokio::test]
async fn runs_reuse_a_connection_streamed_or_not() {
    let mock = mock([Reply::status(503), Reply::text("It was 4.")]);
    for builder in [agent(&mock), agent(&mock).idle_timeout(30)] {
        let (agent, before) = (builder.build().unwrap(), mock.connections());
        for _ in 0..20 {
            agent.run("Hello").await.unwrap();
        }
        // A connection returns to the pool a moment after its reply, so a second may be opened.
        assert!(mock.connections() - before <= 3, "{} connections", mock.connections() - before);
    }
}
