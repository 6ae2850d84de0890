//! A backend under its name, with what [`Recovery`](remand_core::recovery::Recovery) knows of it.

use std::sync::Arc;

use futures_util::future::try_join_all;
use http::HeaderMap;
use remand_core::Secret;
use remand_core::provider::Profile;
use remand_core::recovery::{Route, RouteKind};
use remand_core::relay::{Changes, Original};
use serde_json::{Map, Value};

use super::command::Command;
use super::custom::{BoxedBackend, Custom};
use super::endpoint::Endpoint;
use super::local::LocalModel;
use super::redis::RedisKeys;
use super::remote_judge::RemoteJudge;
use super::stop::StopFilter;
use super::{Backend, Function, Request, Response, Stream};
use crate::support::key::KeyWriter;
use crate::{Error, Fault, Shared};

pub(crate) struct Model {
    pub route: Route,
    /// For a provider's model, with `redis` set.
    pub redis_keys: Option<RedisKeys>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Provider(Box<Endpoint>),
    Custom(Custom),
    Local(LocalModel),
    Command(Command),
    Function(Function),
    Judge(Box<RemoteJudge>),
}

impl Model {
    pub(super) fn new(route: Route, kind: Kind) -> Arc<Self> {
        Arc::new(Self { route, redis_keys: None, kind })
    }

    pub(crate) fn command(line: String) -> Arc<Self> {
        Self::new(Route::new("exec", RouteKind::Command), Kind::Command(Command(line)))
    }

    pub(crate) fn function(function: Function) -> Arc<Self> {
        Self::new(Route::new("function", RouteKind::InProcess), Kind::Function(function))
    }

    /// Makes one try.
    pub(crate) async fn send(&self, request: Request<'_>, stream: Stream<'_>) -> Result<Response, Fault> {
        if request.stop().is_empty() {
            return self.send_whole(request, stream).await;
        }
        Box::pin(self.send_until_stop(request, stream)).await
    }

    async fn send_until_stop(&self, request: Request<'_>, mut stream: Stream<'_>) -> Result<Response, Fault> {
        let mut stop = StopFilter::new(request.stop());
        let response = self.send_whole(request, Stream(&mut |piece| stop.forward(piece, &mut stream))).await?;
        Ok(stop.finish(response, &mut stream))
    }

    async fn send_whole(&self, request: Request<'_>, stream: Stream<'_>) -> Result<Response, Fault> {
        let backend: &dyn BoxedBackend = match &self.kind {
            // The usual case allocates nothing, and only it can send a passthrough as it was written.
            Kind::Provider(endpoint) => return endpoint.send(request, stream).await,
            Kind::Custom(custom) => custom,
            Kind::Local(model) => model,
            Kind::Command(command) => command,
            Kind::Function(function) => function,
            Kind::Judge(judge) => &**judge,
        };
        Box::pin(send_decoded(backend, request, stream)).await
    }

    /// Takes a rejected reply out of the Responses conversation that its provider added it to.
    pub(crate) async fn retract(&self, shared: &Shared, conversation: &str, items: &[String]) -> Result<(), String> {
        let Some(endpoint) = self.endpoint() else { return Ok(()) };
        try_join_all(items.iter().map(|item| endpoint.delete_item(shared, conversation, item))).await.map(drop)
    }

    /// The provider's profile, if this is a provider's model.
    pub(crate) fn profile(&self) -> Option<&'static Profile> {
        self.endpoint().map(Endpoint::profile)
    }

    /// The name of the pool that it is a member of.
    pub(crate) fn pool(&self) -> Option<&str> {
        self.route.pool.as_ref().map(|member| &*member.pool)
    }

    /// Asks the provider how many tokens a Messages request has, if it can tell.
    pub(crate) async fn count_tokens(
        &self,
        shared: &Shared,
        original: &Original,
        changes: Changes<'_>,
        headers: &HeaderMap,
    ) -> Option<u64> {
        self.endpoint()?.count_tokens(shared, original, changes, headers).await
    }

    /// The name of its provider.
    pub(crate) fn provider(&self) -> &str {
        self.route.name.split('/').next().unwrap_or_default()
    }

    pub(crate) fn is_hosted(&self) -> bool {
        self.profile().is_some_and(Profile::is_hosted)
    }

    /// The hub name or folder, if this is a local model.
    pub(crate) fn local_name(&self) -> Option<&str> {
        if let Kind::Local(LocalModel(name)) = &self.kind { Some(name) } else { None }
    }

    /// Whether this is a language model, which can also judge, and whose tokens count.
    pub(crate) fn is_model(&self) -> bool {
        matches!(self.kind, Kind::Provider(_) | Kind::Custom(_) | Kind::Local(_))
    }

    /// The error for a `cap` on cost when this has no price.
    pub(crate) fn unpriced(&self, cap: &str) -> Error {
        Error::Settings(format!(
            "`{cap}` needs the price of `{}`; add it to the provider's table, as in \
             prices = {{ \"MODEL\" = {{ input = 0.15, output = 0.6 }} }} for a million tokens",
            self.route.name
        ))
    }

    pub(crate) fn is_unpriced(&self) -> bool {
        self.is_model() && self.route.price.is_none()
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self.kind, Kind::Command(_))
    }

    pub(crate) fn can_call_tools(&self) -> bool {
        matches!(self.kind, Kind::Provider(_) | Kind::Custom(_))
    }

    pub(crate) fn key(&self) -> Option<&Secret> {
        if let Kind::Judge(judge) = &self.kind { judge.key.as_ref() } else { self.endpoint()?.key() }
    }

    /// The fields that its provider's table adds to each request.
    pub(crate) fn extra_body(&self) -> Option<&Map<String, Value>> {
        self.endpoint().map(Endpoint::extra_body)
    }

    /// Writes all that decides which answers this gives, for the cache's key.
    pub(crate) fn identify<'w>(&self, writer: &'w mut KeyWriter) -> &'w mut KeyWriter {
        match &self.kind {
            Kind::Provider(endpoint) => endpoint.identify(writer.text(&self.route.name)),
            Kind::Custom(custom) => writer.text(&self.route.name).bytes(&custom.id.to_le_bytes()),
            Kind::Judge(judge) => writer.text("judge").text(&judge.url.to_string()),
            Kind::Local(LocalModel(name)) => writer.text("local").text(name),
            Kind::Command(Command(line)) => {
                writer.text("exec").text(line).text(&std::env::current_dir().unwrap_or_default().to_string_lossy())
            }
            // Two closures cannot be compared, so each is taken to be unlike any other.
            Kind::Function(_) => writer.text("function").bytes(&fastrand::u128(..).to_le_bytes()),
        }
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        if let Kind::Provider(endpoint) = &self.kind { Some(endpoint) } else { None }
    }
}

async fn send_decoded(backend: &dyn BoxedBackend, request: Request<'_>, stream: Stream<'_>) -> Result<Response, Fault> {
    let decoded = request.passthrough.map(|written| written.original.neutral(request.changes(written))).transpose()?;
    let request =
        decoded.as_ref().map_or(request, |(instructions, messages)| Request { instructions, messages, ..request });
    backend.send_boxed(request, Stream(&mut *stream.0)).await
}
