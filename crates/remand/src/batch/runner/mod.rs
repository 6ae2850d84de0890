//! Carries out what the [`Governor`] decides.
//!
//! Each turn of the loop records the results that have come, commits once, and only then frees their
//! concurrency slots. A run has its journal stored before it asks again or waits. So a kill can lose no more
//! replies than there are slots.

mod channel;
mod queue;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use channel::{News, Waiter};
pub(super) use channel::{RunnerChannel, RunnerHandle, channel};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use queue::{Queue, Work};
use remand_core::recovery::governor::{Bounds, Disposition, Ending, Governor, Later, Spending, Ticket};
use tokio::sync::oneshot;

use super::plan::Plan;
use super::report::{Meter, Pause, Progress};
use super::state::{Slot, State, Store};
use super::table::Table;
use super::{Item, ItemResult, Options, terms};
use crate::engine::Journal;
use crate::{Error, Pipeline};

const TICK: Duration = Duration::from_millis(100);
/// Bounds memory: once the started items' prompts have this many tokens, a waiting item frees no slot.
const MAX_HELD_TOKENS: u64 = 8 << 20;

/// How the running ended.
pub(super) struct Ran {
    pub progress: Progress,
    pub pause: Option<Pause>,
}

/// An item from its start to its disposition.
struct Live {
    work: Work,
    /// Its place among the waiters.
    waits: Option<(bool, Instant)>,
    /// Its requests so far, and how many of them the state has counted.
    sent: u32,
    counted: u32,
    result: Option<ItemResult>,
}

struct Runner<'a> {
    options: &'a Options,
    pipeline: Arc<Pipeline>,
    is_capped: bool,
    governor: Governor,
    queue: Queue<'a>,
    store: &'a Store,
    channel: RunnerChannel,
    batch_id: String,
    live: HashMap<Ticket, Live>,
    held_tokens: u64,
    /// Waiting runs by due time: those that still hold a slot, and those that have released it.
    waiters: [BTreeMap<(Instant, Ticket), Waiter>; 2],
    /// Runs whose journals the next commit stores.
    savers: Vec<oneshot::Sender<()>>,
    meter: Meter,
    recorded: Spending,
    /// The reasons of the latest run that failed because of the provider, and not its item.
    last_fault: Vec<String>,
    noted: HashSet<String>,
    error: Option<Error>,
}

pub(super) fn run(
    options: &Options,
    bounds: Bounds,
    (plan, table): (&Plan, &mut Table),
    (store, slots): (&mut Store, &[Slot]),
    channel: RunnerChannel,
) -> Result<Ran, Error> {
    let ((batch_id, spending), now) = (store.header()?, Instant::now());
    let settled = slots.iter().filter(|slot| !slot.is_due(options.retry_failed));
    let runner = Runner {
        options,
        pipeline: Arc::new(options.pipeline.clone()),
        is_capped: bounds.is_capped(),
        governor: Governor::new(bounds, spending, now),
        queue: Queue::new(plan, table.read().map_err(plan.no_copy())?, slots, options.retry_failed),
        store,
        channel,
        batch_id,
        live: HashMap::new(),
        held_tokens: 0,
        waiters: Default::default(),
        savers: Vec::new(),
        meter: Meter::new(slots.len(), settled.map(|slot| slot.state), now),
        recorded: spending,
        last_fault: Vec::new(),
        noted: HashSet::new(),
        error: None,
    };
    runner.run()
}

