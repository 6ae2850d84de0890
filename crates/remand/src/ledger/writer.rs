//! The queue between runs and the file, and the thread that empties it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};

use super::period::now;
use super::{Hooks, Record, file, lock, runs, tally};
use crate::Error;
use crate::support::fork;
use crate::support::store::Database;

/// How long runs gather before they are written, which is also what a crash can lose.
const GATHER: Duration = Duration::from_millis(200);
/// How often expired things are purged.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// The queue's bound: at 30,000 runs a second, about ten seconds in which the file takes nothing.
const MAX_QUEUED_BYTES: usize = 128 << 20;
/// About what a record, or one more request or verdict in it, takes in memory.
const PART_BYTES: usize = 144;

pub(super) struct Entry {
    pub record: Record,
    /// As JSON.
    pub content: Option<String>,
}

#[derive(Default)]
struct Queue {
    by_owner: BTreeMap<Vec<u8>, Vec<Entry>>,
    bytes: usize,
    /// Whether a run found no room since the last write.
    has_overflowed: bool,
    is_closed: bool,
}

#[derive(Default)]
struct WriteState {
    /// Whether deleted text may linger in the write-ahead log.
    needs_scrub: bool,
    /// The last warning, which is not repeated while it stands.
    trouble: Option<String>,
}

pub(super) struct Writer {
    database: Database,
    queue: Mutex<Queue>,
    has_news: Condvar,
    state: Mutex<WriteState>,
    dropped: AtomicU64,
    hooks: Arc<Hooks>,
}

impl Writer {
    pub(super) fn new(path: &Path, hooks: Arc<Hooks>) -> Self {
        let (queue, has_news, state, dropped) = Default::default();
        Self { database: Database::new(path, file::open), queue, has_news, state, dropped, hooks }
    }

    pub(super) fn path(&self) -> &Path {
        self.database.path()
    }

    pub(super) fn start(self) -> Arc<Self> {
        let writer = Arc::new(self);
        let own = writer.clone();
        let thread = std::thread::Builder::new().name("remand-ledger".into());
        if let Err(error) = thread.spawn(move || own.work()) {
            writer.hooks.warn(&format!("the ledger is written only when flushed: {error}"));
        }
        writer
    }

