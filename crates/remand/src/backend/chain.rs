//! The models that an agent's settings name.

use std::sync::Arc;

use super::{Catalog, Model};
use crate::{Error, Settings};

/// The models for each role, in the order in which they are tried.
pub(crate) struct ModelChain {
    pub drafters: Vec<Arc<Model>>,
    pub escalation: Vec<Arc<Model>>,
    /// Or why there are none, which matters only to a run with criteria.
    pub judges: Result<Vec<Arc<Model>>, String>,
}

impl ModelChain {
    /// `first`, and the other models that `settings` name. A gateway has no `first` until a request names one.
    pub(crate) fn starting_with(first: Vec<Arc<Model>>, catalog: &Catalog, settings: &Settings) -> Result<Self, Error> {
        let mut drafters = first;
        let fallbacks = settings.fallback.as_deref().unwrap_or_default().iter().flat_map(|names| names.split(','));
        for model in models(catalog, fallbacks.filter(|name| !name.trim().is_empty()))? {
            // A model that is listed twice would get twice its resends.
            if drafters.iter().all(|earlier| earlier.route.name != model.route.name) {
                drafters.push(model);
            }
        }
        let escalation = models(catalog, settings.escalate_to.as_deref())?;
        let can_judge = drafters.first().is_some_and(|first| first.is_model());
        let judges = match (&settings.judge_model, &settings.judge_url) {
            (None, None) if can_judge => Ok(drafters.clone()),
            _ => Self::without_drafters(catalog, settings)?.judges,
        };
        let chain = Self { drafters, escalation, judges };
        let refusal = chain.unpriced().filter(|_| settings.max_cost.is_some()).map(|model| model.unpriced("max_cost"));
        refusal.map_or(Ok(chain), Err)
    }

    pub(crate) fn without_drafters(catalog: &Catalog, settings: &Settings) -> Result<Self, Error> {
        let judges = match (Model::remote_judge(settings, &catalog.shared)?, &settings.judge_model) {
            (Some(remote), _) => Ok(vec![remote]),
            (None, Some(name)) => Ok(catalog.models(name)?),
            (None, None) => {
                catalog.primary(settings).and_then(|name| catalog.models(&name)).map_err(|error| error.to_string())
            }
        };
        Ok(Self { drafters: Vec::new(), escalation: Vec::new(), judges })
    }

    /// The model that is first in line or, for a pool, its members.
    pub(crate) fn first_choices(&self) -> &[Arc<Model>] {
        let is_same_pool = |one: &Arc<Model>, next: &Arc<Model>| one.pool().is_some() && one.pool() == next.pool();
        self.drafters.chunk_by(is_same_pool).next().unwrap_or_default()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.drafters.iter().chain(&self.escalation).chain(self.judges.iter().flatten())
    }

    pub(crate) fn unpriced(&self) -> Option<&Arc<Model>> {
        self.all().find(|model| model.is_unpriced())
    }

    pub(crate) fn check_judges(&self, criteria: &[String], grounds_by_llm: bool) -> Result<(), Error> {
        match &self.judges {
            Err(why) if grounds_by_llm => {
                Err(Error::Settings(format!("`grounding` is `llm`, which needs a model; set `judge_model` ({why})")))
            }
            Err(why) if criteria.iter().any(|criterion| !criterion.trim().is_empty()) => {
                Err(Error::Settings(format!("`criteria` need a model to judge them; set `judge_model` ({why})")))
            }
            _ => Ok(()),
        }
    }
}

fn models<'n>(catalog: &Catalog, names: impl IntoIterator<Item = &'n str>) -> Result<Vec<Arc<Model>>, Error> {
    Ok(names.into_iter().map(|name| catalog.models(name)).collect::<Result<Vec<_>, _>>()?.concat())
}
