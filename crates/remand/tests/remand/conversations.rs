//! History: what is kept, what is sent, and what is saved.

use std::future::pending;

use remand::{Check, Conversation, Message, Stop, ToolOutcome};
use remand_mock::{Mock, Reply, Script};
use serde_json::json;

use crate::support::{
    Starts, agent, agent_with_fallback, assert_has, assert_none_refused, eventually, last_prompt, mock, outcome, pay,
};

/// Adds `count` exchanges of about 100 tokens each.
fn reminisce(chat: &mut Conversation, count: usize) {
    let exchange = |n| [Message::user(format!("Question {n}.")), Message::assistant("so ".repeat(130))];
    chat.extend((0..count).flat_map(exchange));
}

#[tokio::test]
async fn a_conversation_remembers_and_an_agent_does_not() {
    let mock = mock([Reply::text("Noted.")]);
    let agent = agent(&mock).build().unwrap();
    let mut chat = agent.chat();
    chat.run("I am Ana.").await.unwrap();
    chat.run("Who am I?").await.unwrap();
    assert_eq!(last_prompt(&mock), "I am Ana.\nNoted.\nWho am I?");
    agent.run("Who am I?").await.unwrap();
    assert_eq!(last_prompt(&mock), "Who am I?");
}

#[tokio::test]
async fn only_the_accepted_draft_is_kept() {
    let mock = mock(["six", "4", "seven"].map(Reply::text));
    let agent = agent(&mock).checks(Check::equals("4")).fallback_answer("Ask later.").build();
    let mut chat = agent.unwrap().chat();
    chat.run("Crew size?").await.unwrap();
    chat.run("And now?").await.unwrap_err();
    assert_eq!(chat.messages(), [Message::user("Crew size?"), Message::assistant("4")]);
}

#[tokio::test]
async fn a_run_without_an_answer_keeps_both_halves_of_its_tool_calls() {
    for end in [Reply::text("A wrong answer."), Reply::status(503)] {
        let mock = mock([Reply::text("A wrong aside.").calling("pay", json!({})), end]);
        let builder = agent(&mock).tool(Starts::default().pay()).checks(Check::equals("4"));
        let mut chat = builder.build().unwrap().chat();
        chat.run("Pay.").await.unwrap_err();
        assert!(!chat.save().contains("wrong"), "{}", chat.save());

        mock.replace([Reply::text("4")]);
        chat.run("Did you?").await.unwrap();
        assert_has(last_prompt(&mock), "receipt 1");
        assert_none_refused(&mock);
    }
}

#[tokio::test]
async fn a_call_cut_off_by_a_drop_never_runs_again_even_after_a_load() {
    let (mock, starts) = (mock([pay(5), pay(5), Reply::text("4")]), Starts::default());
    let agent = agent(&mock).tool(starts.tool("pay", |_| pending())).build().unwrap();
    let mut chat = agent.chat();
    tokio::select! {
        _ = chat.run("Pay.") => panic!("the tool ended"),
        () = eventually("the tool starts", || starts.count() == 1) => {}
    }
    let mut restored = agent.chat();
    restored.load(&chat.save()).unwrap();
    let answer = restored.run("Pay, I said.").await.unwrap();
    assert_eq!((answer.outcome.tools[0].outcome, starts.count()), (ToolOutcome::Unknown, 1));
    assert_none_refused(&mock);
}

#[tokio::test]
async fn a_saved_conversation_loads_whole_and_a_bad_one_changes_nothing() {
    let mock = mock([pay(5).thinking("Hm."), Reply::text("Paid \u{1F4B8}")]);
    let agent = agent(&mock).tool(Starts::default().pay()).build().unwrap();
    let (mut chat, mut restored) = (agent.chat(), agent.chat());
    chat.run("Pay.").await.unwrap();
    restored.load(&chat.save()).unwrap();
    for (json, told) in [
        (r#"{"format": 2, "messages": {"a new": "shape"}}"#, "upgrade"),
        (r#"{"format": 1, "messages": [{"role": "king"}]}"#, "not a saved conversation"),
        ("", "not a saved conversation"),
    ] {
        assert_has(restored.load(json).unwrap_err().to_string(), told);
    }
    assert_eq!(restored.messages(), chat.messages());
}

#[tokio::test]
async fn a_limit_trims_the_request_and_never_the_history() {
    let mock = mock([Reply::text("4")]);
    for builder in [agent(&mock).max_messages(6), agent(&mock).max_context_tokens(280)] {
        let mut chat = builder.system("Be brief.").build().unwrap().chat();
        reminisce(&mut chat, 10);
        chat.run("Crew size?").await.unwrap();
        let prompt = last_prompt(&mock);
        assert!(prompt.starts_with("Be brief.\nQuestion 8.") && prompt.ends_with("Crew size?"));
        assert_eq!(chat.messages().len(), 22);
    }
}

#[tokio::test]
async fn a_call_and_all_its_results_stay_or_go_together() {
    for limit in 1..12 {
        let three = |n: u32| Reply::tool_calls((n..n + 3).map(|n| ("pay", json!({"amount": n}))));
        let mock = mock([three(0), pay(9), three(3), Reply::text("4")]);
        outcome(agent(&mock).tool(Starts::default().pay()).max_messages(limit)).await;
        assert_none_refused(&mock);
        assert_has(last_prompt(&mock), "State the crew size.");
        assert_has(last_prompt(&mock), "receipt 7");
    }
}

fn small_context() -> Mock {
    let replies = vec![Reply::text("4")];
    Mock::play(Script { replies, context_limit: Some(400), ..Script::default() }).unwrap()
}

#[tokio::test]
async fn an_overflow_drops_the_oldest_exchanges_and_says_so() {
    let mock = small_context();
    let mut chat = agent(&mock).system("Be brief.").build().unwrap().chat();
    reminisce(&mut chat, 20);
    let answer = chat.run("Crew size?").await.unwrap();
    assert_has(answer.outcome.notes.concat(), "trimmed");
    for kept in ["Be brief.", "Question 19.", "Crew size?"] {
        assert_has(last_prompt(&mock), kept);
    }
    assert_eq!(chat.messages().len(), 42);
}

#[tokio::test]
async fn an_overflow_goes_whole_to_a_fallback_before_anything_is_dropped() {
    let (primary, spare) = (small_context(), mock([Reply::text("4")]));
    let mut chat = agent_with_fallback(&primary, &spare).build().unwrap().chat();
    reminisce(&mut chat, 20);
    chat.run("Crew size?").await.unwrap();
    assert_eq!(primary.count(), 1);
    assert_has(last_prompt(&spare), "Question 0.");
}

#[tokio::test]
async fn a_task_that_cannot_fit_is_sent_once() {
    let mock = small_context();
    let outcome = agent(&mock).build().unwrap().run("so ".repeat(1000)).outcome().await.unwrap();
    assert_eq!((outcome.stop, mock.count()), (Stop::ContextOverflow, 1));
}
