//! The cache in a SQLite file, which outlives a command and which several processes may share.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OptionalExtension, params};

use super::{Entry, Key, MAX_BYTES};
use crate::Error;
use crate::support::error::BoxError;
use crate::support::store::{self, Database, Format};

const FORMAT: Format = Format {
    name: "cache",
    id: *b"RMca",
    migrations: &["CREATE TABLE turns (key BLOB NOT NULL UNIQUE, expires INTEGER NOT NULL, entry TEXT NOT NULL);
                   CREATE INDEX turns_by_expiry ON turns (expires);"],
};

const USED_BYTES: &str =
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";

pub(super) struct Disk(Database);

impl Disk {
    pub(super) fn new(path: &Path) -> Self {
        Self(Database::new(path, |path| store::open(path, &FORMAT)))
    }

    pub(super) async fn get(self: &Arc<Self>, key: Key) -> Result<Option<Entry>, Error> {
        self.run(move |disk| disk.read(key)).await
    }

    pub(super) async fn put(self: &Arc<Self>, entries: Vec<(Key, Entry)>, ttl: Duration) -> Result<(), Error> {
        self.run(move |disk| disk.write(&entries, ttl)).await
    }

    /// Does `work` off the async threads, since another process may hold the file.
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let disk = self.clone();
        tokio::task::spawn_blocking(move || work(&disk)).await.map_err(Error::file(self.0.path()))?
    }

    fn read(&self, key: Key) -> Result<Option<Entry>, Error> {
        let json: Option<String> = self.with(|connection| {
            let mut select = connection.prepare_cached("SELECT entry FROM turns WHERE key = ? AND expires > ?")?;
            Ok(select.query_row(params![key, unix_millis(SystemTime::now())], |row| row.get(0)).optional()?)
        })?;
        json.map(|json| serde_json::from_str(&json).map_err(Error::file(self.0.path()))).transpose()
    }

    fn write(&self, entries: &[(Key, Entry)], ttl: Duration) -> Result<(), Error> {
        self.with(|connection| {
            let transaction = store::begin(connection, &FORMAT)?;
            transaction.execute("DELETE FROM turns WHERE expires <= ?", [unix_millis(SystemTime::now())])?;
            for (key, entry) in entries {
                let json = serde_json::to_string(entry)?;
                transaction.execute(
                    "REPLACE INTO turns VALUES (?, ?, ?)",
                    params![key, unix_millis(entry.stored + ttl), json],
                )?;
            }
            while transaction.query_row(USED_BYTES, [], |row| row.get::<_, i64>(0))? > MAX_BYTES as i64 {
                transaction.execute(
                    "DELETE FROM turns WHERE rowid IN (SELECT rowid FROM turns ORDER BY rowid LIMIT 16)",
                    [],
                )?;
            }
            Ok(transaction.commit()?)
        })
    }

    pub(super) fn clear(&self) -> Result<(), Error> {
        if !self.0.path().exists() {
            return Ok(());
        }
        self.with(|connection| {
            Ok(connection.execute_batch("DELETE FROM turns; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, BoxError>) -> Result<T, Error> {
        self.0.with(work)?.map_err(Error::file(self.0.path()))
    }
}

fn unix_millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
