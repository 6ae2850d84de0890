//! `/openapi.json` describes what the routes really take and give.

use std::collections::BTreeSet;

use remand::JudgeRequest;
use remand::ledger::Record;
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

/// Asserts that every object within `value` has exactly the fields that its schema names. A component is generated from
/// its type, so it only has to exist.
fn assert_same_fields(document: &Value, schema: &Value, value: &Value, place: &str) {
    let names =
        |object: &Value| BTreeSet::from_iter(object.as_object().into_iter().flatten().map(|(name, _)| name.clone()));
    if let Some(reference) = schema["$ref"].as_str() {
        return assert!(document.pointer(&reference[1..]).is_some(), "{place} refers to a missing {reference}");
    }
    match value {
        Value::Object(fields) => {
            assert_eq!(names(&schema["properties"]), names(value), "{place}");
            for (name, field) in fields {
                assert_same_fields(document, &schema["properties"][name], field, &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert!(!items.is_empty() || schema["items"]["type"] != "object", "the sample has nothing in {place}");
            items.iter().for_each(|item| assert_same_fields(document, &schema["items"], item, place));
        }
        _ => {}
    }
}

#[tokio::test]
async fn the_schemas_written_by_hand_name_exactly_the_fields_of_their_types() {
    let draft = Reply::text("It was 6.").calling("search", json!({}));
    let (folder, provider) = (tempfile::tempdir().unwrap(), mock([Reply::status(503), draft]));
    let settings = format!("review = true\nledger = '{}'", folder.path().join("ledger.sqlite").display());
    let server = Running::start(&settings, &[("openai", &provider)]).await;
    let get = async |path: String| server.send("GET", &path, &[], "").await.has_status(200).json();
    let document = get("/openapi.json".into()).await;
    let messages = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "Well?"}));
    let request = ask(CHAT, json!({"messages": messages, "remand": {"evidence": "It was 4."}}));
    let queued = server.post(CHAT, &request).await.has_status(422);
    let id = queued.header("x-remand-id");

    // The gateway runs no tools, so one is added by way of the type.
    let mut run = get(format!("/v1/runs/{id}")).await;
    run["tools"] = json!([{"name": "search", "outcome": "ran", "replayed": false, "asked_ms": 1, "duration_ms": 2}]);
    run["tools"] = json!(serde_json::from_str::<Record>(&run.to_string()).unwrap().tools);
    assert!(run["content"].is_object());
    for (path, value) in [("/v1/runs/{id}", run), ("/v1/reviews/{id}", get(format!("/v1/reviews/{id}")).await)] {
        let schema = &document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"];
        assert_same_fields(&document, schema, &value, path);
    }

    let request = JudgeRequest { evidence: vec!["4".into()], messages: vec!["4".into()], ..JudgeRequest::default() };
    let schema = &document["paths"]["/v1/judge"]["post"]["requestBody"]["content"]["application/json"]["schema"];
    assert_same_fields(&document, schema, &json!(request), "/v1/judge");
}

#[tokio::test]
async fn an_attempt_is_described_down_to_its_failure_classes() {
    let server = Running::start("", &[("openai", &mock([Reply::text("4")]))]).await;
    let document = server.send("GET", "/openapi.json", &[], "").await.json();
    let run = &document["paths"]["/v1/runs/{id}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"];
    let result = run["properties"]["attempts"]["items"]["properties"]["result"]["$ref"].as_str().unwrap();
    let result = document.pointer(&result[1..]).unwrap();
    for name in remand::Class::ALL.iter().map(|class| class.as_str()).chain(["ok", "cancelled"]) {
        assert!(result.to_string().contains(&format!("\"{name}\"")), "{name} is not in {result}");
    }
    assert!(!document.to_string().contains("[`"), "a description holds a rustdoc link");

    // A client that was generated from this document must still read a later release.
    for name in ["AttemptResult", "Stop", "WaitCause"] {
        let schema = Schema::new(&document["components"]["schemas"][name]).unwrap();
        assert!(schema.faults(&json!("a_new_name")).is_empty() && !schema.faults(&json!(1)).is_empty(), "{name}");
    }
}
