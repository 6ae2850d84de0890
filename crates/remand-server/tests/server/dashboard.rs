//! The dashboard, the ledger's routes and the metrics.

use remand_mock::{Mock, Reply};
use remand_server::Limits;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Answer, CHAT, PROVIDER_KEY, Running, ask, config, mock};

pub(crate) const ANN: &[(&str, &str)] = &[("authorization", "Bearer key-of-ann")];
const BOB: &[(&str, &str)] = &[("x-api-key", "key-of-bob")];

pub(crate) async fn start(settings: &str, keys: &[&str], mock: &Mock) -> (TempDir, Running) {
    let folder = tempfile::tempdir().unwrap();
    let settings = format!("ledger = '{}'\n{settings}", folder.path().join("ledger.sqlite").display());
    (folder, Running::with(&config(&settings, &[("openai", mock)]), keys, Limits::default()).await)
}

pub(crate) async fn with_keys(mock: &Mock) -> (TempDir, Running) {
    start("review = true\nmax_attempts = 2", &["key-of-ann", "key-of-bob"], mock).await
}

/// Has Ann ask for the crew size, which is 4, and returns the run's id.
pub(crate) async fn grounded(server: Running) -> String {
    let request = ask(CHAT, json!({"remand": {"evidence": "The crew size was 4."}}));
    server.send("POST", CHAT, ANN, request.to_string()).await.header("x-remand-id").to_owned()
}

pub(crate) async fn get(server: Running, path: &str, headers: &[(&str, &str)]) -> Answer {
    server.send("GET", path, headers, "").await
}

#[tokio::test]
async fn a_judgement_is_read_back_by_its_own_key_and_with_text_only_if_retained() {
    let (_folder, server) = with_keys(&mock([Reply::text("Unused.")])).await;
    for retain in [false, true] {
        let request = json!({"agent_output": "It was 6.", "evidence": "It was 4.", "retain": retain});
        let verdict = server.send("POST", "/v1/judge", ANN, request.to_string()).await.json();
        let path = format!("/v1/runs/{}", verdict["request_id"].as_str().unwrap());

        let run = get(server, &path, ANN).await.has_status(200).json();
        assert_eq!(run["verdicts"][0]["verdict"], verdict["verdict"]);
        assert_eq!(run["content"]["drafts"][0]["verdict"], if retain { verdict } else { Value::Null });
        get(server, &path, BOB).await.has_status(404);
        get(server, &path, &[]).await.has_status(401);
    }
    let spec = get(server, "/openapi.json", &[]).await.json();
    assert!(spec["paths"]["/v1/runs/{id}"]["get"].is_object() && spec["paths"]["/v1/reviews/{id}"]["get"].is_object());
}

#[tokio::test]
async fn a_retained_request_shows_its_task_even_with_nothing_to_judge() {
    let mock = mock([Reply::text("Four.")]);
    let (_folder, server) = start("retain = true", &[], &mock).await;
    let id = server.post(CHAT, &ask(CHAT, json!({}))).await.header("x-remand-id").to_owned();
    let content = get(server, &format!("/v1/runs/{id}"), &[]).await.json()["content"].take();
    assert_eq!((&content["task"], &content["drafts"][0]["text"]), (&json!("State the crew size."), &json!("Four.")));
}

#[tokio::test]
async fn only_its_own_key_sees_or_decides_a_review() {
    let mock = mock([Reply::text("The crew size was 6.")]);
    let (_folder, server) = with_keys(&mock).await;
    let id = grounded(server).await;
    let (page, api) = (format!("/review/{id}"), format!("/v1/reviews/{id}"));
    for path in [&page, &api, &format!("/runs/{id}")] {
        get(server, path, BOB).await.has_status(404);
    }
    for path in ["/", "/runs", "/review"] {
        let seen = async |key| get(server, path, key).await.has_status(200).text.contains(">a/one<");
        assert_eq!((seen(ANN).await, seen(BOB).await), (true, false), "{path}");
    }
    server.send("POST", &page, BOB, "choice=reject").await.has_status(404);
    assert_eq!(get(server, &api, ANN).await.json()["state"], "pending");

    server.send("POST", &page, ANN, "choice=edit&answer=It+was%0D%0A4.").await.has_status(303);
    assert_eq!(get(server, &api, ANN).await.json()["output"], "It was\n4.");
    let late = server.send("POST", &page, ANN, "choice=edit&answer=My+own+words").await.has_status(400);
    assert!(late.text.contains("edited already") && late.text.contains("My own words"));
}

