//! The ledger's tables, and the bounds on their age and size.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction};

use super::period::{DAY, GRAINS};
use crate::Error;
use crate::support::store::{self, Format};

pub(super) type Result<T> = std::result::Result<T, crate::support::error::BoxError>;

/// How long things live, in seconds. A review that nobody has decided stays.
pub(super) const CONTENT_LIFE: i64 = DAY;
pub(super) const RUN_LIFE: i64 = 30 * DAY;
pub(super) const DECISION_LIFE: i64 = 90 * DAY;

/// Past this, the oldest runs make room.
pub(super) const MAX_BYTES: i64 = 2 << 30;
/// Past this, no more reviews are queued. None is ever dropped to make room.
pub(super) const MAX_REVIEW_BYTES: i64 = 1 << 30;

/// About thirty runs of the command. Whoever opens the file next reads all of it.
const SHORT_LOG_BYTES: u64 = 1 << 20;

/// A block holds up to a few hundred runs of one tenant, so that a busy gateway pays for one row
/// and its index entries per block. `first` and `last` bound the times in its ids, and `statuses` has
/// a bit for each status in it. `blocks_in_brief` lets a list pass over blocks without reading them.
///
/// `secure_delete` zeroes a deleted row, but not the copies that SQLite left behind when it moved
/// the row between pages. `padding` fills the part of a row that can move, which puts all text on
/// overflow pages. Those stay where they are, and are zeroed when freed.
const FORMAT: Format = Format {
    name: "ledger",
    id: *b"RMle",
    migrations: &["
        CREATE TABLE blocks (
            id INTEGER PRIMARY KEY, tenant BLOB NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
            statuses INTEGER NOT NULL, records BLOB NOT NULL);
        CREATE INDEX blocks_by_time ON blocks (last, first);
        CREATE INDEX blocks_in_brief ON blocks (id, statuses, tenant);
        CREATE TABLE contents (
            block INTEGER PRIMARY KEY, expires INTEGER NOT NULL,
            padding BLOB DEFAULT (zeroblob(4096)), texts BLOB NOT NULL);
        CREATE INDEX contents_by_expiry ON contents (expires);
        CREATE TABLE tallies (
            step INTEGER NOT NULL, start INTEGER NOT NULL, tenant BLOB NOT NULL, agent TEXT NOT NULL,
            model TEXT NOT NULL, tally BLOB NOT NULL, UNIQUE (step, start, tenant, agent, model));
        CREATE TABLE reviews (
            id TEXT NOT NULL UNIQUE, tenant BLOB NOT NULL, agent TEXT, model TEXT NOT NULL,
            queued INTEGER NOT NULL, decided INTEGER,
            padding BLOB DEFAULT (zeroblob(4096)), decision TEXT, content TEXT NOT NULL);
        CREATE INDEX reviews_by_state ON reviews (decided, id, tenant);
        CREATE TABLE review_size AS SELECT 0 AS bytes;
        CREATE TRIGGER review_added AFTER INSERT ON reviews BEGIN
            UPDATE review_size SET bytes = bytes + octet_length(new.content) + 8192; END;
        CREATE TRIGGER review_deleted AFTER DELETE ON reviews BEGIN
            UPDATE review_size SET bytes = bytes - octet_length(old.content) - 8192; END;"],
};

pub(super) fn open(path: &Path) -> std::result::Result<Connection, Error> {
    store::open(path, &FORMAT)
}

/// A connection whose commits survive a power cut, as a review and a decision must.
pub(super) fn open_durable(path: &Path) -> std::result::Result<Connection, Error> {
    let connection = open(path)?;
    // The checkpoint syncs a file that was created without that.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(PASSIVE)").map_err(Error::file(path))?;
    Ok(connection)
}

/// Closing folds the write-ahead log into the file, and the syncs for that take longer than a whole
/// `remand run`. So a short log is left for the next process.
pub(super) fn keep_short_log(connection: &Connection, path: &Path) {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    let is_short = std::fs::metadata(log).is_ok_and(|log| log.len() < SHORT_LOG_BYTES);
    // If this fails, the close is only slower.
    let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_short);
}

pub(super) fn begin(connection: &mut Connection) -> Result<Transaction<'_>> {
    store::begin(connection, &FORMAT)
}

/// Deletes what has expired, and returns whether any of it was text.
pub(super) fn expire(connection: &mut Connection, now: i64) -> Result<bool> {
    let horizons = GRAINS.map(|grain| (grain.step, grain.horizon(now)));
    let totals = "FROM tallies WHERE step = ?1 AND start < ?2";
    // Each has whether it holds text, its rows, and their parameters.
    let mut doomed = vec![
        (true, "FROM contents WHERE expires <= ?1", vec![now]),
        (true, "FROM reviews WHERE decided <= ?1", vec![now - DECISION_LIFE]),
        (false, "FROM blocks WHERE last < ?1", vec![(now - RUN_LIFE) * 1_000_000]),
    ];
    doomed.extend(horizons.map(|(step, horizon)| (false, totals, vec![step, horizon])));

    let mut had_text = false;
    for (is_text, rows, values) in doomed {
        let values = || rusqlite::params_from_iter(&values);
        // Looking first spares the usual case a wait for another process's write.
        if connection.prepare_cached(&format!("SELECT 1 {rows}"))?.exists(values())? {
            let transaction = begin(connection)?;
            transaction.execute(&format!("DELETE {rows}"), values())?;
            transaction.commit()?;
            had_text |= is_text;
        }
    }
    Ok(had_text)
}

/// Deletes the oldest runs until the file is within `max_bytes`, and returns whether any had text.
pub(super) fn make_room(connection: &Connection, max_bytes: i64) -> Result<bool> {
    let mut had_text = false;
    while used_bytes(connection)? > max_bytes {
        let oldest = "SELECT max(id) FROM (SELECT id FROM blocks ORDER BY id LIMIT 32)";
        let Some(last) = connection.query_row(oldest, [], |row| row.get::<_, Option<i64>>(0))? else {
            break;
        };
        connection.execute("DELETE FROM blocks WHERE id <= ?", [last])?;
        had_text |= connection.execute("DELETE FROM contents WHERE block <= ?", [last])? > 0;
    }
    Ok(had_text)
}

fn used_bytes(connection: &Connection) -> rusqlite::Result<i64> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?)
}

/// Empties the write-ahead log, which holds old copies of deleted pages. Returns false if another
/// process was still reading them.
pub(super) fn scrub(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| Ok(!row.get::<_, bool>(0)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_runs_make_room() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let connection = open(&folder.path().join("ledger.sqlite"))?;
        for block in 1..=400 {
            connection.execute("INSERT INTO blocks VALUES (?, x'', 0, 0, 1, zeroblob(10000))", [block])?;
        }
        connection.execute("INSERT INTO contents (block, expires, texts) VALUES (1, 0, x'')", [])?;

        assert!(make_room(&connection, 2 << 20)?);
        assert!(((3 << 19)..=(2 << 20)).contains(&used_bytes(&connection)?));
        let kept = "SELECT max(id), (SELECT count(*) FROM contents) FROM blocks";
        assert_eq!(connection.query_row(kept, [], |row| <(i64, i64)>::try_from(row))?, (400, 0));
        Ok(())
    }
}
