//! Stores runs in blocks, and finds them again.

use std::time::SystemTime;

use remand_core::{Status, Stop, metadata};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::file::{self, CONTENT_LIFE};
use super::period::{first_step, now};
use super::writer::Entry;
use super::{Content, Kind, Ledger, Record, block};
use crate::Error;
use crate::support::id::time_of;
use crate::support::tenant::label;

/// Reading one run decodes its whole block, so blocks stay small.
const BLOCK_RUNS: usize = 256;
const BLOCK_CONTENT_BYTES: usize = 1 << 20;
/// How many runs one page looks through for a rare agent or model before it hands back a cursor.
const MAX_SEARCHED: usize = 100_000;

/// One run as the ledger has it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredRun {
    /// What is always kept.
    #[serde(flatten)]
    pub record: Record,
    /// The text, if it was retained in the last 24 hours or is held for review.
    pub content: Option<Content>,
}

/// Which runs to list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those that ended so.
    pub status: Option<Status>,
    /// Only those that this stopped, as in [`Record::fault`].
    pub stop: Option<Stop>,
    /// Only judgements, or none of them.
    pub is_judgement: Option<bool>,
    /// Only those that began since then. It is moved back as a report's start is, so that both count the same runs.
    pub since: Option<SystemTime>,
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only those in which this model was first in line, skipped or asked.
    pub model: Option<String>,
    /// Only those with this model first in line.
    pub first_model: Option<String>,
    /// Only those that came with the key of this name.
    pub key: Option<String>,
    /// Only those with all these labels. A value is compared as text, so `7` finds the number and the string.
    pub metadata: Vec<(String, String)>,
    /// Go on from an earlier page's [`next`](Page::next).
    pub before: Option<u64>,
}

/// Some runs, the last to end first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// The runs.
    pub runs: Vec<Record>,
    /// Where the next page begins, if there may be one.
    pub next: Option<u64>,
}

pub(super) fn insert(connection: &Connection, owner: &[u8], mut entries: &[Entry]) -> file::Result<()> {
    while !entries.is_empty() {
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            let before = bytes;
            bytes += entry.content.as_ref().map_or(0, String::len);
            before < BLOCK_CONTENT_BYTES
        };
        let (block, rest) = entries.split_at(entries.iter().take(BLOCK_RUNS).take_while(fits).count());
        insert_block(connection, owner, block)?;
        entries = rest;
    }
    Ok(())
}

fn insert_block(connection: &Connection, owner: &[u8], entries: &[Entry]) -> file::Result<()> {
    let records: Vec<_> = entries.iter().map(|entry| &entry.record).collect();
    let times = || records.iter().map(|record| record.started_us as i64);
    let statuses = records.iter().fold(0, |bits, record| bits | bit(record.status));
    let encoded = block::encode(&records)?;
    let block = connection.prepare_cached("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?)")?.insert(params![
        owner,
        times().min(),
        times().max(),
        statuses,
        encoded
    ])?;

    let retained = entries.iter().filter(|entry| entry.content.is_some());
    let ends = retained.map(|Entry { record, .. }| record.started_at() + record.duration_ms as i64 / 1000);
    if let Some(end) = ends.min() {
        let texts: Vec<_> = entries.iter().map(|entry| entry.content.as_deref()).collect();
        connection
            .prepare_cached("REPLACE INTO contents (block, expires, texts) VALUES (?, ?, ?)")?
            .execute(params![block, end + CONTENT_LIFE, postcard::to_allocvec(&texts)?])?;
    }
    Ok(())
}

fn bit(status: Status) -> i64 {
    match status {
        Status::Accepted => 1,
        Status::Rejected => 2,
        Status::Review => 4,
        Status::Fallback => 8,
        Status::Failed => 16,
    }
}

