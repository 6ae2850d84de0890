//! What a draft is told beforehand, when it starts afresh, and what needs no second draft at all.

use remand::{Agent, AgentBuilder, Assessment, Check, Event, Shared, Status, Stop, Tool, Unit};
use remand_mock::{Mock, Reply, Strict};
use serde_json::{Value, json};

use crate::support::{Starts, agent, assert_has, assert_none_refused, last_prompt, mock, outcome, pay, strict};

fn saying<const N: usize>(texts: [&str; N]) -> Mock {
    mock(texts.map(Reply::text))
}

fn prompts(mock: &Mock) -> Vec<String> {
    mock.requests().iter().map(|request| request.text()).collect()
}

fn wants_digits(builder: AgentBuilder) -> AgentBuilder {
    builder.check_with("digits", async |draft| {
        Ok(if draft.contains('4') { Assessment::Pass } else { Assessment::Retry(vec!["Use digits.".into()]) })
    })
}

#[tokio::test]
async fn the_first_request_states_what_may_be_stated() {
    let checks = [
        Check::length(None, 15, Unit::Words),
        Check::contains("crew"),
        Check::not_contains("Orion").message("Name no ship."),
        Check::not_contains("tripwire").fail(),
        Check::equals("expected"),
        Check::one_of(["lone"]),
        Check::contains("concealed").hidden(),
        Check::json_schema(json!({"title": "unseen", "type": "object"})).hidden(),
        Check::command("grep -q needle"),
    ];
    for is_shown in [true, false] {
        let mock = saying(["Four."]);
        outcome(agent(&mock).checks(checks.clone()).max_attempts(1).show_evidence(is_shown)).await;
        let body = mock.requests().remove(0).body.to_string();
        for stated in ["at most 15 words", r#"Include \"crew\""#, "Name no ship."] {
            assert_eq!(body.contains(stated), is_shown, "{body}");
        }
        for secret in ["Orion", "tripwire", "expected", "lone", "concealed", "unseen", "needle"] {
            assert!(!body.contains(secret), "{body}");
        }
    }
}

#[tokio::test]
async fn a_hidden_check_stays_hidden_in_every_draft() {
    let mock = saying(["Six."]);
    let checks = [Check::equals("expected").hidden(), Check::command("echo needle; false").hidden()];
    let outcome = outcome(agent(&mock).checks(checks)).await;
    assert_eq!((mock.count(), &*outcome.returned[0].verdict.findings[0].check), (3, "equals"));
    assert!(!["expected", "needle"].iter().any(|secret| prompts(&mock).concat().contains(secret)));
}

#[tokio::test]
async fn a_copy_or_the_same_fault_twice_leads_to_a_fresh_start() {
    for second in ["Six.", "Seven."] {
        for provider in Strict::ALL {
            let (mock, table) = strict(provider, [pay(5), Reply::text("Six."), Reply::text(second), Reply::text("4")]);
            let starts = Starts::default();
            let outcome = outcome(wants_digits(agent(&mock).add_provider("lab", table).tool(starts.pay()))).await;
            assert_eq!((outcome.status, starts.count()), (Status::Accepted, 1));
            let [.., mending, afresh] = &prompts(&mock)[..] else { panic!() };
            assert_has(mending, "Six.");
            assert!(!afresh.contains("Six.") && !afresh.contains(second), "{afresh}");
            ["State the crew size.", "Use digits.", "receipt 1"].into_iter().for_each(|part| assert_has(afresh, part));
            assert_none_refused(&mock);
        }
    }
}

#[tokio::test]
async fn a_draft_that_makes_progress_is_mended_and_a_chat_keeps_no_advice() {
    let progress = saying(["Six, sorry.", "Six.", "4"]);
    outcome(wants_digits(agent(&progress)).checks(Check::not_contains("sorry"))).await;
    assert_has(last_prompt(&progress), "Six.");

    let copying = saying(["Six.", "Six.", "4"]);
    let mut chat = wants_digits(agent(&copying)).build().unwrap().chat();
    chat.run("Crew size?").await.unwrap();
    assert_eq!(chat.messages(), [remand::Message::user("Crew size?"), remand::Message::assistant("4")]);
}

#[tokio::test]
async fn a_model_that_copies_is_remembered_and_now_and_then_tried_again() {
    let (mock, shared) = (saying(["Six."]), Shared::default());
    let mut shown = String::new();
    for model in ["lab/small"; 12].into_iter().chain(["lab/other"]) {
        outcome(wants_digits(agent(&mock)).model(model).shared(&shared).max_attempts(2)).await;
        shown.push(if last_prompt(&mock).contains("Six.") { 'y' } else { '-' });
    }
    assert_eq!(shown, "yyy-------y-y");
}

#[tokio::test]
async fn a_program_that_can_only_repeat_itself_is_stopped_early() {
    let outcome = outcome(wants_digits(Agent::builder().exec("echo six")).max_attempts(9)).await;
    assert_eq!((outcome.stop, outcome.calls), (Stop::Repeated, 3));
}

#[tokio::test]
async fn a_function_starts_afresh_too() {
    let copier = Agent::builder().function(async |brief: remand::Brief| {
        Ok(brief.previous.unwrap_or_else(|| if brief.feedback.is_empty() { "six" } else { "4" }.into()))
    });
    let outcome = outcome(wants_digits(copier)).await;
    assert_eq!((outcome.status, outcome.calls), (Status::Accepted, 3));
}

#[tokio::test]
async fn an_editor_is_told_to_mend_and_its_edits_are_said_to_stay() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("prompts");
    let editor = Agent::builder().exec(format!("cat >> '{}'; echo Done.", log.display()));
    let outcome = outcome(editor.checks(Check::command("false")).max_attempts(4)).await;
    let prompts = std::fs::read_to_string(log).unwrap();
    assert_eq!((prompts.matches("Mend your work").count(), prompts.contains("whole answer again")), (3, false));
    assert_has(outcome.error.unwrap(), "are still there");
}

