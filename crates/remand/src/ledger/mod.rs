//! What happened in past runs, what retries bought, and the queue of answers that wait for a person.
//!
//! The ledger is one SQLite file, which several processes may share. A run only puts its [`Record`]
//! in a queue. A thread writes the queue in blocks and keeps running totals beside them, so that
//! neither a request nor a [`Report`] pays for the number of runs. A record holds no text; the
//! [`Content`] is kept only with `retain`, or for a [`Review`].
//!
//! ```
//! use remand::ledger::{Choice, Period};
//! use remand::{Agent, Check, Status};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("ledger.sqlite");
//! let agent = Agent::builder()
//!     .function(async |_| Ok("four".to_owned()))
//!     .checks(Check::equals("4"))
//!     .ledger(path)
//!     .review(true)
//!     .build()?;
//! let outcome = agent.run("State the crew size.").outcome().await?;
//! assert_eq!(outcome.status, Status::Review);
//!
//! let ledger = agent.ledger().ok_or("no ledger")?;
//! let review = ledger.decide(&outcome.id, Choice::Edit("4".into()), None)?;
//! assert_eq!(review.output.as_deref(), Some("4"));
//! assert_eq!(ledger.report(&Period::default().into())?.total.statuses.review, 1);
//! # Ok(()) }
//! ```

mod advice;
mod block;
mod content;
mod file;
mod hooks;
mod models;
mod period;
mod record;
mod report;
mod review;
mod runs;
mod shared;
pub(crate) mod show;
pub(crate) mod simulate;
mod subscriber;
mod tally;
mod writer;

use std::path::Path;
use std::sync::{Arc, Mutex};

pub use advice::{Advice, Share};
pub use content::{CallText, Content, DraftText, TurnText};
use hooks::Hooks;
pub use models::ModelUse;
pub use period::Period;
pub use record::Step;
pub use record::{Flaw, Kind, Record, Request, ToolUse, VerdictRecord};
pub use report::{DraftRow, Group, KeyRow, Point, Priced, ProviderRow, Query, ReasonRow, Report, Saved, Summary};
pub use review::LabelledRow;
pub use review::{Choice, Review, ReviewCounts, ReviewState};
pub use runs::{Filter, Page, StoredRun};
use rusqlite::Connection;
pub(crate) use subscriber::subscriber;
pub use tally::{Judging, Statuses};
use writer::Writer;

use crate::Error;
use crate::support::lock;
use crate::support::store::Database;
use crate::support::tenant::Tenant;

/// Connections kept for the next reader.
const IDLE_CONNECTIONS: usize = 4;

/// A ledger file. Clones share it, and dropping the last one writes what is still queued.
///
/// Its methods block on the file, so async code calls them on a blocking thread.
#[derive(Clone)]
pub struct Ledger {
    open: Arc<Open>,
    /// The one tenant whose records are seen, as the file spells it. `None` sees them all.
    scope: Option<Vec<u8>>,
    /// Its key's hash, under which are the runs from before that key had a name.
    former_scope: Option<Vec<u8>>,
}

struct Open {
    writer: Arc<Writer>,
    idle: Mutex<Vec<Database>>,
}

impl Ledger {
    /// Opens the ledger at `path`, or creates it, and purges what has expired.
    ///
    /// # Errors
    /// If the file cannot be opened, is no ledger, or comes from a newer release.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let writer = Writer::new(path.as_ref(), Arc::default());
        writer.sweep()?;
        Ok(Self::around(writer))
    }

    /// A ledger that its own thread opens, so that a broken one holds up no run.
    fn in_background(path: &Path, hooks: Arc<Hooks>) -> Self {
        Self::around(Writer::new(path, hooks))
    }

    fn around(writer: Writer) -> Self {
        Self {
            open: Arc::new(Open { writer: writer.start(), idle: Mutex::default() }),
            scope: None,
            former_scope: None,
        }
    }

    /// The same ledger, showing only what came with one API key or, for `None`, with no key.
    #[must_use]
    pub(crate) fn of(&self, tenant: Option<&Tenant>) -> Self {
        let former_scope = tenant.map(|tenant| tenant.key_hash().as_bytes().to_vec());
        Self { open: self.open.clone(), scope: Some(owner(tenant).to_vec()), former_scope }
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        self.open.writer.path()
    }

    /// Writes what is queued, now.
    ///
    /// # Errors
    /// If it cannot be written. That has then been reported as a warning too.
    pub fn flush(&self) -> Result<(), Error> {
        self.open.writer.flush()
    }

    /// How many runs this process could not record.
    pub fn dropped(&self) -> u64 {
        self.open.writer.dropped()
    }

    /// A number that tells this file from any other, wherever it is moved. Only a key's spending cap needs one, so it is
    /// made when first asked for, in a table that the format does not require.
    pub(crate) fn identity(&self) -> Result<u64, Error> {
        self.with(|connection| {
            let transaction = file::begin(connection)?;
            transaction.execute("CREATE TABLE IF NOT EXISTS identity AS SELECT random() AS number", [])?;
            let number: i64 = transaction.query_row("SELECT number FROM identity", [], |row| row.get(0))?;
            transaction.commit()?;
            Ok(number.cast_unsigned())
        })
    }

    fn owner(&self) -> &[u8] {
        self.scope.as_deref().unwrap_or_default()
    }

    /// Reads, with this process's latest runs in view.
    fn read<T>(&self, work: impl FnOnce(&mut Connection) -> file::Result<T>) -> Result<T, Error> {
        // What is stored can still be read from a file that takes no more.
        let _ = self.flush();
        self.with(work)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> file::Result<T>) -> Result<T, Error> {
        let idle = lock(&self.open.idle).pop();
        let database = idle.unwrap_or_else(|| Database::new(self.path(), file::open_durable));
        let result = database.with(work)?.map_err(Error::file(self.path()))?;
        let mut idle = lock(&self.open.idle);
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(database);
        }
        Ok(result)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.writer.close();
    }
}

impl std::fmt::Debug for Ledger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Ledger").field(&self.path()).finish()
    }
}

/// How the file spells a tenant.
fn owner(tenant: Option<&Tenant>) -> &[u8] {
    tenant.map_or(&[], Tenant::as_bytes)
}
