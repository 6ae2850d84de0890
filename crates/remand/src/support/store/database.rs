//! A SQLite connection that is opened on demand, and closed before a fork.
//!
//! SQLite keeps one record per process of its locks on each file. A child inherits that record but not the locks, so
//! even a new connection of its own would write unprotected. See "Carrying an open database connection across a
//! fork()" in <https://sqlite.org/howtocorrupt.html>.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::{Connection, TransactionState};

use crate::Error;
use crate::support::fork;
use crate::support::lock;

type Slot = Arc<Mutex<Option<Connection>>>;

/// The slot of every [`Database`] in the process.
static SLOTS: Mutex<Vec<Slot>> = Mutex::new(Vec::new());

pub(crate) struct Database {
    path: PathBuf,
    open: fn(&Path) -> Result<Connection, Error>,
    slot: Slot,
}

impl Database {
    /// `open` is called on first use, and again after each close.
    pub(crate) fn new(path: &Path, open: fn(&Path) -> Result<Connection, Error>) -> Self {
        Self { path: path.to_owned(), open, slot: Slot::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Fails only if the file cannot be opened.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Connection) -> T) -> Result<T, Error> {
        let _guard = fork::guard();
        let mut slot = lock(&self.slot);
        let connection = match &mut *slot {
            Some(connection) => connection,
            empty => {
                if Arc::strong_count(&self.slot) == 1 {
                    lock(&SLOTS).push(self.slot.clone());
                }
                empty.insert((self.open)(&self.path)?)
            }
        };
        Ok(work(connection))
    }

    /// As [`Database::with`], but opens nothing.
    pub(crate) fn if_open<T>(&self, work: impl FnOnce(&Connection) -> T) -> Option<T> {
        let _guard = fork::guard();
        lock(&self.slot).as_ref().map(work)
    }

    pub(crate) fn close(&self) {
        let _guard = fork::guard();
        *lock(&self.slot) = None;
    }
}

/// It never waits for a fork, since the thread that forks may be waiting for this one's GIL.
impl Drop for Database {
    fn drop(&mut self) {
        if let Some(_guard) = fork::try_guard() {
            self.close();
            lock(&SLOTS).retain(|slot| !Arc::ptr_eq(slot, &self.slot));
        }
    }
}

/// Closes each connection that loses nothing by it, and those whose [`Database`] is gone.
pub(crate) fn close_all(_: &fork::Prepared) {
    let holds_data = |connection: &Connection| {
        connection.path() == Some("") || connection.transaction_state(None::<&str>) == Ok(TransactionState::Write)
    };
    lock(&SLOTS).retain(|slot| {
        lock(slot).take_if(|connection| !holds_data(connection));
        Arc::strong_count(slot) > 1
    });
}
