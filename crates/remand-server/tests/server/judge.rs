//! `POST /v1/judge`.

use remand_judge::Schema;
use remand_mock::Reply;
use remand_server::Limits;
use serde_json::{Value, json};

use crate::support::{Running, mock};

const JUDGE: &str = "/v1/judge";

#[tokio::test]
async fn it_judges_with_no_provider_and_answers_as_its_specification_says() {
    let server = Running::with("grounding = 'lexical'", &[], Limits::default()).await;
    let document = server.send("GET", "/openapi.json", &[], "").await.has_status(200).json();
    let schema = |part: &Value| {
        let mut schema = part["content"]["application/json"]["schema"].clone();
        schema["components"] = document["components"].clone();
        schema
    };
    let operation = &document["paths"][JUDGE]["post"];
    let (request, response) = (schema(&operation["requestBody"]), schema(&operation["responses"]["200"]));

    let mut example = request["examples"][0].clone();
    assert_eq!(Schema::new(&request).unwrap().faults(&example), [""; 0]);
    let verdict = server.post(JUDGE, &example).await.has_status(200).json();
    assert_eq!(Schema::new(&response).unwrap().faults(&verdict), [""; 0]);
    assert!(verdict["verdict"] == "retry" && verdict["reasons"][0].as_str().unwrap().contains("was 4"));

    example["agent_output"] = "The crew size was 4.".into();
    let answer = server.post(JUDGE, &example).await.has_status(200);
    assert_eq!(
        (&answer.json()["verdict"], &answer.json()["request_id"]),
        (&json!("pass"), &json!(answer.header("x-remand-id")))
    );
}

#[tokio::test]
async fn what_cannot_be_judged_is_an_error_and_never_a_verdict() {
    let provider = mock([Reply::status(500)]);
    let server = Running::start("", &[("openai", &provider)]).await;
    for (request, status) in [
        (json!({"task": "State the crew size."}), 400),
        (json!({"agent_output": "4", "evidnce": "6"}), 400),
        (json!({"agent_output": "4", "checks": [{"type": "command", "run": "true"}]}), 400),
        (json!({"agent_output": "4", "criteria": "It is polite."}), 503),
    ] {
        let answer = server.post(JUDGE, &request).await.has_status(status).json();
        assert!(answer["verdict"].is_null() && answer["error"]["message"].is_string());
    }
}

#[tokio::test]
async fn ground_on_prompt_holds_an_answer_to_the_client_s_own_request_in_every_dialect() {
    use remand_mock::Reply;

    use crate::support::{CHAT, MESSAGES, RESPONSES, ask, config, mock};
    let (said, system) = (json!({"role": "user", "content": "State the crew size."}), "A crew of 4 flew.");
    for (path, provider, request) in [
        (CHAT, "openai", json!({"messages": [{"role": "system", "content": system}, said]})),
        (MESSAGES, "anthropic", json!({"system": system})),
        (RESPONSES, "openai", json!({"instructions": system})),
    ] {
        let upstream = mock([Reply::text("It was 6."), Reply::text("It was 4.")]);
        let config = config("ground_on_prompt = true", &[(provider, &upstream)]).replace("'lexical'", "'auto'");
        let answer = Running::with(&config, &[], Default::default()).await.post(path, &ask(path, request)).await;
        assert_eq!((answer.said().as_str(), answer.header("x-remand-calls")), ("It was 4.", "4"), "{path}");
    }
}

#[tokio::test]
async fn a_judge_that_cannot_decide_names_its_run_and_what_stopped_it() {
    let provider = mock([Reply::status(500)]);
    let server = Running::start("judge_model = 'a/judge'", &[("openai", &provider)]).await;
    let answer =
        server.post("/v1/judge", &json!({"agent_output": "Four.", "criteria": "It is polite."})).await.has_status(503);
    assert_eq!((answer.header("x-remand-stop"), answer.header("x-remand-status")), ("judge_unavailable", "failed"));
}
