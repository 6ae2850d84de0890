//! Users' own code in a run: backends, request hooks, checks with context, errors and spans.

use std::collections::VecDeque;
use std::error::Error as _;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use remand::backend::{Request, Response, Stream};
use remand::{
    Agent, AgentBuilder, Assessment, Backend, Check, Class, Config, Event, Fault, Grounding, Message, Price, Provider,
    Stop, Tool, ToolCall, Usage,
};
use remand_mock::Reply;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::{agent, mock, outcome};

/// Gives its replies in order, and then never answers. It keeps each request's messages.
#[derive(Clone, Default)]
struct Scripted {
    replies: Arc<Mutex<VecDeque<Result<Response, Fault>>>>,
    seen: Arc<Mutex<Vec<Vec<Message>>>>,
}

impl Scripted {
    fn new(replies: impl IntoIterator<Item = Result<Response, Fault>>) -> Self {
        Self { replies: Arc::new(Mutex::new(replies.into_iter().collect())), ..Self::default() }
    }

    fn agent(&self) -> AgentBuilder {
        Agent::builder().backend("own", self.clone()).model("own/small").backoff(0.001)
    }
}

impl Backend for Scripted {
    async fn send(&self, request: Request<'_>, _: Stream<'_>) -> Result<Response, Fault> {
        assert_eq!(request.model(), "small");
        self.seen.lock().unwrap().push(request.messages().map(|message| message.into_owned()).collect());
        let Some(reply) = self.replies.lock().unwrap().pop_front() else { return std::future::pending().await };
        reply
    }
}

#[tokio::test]
async fn a_backend_calls_tools_hears_the_reasons_and_is_priced() {
    let call = ToolCall::new("1", "crew", "{}");
    let replies = [Response::text("").tool_call(call), Response::text("Six."), Response::text("4")];
    let own = Scripted::new(replies.map(|reply| Ok(reply.usage(Usage::new(1_000_000, 0)))));
    let crew = Tool::from_schema("crew", "Counts.", serde_json::json!({"type": "object"}), async |_, _| {
        Ok(remand::ToolOutput::new("four"))
    });
    let mut provider = Provider::default();
    provider.prices.insert("*".into(), Price::new(2.0, 0.0));
    let outcome = outcome(own.agent().add_provider("own", provider).tool(crew).checks(Check::equals("4"))).await;

    assert_eq!((outcome.output.as_deref(), outcome.calls, outcome.cost), (Some("4"), 3, Some(6.0)));
    let last = own.seen.lock().unwrap().pop().unwrap();
    assert_eq!((last[1].calls()[0].result_text(), &last[2]), ("four", &Message::assistant("Six.")));
    assert!(format!("{:?}", last[3]).contains("not accepted"), "{last:?}");
}

#[tokio::test]
async fn a_backends_failures_are_handled_by_their_class() {
    let spent = br#"{"error": {"code": "insufficient_quota"}}"#;
    for (first, tries, stop) in [
        (Err(io::Error::other("reset").into()), 2, Stop::Passed),
        (Err(Fault::new(Class::RateLimited, "slow down").retry_after(Duration::from_millis(5))), 2, Stop::Passed),
        (Err(Fault::new(Class::Overloaded, "busy")), 2, Stop::Passed),
        (Err(Fault::new(Class::Auth, "no such key")), 1, Stop::Auth),
        (Err(Fault::from_reply("spent", 429, [], spent)), 1, Stop::Quota),
        (Err(Fault::new(Class::ContentFilter, "refused")), 1, Stop::ContentFilter),
        (Ok(Response::text("It w").truncated()), 1, Stop::Truncated),
    ] {
        let outcome = outcome(Scripted::new([first, Ok(Response::text("4"))]).agent().max_tokens(2)).await;
        assert_eq!((outcome.calls, outcome.stop), (tries, stop));
    }
}