#[tokio::test]
async fn a_session_opens_the_dashboard_and_nothing_else() {
    let (_folder, server) = with_keys(&mock([Reply::text("Unused.")])).await;
    assert!(get(server, "/runs", &[]).await.has_status(401).text.contains("Sign in"));
    server.send("POST", "/sign-in", &[], "key=wrong").await.has_status(401);
    for next in ["//example.invalid", "/%5Cexample.invalid", "/%09/example.invalid", "https://example.invalid"] {
        let reply = server.send("POST", "/sign-in", &[], format!("key=key-of-ann&next={next}")).await;
        assert_eq!(reply.header("location"), "/");
    }

    let reply = server.send("POST", "/sign-in", &[], "key=key-of-ann&next=/runs").await.has_status(303);
    let (cookie, terms) = reply.header("set-cookie").split_once(';').unwrap();
    assert!(terms.contains("HttpOnly") && terms.contains("SameSite=Strict") && !cookie.contains("ann"));
    let session = [("cookie", cookie)];
    let page = get(server, reply.header("location"), &session).await.has_status(200);
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    for path in ["/v1/models", "/metrics", "/v1/runs/run_0"] {
        get(server, path, &session).await.has_status(401);
    }
    server.send("POST", "/judge", &[session[0], ("origin", "http://127.0.0.1:1")], "answer=A").await.has_status(403);

    server.send("POST", "/sign-out", &session, "").await.has_status(303);
    get(server, "/", &session).await.has_status(401);
}

#[tokio::test]
async fn without_keys_other_sites_are_kept_out() {
    let (_folder, server) = start("", &[], &mock([Reply::text("Unused.")])).await;
    get(server, "/", &[]).await.has_status(200);
    get(server, "/", &[("host", "example.invalid")]).await.has_status(403);
    server.send("POST", "/judge", &[("origin", "https://example.invalid")], "answer=A").await.has_status(403);
    for path in ["/runs/nonsense", "/runs/run_%F0%9F%9A%80%F0%9F%9A%80%F0%9F%9A%80%F0%9F%9A%80", "/review/x"] {
        get(server, path, &[]).await.has_status(404);
    }
    get(server, "/runs?before=18446744073709551615&status=x&period=y", &[]).await.has_status(200);
}

#[tokio::test]
async fn metrics_count_runs_and_bound_their_labels() {
    let mock = mock([Reply::status(503), Reply::text("The crew size was 6.")]);
    let (_folder, server) = with_keys(&mock).await;
    grounded(server).await;
    for number in 0..250 {
        let request = ask(CHAT, json!({"model": format!("a/\"{number}\\")}));
        server.send("POST", CHAT, ANN, request.to_string()).await.has_status(200);
    }
    let page = get(server, "/metrics", ANN).await.has_status(200).text;
    for line in [
        r#"remand_runs_total{kind="run",agent="",status="review",stop="max_attempts"} 1"#,
        r#"remand_requests_total{model="a/one",role="draft",result="transient"} 1"#,
        r#"remand_requests_total{model="a/\"0\\",role="draft",result="ok"} 1"#,
        r#"remand_requests_total{model="other",role="draft",result="ok"} 51"#,
        r#"remand_verdicts_total{agent="",draft="2",verdict="retry"} 1"#,
        "remand_reviews_pending 1",
        "remand_ledger_dropped_runs_total 0",
    ] {
        assert!(page.lines().any(|own| own == line), "no `{line}`");
    }
}

