//! Stands in for `local.rs` in a build without the feature `local`.

use remand_core::dialect::Piece;
use remand_core::{Class, Failure};
use remand_judge::{NeedsScores, Progress};

use super::{Request, Response};
use crate::Error;
use crate::event::Observers;
use crate::queue::Slot;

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

pub(super) async fn generate(_: &str, _: Request<'_>, _: &mut impl FnMut(Piece<'_>)) -> Result<Response, Failure> {
    Err(Failure::new(Class::ModelUnavailable, MISSING))
}