#[tokio::test]
async fn a_backend_stands_anywhere_in_a_chain() {
    let (own, down) = (Scripted::new([Ok(Response::text("4"))]), mock([Reply::quota()]));
    let second = outcome(agent(&down).backend("own", own).fallback("own/small")).await;
    assert_eq!(second.model.as_deref(), Some("own/small"));

    let up = mock([Reply::text("4")]);
    let silent = Scripted::default().agent().timeout(0.2).add_provider("lab", Provider::at(up.openai_url()));
    assert_eq!(outcome(silent.fallback("lab/large")).await.model.as_deref(), Some("lab/large"));

    let empty = Scripted::new((0..3).map(|_| Ok(Response::text("")))).agent();
    let empty = empty.add_provider("lab", Provider::at(up.openai_url())).fallback("lab/large");
    assert_eq!(outcome(empty).await.model.as_deref(), Some("lab/large"));

    let judge = Scripted::new([Ok(Response::text(r#"{"unsupported": []}"#))]);
    let judged = agent(&up).backend("own", judge).judge_model("own/small").evidence("The crew size was 4.");
    let outcome = outcome(judged).await;
    assert_eq!((outcome.stop, outcome.attempts[1].model.as_str()), (Stop::Passed, "own/small"));
}

#[tokio::test]
async fn a_backends_stream_ends_as_the_text_that_was_judged() {
    struct Breaking(AtomicU32);
    impl Backend for Breaking {
        async fn send(&self, _: Request<'_>, mut stream: Stream<'_>) -> Result<Response, Fault> {
            stream.progress();
            stream.text("It was ");
            match self.0.fetch_add(1, Ordering::Relaxed) {
                0 => Err("cut".into()),
                1 => Ok(Response::text("Something else.")),
                _ => Ok(Response::text("It was 4.")),
            }
        }
    }
    let agent = Agent::builder().backend("own", Breaking(0.into())).model("own").backoff(0.001).build().unwrap();
    let (mut events, mut shown) = (agent.run("State the crew size.").stream(), String::new());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Text { text, .. } => shown += &text,
            Event::Restart => shown += "|",
            _ => {}
        }
    }
    assert_eq!(shown, "It was |It was |It was 4.");
}

#[tokio::test]
async fn a_hook_signs_every_try_for_its_own_provider_alone() {
    let (first, second) = (mock([Reply::status(503)]), mock([Reply::text("4")]));
    let builder = Agent::builder()
        .add_provider("first", Provider::at(first.openai_url()))
        .add_provider("second", Provider::at(second.openai_url()))
        .model("first/a")
        .fallback("second/b")
        .backoff(0.001);
    let signing = builder.clone().before_request("first", async |mut request| {
        let signature = format!("{} bytes", request.body().len());
        request.headers_mut().insert("x-signature", signature.parse()?);
        Ok(request)
    });
    assert_eq!(outcome(signing).await.stop, Stop::Passed);
    let signed = |mock: &remand_mock::Mock| {
        Vec::from_iter(mock.requests().iter().map(|request| request.header("x-signature").is_some()))
    };
    assert_eq!((signed(&first), signed(&second)), (vec![true; 3], vec![false]));

    let refusing = builder.clone().before_request("first", async |_| Err(Fault::new(Class::Auth, "no token")));
    assert_eq!((outcome(refusing).await.calls, first.requests().len()), (2, 3));
    let misspelt = builder.before_request("frist", async |request| Ok(request)).build().unwrap_err();
    assert!(misspelt.to_string().contains("`first`"), "{misspelt}");
}

#[tokio::test]
async fn a_check_sees_the_task_and_the_evidence() {
    let own = Scripted::new([Ok(Response::text("Crew: 4"))]);
    let agent = own.agent().grounding(Grounding::Lexical).evidence("Crew: 4").build().unwrap();
    let run = agent.run("Quote it.").evidence("Cabin: 2").check_with_context("seen", async |context| {
        Ok(Assessment::Fail(vec![
            [&context.task, &context.draft, &context.evidence().join("+")].map(String::as_str).join("|"),
        ]))
    });
    assert_eq!(run.outcome().await.unwrap().reasons(), ["Quote it.|Crew: 4|Crew: 4+Cabin: 2"]);
}

#[tokio::test]
async fn errors_keep_their_source_unless_it_holds_a_key() {
    let kind = |source: Option<&(dyn std::error::Error + 'static)>| Some(source?.downcast_ref::<io::Error>()?.kind());
    let failure = async |builder: AgentBuilder| builder.retries(0).build().unwrap().run("Go.").await.unwrap_err();
    let broken = |text: &str| Fault::from(io::Error::new(io::ErrorKind::BrokenPipe, text));

    assert_eq!(kind(Config::load("no-such.toml").unwrap_err().source()), Some(io::ErrorKind::NotFound));
    let error = failure(Scripted::new([Err(broken("gone"))]).agent()).await;
    assert_eq!(kind(error.source()), Some(io::ErrorKind::BrokenPipe));
    let checked =
        Scripted::new([Ok(Response::text("4"))]).agent().check_with("own", move |_| async move { Err(broken("gone")) });
    assert_eq!(kind(failure(checked).await.source()), Some(io::ErrorKind::BrokenPipe));

    let mut provider = Provider::at("http://127.0.0.1:9/v1");
    provider.api_key = Some("a-key-of-some-length".into());
    let leaking = Scripted::new([Err(broken("refused a-key-of-some-length"))]).agent().add_provider("lab", provider);
    let error = failure(leaking).await;
    assert!(error.source().is_none() && !format!("{error:?}").contains("of-some-length"), "{error:?}");
}

#[tokio::test]
async fn a_run_has_spans_without_its_text() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).with_span_events(FmtSpan::CLOSE).with_writer(log.reopen().unwrap());
    // For every thread: a span that another test meets first would otherwise stay disabled.
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    let own = Scripted::new([Err("a private error".into()), Ok(Response::text("A private 4."))]);
    outcome(own.agent().name("traced").checks(Check::contains("4"))).await;

    let log = std::fs::read_to_string(log.path()).unwrap();
    let lines = Vec::from_iter(log.lines().filter(|line| line.contains("invoke_agent traced")));
    let expected =
        ["error.type=\"transient\"", "remand.result=\"ok\"", "gen_ai.evaluation.result", "remand.stop=\"passed\""];
    assert_eq!(lines.len(), expected.len(), "{lines:?}");
    for (line, part) in lines.iter().zip(expected) {
        assert!(line.contains(part) && !line.contains("private"), "{line}");
    }
}

#[tokio::test]
async fn one_credential_is_never_shown_and_rests_no_other() {
    let refusal = Reply::raw(
        401,
        [("content-type", "application/json")],
        r#"{"error": {"code": "invalid_api_key", "message": "bad key tok_9f8e7d6c5b4a"}}"#,
    );
    let (server, shared) = (mock([refusal, Reply::text("4")]), remand::Shared::default());
    let with = |token: &'static str| {
        let builder = Agent::builder().shared(&shared).add_provider("openai", Provider::at(server.openai_url()));
        let spare = builder.backend("own", Scripted::new([Err(Fault::permanent("no"))])).fallback("own/small");
        spare.model("openai/a").before_request("openai", move |mut request| async move {
            request.headers_mut().insert("authorization", format!("Bearer {token}").parse()?);
            Ok(request)
        })
    };
    let refused = format!("{:?}", outcome(with("tok_9f8e7d6c5b4a")).await);
    assert!(refused.contains("bad key") && !refused.contains("9f8e"), "{refused}");
    let other = outcome(with("tok_another_one")).await;
    assert_eq!((other.calls, other.stop), (1, Stop::Passed));

    let own = |reply| {
        Scripted::new([reply])
            .agent()
            .shared(&shared)
            .fallback("lab/a")
            .add_provider("lab", Provider::at(server.openai_url()))
    };
    outcome(own(Err(Fault::new(Class::Auth, "no")))).await;
    assert_eq!(outcome(own(Ok(Response::text("4")))).await.model.as_deref(), Some("own/small"));
}
