//! The part that each model had in a run.

use remand_core::{AttemptResult, Role, Stop};

use super::{Kind, Record};

/// One model whose turn came in a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelUse<'a> {
    /// Its name.
    pub model: &'a str,
    /// Why it failed or was skipped, each cause once.
    pub causes: Vec<Stop>,
    /// Whether it wrote the last draft.
    pub has_answered: bool,
}

impl Record {
    /// The model that was first in line, and then each other that was skipped or asked. A judge model is among them only
    /// if it failed.
    pub fn models(&self) -> Vec<ModelUse<'_>> {
        let author = self.verdicts.last().filter(|_| self.kind != Kind::Judgement).map(|verdict| &verdict.model);
        let skipped = self.passed_over.iter().map(|skipped| (&skipped.model, Some(skipped.cause)));
        let asked = self.attempts.iter().filter_map(|request| match request.result {
            AttemptResult::Failed(class) => Some((&request.model, Some(class.into()))),
            AttemptResult::Ok | AttemptResult::Cancelled => {
                (request.role != Role::Judge).then_some((&request.model, None))
            }
        });
        let mut models = Vec::<ModelUse<'_>>::new();
        for (model, cause) in [(&self.model, None)].into_iter().chain(skipped).chain(asked) {
            let place = models.iter().position(|known| known.model == model).unwrap_or(models.len());
            if place == models.len() {
                models.push(ModelUse { model, causes: Vec::new(), has_answered: author == Some(model) });
            }
            let causes = &mut models[place].causes;
            causes.extend(cause.filter(|cause| !causes.contains(cause)));
        }
        models
    }

    /// Whether `model` was first in line, skipped or asked.
    pub(super) fn involves(&self, model: &str) -> bool {
        self.model == model
            || self.attempts.iter().any(|request| request.model == model)
            || self.passed_over.iter().any(|skipped| skipped.model == model)
    }
}