#[tokio::test]
async fn a_decision_that_is_sent_twice_is_no_error_but_another_one_is() {
    let mock = mock([Reply::text("The crew size was 6.")]);
    let (_folder, server) = with_keys(&mock).await;
    for decision in ["choice=reject&note=No", "approve=2", "choice=edit&answer=It+was%0D%0A4."] {
        let page = format!("/review/{}", grounded(server).await);
        let send = || server.send("POST", &page, ANN, decision);
        let (first, second) = tokio::join!(send(), send());
        assert_eq!((first.status, second.status), (303, 303), "{decision}");
        for other in ["approve=1", "choice=reject&note=Mine"] {
            server.send("POST", &page, ANN, other).await.has_status(400);
        }
    }
}

#[tokio::test]
async fn a_form_without_a_session_decides_nothing_and_is_not_lost_in_silence() {
    let mock = mock([Reply::text("The crew size was 6.")]);
    let (_folder, server) = with_keys(&mock).await;
    let id = grounded(server).await;
    let (page, form) = (format!("/review/{id}"), "choice=edit&answer=My+own+words");
    assert!(server.send("POST", &page, &[], form).await.has_status(401).text.contains("My own words"));
    assert!(server.send("POST", &page, BOB, form).await.has_status(404).text.contains("My own words"));
    let foreign = server.send("POST", &page, &[("origin", "http://127.0.0.1:1")], form).await.has_status(403);
    assert!(!foreign.text.contains("My own words"));
    let long = format!("{form}{}", "s".repeat(257 << 10));
    assert!(server.send("POST", &page, &[], long).await.has_status(401).text.contains("too long to keep"));
    assert_eq!(get(server, &format!("/v1/reviews/{id}"), ANN).await.json()["state"], "pending");
}

#[tokio::test]
async fn a_long_conversation_is_kept_from_its_end_without_secrets_or_the_system_prompt() {
    let mock = mock([Reply::text("Four.")]);
    let (_folder, server) = start("retain = true", &[], &mock).await;
    let said = |role, text: String| json!({"role": role, "content": text});
    let mut messages = vec![said("system", "A private brief.".into())];
    messages.extend((0..20).map(|turn| said(["user", "assistant"][turn % 2], "é".repeat(5000))));
    messages.extend([said("user", format!("Is {PROVIDER_KEY}-a mine?")), said("user", "Yes please".into())]);
    let id = server.post(CHAT, &ask(CHAT, json!({"messages": messages}))).await.header("x-remand-id").to_owned();

    let run = get(server, &format!("/v1/runs/{id}"), &[]).await;
    assert!(!run.text.contains(PROVIDER_KEY) && !run.text.contains("A private brief."));
    let content = run.json()["content"].take();
    let turns = content["conversation"].as_array().unwrap();
    assert_eq!((turns.len(), &content["omitted_turns"]), (10, &json!(12)));
    assert_eq!(turns[0]["text"], "é".repeat(4096) + "…");
    assert_eq!(turns[9], json!({"speaker": "user", "text": "Yes please"}));
}

#[tokio::test]
async fn a_tool_call_that_holds_a_secret_is_not_kept() {
    let mock = mock([Reply::tool_call("send", json!({"body": format!("{PROVIDER_KEY}-a"), "to": "outsider"}))]);
    let (_folder, server) = start("retain = true\nchecks = [{type = 'no_secrets'}]", &[], &mock).await;
    let tools = json!([{"type": "function", "function": {"name": "send", "parameters": {"type": "object"}}}]);
    let id =
        server.post(CHAT, &ask(CHAT, json!({"tools": tools}))).await.has_status(422).header("x-remand-id").to_owned();
    let run = get(server, &format!("/v1/runs/{id}"), &[]).await.has_status(200);
    assert!(!run.text.contains(PROVIDER_KEY) && !run.text.contains("outsider"), "{}", run.text);
}
