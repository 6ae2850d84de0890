//! The state file: each item's state and result, what has been spent, and the terms that it ran under.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use remand_core::recovery::governor::{Ending, Spend, Spending};
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, params};

use super::item::{ItemKey, ItemResult};
use super::{Options, terms};
use crate::engine::Journal;
use crate::support::store::{self, Database, Format};
use crate::{Error, Status, Usage};

const FORMAT: Format = Format {
    name: "batch state",
    id: *b"RMbt",
    migrations: &["
        CREATE TABLE batch (
            id TEXT NOT NULL, terms TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL,
            excess_input INTEGER, excess_output INTEGER
        );
        INSERT INTO batch VALUES (lower(hex(randomblob(12))), '{}', 0, 0, NULL, NULL);
        -- `key` is a hash of what the item asks. Rows are matched to keys by sorting, so it needs no index.
        CREATE TABLE items (
            id INTEGER PRIMARY KEY, key BLOB NOT NULL, state TEXT NOT NULL DEFAULT 'pending',
            runs INTEGER NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0,
            status TEXT, output TEXT, reasons TEXT, journal TEXT, run_id TEXT,
            in_review INTEGER NOT NULL DEFAULT 0
        );
        CREATE INDEX items_in_review ON items (id) WHERE in_review;
        -- The hash of each output that was written, and so may be replaced.
        CREATE TABLE outputs (hash BLOB PRIMARY KEY) WITHOUT ROWID;
    "],
};

/// Stands for the path of a state that has no file.
const MEMORY: &str = ":memory:";

/// An item that is `running` when the file is opened was cut off, and reads as pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Pending,
    Accepted,
    Rejected,
    Failed,
}

impl State {
    pub(super) fn of(result: &ItemResult) -> Self {
        match (result.status, result.ending) {
            (Status::Accepted, _) => Self::Accepted,
            (_, Ending::Answered) => Self::Rejected,
            _ => Self::Failed,
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::Failed => "failed",
        }
    }

    fn named(name: &str) -> Self {
        let ended = [Self::Accepted, Self::Rejected, Self::Failed];
        ended.into_iter().find(|state| state.as_str() == name).unwrap_or(Self::Pending)
    }
}

/// A row's item, and its state when the batch began.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// 0 for a row that has no item.
    pub id: u32,
    pub state: State,
    pub is_new: bool,
}

/// What is stored of one item.
pub(super) struct Stored {
    pub state: State,
    pub status: Option<Status>,
    pub output: Option<String>,
    pub reasons: Vec<String>,
    pub calls: u32,
    pub run_id: Option<String>,
}

pub(super) struct Store {
    database: Database,
    path: PathBuf,
}