#[tokio::test]
async fn loose_json_costs_no_draft_and_is_checked_as_it_is_returned() {
    let mock = saying(["Here: {size: 4.50, 'crew': ['Ana',], ok: True} Enjoy!"]);
    let checks = [Check::json(), Check::regex(r#"^\{"size""#), Check::command(r#"grep -q '"ok": true'"#)];
    let outcome = outcome(agent(&mock).checks(checks)).await;
    assert_eq!(outcome.output.as_deref(), Some(r#"{"size": 4.50, "crew": ["Ana"], "ok": true}"#));
    assert_eq!(
        outcome.notes,
        ["Repaired the answer's JSON: a trailing comma, single quotes, a bare key, a Python literal."]
    );
}

#[tokio::test]
async fn json_is_not_repaired_for_a_caller_who_would_get_it_as_written() {
    let unrepaired = outcome(agent(&saying(["{'size': 4}"])).checks(Check::required_fields(["size"]))).await;
    assert_eq!(unrepaired.status, Status::Rejected);
    let judge = Agent::builder().checks(Check::json()).build_judge().unwrap();
    let request = serde_json::from_value(json!({"agent_output": "{'size': 4}"})).unwrap();
    assert!(!judge.verdict(request).await.unwrap().passed());
}

#[tokio::test]
async fn reasoning_is_no_answer() {
    for (reply, checks) in [
        ("<think>Is it 4? No.</think>It is six.", vec![Check::contains("4")]),
        (r#"Maybe {"size":3}? No.</think>I cannot tell."#, vec![Check::json()]),
        ("<think>It is 4.</think>", vec![]),
        ("<think>It is 4.", vec![]),
    ] {
        let mock = saying([reply]);
        let agent = agent(&mock).checks(checks).build().unwrap();
        assert_eq!(agent.run("Crew size?").outcome().await.unwrap().status, Status::Rejected, "{reply}");
        assert!(!prompts(&mock).concat().contains("think>"));
        let request = serde_json::from_value(json!({"agent_output": reply})).unwrap();
        assert!(!agent.judge().verdict(request).await.unwrap().passed(), "{reply}");
    }
}

#[tokio::test]
async fn a_stream_ends_up_with_the_answer_alone() {
    let call = r#"<tool_call>{"name": "pay", "arguments": {}}</tool_call>"#;
    for (first, restarts) in
        [("<think>Say sorry? No.</think> It is 4.", 0), ("Say sorry? No. </think> It is 4.", 1), (call, 1)]
    {
        let mock = saying([first, "It is 4."]);
        let agent = agent(&mock).tool(Starts::default().pay()).checks(Check::not_contains("sorry")).build().unwrap();
        let (mut events, mut shown, mut seen) = (agent.run("Crew size?").stream(), String::new(), 0);
        while let Some(event) = events.next().await {
            match event.unwrap() {
                Event::Text { text, .. } => shown += &text,
                Event::Restart => (shown, seen) = (String::new(), seen + 1),
                Event::Outcome(outcome) => assert_eq!(outcome.output.as_deref(), Some("It is 4.")),
                _ => {}
            }
        }
        assert_eq!((&*shown, seen), ("It is 4.", restarts), "{first}");
    }
}

#[tokio::test]
async fn a_call_in_text_runs_or_goes_back() {
    const CALL: &str = r#"{"name": "pay", "arguments": {"amount": 5}}"#;
    for (text, runs) in [
        (CALL.to_owned(), 1),
        (format!("<think>Hm.</think>Paying. <tool_call>{CALL}</tool_call>"), 1),
        (format!("I would send {CALL} now."), 0),
    ] {
        for provider in Strict::ALL {
            let ((mock, table), starts) =
                (strict(provider, [Reply::text(&text), Reply::text("Paid.")]), Starts::default());
            let outcome = outcome(agent(&mock).add_provider("lab", table).tool(starts.pay())).await;
            assert_eq!(
                (outcome.output.as_deref(), starts.count(), outcome.returned.len()),
                (Some("Paid."), runs, 1 - runs)
            );
            assert_none_refused(&mock);
        }
    }
    let plan = Check::json_schema(json!({"properties": {"name": {}, "arguments": {}}}));
    let planned = outcome(agent(&saying([CALL])).tool(Starts::default().pay()).checks(plan)).await;
    assert_eq!((planned.output.as_deref(), planned.tools.len()), (Some(CALL), 0));
}

#[tokio::test]
async fn arguments_are_read_as_the_tool_wants_them() {
    let schema = json!({"type": "object", "properties": {
        "ids": {"anyOf": [{"type": "array"}, {"type": "null"}]},
        "note": {"type": ["string", "array"]},
        "at": {"type": "string", "format": "date-time"},
    }});
    let plain = json!({"ids": [1], "note": "[2]", "at": "2027-01-04T10:00:00"});
    let nested = json!({"ids": "[1]", "note": "[2]", "at": "2027-01-04T10:00:00"});
    for (written, read) in [(json!(plain.to_string()), &plain), (nested, &plain), (Value::Null, &json!({}))] {
        let mock = mock([Reply::tool_call("book", written.to_string().into()), Reply::text("Booked.")]);
        let book = Tool::from_schema("book", "", schema.clone(), async |_, _| Ok(json!("ok").into()));
        let outcome = outcome(agent(&mock).tool(book)).await;
        assert_eq!((&outcome.tools[0].arguments, &outcome.tools[0].error), (read, &None));
        assert_has(&outcome.notes[0], "Repaired the arguments for `book`");
    }
}
