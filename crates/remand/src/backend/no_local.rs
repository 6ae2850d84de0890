//! Stands in for `local.rs` in a build without the feature `local`.

use remand_core::Class;
use remand_judge::{NeedsScores, Progress};

use super::{Backend, Request, Response, Stream};
use crate::support::event::Observers;
use crate::support::queue::Slot;
use crate::{Error, Fault};

const MISSING: &str = "this build has no in-process models; turn on the feature `local` of the `remand` crate";

#[derive(Default)]
pub(crate) struct LocalModels;

impl LocalModels {
    pub(crate) async fn prepare(&self, name: &str, _: &Observers) -> Result<(), Error> {
        weights(Some(name)).map(drop)
    }

    pub(crate) async fn score(
        &self,
        _: Option<&str>,
        _: NeedsScores,
        _: &Observers,
        _: Slot,
    ) -> Result<Progress, String> {
        Err(format!("{MISSING}, or set `grounding` to `lexical`"))
    }
}

pub(super) fn weights(_: Option<&str>) -> Result<String, Error> {
    Err(Error::Settings(MISSING.into()))
}

pub(super) struct LocalModel(pub String);

impl Backend for LocalModel {
    async fn send(&self, _: Request<'_>, _: Stream<'_>) -> Result<Response, Fault> {
        Err(Fault::new(Class::ModelUnavailable, MISSING))
    }
}
