//! Everything that can write a draft: a provider, a local model, a command or a function. Each makes
//! one try and says how it went. None of them ever tries twice.

mod brief;
mod catalog;
mod command;
mod endpoint;
#[cfg_attr(not(feature = "local"), path = "no_local.rs")]
mod local;
mod remote_judge;

use std::sync::Arc;

pub use brief::Brief;
pub(crate) use brief::Function;
pub(crate) use catalog::Catalog;
use endpoint::Endpoint;
use futures_util::future::try_join_all;
pub(crate) use local::LocalModels;
use remand_core::dialect::{Head, Instructions, Piece, Reply, Shape, Wire};
use remand_core::provider::Profile;
use remand_core::recovery::{Route, RouteKind};
use remand_core::relay::Changes;
use remand_core::{Failure, Message, Secret, Verdict};
use remote_judge::RemoteJudge;
use serde_json::{Map, Value};

use crate::cache::KeyWriter;
use crate::event::Observers;
use crate::fleet::Membership;
use crate::gateway::{Relay, Reservation};
use crate::{Error, Shared};

const USER_AGENT: http::HeaderValue = http::HeaderValue::from_static(concat!("remand/", env!("CARGO_PKG_VERSION")));

pub(crate) struct Model {
    pub route: Route,
    /// For a provider's model, with `redis` set.
    pub membership: Option<Membership>,
    backend: Backend,
}

enum Backend {
    Remote(Box<Endpoint>),
    Here(Here),
    Judge(Box<RemoteJudge>),
}

/// What runs on this machine.
enum Here {
    /// A hub name or a folder.
    Local(String),
    Command(String),
    Function(Function),
}

/// One request, in no backend's words.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub instructions: &'a Instructions,
    pub messages: &'a [&'a Message],
    pub shape: Shape,
    /// A gateway client's request. `instructions` and `messages` are then changes to it.
    pub relay: Option<&'a Relay>,
    /// Whether old exchanges were dropped from `messages`.
    pub is_trimmed: bool,
    /// What commands and functions are told, since they have no history.
    pub briefing: Briefing<'a>,
    pub shared: &'a Shared,
    pub observers: &'a Observers,
}

impl<'a> Request<'a> {
    fn changes(&self, relay: &Relay) -> Changes<'a> {
        let messages = if self.is_trimmed { self.messages } else { &self.messages[relay.decoded..] };
        Changes {
            instructions: self.instructions,
            messages,
            is_trimmed: self.is_trimmed,
            shape: self.shape,
            addressee: relay.addressee,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Briefing<'a> {
    pub task: &'a str,
    pub draft: u32,
    pub reasons: &'a [String],
    pub last_error: Option<&'a str>,
}

/// A reply that arrived whole.
#[derive(Debug, Default)]
pub(crate) struct Response {
    pub reply: Reply,
    /// A provider's headers.
    pub head: Option<Head>,
    /// A provider's bytes, if the gateway can pass them on.
    pub wire: Wire,
    /// Why a command says that its own draft is no good.
    pub complaint: Option<String>,
    /// The gate's verdict against a part of it that the judge would not see.
    pub objection: Option<Verdict>,
    /// Whether its answer holds what must not be stored. The judge will say so.
    pub is_forbidden: bool,
    /// Its share of a server's memory.
    pub memory: Option<Reservation>,
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        Self { reply, ..Self::default() }
    }
}

