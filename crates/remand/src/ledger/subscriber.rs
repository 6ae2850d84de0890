//! The ledger and the record hooks, as the subscriber to an agent's runs.

use std::any::Any;
use std::sync::Arc;

use super::shared::Ledgers;
use super::{Content, Hooks, Ledger, Record, owner};
use crate::engine::{Enqueue, FinishedRun, Subscriber};
use crate::{Agent, Error, Settings, Shared};

struct Recorder {
    ledger: Option<Ledger>,
    hooks: Arc<Hooks>,
}

pub(crate) fn subscriber(settings: &Settings, shared: &Shared) -> Result<Box<dyn Subscriber>, Error> {
    let ledgers = shared.extension::<Ledgers>();
    let ledger = settings.ledger_path()?.map(|path| ledgers.at(path));
    Ok(Box::new(Recorder { ledger, hooks: ledgers.hooks.clone() }))
}

impl Subscriber for Recorder {
    fn review(&self, run: FinishedRun<'_>) -> Option<Enqueue> {
        let ledger = self.ledger.as_ref()?.of(run.job.plan.tenant.as_ref());
        let (record, content) = (Record::of(run.job, run.outcome), Content::json(run));
        Some(Box::new(move || ledger.enqueue(&record, &content)))
    }

    fn finished(&self, run: FinishedRun<'_>) {
        let hooks = self.hooks.of_records();
        if self.ledger.is_none() && hooks.is_empty() {
            return;
        }
        let record = Record::of(run.job, run.outcome);
        hooks.iter().for_each(|hook| hook(&record));
        if let Some(ledger) = &self.ledger {
            let content = run.job.plan.retain.then(|| Content::json(run));
            ledger.open.writer.push(owner(run.job.plan.tenant.as_ref()), record, content);
        }
    }
}

impl Agent {
    /// The ledger that it writes to, if it has one.
    pub fn ledger(&self) -> Option<&Ledger> {
        (&*self.0.subscriber as &dyn Any).downcast_ref::<Recorder>()?.ledger.as_ref()
    }
}