    pub(super) fn push(&self, owner: &[u8], record: Record, content: Option<String>) {
        let parts = 1 + record.attempts.len() + record.verdicts.len() + record.tools.len() + record.metadata.len();
        let bytes = parts * PART_BYTES + content.as_ref().map_or(0, String::len);
        let mut queue = lock(&self.queue);
        if queue.bytes > MAX_QUEUED_BYTES {
            queue.has_overflowed = true;
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        if queue.bytes == 0 {
            self.has_news.notify_one();
        }
        queue.bytes += bytes;
        match queue.by_owner.get_mut(owner) {
            Some(entries) => entries.push(Entry { record, content }),
            None => drop(queue.by_owner.insert(owner.to_vec(), vec![Entry { record, content }])),
        }
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    fn work(&self) {
        let mut next_sweep = Instant::now();
        loop {
            if Instant::now() >= next_sweep {
                let _guard = fork::guard();
                if let Err(error) = self.sweep() {
                    self.complain(&mut lock(&self.state), &error);
                }
                next_sweep = Instant::now() + SWEEP_EVERY;
            }
            self.wait(next_sweep.saturating_duration_since(Instant::now()), |queue| queue.bytes == 0);
            if self.wait(GATHER, |_| true) {
                return;
            }
            // It has warned, and there is nobody else to tell.
            let _ = self.flush();
        }
    }

    /// Waits while `is_idle`, for at most `limit`. Returns whether the ledger was closed.
    fn wait(&self, limit: Duration, is_idle: impl Fn(&Queue) -> bool) -> bool {
        let waiting = |queue: &mut Queue| !queue.is_closed && is_idle(queue);
        let woken = self.has_news.wait_timeout_while(lock(&self.queue), limit, waiting);
        woken.unwrap_or_else(PoisonError::into_inner).0.is_closed
    }

    /// Purges what has expired, from the log as well as the file.
    pub(super) fn sweep(&self) -> Result<(), Error> {
        let _guard = fork::guard();
        let state = &mut *lock(&self.state);
        if lock(&self.queue).is_closed {
            return Ok(());
        }
        self.sweep_at(state)
    }

    fn sweep_at(&self, state: &mut WriteState) -> Result<(), Error> {
        let sweep = |connection: &mut Connection| -> file::Result<()> {
            state.needs_scrub |= file::expire(connection, now())?;
            if state.needs_scrub {
                state.needs_scrub = !file::scrub(connection)?;
            }
            Ok(())
        };
        self.database.with(sweep)?.map_err(Error::file(self.path()))
    }

    /// Writes the queue on the calling thread.
    pub(super) fn flush(&self) -> Result<(), Error> {
        let _guard = fork::guard();
        let state = &mut *lock(&self.state);
        let (batch, bytes, has_overflowed) = {
            let queue = &mut *lock(&self.queue);
            use std::mem::take;
            (take(&mut queue.by_owner), take(&mut queue.bytes), take(&mut queue.has_overflowed))
        };
        if batch.is_empty() {
            return Ok(());
        }
        let (error, is_busy) = match self.write(state, &batch) {
            Ok(()) if has_overflowed => (Error::file(self.path())("runs came faster than the file took them"), None),
            Ok(()) => {
                state.trouble = None;
                return Ok(());
            }
            Err((error, is_busy)) => (error, Some(is_busy)),
        };
        match is_busy {
            Some(true) => self.put_back(batch, bytes),
            Some(false) => {
                let count: usize = batch.values().map(Vec::len).sum();
                self.dropped.fetch_add(count as u64, Ordering::Relaxed);
                // The next write starts afresh, in case the file is mended or replaced.
                self.database.close();
            }
            None => {}
        }
        self.complain(state, &error);
        Err(error)
    }

    /// The error comes with whether another process merely held the file.
    fn write(&self, state: &mut WriteState, batch: &BTreeMap<Vec<u8>, Vec<Entry>>) -> Result<(), (Error, bool)> {
        if self.database.if_open(|_| ()).is_none() {
            self.sweep_at(state).map_err(|error| (error, false))?;
        }
        let transact = |connection: &mut Connection| -> file::Result<bool> {
            let transaction = file::begin(connection)?;
            for (owner, entries) in batch {
                runs::insert(&transaction, owner, entries)?;
                tally::update(&transaction, owner, entries.iter().map(|entry| &entry.record))?;
            }
            let had_text = file::make_room(&transaction, file::MAX_BYTES)?;
            transaction.commit()?;
            Ok(had_text)
        };
        let written = self.database.with(transact).map_err(|error| (error, false))?;
        state.needs_scrub |= written.map_err(|error| {
            let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            (Error::file(self.path())(error), code == Some(ErrorCode::DatabaseBusy))
        })?;
        Ok(())
    }

    fn put_back(&self, batch: BTreeMap<Vec<u8>, Vec<Entry>>, bytes: usize) {
        let mut queue = lock(&self.queue);
        queue.bytes += bytes;
        for (owner, earlier) in batch {
            queue.by_owner.entry(owner).or_default().splice(..0, earlier);
        }
    }

    fn complain(&self, state: &mut WriteState, error: &Error) {
        let message = format!("runs are missing from the ledger: {error}");
        if state.trouble.as_ref() != Some(&message) {
            self.hooks.warn(&message);
            state.trouble = Some(message);
        }
    }

    /// Writes what is left, lets go of the file and ends the thread.
    pub(super) fn close(&self) {
        lock(&self.queue).is_closed = true;
        self.has_news.notify_one();
        let _ = self.flush();
        let _guard = fork::guard();
        let state = lock(&self.state);
        if !state.needs_scrub {
            self.database.if_open(|connection| file::keep_short_log(connection, self.path()));
        }
        self.database.close();
    }
}
