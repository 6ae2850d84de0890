//! The tool loop, and promise 4: finished work is not repeated.

use std::future::pending;
use std::sync::Arc;

use remand::{Approval, Check, Fault, Outcome, Status, Stop, Tool, ToolOutcome};
use remand_mock::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Barrier;

use crate::support::{Starts, agent, agent_with_fallback, assert_has, last_prompt, mock, outcome, pay};

#[derive(Deserialize, JsonSchema)]
struct Sum {
    /// The numbers to add.
    terms: Vec<i64>,
}

fn add() -> Tool {
    Tool::new("add", "Adds numbers.", async |sum: Sum| Ok(sum.terms.iter().sum::<i64>()))
}

fn call(name: &str) -> Reply {
    Reply::tool_call(name, json!({}))
}

fn done() -> Reply {
    Reply::text("4")
}

fn outcomes(outcome: &Outcome) -> Vec<ToolOutcome> {
    outcome.tools.iter().map(|record| record.outcome).collect()
}

#[tokio::test]
async fn a_typed_tool_is_offered_with_its_schema_and_its_result_goes_back() {
    let mock = mock([Reply::tool_call("add", json!({"terms": [600, 66]})), done()]);
    let outcome = outcome(agent(&mock).tool(add())).await;
    let offered = &mock.requests()[0].body["tools"][0]["function"];
    assert_eq!(offered["parameters"]["properties"]["terms"]["description"], "The numbers to add.");
    assert_has(last_prompt(&mock), "666");
    assert_eq!(outcome.tools[0].arguments, json!({"terms": [600, 66]}));
    assert_eq!(outcomes(&outcome), [ToolOutcome::Ran]);
}

