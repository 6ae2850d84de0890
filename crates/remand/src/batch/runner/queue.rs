//! The items that are still to run, read from the input as they are needed.

use std::collections::VecDeque;

use crate::Error;
use crate::batch::item::Item;
use crate::batch::plan::Plan;
use crate::batch::state::{Slot, State, Store};
use crate::batch::table::Rows;

pub(super) struct Work {
    pub id: u32,
    pub item: Item,
    /// Its runs that have ended, in all.
    pub runs: u32,
    /// How often it has been requeued since this process began.
    pub returns: u32,
}

pub(super) struct Queue<'a> {
    plan: &'a Plan,
    rows: Rows<'a>,
    slots: std::slice::Iter<'a, Slot>,
    retry_failed: bool,
    /// How many are still to be read.
    unread: usize,
    fresh: Option<Work>,
    pub returned: VecDeque<Work>,
}

impl Slot {
    pub(super) fn is_due(self, retry_failed: bool) -> bool {
        self.id != 0 && (self.state == State::Pending || (retry_failed && self.state != State::Accepted))
    }
}

impl<'a> Queue<'a> {
    pub(super) fn new(plan: &'a Plan, rows: Rows<'a>, slots: &'a [Slot], retry_failed: bool) -> Self {
        let unread = slots.iter().filter(|slot| slot.is_due(retry_failed)).count();
        Self { plan, rows, slots: slots.iter(), retry_failed, unread, fresh: None, returned: VecDeque::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unread == 0 && self.fresh.is_none() && self.returned.is_empty()
    }

    /// Takes the next item if `start` lets it start. A probe is a fresh item where there is one, in case
    /// those that came back are the cause of what looks like an outage.
    pub(super) fn take<T>(
        &mut self,
        store: &Store,
        is_probe: bool,
        start: impl FnOnce(&Work) -> Option<T>,
    ) -> Result<Option<(T, Work)>, Error> {
        if self.fresh.is_none() {
            self.fresh = self.read(store)?;
        }
        Ok(if self.returned.is_empty() || (is_probe && self.fresh.is_some()) {
            self.fresh.as_ref().and_then(start).and_then(|started| Some((started, self.fresh.take()?)))
        } else {
            self.returned.front().and_then(start).and_then(|started| Some((started, self.returned.pop_front()?)))
        })
    }

    fn read(&mut self, store: &Store) -> Result<Option<Work>, Error> {
        while self.unread > 0
            && let Some(slot) = self.slots.next()
            && let Some(row) = self.rows.next().map_err(self.plan.no_copy())?
        {
            if slot.is_due(self.retry_failed)
                && let Ok(item) = self.plan.item(row)
            {
                self.unread -= 1;
                let (runs, journal) = if slot.is_new { Default::default() } else { store.history(slot.id)? };
                return Ok(Some(Work { id: slot.id, item: Item { journal, ..item }, runs, returns: 0 }));
            }
        }
        self.unread = 0;
        Ok(None)
    }
}
