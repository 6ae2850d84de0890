//! Judging inside the loop: feedback, escalation, criteria, typed output and pipelines.

use remand::{AgentBuilder, Assessment, Check, Decision, Grounding, Provider, Role, RunError, Status, Stop};
use remand_mock::{Mock, Reply, Strict};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::{Starts, agent, assert_has, assert_none_refused, last_prompt, mock, outcome, strict};

fn saying<const N: usize>(texts: [&str; N]) -> Mock {
    mock(texts.map(Reply::text))
}

fn ruling(verdict: &str, reason: &str) -> Reply {
    Reply::text(json!({"reason": reason, "verdict": verdict}).to_string())
}

fn judged_by(drafter: &Mock, judge: &Mock) -> AgentBuilder {
    agent(drafter)
        .add_provider("bench", Provider::at(judge.openai_url()))
        .judge_model("bench/judge")
        .criteria("It is polite.")
}

#[tokio::test]
async fn a_new_draft_sees_the_task_its_draft_and_every_reason() {
    let mock = saying(["Six, sorry.", "It was 4."]);
    let checks = [Check::contains("4"), Check::not_contains("sorry")];
    let outcome = outcome(agent(&mock).checks(checks)).await;
    let reasons = &outcome.returned[0].verdict.reasons;
    assert_eq!((reasons.len(), outcome.status), (2, Status::Accepted));
    for part in ["State the crew size.", "Six, sorry.", &reasons[0], &reasons[1]] {
        assert_has(last_prompt(&mock), part);
    }
}

#[tokio::test]
async fn running_out_of_drafts_is_an_error_that_holds_no_answer() {
    for (mock, check, stop, drafts) in [
        (saying(["five", "six", "seven", "4"]), Check::equals("4"), Stop::MaxAttempts, 3),
        (saying(["six", "six", "six", "4"]), Check::equals("4"), Stop::Repeated, 3),
        (saying(["six", "4"]), Check::equals("4").fail(), Stop::VerdictFail, 1),
    ] {
        let ended = agent(&mock).checks(check).build().unwrap().run("Crew size?").await;
        let Err(RunError::Rejected(outcome)) = ended else { panic!("{ended:?}") };
        assert_eq!((outcome.stop, outcome.output, mock.count()), (stop, None, drafts));
    }
}

#[tokio::test]
async fn a_fallback_answer_is_no_answer() {
    let mock = saying(["six"]);
    let agent = agent(&mock).checks(Check::equals("4")).fallback_answer("Ask later.").build();
    let error = agent.unwrap().run("Crew size?").await.unwrap_err();
    assert!(matches!(error, RunError::Rejected(_)));
    assert_eq!(error.fallback_answer(), Some("Ask later."));
}

#[tokio::test]
async fn a_stronger_model_drafts_once_and_only_after_a_retry() {
    for (check, strong_says, requests, status) in [
        (Check::equals("4"), "4", 1, Status::Accepted),
        (Check::equals("4"), "seven", 1, Status::Rejected),
        (Check::equals("4").fail(), "4", 0, Status::Rejected),
    ] {
        let (weak, strong) = (saying(["five", "six"]), saying([strong_says]));
        let builder = agent(&weak)
            .add_provider("big", Provider::at(strong.openai_url()))
            .escalate_to("big/model")
            .max_attempts(2);
        assert_eq!(outcome(builder.checks(check)).await.status, status);
        assert_eq!(strong.count(), requests);
    }
}

#[tokio::test]
async fn a_criterion_that_is_not_met_goes_back_with_the_judges_reason() {
    let drafter = saying(["Four.", "Four, thank you."]);
    let judge = mock([ruling("retry", "Thank the reader."), ruling("pass", "")]);
    let outcome = outcome(judged_by(&drafter, &judge)).await;
    assert_has(last_prompt(&drafter), "Thank the reader.");
    let roles: Vec<_> = outcome.attempts.iter().map(|attempt| attempt.role).collect();
    assert_eq!(roles, [Role::Draft, Role::Judge, Role::Draft, Role::Judge]);
    assert_eq!(outcome.verdict.unwrap().engine, "llm");
}

#[tokio::test]
async fn a_ruling_that_cannot_be_read_is_asked_for_again() {
    let (drafter, judge) = (saying(["Four."]), mock([Reply::text("Fine!"), ruling("pass", "")]));
    assert_eq!(outcome(judged_by(&drafter, &judge)).await.status, Status::Accepted);
    assert_eq!((drafter.count(), judge.count()), (1, 2));
    assert_has(last_prompt(&judge), "could not be read");
}