impl Runner<'_> {
    fn run(mut self) -> Result<Ran, Error> {
        let mut next_tick = Instant::now();
        loop {
            let now = Instant::now();
            if self.options.stopper.is_stopped() {
                self.governor.stop();
            }
            let is_halted = self.governor.halt(now).is_some();
            self.apply_dispositions()?;
            if self.governor.running() == 0 && (is_halted || self.queue.is_empty()) {
                self.governor.settle();
                self.apply_dispositions()?;
                if is_halted || self.queue.is_empty() {
                    return self.finish();
                }
            }

            let mut due = next_tick;
            let woken = self.wake(now, &mut due);
            let started = self.start(now, &mut due)?;
            self.commit(now >= next_tick)?;
            self.savers.drain(..).for_each(|saver| _ = saver.send(()));
            woken.into_iter().for_each(|(waiter, allowance)| _ = waiter.wake.send(allowance));
            started.into_iter().for_each(|task| _ = self.channel.tasks.send(task));
            if now >= next_tick {
                next_tick = now + TICK;
                self.report(now);
            }

            let first = self.channel.news.recv_timeout(due.saturating_duration_since(Instant::now()));
            let news: Vec<_> = first.into_iter().chain(self.channel.news.try_iter()).collect();
            news.into_iter().try_for_each(|(ticket, news)| self.hear(ticket, news))?;
            if self.channel.tasks.is_closed() {
                self.apply_dispositions()?;
                self.commit(true)?;
                return Err(Error::Input("the batch was dropped".into()));
            }
        }
    }

    fn finish(mut self) -> Result<Ran, Error> {
        self.commit(true)?;
        let progress = self.report(Instant::now());
        let halt = self.governor.why_pending().filter(|_| progress.pending > 0);
        let pause = halt.map(|halt| Pause::new(halt, self.last_fault, self.options));
        self.error.map_or(Ok(Ran { progress, pause }), Err)
    }

    fn hear(&mut self, ticket: Ticket, news: News) -> Result<(), Error> {
        let Some(live) = self.live.get_mut(&ticket) else { return Ok(()) };
        match news {
            News::Sent(at) => {
                live.sent += 1;
                self.governor.sent(ticket, at);
            }
            News::Landed { model, result, usage, at } => {
                let model = terms::models(&self.pipeline).find(|known| known.route.name == model);
                let cost = model.and_then(|model| model.route.price).map_or(0.0, |price| price.of(usage));
                self.governor.request_ended(ticket, result, (usage, cost), at);
            }
            News::Waiting { until, is_own, waiter } => {
                self.governor.wait(ticket, !is_own);
                live.waits = Some((is_own, until));
                self.waiters[usize::from(is_own)].insert((until, ticket), waiter);
            }
            News::Saving(journal, saver) => {
                self.store.set_journal(live.work.id, &journal, live.sent - live.counted)?;
                (live.work.item.journal, live.counted) = (*journal, live.sent);
                self.savers.push(saver);
            }
            News::Note(about, words) => {
                if self.noted.insert(about) {
                    (self.options.on_note)(&words);
                }
            }
            News::Ended(result) => {
                // The deadline may end a run while it waits.
                if let Some((is_own, until)) = live.waits.take() {
                    self.waiters[usize::from(is_own)].remove(&(until, ticket));
                }
                let result = result.unwrap_or_else(|error| {
                    self.governor.stop();
                    let reason = self.error.get_or_insert(error).to_string();
                    ItemResult { ending: Ending::Cancelled, ..ItemResult::failed(reason) }
                });
                if matches!(result.ending, Ending::Barred(_) | Ending::Faulted(_) | Ending::RateLimited) {
                    self.last_fault.clone_from(&result.reasons);
                }
                self.governor.ended(ticket, result.ending, (result.usage, result.cost), Instant::now());
                live.result = Some(result);
            }
        }
        Ok(())
    }

    fn apply_dispositions(&mut self) -> Result<(), Error> {
        for (ticket, disposition) in self.governor.take_dispositions() {
            let Some(Live { mut work, counted, result: Some(mut result), .. }) = self.live.remove(&ticket) else {
                continue;
            };
            self.held_tokens -= work.item.tokens();
            let state = if disposition == Disposition::Record { State::of(&result) } else { State::Pending };
            self.meter.count(state, result.calls);
            let journal = result.journal.take().unwrap_or(work.item.journal);
            work.item.journal = match state {
                State::Pending => journal,
                State::Accepted => Journal::default(),
                State::Rejected | State::Failed => journal.concluded(),
            };
            result.calls = result.calls.saturating_sub(counted);
            self.store.end(work.id, state, &result, &work.item.journal)?;
            if disposition == Disposition::Requeue {
                self.queue.returned.push_back(Work { runs: work.runs + 1, returns: work.returns + 1, ..work });
            }
        }
        Ok(())
    }

    /// The waiters that may go on, each with its allowance. `due` is brought forward to when another may.
    fn wake(&mut self, now: Instant, due: &mut Instant) -> Vec<(Waiter, u32)> {
        let mut woken = Vec::new();
        for waiters in &mut self.waiters {
            if self.governor.halt(now).is_some() {
                waiters.retain(|(_, ticket), _| !self.governor.should_cancel(*ticket));
            }
            while let Some(first) = waiters.first_entry() {
                let (until, ticket) = *first.key();
                let resumed = if until > now {
                    Err(Later(Some(until)))
                } else {
                    self.governor.resume(ticket, first.get().need, now)
                };
                match resumed {
                    Ok(allowance) => woken.push((first.remove(), allowance)),
                    Err(Later(later)) => {
                        *due = later.map_or(*due, |later| later.min(*due));
                        break;
                    }
                }
            }
        }
        woken
    }

    fn start(&mut self, now: Instant, due: &mut Instant) -> Result<Vec<BoxFuture<'static, ()>>, Error> {
        let mut started = Vec::new();
        // What has been begun is finished first, so that a cap does not leave many items half done.
        let is_anyone_due =
            self.waiters.iter().any(|waiters| waiters.keys().next().is_some_and(|(until, _)| *until <= now));
        while !is_anyone_due
            && (self.held_tokens < MAX_HELD_TOKENS || self.governor.running() < self.options.concurrency)
        {
            let is_probe = self.governor.is_probing();
            let start = |work: &Work| {
                let ticket = self.governor.start(work.item.tokens(), work.returns, now);
                ticket.map_err(|Later(later)| *due = later.map_or(*due, |later| later.min(*due))).ok()
            };
            let Some((ticket, work)) = self.queue.take(self.store, is_probe, start)? else { break };
            self.store.start(work.id)?;
            let id = format!("{}-{}-{}", self.batch_id, work.id, work.runs + 1);
            started.push(self.task(ticket, Item { id, ..work.item.clone() }));
            self.held_tokens += work.item.tokens();
            self.live.insert(ticket, Live { work, waits: None, sent: 0, counted: 0, result: None });
        }
        Ok(started)
    }

    fn task(&self, ticket: Ticket, item: Item) -> BoxFuture<'static, ()> {
        let runner = RunnerHandle {
            ticket,
            tell: self.channel.tell.clone(),
            is_capped: self.is_capped,
            is_durable: self.store.is_on_disk(),
        };
        let (pipeline, executor) = (self.pipeline.clone(), self.options.executor.clone());
        Box::pin(async move {
            let run = async {
                match executor {
                    Some(executor) => executor(item).await,
                    None => item.run_in(Some(runner.clone()), &pipeline).await,
                }
            };
            let result = AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                Ok(ItemResult::failed(format!("The run panicked: {text}")))
            });
            runner.tell(News::Ended(result.into()));
        })
    }

    /// Under a cap, what a request may cost is stored before it is sent. Otherwise spending alone is worth a
    /// commit only now and then.
    fn commit(&mut self, is_spending_due: bool) -> Result<(), Error> {
        let spending = self.governor.worst_case_spending();
        if spending != self.recorded && (is_spending_due || self.is_capped || self.store.is_dirty()) {
            self.store.set_spending(spending)?;
            self.recorded = spending;
        }
        self.store.commit()
    }

    fn report(&mut self, now: Instant) -> Progress {
        let waiting = self.waiters.iter().map(BTreeMap::len).sum();
        let progress = self.meter.read(&self.governor, waiting, now);
        (self.options.on_progress)(&progress);
        progress
    }
}
