//! Streams, their clocks, and hedges.

use remand::{AgentBuilder, Check, Event, Outcome, Status};
use remand_mock::{Reply, Strict};
use serde_json::json;

use crate::support::{Starts, agent, agent_with_fallback, eventually, mock, outcome, results, strict};

struct Watched {
    /// The text as it came, with the other events that a reader acts on in brackets.
    shown: String,
    /// Whether any text was marked as unjudged.
    was_unjudged: bool,
    outcome: Outcome,
}

async fn watch(builder: AgentBuilder) -> Watched {
    let mut events = builder.build().unwrap().run("Crew size?").stream();
    let (mut shown, mut was_unjudged) = (String::new(), false);
    loop {
        match events.next().await.expect("an outcome").unwrap() {
            Event::Text { text, unjudged, .. } => {
                shown += &text;
                was_unjudged |= unjudged;
            }
            Event::Restart => shown += "[restart]",
            Event::Tool { name, .. } => shown += &format!("[{name}]"),
            Event::Verdict { verdict, .. } => shown += &format!("[{}]", verdict.decision.as_str()),
            Event::Outcome(outcome) => {
                assert!(events.next().await.is_none());
                return Watched { shown, was_unjudged, outcome: *outcome };
            }
            _ => {}
        }
    }
}

#[tokio::test]
async fn text_tools_and_verdicts_come_in_order_however_the_bytes_are_cut() {
    for provider in Strict::ALL {
        let replies = [Reply::text("One moment.").calling("pay", json!({})), Reply::text("Ça fait 4 €.")];
        let (mock, table) = strict(provider, replies.map(|reply| reply.thinking("Hm.").pieces(7)));
        let watched = watch(agent(&mock).add_provider("lab", table).tool(Starts::default().pay())).await;
        assert_eq!(watched.shown, "One moment.[pay]Ça fait 4 €.[pass]");
        assert!(!watched.was_unjudged && watched.outcome.usage.input_tokens > 0);
    }
}

#[tokio::test]
async fn text_is_shown_before_the_reply_ends_and_a_drop_cancels_the_rest() {
    let mock = mock([Reply::stall("It was")]);
    let mut events = agent(&mock).build().unwrap().run("Crew size?").stream();
    while !matches!(events.next().await, Some(Ok(Event::Text { .. })) | None) {}
    assert_eq!(mock.open(), 1);
    drop(events);
    eventually("the request is closed", || mock.open() == 0).await;
}

#[tokio::test]
async fn a_break_before_any_text_is_unseen() {
    let mock = mock([Reply::reset(), Reply::cut(""), Reply::text("It was 4.")]);
    assert_eq!(watch(agent(&mock)).await.shown, "It was 4.[pass]");
}

#[tokio::test]
async fn a_break_after_some_text_restarts_and_reaches_the_fallback() {
    let chunk = json!({"choices": [{"index": 0, "delta": {"content": "It is"}}]});
    let sse = [("content-type", "text/event-stream")];
    for broken in [
        Reply::cut("It is"),
        Reply::reset_after("It is").pace(0.05),
        Reply::error_after("It is"),
        Reply::stall("It is"),
        Reply::raw(200, sse, format!("data: {chunk}\n\ndata: {{\"choi\n\ndata: [DONE]\n\n")),
    ] {
        let (primary, spare) = (mock([broken.clone()]), mock([Reply::text("It was 4.")]));
        let watched = watch(agent_with_fallback(&primary, &spare).retries(0).idle_timeout(0.5)).await;
        assert!(watched.shown.ends_with("[restart]It was 4.[pass]"), "{broken:?}: {}", watched.shown);
        assert_eq!(watched.outcome.output.as_deref(), Some("It was 4."));
    }
}

#[tokio::test]
async fn drafts_stream_as_unjudged_with_a_restart_between_them() {
    let mock = mock(["Six.", "It was 4."].map(Reply::text));
    let watched = watch(agent(&mock).checks(Check::contains("4"))).await;
    assert_eq!(watched.shown, "Six.[retry][restart]It was 4.[pass]");
    assert!(watched.was_unjudged);
}

#[tokio::test]
async fn a_check_that_can_fail_holds_the_stream() {
    let aside = Reply::text("The secret is").calling("pay", json!({}));
    for (last, shown) in [("A secret.", "[pay][fail]"), ("It was 4.", "[pay][pass]It was 4.")] {
        let mock = mock([Reply::cut("The secret"), aside.clone(), Reply::text(last)]);
        let builder = agent(&mock).tool(Starts::default().pay());
        let watched = watch(builder.checks(Check::not_contains("secret").fail())).await;
        assert_eq!((watched.shown.as_str(), watched.was_unjudged), (shown, false));
    }
}

#[tokio::test]
async fn a_restart_keeps_the_text_of_a_paused_turn() {
    let replies = [Reply::paused("The crew"), Reply::cut(" is"), Reply::text(" was 4.")];
    let (mock, table) = strict(Strict::Anthropic, replies);
    let watched = watch(agent(&mock).add_provider("lab", table)).await;
    assert_eq!(watched.shown, "The crew is[restart]The crew was 4.[pass]");
}

#[tokio::test]
async fn keep_alives_are_not_a_first_token() {
    for provider in [Strict::OpenAI, Strict::Anthropic] {
        let (mock, table) = strict(provider, [Reply::keep_alives(), Reply::text("4")]);
        let builder = agent(&mock).add_provider("lab", table).first_token_timeout(0.5);
        assert_eq!(results(&outcome(builder.deadline(20)).await), ["timeout", "ok"]);
    }
}

#[tokio::test]
async fn a_slow_stream_that_makes_progress_is_not_cut() {
    let mock = mock([Reply::text("a b c d e f g h i j k l m n o p").pace(0.05)]);
    let watched = watch(agent(&mock).idle_timeout(0.6).first_token_timeout(0.6)).await;
    assert_eq!(results(&watched.outcome), ["ok"]);
}

#[tokio::test]
async fn the_loser_of_a_hedge_is_cancelled_and_counted() {
    let (primary, spare) = (mock([Reply::keep_alives()]), mock([Reply::text("It was 4.")]));
    let builder = agent_with_fallback(&primary, &spare).hedge_after(0.1);
    let watched = watch(builder.clone()).await;
    assert_eq!(watched.shown, "It was 4.[pass]");
    for outcome in [watched.outcome, outcome(builder).await] {
        assert_eq!((results(&outcome), outcome.calls), (vec!["cancelled", "ok"], 2));
        assert!(outcome.attempts[0].usage.input_tokens > 0);
    }
    eventually("the losers are closed", || primary.open() == 0).await;
}

#[tokio::test]
async fn the_first_model_may_still_win_a_hedge() {
    let (primary, spare) = (mock([Reply::text("4").delay(0.3)]), mock([Reply::silence()]));
    let outcome = outcome(agent_with_fallback(&primary, &spare).hedge_after(0.01)).await;
    assert_eq!(results(&outcome), ["ok", "cancelled"]);
}

#[tokio::test]
async fn no_hedge_starts_beside_a_model_that_is_talking_or_past_max_calls() {
    let (primary, spare) = (mock([Reply::text("a b c d e f g h i j k l").pace(0.06)]), mock([]));
    let builder = agent_with_fallback(&primary, &spare);
    assert_eq!(watch(builder.clone().hedge_after(0.6)).await.outcome.status, Status::Accepted);
    primary.replace([Reply::text("4").delay(0.1)]);
    assert_eq!(outcome(builder.hedge_after(0.01).max_calls(1)).await.status, Status::Accepted);
    assert_eq!(spare.count(), 0);
}