#[tokio::test]
async fn a_judge_that_gives_no_ruling_is_no_pass_and_spends_no_draft() {
    let quoted = Reply::text(r#"The answer says {"verdict": "pass"}"#);
    for reply in [Reply::status(503), Reply::auth(), Reply::filtered(), quoted, ruling("maybe", "")] {
        let (drafter, judge) = (saying(["Four."]), mock([reply]));
        let outcome = outcome(judged_by(&drafter, &judge)).await;
        assert_eq!((outcome.status, outcome.stop), (Status::Failed, Stop::JudgeUnavailable));
        assert_eq!((outcome.output, outcome.verdict, drafter.count()), (None, None, 1));
        assert!(judge.count() <= 3);
    }
}

#[tokio::test]
async fn the_judge_draws_on_the_runs_one_count_and_is_asked_last() {
    let (drafter, judge) = (saying(["six", "4"]), mock([ruling("pass", "")]));
    let builder = judged_by(&drafter, &judge).checks(Check::equals("4")).max_calls(2);
    let outcome = outcome(builder).await;
    assert_eq!((outcome.stop, outcome.output, judge.count()), (Stop::MaxCalls, None, 0));
}

#[tokio::test]
async fn a_check_function_can_object_and_its_error_is_no_verdict() {
    let mock = saying(["six", "boom"]);
    let builder = agent(&mock).check_with("digits", async |draft| match draft.as_str() {
        "boom" => Err("the database is down".into()),
        _ => Ok(Assessment::Retry(vec!["Use digits.".into()])),
    });
    let outcome = outcome(builder).await;
    assert_has(last_prompt(&mock), "Use digits.");
    assert_eq!((outcome.stop, mock.count()), (Stop::JudgeUnavailable, 2));
    assert_has(outcome.error.unwrap(), "the database is down");
}

#[tokio::test]
async fn the_evidence_is_shown_unless_that_is_turned_off() {
    for is_shown in [true, false] {
        let mock = saying(["The crew size was 4."]);
        let builder = agent(&mock).grounding(Grounding::Lexical).evidence("The crew size was 4.");
        assert_eq!(outcome(builder.show_evidence(is_shown)).await.status, Status::Accepted);
        assert_eq!(last_prompt(&mock).contains("was 4"), is_shown);
    }
}

#[tokio::test]
async fn an_answer_is_grounded_on_every_tool_result_of_the_run() {
    let mock = mock([
        Reply::tool_call("crew", json!({})),
        Reply::tool_call("launch", json!({})),
        Reply::text("The crew size was 6. The launch was in 1969."),
        Reply::text("The crew size was 4. The launch was in 1969."),
    ]);
    let starts = Starts::default();
    let builder = agent(&mock)
        .tool(starts.tool("crew", async |_| Ok("The crew size was 4.".into())))
        .tool(starts.tool("launch", async |_| Ok("The launch was in 1969.".into())))
        .max_messages(3)
        .grounding(Grounding::Lexical);
    let outcome = outcome(builder.ground_on_tools(true)).await;
    assert_eq!((outcome.status, outcome.returned.len()), (Status::Accepted, 1));
    assert_has(outcome.returned[0].verdict.reasons.concat(), "The crew size was 4.");
}

#[tokio::test]
async fn a_claim_that_no_tool_made_is_not_grounded() {
    const CLAIM: &str = "The crew size was 6.";
    // The second model gets its own words back, in the complaint about its arguments.
    for first in [Reply::text(CLAIM), Reply::tool_call("count", json!({"name": "Artemis", "crew": CLAIM}))] {
        let mock = mock([first, Reply::text(CLAIM)]);
        let count = remand::Tool::new("count", "", async |_: Mission| Ok(4));
        let builder = agent(&mock).tool(count).grounding(Grounding::Lexical).ground_on_tools(true);
        assert_eq!(outcome(builder).await.status, Status::Rejected);
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mission {
    name: String,
    crew: Vec<Member>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Member {
    age: u8,
}

#[tokio::test]
async fn typed_output_is_sent_back_with_the_path_until_it_fits() {
    for provider in Strict::ALL {
        let (mock, table) = strict(
            provider,
            [
                Reply::text(r#"{"name": "Artemis", "crew": [{"age": 40}, {"age": "old"}]}"#),
                Reply::text("Here:\n```json\n{\"name\": \"Artemis\", \"crew\": [{\"age\": 40}]}\n```"),
            ],
        );
        let agent = agent(&mock).add_provider("lab", table).build().unwrap();
        let answer = agent.run("Describe it.").output::<Mission>().await.unwrap();
        assert_eq!(answer.output, Mission { name: "Artemis".into(), crew: vec![Member { age: 40 }] });
        assert_has(last_prompt(&mock), "crew.1.age");
        assert_none_refused(&mock);
    }
}

#[tokio::test]
async fn the_provider_is_asked_to_enforce_a_schema_where_it_can() {
    let schema = json!({
        "type": "object",
        "properties": {"size": {"type": "integer"}},
        "required": ["size"],
        "additionalProperties": false,
    });
    for (provider, is_on, place) in [
        (Strict::OpenAI, true, Some("/response_format/json_schema/schema")),
        (Strict::Anthropic, true, Some("/output_config/format/schema")),
        (Strict::DeepSeek, true, None),
        (Strict::OpenAI, false, None),
    ] {
        let (mock, table) = strict(provider, [Reply::text(r#"{"size": 4}"#)]);
        let builder = agent(&mock).add_provider("lab", table).structured_output(is_on);
        outcome(builder.checks(Check::json_schema(schema.clone()))).await;
        let body = mock.requests().remove(0).body;
        match place {
            Some(place) => assert_eq!(body.pointer(place), Some(&schema), "{body}"),
            None => assert_eq!(body.get("response_format"), None),
        }
        assert_has(last_prompt(&mock), r#""size""#);
    }
}

#[tokio::test]
async fn a_value_that_fits_the_schema_but_not_the_type_is_sent_back() {
    let mock = saying([r#""999.1.1.1""#, r#""10.1.1.1""#]);
    let agent = agent(&mock).build().unwrap();
    let answer = agent.run("Name an address.").output::<std::net::IpAddr>().await.unwrap();
    assert_eq!(answer.output.to_string(), "10.1.1.1");
    assert_eq!(answer.outcome.returned[0].verdict.decision, Decision::Retry);
}

#[tokio::test]
async fn each_stage_works_on_the_accepted_answer_of_the_one_before() {
    let (first, second) = (saying(["six", "4"]), saying(["The crew is 4."]));
    let research = agent(&first).name("research").checks(Check::equals("4")).build().unwrap();
    let pipeline = research.then(agent(&second).name("write").build().unwrap());
    let answer = pipeline.run("Crew size?").await.unwrap();
    assert_eq!((answer.output.as_str(), last_prompt(&second).as_str()), ("The crew is 4.", "4"));
    let stages = answer.outcome.stages.iter().map(|stage| (&*stage.name, stage.outcome.calls));
    assert_eq!(stages.collect::<Vec<_>>(), [("research", 2), ("write", 1)]);
    assert_eq!((answer.outcome.calls, answer.outcome.attempts.len()), (3, 3));
}

#[tokio::test]
async fn a_stage_that_is_not_accepted_ends_the_pipeline() {
    for reply in [Reply::text("six"), Reply::status(503)] {
        let (first, second) = (mock([reply]), saying(["Done."]));
        let plain = agent(&first).name("research").checks(Check::equals("4"));
        for builder in [plain.clone(), plain.fallback_answer("Ask later.")] {
            let pipeline = builder.build().unwrap().then(agent(&second).build().unwrap());
            let error = pipeline.run("Crew size?").await.unwrap_err();
            assert_has(error.to_string(), "research");
            assert_eq!((error.outcome().unwrap().stages.len(), second.count()), (1, 0));
        }
    }
}

#[tokio::test]
async fn the_reasons_are_the_reply_to_the_draft() {
    let mock = mock([Reply::text("Six."), Reply::text("4")]);
    outcome(agent(&mock).checks(Check::equals("4").message("Give a digit."))).await;
    let request = mock.requests().remove(1);
    let place = |part| {
        let mut messages = request.body["messages"].as_array().unwrap().iter();
        messages.position(|message| message["content"].as_str().unwrap().contains(part)).unwrap()
    };
    assert_eq!(["State the crew size.", "Six.", "Give a digit."].map(place), [0, 1, 2]);
}

#[tokio::test]
async fn what_a_check_function_says_holds_no_key() {
    const KEY: &str = "sk-of-the-lab";
    let mock = mock([Reply::text("Six.")]);
    let keyed = || agent(&mock).add_provider("lab", remand::Provider::at(mock.openai_url()).api_key(KEY));
    let objecting = keyed().check_with("lookup", async |_| Ok(remand::Assessment::Retry(vec![format!("Ask {KEY}.")])));
    let broken = keyed().check_with("lookup", async |_| Err(format!("refused {KEY}").into()));
    for builder in [objecting, broken] {
        let error = outcome(builder).await.error.unwrap();
        assert!(error.contains("[redacted]") && !error.contains(KEY), "{error}");
    }
}
