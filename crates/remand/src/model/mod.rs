//! Everything that can write a draft: a provider, a local model, a command or a function. Each makes
//! one try and says how it went. None of them ever tries twice.

mod brief;
mod catalog;
mod command;
mod endpoint;
#[cfg_attr(not(feature = "local"), path = "no_local.rs")]
mod local;

use std::sync::Arc;

pub use brief::Brief;
pub(crate) use brief::Function;
use bytes::Bytes;
pub(crate) use catalog::Catalog;
use endpoint::Endpoint;
pub(crate) use local::LocalModels;
use remand_core::dialect::{Head, Instructions, Piece, Reply, Shape};
use remand_core::recovery::{Route, RouteKind};
use remand_core::{Failure, Message, Secret};

use crate::Shared;
use crate::event::Observers;

pub(crate) struct Model {
    pub route: Route,
    backend: Backend,
}

enum Backend {
    Remote(Box<Endpoint>),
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
    /// What commands and functions are told, since they have no history.
    pub briefing: Briefing<'a>,
    pub shared: &'a Shared,
    pub observers: &'a Observers,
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
    /// A provider's bytes, unless it streamed them.
    pub body: Option<Bytes>,
    /// Why a command says that its own draft is no good.
    pub complaint: Option<String>,
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        Self { reply, ..Self::default() }
    }
}

impl Model {
    pub(crate) fn command(line: String) -> Arc<Self> {
        Arc::new(Self {
            route: Route::new("exec", RouteKind::Command),
            backend: Backend::Command(line),
        })
    }

    pub(crate) fn function(function: Function) -> Arc<Self> {
        Arc::new(Self {
            route: Route::new("function", RouteKind::InProcess),
            backend: Backend::Function(function),
        })
    }

    /// Makes one try. `on_piece` sees the reply as it comes, if the backend streams it.
    pub(crate) async fn send(
        &self,
        request: Request<'_>,
        on_piece: &mut (impl FnMut(Piece<'_>) + Send),
    ) -> Result<Response, Failure> {
        // The rare backends are boxed to keep this future, which every request moves, small.
        match &self.backend {
            Backend::Remote(endpoint) => endpoint.send(request, on_piece).await,
            Backend::Local(name) => Box::pin(local::generate(name, request, on_piece)).await,
            Backend::Command(line) => Box::pin(command::draft(line, request)).await,
            Backend::Function(function) => brief::draft(function, request).await,
        }
    }

    /// The hub name or folder, if this is a local model.
    pub(crate) fn local_name(&self) -> Option<&str> {
        if let Backend::Local(name) = &self.backend { Some(name) } else { None }
    }

    /// Whether this is a language model, which can also judge, and whose tokens count.
    pub(crate) fn is_model(&self) -> bool {
        matches!(self.backend, Backend::Remote(_) | Backend::Local(_))
    }

    pub(crate) fn can_call_tools(&self) -> bool {
        matches!(self.backend, Backend::Remote(_))
    }

    pub(crate) fn key(&self) -> Option<&Secret> {
        if let Backend::Remote(endpoint) = &self.backend { endpoint.key() } else { None }
    }

    /// All that decides which answers this gives, for the cache's key.
    pub(crate) fn identity(&self) -> String {
        match &self.backend {
            Backend::Remote(endpoint) => endpoint.identity(),
            Backend::Local(name) => format!("local {name}"),
            Backend::Command(line) => {
                format!("exec {line:?} in {:?}", std::env::current_dir().ok())
            }
            // Two closures cannot be compared, so each is taken to be unlike any other.
            Backend::Function(_) => format!("function {:x}", fastrand::u128(..)),
        }
    }
}