impl Here {
    async fn send(
        &self,
        request: Request<'_>,
        on_piece: &mut (impl FnMut(Piece<'_>) + Send),
    ) -> Result<Response, Failure> {
        let decoded = request.relay.map(|relay| relay.original.neutral(request.changes(relay))).transpose()?;
        let request =
            decoded.as_ref().map_or(request, |(instructions, messages)| Request { instructions, messages, ..request });
        match self {
            Self::Local(name) => local::generate(name, request, on_piece).await,
            Self::Command(line) => command::draft(line, request).await,
            Self::Function(function) => brief::draft(function, request).await,
        }
    }
}

impl Model {
    fn here(route: Route, here: Here) -> Arc<Self> {
        Arc::new(Self { route, membership: None, backend: Backend::Here(here) })
    }

    pub(crate) fn command(line: String) -> Arc<Self> {
        Self::here(Route::new("exec", RouteKind::Command), Here::Command(line))
    }

    pub(crate) fn function(function: Function) -> Arc<Self> {
        Self::here(Route::new("function", RouteKind::InProcess), Here::Function(function))
    }

    /// Makes one try. `on_piece` sees the reply as it comes, if the backend streams it.
    pub(crate) async fn send(
        &self,
        request: Request<'_>,
        on_piece: &mut (impl FnMut(Piece<'_>) + Send),
    ) -> Result<Response, Failure> {
        match &self.backend {
            Backend::Remote(endpoint) => endpoint.send(request, on_piece).await,
            // Boxed to keep the usual future, which every request moves, small.
            Backend::Here(here) => Box::pin(here.send(request, on_piece)).await,
            Backend::Judge(judge) => Box::pin(judge.send(request)).await,
        }
    }

    /// Takes a rejected reply out of the Responses conversation that its provider added it to.
    pub(crate) async fn retract(&self, shared: &Shared, conversation: &str, items: &[String]) -> Result<(), String> {
        let Backend::Remote(endpoint) = &self.backend else { return Ok(()) };
        try_join_all(items.iter().map(|item| endpoint.delete_item(shared, conversation, item))).await.map(drop)
    }

    /// The provider's ways, if this is a provider's model.
    pub(crate) fn profile(&self) -> Option<&'static Profile> {
        if let Backend::Remote(endpoint) = &self.backend { Some(endpoint.profile()) } else { None }
    }

    pub(crate) fn is_hosted(&self) -> bool {
        self.profile().is_some_and(Profile::is_hosted)
    }

    /// The hub name or folder, if this is a local model.
    pub(crate) fn local_name(&self) -> Option<&str> {
        if let Backend::Here(Here::Local(name)) = &self.backend { Some(name) } else { None }
    }

    /// Whether this is a language model, which can also judge, and whose tokens count.
    pub(crate) fn is_model(&self) -> bool {
        matches!(self.backend, Backend::Remote(_) | Backend::Here(Here::Local(_)))
    }

    /// The error for a `cap` on cost when this has no price.
    pub(crate) fn unpriced(&self, cap: &str) -> Error {
        Error::Settings(format!(
            "`{cap}` needs the price of `{}`; add it to the provider's table, as in \
             prices = {{ \"MODEL\" = {{ input = 0.15, output = 0.6 }} }} for a million tokens",
            self.route.name
        ))
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self.backend, Backend::Here(Here::Command(_)))
    }

    pub(crate) fn can_call_tools(&self) -> bool {
        matches!(self.backend, Backend::Remote(_))
    }

    pub(crate) fn key(&self) -> Option<&Secret> {
        match &self.backend {
            Backend::Remote(endpoint) => endpoint.key(),
            Backend::Judge(judge) => judge.key.as_ref(),
            Backend::Here(_) => None,
        }
    }

    /// The fields that its provider's table adds to each request.
    pub(crate) fn extra_body(&self) -> Option<&Map<String, Value>> {
        if let Backend::Remote(endpoint) = &self.backend { Some(endpoint.extra_body()) } else { None }
    }

    /// Writes all that decides which answers this gives, for the cache's key.
    pub(crate) fn identify<'w>(&self, writer: &'w mut KeyWriter) -> &'w mut KeyWriter {
        match &self.backend {
            Backend::Remote(endpoint) => writer
                .text(&self.route.name)
                .text(endpoint.profile().name)
                .text(&endpoint.address())
                .json(&self.extra_body()),
            Backend::Judge(judge) => writer.text("judge").text(&judge.url.to_string()),
            Backend::Here(Here::Local(name)) => writer.text("local").text(name),
            Backend::Here(Here::Command(line)) => {
                writer.text("exec").text(line).text(&std::env::current_dir().unwrap_or_default().to_string_lossy())
            }
            // Two closures cannot be compared, so each is taken to be unlike any other.
            Backend::Here(Here::Function(_)) => writer.text("function").bytes(&fastrand::u128(..).to_le_bytes()),
        }
    }
}
