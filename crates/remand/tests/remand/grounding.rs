//! Who holds a draft's claims to the evidence, and what they are shown.

use remand::ledger::{Ledger, Period};
use remand::{Agent, AgentBuilder, Grounding, JudgeRequest, Outcome, Price, Provider, Role, Shared, Stop};
use remand_mock::{Reply, Strict};
use serde_json::json;

use crate::support::{
    Starts, agent, agent_with_fallback, assert_has, assert_none_refused, last_prompt, mock, outcome, pay, strict,
};

const EVIDENCE: &str = "A crew of 4 flew the mission.";

fn asked(outcome: &Outcome) -> Vec<String> {
    outcome.attempts.iter().map(|attempt| format!("{} {}", attempt.role, attempt.model)).collect()
}

#[tokio::test]
async fn the_hosted_model_that_drafts_also_judges_in_every_dialect() {
    for kind in Strict::ALL {
        let (mock, table) = strict(kind, [Reply::text("The crew was 6."), Reply::text("The crew was 4.")]);
        let outcome = outcome(Agent::builder().add_provider("lab", table).model("lab/m").evidence(EVIDENCE)).await;
        assert_none_refused(&mock);
        assert_eq!(asked(&outcome), ["draft lab/m", "judge lab/m", "draft lab/m", "judge lab/m"], "{kind:?}");
        assert_eq!(
            (outcome.output.unwrap().as_str(), outcome.verdict.unwrap().engine.as_str()),
            ("The crew was 4.", "llm")
        );
    }
}

#[tokio::test]
async fn a_local_server_s_model_judges_only_if_it_is_named() {
    let mock = mock([Reply::text(EVIDENCE)]);
    let local = || {
        Agent::builder().add_provider("ollama", Provider::at(mock.openai_url())).model("ollama/m").evidence(EVIDENCE)
    };
    let reviews = async |builder: AgentBuilder| outcome(builder.criteria("Is brief")).await.attempts.len();
    assert_eq!(outcome(local()).await.calls, 1);
    for named in [local().judge_model("ollama/big"), local().grounding(Grounding::Llm)] {
        assert_eq!(reviews(named).await, 2);
        assert_has(last_prompt(&mock), "grounding judge");
    }
}

#[tokio::test]
async fn a_bare_judge_sends_nothing_to_the_model_that_is_set() {
    let mock = mock([]);
    let request =
        JudgeRequest { agent_output: EVIDENCE.into(), evidence: vec![EVIDENCE.into()], ..JudgeRequest::default() };
    let verdict = agent(&mock).build_judge().unwrap().verdict(request).await.unwrap();
    assert_eq!((verdict.engine.as_str(), mock.count()), ("deterministic", 0));
}

#[tokio::test]
async fn a_review_is_resent_falls_back_and_stays_within_the_budget() {
    let primary = mock([Reply::text("Four flew."), Reply::unsupported("not there"), Reply::quota().judge()]);
    let spare = mock([]);
    let outcome_of = async |builder: AgentBuilder| outcome(builder.evidence(EVIDENCE)).await;
    let passed = outcome_of(agent_with_fallback(&primary, &spare)).await;
    assert_eq!(asked(&passed), ["draft lab/small", "judge lab/small", "judge lab/small", "judge spare/large"]);
    assert_has(last_prompt(&primary), "does not have the words");

    assert_eq!(outcome_of(agent(&primary).max_calls(1)).await.stop, Stop::MaxCalls);
    primary.replace([Reply::text("Four flew."), Reply::status(500).judge().times(9)]);
    assert_eq!(outcome_of(agent(&primary)).await.stop, Stop::JudgeUnavailable);
}

#[tokio::test]
async fn with_ground_on_prompt_the_judge_sees_every_turn_and_call_but_no_rejected_draft() {
    let mock = mock([Reply::text("Hello."), pay(5), Reply::text("I paid 70."), Reply::text("I paid 5 of your 12.")]);
    let agent = agent(&mock).system("Fees are 3.").tool(Starts::default().pay()).ground_on_prompt(true);
    let mut chat = agent.build().unwrap().chat();
    chat.run("I owe 12.").await.unwrap();
    assert_eq!(chat.run("Pay some.").await.unwrap().output, "I paid 5 of your 12.");
    let shown = last_prompt(&mock);
    for part in ["Fees are 3.", "I owe 12.", "Hello.", "Pay some.", "pay {\"amount\":5}", "receipt 1"] {
        assert_eq!(shown.matches(part).count(), 1, "{part}");
    }
    assert!(!shown.contains("I paid 70."));
}

#[tokio::test]
async fn a_review_asks_for_little_effort_where_the_model_takes_that() {
    for (kind, model, path, effort) in [
        (Strict::OpenAI, "gpt-6-luna", "/reasoning_effort", Some("low")),
        (Strict::OpenAI, "other", "/reasoning_effort", None),
        (Strict::Anthropic, "claude-haiku-5-5", "/output_config/effort", Some("low")),
        (Strict::Anthropic, "claude-haiku-4-5", "/output_config/effort", None),
    ] {
        let (mock, table) = strict(kind, [Reply::text("Four flew.")]);
        outcome(Agent::builder().add_provider("lab", table).model(format!("lab/{model}")).evidence(EVIDENCE)).await;
        assert_none_refused(&mock);
        assert_eq!(mock.requests()[1].body.pointer(path), effort.map(|effort| json!(effort)).as_ref(), "{model}");
    }
}

#[tokio::test]
async fn the_report_shows_the_cost_of_judging() {
    let (folder, shared, mock) = (tempfile::tempdir().unwrap(), Shared::default(), mock([Reply::text("Four flew.")]));
    let (path, priced) =
        (folder.path().join("ledger"), Provider::at(mock.openai_url()).price("small", Price::new(1.0, 2.0)));
    let outcome =
        outcome(agent(&mock).add_provider("lab", priced).evidence(EVIDENCE).shared(&shared).ledger(path.clone())).await;
    shared.flush().unwrap();
    let judging = Ledger::open(path).unwrap().report(&Period::default().into()).unwrap().total.judging;
    let review = outcome.attempts.iter().find(|attempt| attempt.role == Role::Judge).unwrap();
    assert_eq!((judging.requests, judging.tokens), (1, review.usage.total()));
    assert!((judging.cost - review.cost.unwrap()).abs() < 1e-12);
}