#[tokio::test]
async fn a_mistaken_call_does_not_run_and_the_model_is_told_why() {
    for (mistake, told) in [
        (Reply::tool_call("add", json!({"terms": [1, "two"]})), "terms.1"),
        (Reply::tool_call("add", json!(r#"{"terms": [1,"#)), "not valid JSON"),
        (Reply::tool_call("add", json!("[1]")), "invalid arguments"),
        (call("adder"), "`add`"),
    ] {
        let mock = mock([mistake, done()]);
        let outcome = outcome(agent(&mock).tool(add())).await;
        assert_has(last_prompt(&mock), told);
        assert_eq!((outcome.status, outcome.tools[0].tries), (Status::Accepted, 0));
    }
}

#[test]
fn a_tool_that_providers_would_refuse_is_an_error_at_once() {
    let named = |name| Tool::new(name, "", async |_: Sum| Ok(0));
    for (tool, told) in [
        (named("add numbers"), "letters"),
        (named("add"), "two tools"),
        (named("sum").timeout(0), "above 0"),
        (Tool::new("sum", "", async |term: u32| Ok(term)), "struct"),
    ] {
        assert_has(agent(&mock([])).tool(add()).tool(tool).build().unwrap_err().to_string(), told);
    }
}

#[tokio::test]
async fn the_calls_of_one_turn_run_at_once() {
    let calls = (0..3).map(|n| ("meet", json!({"n": n})));
    let (mock, barrier) = (mock([Reply::tool_calls(calls), done()]), Arc::new(Barrier::new(3)));
    let meet = Starts::default().tool("meet", move |_| {
        let barrier = barrier.clone();
        async move { Ok(barrier.wait().await.is_leader().to_string()) }
    });
    let outcome = outcome(agent(&mock).tool(meet.timeout(10))).await;
    assert_eq!(outcomes(&outcome), [ToolOutcome::Ran; 3]);
}

#[tokio::test]
async fn only_an_idempotent_tool_is_retried_and_its_key_stays_the_same() {
    let flaky = |starts: &Starts| {
        starts.tool("flaky", async |context| match context.attempt {
            1 => Err("the line is busy".into()),
            2 => pending().await,
            _ => Ok("through".into()),
        })
    };
    let (script, starts) = ([call("flaky"), call("flaky"), done()], Starts::default());
    let retried = mock(script.clone());
    let ended = outcome(agent(&retried).tool(flaky(&starts).idempotent().timeout(0.05))).await;
    assert_eq!(outcomes(&ended), [ToolOutcome::Ran; 2]);
    let mut keys: Vec<_> = starts.all().into_iter().map(|(_, context)| context.key).collect();
    keys.dedup();
    assert_eq!((starts.count(), keys.len(), ended.tools[0].tries), (6, 2, 3));

    let (once, starts) = (mock(script), Starts::default());
    let ended = outcome(agent(&once).tool(flaky(&starts))).await;
    assert_eq!((outcomes(&ended), starts.count()), (vec![ToolOutcome::Failed; 2], 2));
    assert_has(last_prompt(&once), "the line is busy");
}

#[tokio::test]
async fn a_permanent_fault_is_not_retried() {
    let (mock, starts) = (mock([call("find"), done()]), Starts::default());
    let find = starts.tool("find", async |_| Err(Fault::permanent("no such user")));
    outcome(agent(&mock).tool(find.idempotent())).await;
    assert_eq!(starts.count(), 1);
}

#[tokio::test]
async fn a_tool_that_times_out_is_stopped_and_its_call_never_runs_again() {
    let (mock, starts) = (mock([call("slow"), call("slow"), done()]), Starts::default());
    let (held, mut released) = tokio::sync::mpsc::channel::<()>(1);
    let held = std::sync::Mutex::new(Some(held));
    let slow = starts.tool("slow", move |_| {
        let held = held.lock().unwrap().take();
        async move { (pending().await, held).0 }
    });
    let outcome = outcome(agent(&mock).tool(slow).tool_timeout(0.05)).await;
    assert_eq!((outcome.status, starts.count()), (Status::Accepted, 1));
    assert_eq!(outcomes(&outcome), [ToolOutcome::Unknown; 2]);
    assert_has(last_prompt(&mock), "timed out");
    assert_has(last_prompt(&mock), "outcome is unknown");
    assert_eq!(released.recv().await, None, "the tool's future was dropped");
}

#[tokio::test]
async fn a_tools_own_timeout_beats_the_agents() {
    let slow = Starts::default().tool("slow", async |_| {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        Ok("at last".into())
    });
    let mock = mock([call("slow"), done()]);
    let outcome = outcome(agent(&mock).tool(slow.timeout(30)).tool_timeout(0.01)).await;
    assert_eq!(outcomes(&outcome), [ToolOutcome::Ran]);
}

#[tokio::test]
async fn the_deadline_interrupts_a_tool_and_the_outcome_lists_every_call() {
    let (mock, starts) = (mock([pay(5).calling("slow", json!({}))]), Starts::default());
    let builder = agent(&mock).tool(starts.pay()).tool(starts.tool("slow", |_| pending()));
    let outcome = outcome(builder.deadline(1)).await;
    assert_eq!(outcome.stop, Stop::Deadline);
    assert_eq!(outcomes(&outcome), [ToolOutcome::Ran, ToolOutcome::Unknown]);
}

#[tokio::test]
async fn a_panic_in_a_tool_is_that_calls_result() {
    let mock = mock([call("crash"), done()]);
    let crash = Starts::default().tool("crash", async |_| std::panic::resume_unwind(Box::new(())));
    let outcome = outcome(agent(&mock).tool(crash)).await;
    assert_eq!((outcome.status, outcomes(&outcome)), (Status::Accepted, vec![ToolOutcome::Unknown]));
}

#[tokio::test]
async fn a_refused_call_does_not_run() {
    let mock = mock([pay(5).calling("pay", json!({"amount": 5000})), done()]);
    let starts = Starts::default();
    let builder = agent(&mock).tool(starts.pay()).approve(async |call| match call.arguments["amount"].as_u64() {
        Some(..100) => Approval::Allow,
        _ => Approval::Refuse("over the limit".into()),
    });
    assert_eq!(outcomes(&outcome(builder).await), [ToolOutcome::Ran, ToolOutcome::Failed]);
    assert_eq!(starts.count(), 1);
    assert_has(last_prompt(&mock), "over the limit");
}

#[tokio::test]
async fn a_call_that_still_awaits_approval_is_known_not_to_have_run() {
    let (mock, starts) = (mock([pay(5)]), Starts::default());
    let outcome = outcome(agent(&mock).tool(starts.pay()).approve(|_| pending()).deadline(1)).await;
    assert_eq!((outcomes(&outcome), outcome.tools[0].tries), (vec![ToolOutcome::Failed], 0));
}

#[tokio::test]
async fn a_resend_keeps_the_results_of_tools() {
    let mock = mock([pay(5), Reply::status(503), Reply::cut("Pa"), done()]);
    let starts = Starts::default();
    outcome(agent(&mock).tool(starts.pay())).await;
    assert_eq!(starts.count(), 1);
    assert_has(last_prompt(&mock), "receipt 1");
}

#[tokio::test]
async fn a_new_draft_does_not_pay_twice_however_the_arguments_are_written() {
    let written = |text: &str| Reply::tool_call("pay", json!(text));
    let mock = mock([
        written(r#"{"to": "Ana", "amount": 5, "fee": 0.5}"#),
        Reply::text("six"),
        written(r#"{"amount":5.0,"fee":0.50,"to":"\u0041na"}"#),
        pay(6),
        done(),
    ]);
    let starts = Starts::default();
    let outcome = outcome(agent(&mock).tool(starts.pay()).checks(Check::equals("4"))).await;
    let replayed: Vec<_> = outcome.tools.iter().map(|record| record.replayed).collect();
    assert_eq!((replayed, starts.count()), (vec![false, true, false], 2));
    assert_eq!(last_prompt(&mock).matches("receipt 1").count(), 2);
}

#[tokio::test]
async fn a_fallback_does_not_pay_twice() {
    let (primary, spare) = (mock([pay(5), Reply::quota()]), mock([pay(5), done()]));
    let starts = Starts::default();
    let outcome = outcome(agent_with_fallback(&primary, &spare).tool(starts.pay())).await;
    assert_eq!((outcome.status, starts.count()), (Status::Accepted, 1));
}

#[tokio::test]
async fn a_call_that_was_trimmed_from_the_prompt_does_not_pay_twice() {
    let (mock, starts) = (mock([pay(5), pay(6), pay(7), pay(5), done()]), Starts::default());
    let outcome = outcome(agent(&mock).tool(starts.pay()).max_messages(3)).await;
    assert!(!mock.requests()[3].text().contains("receipt 1"));
    assert_eq!((outcome.tools[3].replayed, starts.count()), (true, 3));
    assert_has(last_prompt(&mock), "receipt 1");
}

#[tokio::test]
async fn a_model_that_sees_its_call_may_repeat_it_and_an_idempotent_call_always_runs() {
    let (same_draft, starts) = (mock([pay(5), pay(5), done()]), Starts::default());
    outcome(agent(&same_draft).tool(starts.pay())).await;
    assert_eq!(starts.count(), 2);

    let new_draft = mock([pay(5), Reply::text("six"), pay(5), done()]);
    outcome(agent(&new_draft).tool(starts.pay().idempotent()).checks(Check::equals("4"))).await;
    assert_eq!(starts.count(), 4);
}

#[tokio::test]
async fn a_call_in_a_broken_reply_never_runs() {
    for broken in [Reply::truncated(""), Reply::cut(""), Reply::error_after(""), Reply::filtered()] {
        let (mock, starts) = (mock([broken.calling("pay", json!({}))]), Starts::default());
        let agent = agent(&mock).tool(starts.pay()).build().unwrap();
        agent.run("Pay.").await.unwrap_err();
        let mut events = agent.run("Pay.").stream();
        while events.next().await.is_some() {}
        assert_eq!(starts.count(), 0);
    }
}

#[tokio::test]
async fn a_model_that_repeats_a_failing_call_is_stopped() {
    for name in ["broken", "unknown"] {
        let mock = mock([call(name)]);
        let broken = Starts::default().tool("broken", async |_| Err("out of order".into()));
        let outcome = outcome(agent(&mock).tool(broken)).await;
        assert_eq!((outcome.status, outcome.stop, mock.count()), (Status::Failed, Stop::ToolLoop, 3));
    }
}

#[tokio::test]
async fn no_tool_acts_in_the_last_step_since_nobody_could_read_its_result() {
    let (mock, starts) = (mock([pay(5)]), Starts::default());
    let outcome = outcome(agent(&mock).tool(starts.pay()).max_steps(4)).await;
    assert_eq!((outcome.stop, mock.count(), starts.count()), (Stop::MaxSteps, 4, 3));
}

#[tokio::test]
async fn a_repeated_call_is_announced_as_not_run_and_runs_if_the_model_asks_again() {
    let starts = Starts::default();
    let mock = mock([pay(80), pay(99), Reply::text("no"), pay(80), pay(80), pay(80), Reply::text("yes")]);
    let outcome = outcome(agent(&mock).tool(starts.pay()).checks(Check::equals("yes"))).await;
    let amounts = Vec::from_iter(starts.all().into_iter().map(|(arguments, _)| arguments["amount"].clone()));
    assert_eq!(amounts, [80, 99, 80, 80]);
    assert!(outcome.tools.iter().map(|record| record.replayed).eq([false, false, true, false, false]));
    let told = mock.requests()[4].body["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
    ["was not repeated", "receipt 1"].into_iter().for_each(|part| assert_has(&told, part));
}

#[tokio::test]
async fn a_call_that_spells_out_a_default_is_the_same_call() {
    let schema = json!({"type": "object", "properties": {"currency": {"type": ["string", "null"], "default": "EUR"}}});
    for (currency, refunds) in [(json!("EUR"), 1), (json!(null), 1), (json!("USD"), 2)] {
        let refund = Tool::from_schema("refund", "", schema.clone(), async |_, _| Ok(json!("done").into()));
        let again = Reply::tool_call("refund", json!({"amount": 500.0, "currency": currency}));
        let mock =
            mock([Reply::tool_call("refund", json!({"amount": 500})), Reply::text("no"), again, Reply::text("yes")]);
        let outcome = outcome(agent(&mock).tool(refund).checks(Check::equals("yes"))).await;
        assert_eq!(outcome.tools.iter().map(|record| record.tries).sum::<u32>(), refunds, "{currency}");
    }
}
