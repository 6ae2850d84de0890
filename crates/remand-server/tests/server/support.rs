//! A server on a free port, and a client for it.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use remand::internal::gateway::Gateway;
use remand::{Config, Shared};
use remand_mock::{Mock, Reply};
use remand_server::{Limits, Server};
use serde_json::{Value, json};

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const MESSAGES: &str = "/v1/messages";
pub(crate) const RESPONSES: &str = "/v1/responses";
pub(crate) const PROVIDER_KEY: &str = "sk-provider-0123456789";

pub(crate) fn mock(replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::start(replies).unwrap()
}

/// A reply of this JSON, as a provider might send it.
pub(crate) fn raw(status: u16, body: &Value) -> Reply {
    Reply::raw(status, [("content-type", "application/json")], body.to_string())
}

/// A stream of these events.
pub(crate) fn raw_stream(events: impl IntoIterator<Item = Value>) -> Reply {
    let body: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    Reply::raw(200, [("content-type", "text/event-stream")], body)
}

/// Settings in which the providers `a`, `b` and so on are these mocks, in these dialects, and `a/one` is the model.
pub(crate) fn config(settings: &str, providers: &[(&str, &Mock)]) -> String {
    let table = |((dialect, mock), name): (&(&str, &Mock), char)| {
        format!(
            "[providers.{name}]\ndialect = '{dialect}'\nbase_url = '{}'\napi_key = '{PROVIDER_KEY}-{name}'\n",
            mock.openai_url()
        )
    };
    let tables: String = providers.iter().zip('a'..).map(table).collect();
    format!("model = 'a/one'\nbackoff = 0.001\ngrounding = 'lexical'\n{settings}\n{tables}")
}

pub(crate) fn gateway(config: &str) -> Gateway {
    let (config, shared): (Config, _) = (config.parse().unwrap(), Shared::default());
    let builder = |name| config.agent(name).unwrap().shared(&shared);
    Gateway::new(builder(None), config.agents.keys().map(|name| (name.clone(), builder(Some(name))))).unwrap()
}

/// The default limits, with a change.
pub(crate) fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

/// Serves until its test's runtime ends.
#[derive(Clone, Copy)]
pub(crate) struct Running(pub SocketAddr);

impl Running {
    pub(crate) async fn start(settings: &str, providers: &[(&str, &Mock)]) -> Self {
        Self::with(&config(settings, providers), &[], Limits::default()).await
    }

    pub(crate) async fn with(config: &str, keys: &[&str], limits: Limits) -> Self {
        let server = Server::bind("127.0.0.1:0", gateway(config), keys, limits).await.unwrap();
        let address = server.address();
        tokio::spawn(server.run(std::future::pending()));
        Self(address)
    }

    pub(crate) async fn post(self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[], body.to_string()).await
    }

    pub(crate) async fn send(
        self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Answer {
        let request = http::Request::builder().method(method).uri(format!("http://{}{path}", self.0));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let client = Client::builder(TokioExecutor::new()).build_http();
        let (head, body) = client.request(request.body(Full::new(body.into())).unwrap()).await.unwrap().into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Answer { status: head.status.as_u16(), headers: head.headers, text }
    }
}

/// A request for the crew size in the dialect of `path`, with `more` fields.
pub(crate) fn ask(path: &str, more: Value) -> Value {
    let messages = json!([{"role": "user", "content": "State the crew size."}]);
    let mut request = match path {
        RESPONSES => json!({"model": "a/one", "input": "State the crew size."}),
        MESSAGES => json!({"model": "a/one", "max_tokens": 100, "messages": messages}),
        _ => json!({"model": "a/one", "messages": messages}),
    };
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub(crate) fn has_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        let data = self.text.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// The text that a client of any dialect would show, streamed or not.
    pub(crate) fn said(&self) -> String {
        let first = |json: &Value, paths: &[&str]| {
            paths.iter().find_map(|path| json.pointer(path)?.as_str().map(str::to_owned))
        };
        if self.header("content-type") == "text/event-stream" {
            self.events()
                .iter()
                .filter(|event| event["type"] != "response.reasoning_summary_text.delta")
                .filter_map(|event| first(event, &["/choices/0/delta/content", "/delta/text", "/delta"]))
                .collect()
        } else {
            first(&self.json(), &["/choices/0/message/content", "/content/0/text", "/output/0/content/0/text"])
                .unwrap_or_default()
        }
    }
}

/// Waits for something that another thread or task is about to make true.
pub(crate) async fn until(is_true: impl Fn() -> bool) {
    let waiting = async {
        while !is_true() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), waiting).await.expect("it never became true");
}