impl Ledger {
    /// The run or judgement of this id, unless it is unknown or too old.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn run(&self, id: &str) -> Result<Option<StoredRun>, Error> {
        let Some(time) = time_of(id) else { return Ok(None) };
        let found = self.read(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT id, records, tenant FROM blocks INDEXED BY blocks_by_time
                 WHERE last >= ?1 AND first <= ?1 AND (?2 IS NULL OR tenant IN (?2, ?3))",
            )?;
            let mut rows = select.query(params![time as i64, self.scope, self.former_scope])?;
            while let Some(row) = rows.next()? {
                let mut records = block::decode(row.get_ref(1)?.as_blob()?, label(row.get_ref(2)?.as_blob()?))?;
                if let Some(place) = records.iter().position(|record| record.id == id) {
                    let content = retained(connection, row.get(0)?, place)?;
                    return Ok(Some(StoredRun { record: records.swap_remove(place), content }));
                }
            }
            Ok(None)
        })?;
        match found {
            Some(StoredRun { record, content: None }) if record.queued => {
                Ok(Some(StoredRun { record, content: self.review(id)?.map(|review| review.content) }))
            }
            found => Ok(found),
        }
    }

    /// The latest `limit` runs, however far back they lie.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn search(&self, filter: &Filter, limit: usize) -> Result<Vec<Record>, Error> {
        let (mut filter, mut found) = (filter.clone(), Vec::new());
        loop {
            let page = self.runs(&filter, limit - found.len())?;
            found.extend(page.runs);
            filter.before = page.next;
            if found.len() == limit || page.next.is_none() {
                return Ok(found);
            }
        }
    }

    /// Up to `limit` runs. A page may be short, if it had many runs to look through.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn runs(&self, filter: &Filter, limit: usize) -> Result<Page, Error> {
        let since = filter.since.map(|since| first_step(since, now()).1);
        let is_wanted = |record: &Record| {
            filter.status.is_none_or(|status| status == record.status)
                && filter.agent.as_ref().is_none_or(|agent| agent == record.agent.as_deref().unwrap_or_default())
                && filter.stop.is_none_or(|stop| record.fault() == Some(stop))
                && filter.is_judgement.is_none_or(|is_judgement| is_judgement == (record.kind == Kind::Judgement))
                && since.is_none_or(|since| record.started_at() >= since)
                && filter.model.as_ref().is_none_or(|model| record.involves(model))
                && filter.first_model.as_ref().is_none_or(|model| *model == record.model)
                && filter
                    .metadata
                    .iter()
                    .all(|(name, text)| record.metadata.get(name).map(metadata::text).as_ref() == Some(text))
        };
        // A run's position is its block's id and its place in the block.
        let before = filter.before.unwrap_or(u64::MAX);
        self.read(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT id, records, tenant FROM blocks INDEXED BY blocks_in_brief
                 WHERE id BETWEEN ?5 AND ?1 AND statuses & ?2 AND (?3 IS NULL OR tenant IN (?3, ?4)) ORDER BY id DESC",
            )?;
            let oldest = since.map_or(Ok(Some(0)), |since| oldest_block(connection, since))?;
            let newest = (before / BLOCK_RUNS as u64) as i64;
            let mut rows =
                select.query(params![newest, filter.status.map_or(-1, bit), self.scope, self.former_scope, oldest])?;
            let (mut runs, mut searched) = (Vec::new(), 0);
            while let Some(row) = rows.next()? {
                let start = row.get::<_, i64>(0)? as u64 * BLOCK_RUNS as u64;
                let (stored, key) = (row.get_ref(1)?.as_blob()?, label(row.get_ref(2)?.as_blob()?));
                let is_labelled = || filter.metadata.iter().all(|(_, text)| block::may_hold(stored, text));
                if (filter.key.is_some() && filter.key != key) || !is_labelled() {
                    continue;
                }
                let records = block::decode(stored, key)?;
                for (place, record) in records.into_iter().enumerate().rev() {
                    let position = start + place as u64;
                    let is_listed = position < before && is_wanted(&record);
                    if (is_listed && runs.len() == limit) || searched == MAX_SEARCHED {
                        return Ok(Page { runs, next: Some(position + 1) });
                    }
                    searched += 1;
                    runs.extend(is_listed.then_some(record));
                }
            }
            Ok(Page { runs, next: None })
        })
    }
}

/// The first block that holds a run from `since` or later.
fn oldest_block(connection: &Connection, since: i64) -> rusqlite::Result<Option<i64>> {
    let select = "SELECT min(id) FROM blocks INDEXED BY blocks_by_time WHERE last >= ?";
    connection.prepare_cached(select)?.query_row([since * 1_000_000], |row| row.get(0))
}

/// Expired content is unreadable even before a sweep has purged it.
fn retained(connection: &Connection, block: i64, place: usize) -> file::Result<Option<Content>> {
    let texts: Option<Vec<u8>> = connection
        .prepare_cached("SELECT texts FROM contents WHERE block = ? AND expires > ?")?
        .query_row([block, now()], |row| row.get(0))
        .optional()?;
    let Some(texts) = texts else { return Ok(None) };
    let texts: Vec<Option<&str>> = postcard::from_bytes(&texts)?;
    Ok(texts.get(place).copied().flatten().map(serde_json::from_str).transpose()?)
}
