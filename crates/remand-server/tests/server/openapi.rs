//! `/openapi.json` describes what the routes really take and give.

use remand_judge::Schema;
use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{Answer, CHAT, Running, ask, mock};

/// The schema with no room for a field that it does not name.
fn closed(mut schema: Value) -> Value {
    match &mut schema {
        Value::Object(fields) => fields.values_mut().for_each(|field| *field = closed(field.take())),
        _ => return schema,
    }
    if schema.get("properties").is_some() {
        schema["additionalProperties"] = false.into();
    }
    schema
}

#[track_caller]
fn assert_described(document: &Value, method: &str, path: &str, answer: &Answer) {
    let response = &document["paths"][path][method]["responses"][answer.status.to_string()];
    let mut schema = response["content"]["application/json"]["schema"].clone();
    assert!(schema.is_object(), "{path} has no {}", answer.status);
    schema["components"] = document["components"].clone();
    let schema = if answer.status == 200 { closed(schema) } else { schema };
    assert_eq!(Schema::new(&schema).unwrap().faults(&answer.json()), [""; 0], "{path}: {}", answer.text);
}

#[tokio::test]
async fn real_requests_and_replies_fit_the_document() {
    let (folder, provider) = (tempfile::tempdir().unwrap(), mock([Reply::status(503), Reply::text("It was 6.")]));
    let settings = format!("review = true\nledger = '{}'", folder.path().join("ledger.sqlite").display());
    let server = Running::start(&settings, &[("openai", &provider)]).await;
    let get = async |path: String| server.send("GET", &path, &[], "").await;
    let document = get("/openapi.json".into()).await.has_status(200).json();

    let queued = server.post(CHAT, &ask(CHAT, json!({"remand": {"evidence": "It was 4."}}))).await.has_status(422);
    let queued = queued.header("x-remand-id");
    let mut ids = vec![queued.to_owned(), "run_unknown".to_owned()];

    let taken = &document["paths"]["/v1/judge"]["post"]["requestBody"]["content"]["application/json"]["schema"];
    for request in [
        taken["examples"][0].clone(),
        json!({"agent_output": {"crew": 4}, "evidence": {"crew": 4}, "checks": {"type": "json"}, "retain": true}),
        json!({"agent_output": "4", "task": null, "evidence": null, "criteria": null, "checks": null, "retain": null}),
        json!({"agent_output": "4", "criteria": ["It is polite."]}),
        json!({"agent_output": "4", "evidnce": "6"}),
        json!({"agent_output": "4", "evidence": 6}),
        json!({"task": "State the crew size."}),
    ] {
        let answer = server.post("/v1/judge", &request).await;
        assert_eq!(Schema::new(taken).unwrap().faults(&request).is_empty(), answer.status != 400, "{request}");
        assert_described(&document, "post", "/v1/judge", &answer);
        ids.push(answer.header("x-remand-id").to_owned());
    }
    for id in &ids {
        assert_described(&document, "get", "/v1/runs/{id}", &get(format!("/v1/runs/{id}")).await);
        assert_described(&document, "get", "/v1/reviews/{id}", &get(format!("/v1/reviews/{id}")).await);
    }
    server.send("POST", &format!("/review/{queued}"), &[], "approve=1&note=Fine").await.has_status(303);
    let decided = get(format!("/v1/reviews/{queued}")).await.has_status(200);
    assert_described(&document, "get", "/v1/reviews/{id}", &decided);
}