impl Store {
    /// Without a path, the state is in memory.
    pub(super) fn open(path: Option<&Path>) -> Result<Self, Error> {
        let database = match path {
            Some(path) => Database::new(path, |path| store::open(path, &FORMAT)),
            None => Database::new(Path::new(MEMORY), |path| {
                let connection = Connection::open_in_memory().map_err(Error::file(path))?;
                connection.execute_batch(&FORMAT.migrations.concat()).map_err(Error::file(path))?;
                Ok(connection)
            }),
        };
        database.with(|_| ())?;
        Ok(Self { path: database.path().to_owned(), database })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        self.database.with(|connection| work(connection))?.map_err(|error| {
            Error::file(&self.path)(match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => format!(
                    "cannot be written ({error}); if the disk is full, make room and run the batch again. \
                     All that was recorded is kept"
                ),
                _ => format!("{error}; if the file is damaged, move it away to start over"),
            })
        })
    }

    /// Opens a transaction unless one is open. [`Store::commit`] ends it.
    fn within<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        self.with(|connection| {
            if connection.is_autocommit() {
                connection.prepare_cached("BEGIN")?.execute([])?;
            }
            work(connection)
        })
    }

    pub(super) fn is_on_disk(&self) -> bool {
        self.path != Path::new(MEMORY)
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.database.if_open(Connection::is_autocommit) == Some(false)
    }

    pub(super) fn commit(&self) -> Result<(), Error> {
        if self.is_dirty() {
            self.with(|connection| connection.prepare_cached("COMMIT")?.execute([]))?;
        }
        Ok(())
    }

    /// Stores the batch's terms, unless the file holds results that were got under different ones.
    pub(super) fn agree(&mut self, options: &Options) -> Result<(), Error> {
        let query = "SELECT terms, EXISTS (SELECT 1 FROM items WHERE state IN ('accepted', 'rejected')) FROM batch";
        let (old, has_results): (String, bool) =
            self.with(|connection| connection.query_row(query, [], |row| row.try_into()))?;
        let old: BTreeMap<String, String> = serde_json::from_str(&old).map_err(Error::file(&self.path))?;
        let new = options.terms();
        let changed = terms::changed(&old, &new);

        if options.restart || (!changed.is_empty() && !has_results) {
            let forget = "DELETE FROM items; UPDATE batch SET id = lower(hex(randomblob(12)))";
            self.within(|connection| connection.execute_batch(forget))?;
        } else if !changed.is_empty() && !options.keep_results {
            return Err(Error::file(&self.path)(format!(
                "its results were got with another `{}`. Change that back, or use --restart to run every row \
                 again, or --keep-results to keep them and go on, or another output",
                changed.join("`, `")
            )));
        }
        if !changed.is_empty() {
            // Only results are kept. A journal was written for other stages or models.
            let forget =
                "UPDATE items SET journal = json_remove(journal, '$.finished', '$.replies') WHERE journal NOT NULL";
            self.execute(forget, [])?;
        }
        if options.restart {
            self.set_spending(Spending::default())?;
        }
        let new = serde_json::to_string(&new).map_err(Error::file(&self.path))?;
        // Committed with the items, so that a failure in between forgets nothing.
        self.within(|connection| connection.execute("UPDATE batch SET terms = ?", [new])).map(drop)
    }

    /// Finds each row's item by its key, and adds those that are new. Rows that ask the same thing get
    /// an item each. An item whose row is gone stays, in case the row comes back.
    pub(super) fn enrol(&mut self, mut keys: Vec<(ItemKey, u32)>, rows: usize) -> Result<Vec<Slot>, Error> {
        let mut known: Vec<(ItemKey, u32, State)> = self.within(|connection| {
            let read =
                |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get(1)?, State::named(row.get_ref(2)?.as_str()?)));
            connection.prepare("SELECT key, id, state FROM items")?.query_map([], read)?.collect()
        })?;
        let mut last_id = known.iter().map(|(_, id, _)| *id).max().unwrap_or(0);
        known.sort_unstable_by_key(|(key, id, _)| (*key, *id));
        keys.sort_unstable();

        let mut slots = vec![Slot { id: 0, state: State::Failed, is_new: false }; rows];
        let mut known = known.into_iter().peekable();
        keys.retain(|(key, row)| {
            while known.next_if(|(other, ..)| other < key).is_some() {}
            let found = known.next_if(|(other, ..)| other == key);
            found.map(|(_, id, state)| slots[*row as usize] = Slot { id, state, is_new: false }).is_none()
        });
        drop(known);

        keys.sort_unstable_by_key(|(_, row)| *row);
        self.within(|connection| {
            let mut insert = connection.prepare("INSERT INTO items (id, key) VALUES (?, ?)")?;
            keys.into_iter().try_for_each(|(key, row)| {
                last_id += 1;
                slots[row as usize] = Slot { id: last_id, state: State::Pending, is_new: true };
                insert.execute(params![last_id, key]).map(drop)
            })
        })?;
        self.commit().map(|()| slots)
    }

    /// The batch's id, and what it has spent.
    pub(super) fn header(&self) -> Result<(String, Spending), Error> {
        let query = "SELECT id, tokens, cost, excess_input, excess_output FROM batch";
        let (id, tokens, cost, input, output): (_, i64, _, Option<i64>, Option<i64>) =
            self.with(|connection| connection.query_row(query, [], |row| row.try_into()))?;
        let excess = input.zip(output).map(|(input, output)| Usage::new(input as u64, output as u64));
        Ok((id, Spending { total: Spend::new(tokens as u64, cost), excess }))
    }

    fn execute(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<(), Error> {
        self.within(|connection| connection.prepare_cached(sql)?.execute(parameters)).map(drop)
    }

    pub(super) fn set_spending(&self, Spending { total, excess }: Spending) -> Result<(), Error> {
        let (input, output) = excess.map(|it| (it.input_tokens as i64, it.output_tokens as i64)).unzip();
        self.execute(
            "UPDATE batch SET tokens = ?, cost = ?, excess_input = ?, excess_output = ?",
            params![total.tokens as i64, total.cost, input, output],
        )
    }

    /// How many of the item's runs have ended, and what they did.
    pub(super) fn history(&self, id: u32) -> Result<(u32, Journal), Error> {
        let query = "SELECT runs, coalesce(journal, '{}') FROM items WHERE id = ?";
        let (runs, journal): (u32, String) =
            self.with(|connection| connection.prepare_cached(query)?.query_row([id], |row| row.try_into()))?;
        Ok((runs, serde_json::from_str(&journal).map_err(Error::file(&self.path))?))
    }

    /// Stores what a run has done so far, with `calls` more requests.
    pub(super) fn set_journal(&self, id: u32, journal: &Journal, calls: u32) -> Result<(), Error> {
        self.execute(
            "UPDATE items SET journal = ?, calls = calls + ? WHERE id = ?",
            params![self.json(journal)?, calls, id],
        )
    }

    fn json(&self, journal: &Journal) -> Result<Option<String>, Error> {
        (!journal.is_empty()).then(|| serde_json::to_string(journal)).transpose().map_err(Error::file(&self.path))
    }

    pub(super) fn start(&self, id: u32) -> Result<(), Error> {
        self.execute("UPDATE items SET state = 'running' WHERE id = ?", [id])
    }

    /// Ends a run. If `state` is pending, the result is not the item's, but what it cost and met is kept.
    pub(super) fn end(&self, id: u32, state: State, result: &ItemResult, journal: &Journal) -> Result<(), Error> {
        let kept = Some(result).filter(|_| state != State::Pending);
        let reasons = kept.map(|result| &result.reasons).filter(|reasons| !reasons.is_empty());
        self.execute(
            "UPDATE items SET state = ?, runs = runs + 1, calls = calls + ?, status = ?, output = ?, reasons = ?,
             journal = ?, run_id = ?, in_review = ? WHERE id = ?",
            params![
                state.as_str(),
                result.calls,
                kept.map(|result| result.status.as_str()),
                kept.and_then(|result| result.output.as_ref()),
                reasons.and_then(|reasons| serde_json::to_string(reasons).ok()),
                self.json(journal)?,
                result.run_id,
                result.is_in_review,
                id
            ],
        )
    }

    /// The items that wait for a person, with the ids of their runs.
    pub(super) fn in_review(&self) -> Result<Vec<(u32, String)>, Error> {
        let query = "SELECT id, run_id FROM items WHERE in_review AND state = 'rejected'";
        self.with(|connection| connection.prepare(query)?.query_map([], |row| row.try_into())?.collect())
    }

    /// Gives the item a person's answer or, with none, rejects it for good. A `fallback_answer` then stays.
    pub(super) fn decide(&self, id: u32, answer: Option<&str>, reason: &str) -> Result<(), Error> {
        let accept = "UPDATE items SET state = 'accepted', status = 'accepted', output = ?3, reasons = json_array(?2),
                      journal = NULL, in_review = 0 WHERE id = ?1";
        let reject = "UPDATE items SET status = iif(status = 'review', 'rejected', status),
                      reasons = json_insert(coalesce(reasons, '[]'), '$[#]', ?2), in_review = 0 WHERE id = ?1";
        match answer {
            Some(answer) => self.execute(accept, params![id, reason, answer]),
            None => self.execute(reject, params![id, reason]),
        }
    }

    /// Reading is quicker within a transaction, so this opens one.
    pub(super) fn get(&self, id: u32) -> Result<Stored, Error> {
        let read = |row: &rusqlite::Row<'_>| {
            let (state, calls) = (State::named(row.get_ref(0)?.as_str()?), row.get(1)?);
            if state == State::Pending {
                return Ok(Stored { state, status: None, output: None, reasons: Vec::new(), calls, run_id: None });
            }
            let status = row.get_ref(2)?.as_str()?;
            let reasons = row.get_ref(4)?.as_str_or_null()?.map(serde_json::from_str).transpose();
            let damaged = |error| rusqlite::Error::FromSqlConversionFailure(4, Type::Text, Box::new(error));
            Ok(Stored {
                state,
                status: Status::ALL.iter().copied().find(|known| known.as_str() == status),
                output: row.get(3)?,
                reasons: reasons.map_err(damaged)?.unwrap_or_default(),
                calls,
                run_id: row.get(5)?,
            })
        };
        let query = "SELECT state, calls, status, output, reasons, run_id FROM items WHERE id = ?";
        self.within(|connection| connection.prepare_cached(query)?.query_row([id], read))
    }

    pub(super) fn has_written(&self, hash: blake3::Hash) -> Result<bool, Error> {
        let query = "SELECT 1 FROM outputs WHERE hash = ?";
        self.with(|connection| connection.prepare(query)?.exists([hash.as_bytes()]))
    }

    pub(super) fn add_output(&self, hash: blake3::Hash) -> Result<(), Error> {
        self.execute("INSERT OR IGNORE INTO outputs VALUES (?)", [hash.as_bytes()])?;
        self.commit()
    }
}
