//! Rejected runs that wait for a person, and what the person decided.

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::period::{first_step, now, seconds};
use super::{Content, Ledger, Query, Record, file};
use crate::Error;
use crate::support::tenant::label;

/// Where a review stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReviewState {
    /// Nobody has decided.
    #[default]
    Pending,
    /// A draft stands as it was written.
    Approved,
    /// The person wrote the answer.
    Edited,
    /// There is no answer.
    Rejected,
}

impl ReviewState {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Edited => "edited",
            Self::Rejected => "rejected",
        }
    }
}

/// What a person decides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// The draft of this number, or the last, is the answer after all.
    Approve(Option<u32>),
    /// This text is the answer.
    Edit(String),
    /// The judge was right.
    Reject,
}

/// A rejected run, and the decision on it if there is one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Review {
    /// The run's id.
    pub id: String,
    /// Where it stands.
    pub state: ReviewState,
    /// The answer, once a person has approved or written one.
    pub output: Option<String>,
    /// The draft that was decided on.
    pub draft: Option<u32>,
    /// What the person added.
    pub note: Option<String>,
    /// When it was queued, in seconds since 1970.
    pub queued_at: i64,
    /// When it was decided.
    pub decided_at: Option<i64>,
    /// The agent's name, if it has one.
    pub agent: Option<String>,
    /// The model that was first in line.
    pub model: String,
    /// The task, the drafts and the reasons.
    #[serde(flatten)]
    pub content: Content,
}

/// How many reviews wait, and how many were decided in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReviewCounts {
    /// Nobody has decided.
    pub pending: u64,
    /// A draft stands as it was written.
    pub approved: u64,
    /// The person wrote the answer.
    pub edited: u64,
    /// There is no answer.
    pub rejected: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Decision {
    state: ReviewState,
    output: Option<String>,
    draft: Option<u32>,
    note: Option<String>,
}

/// A row for `remand eval`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LabelledRow {
    /// The run's id, and which of its texts this is.
    pub id: String,
    /// The agent's name, or `review`.
    pub set: String,
    /// The run's id.
    pub group: String,
    /// What the agent was asked.
    pub task: String,
    /// The text that was labelled.
    pub agent_output: String,
    /// What it had to rest on.
    pub evidence: Vec<String>,
    /// The person's label.
    pub supported: bool,
}

impl Review {
    /// The first reason against the last draft.
    pub fn reason(&self) -> &str {
        let reason = self.content.drafts.last().and_then(|draft| draft.verdict.reasons.first());
        reason.map_or("", String::as_str)
    }

    /// What the decision says about grounding. An approved or written answer is supported. A draft
    /// that was turned down is unsupported only if grounding had objected to it, since one that was
    /// merely too long may be true. Without evidence there is nothing to label.
    pub fn labelled_rows(&self) -> Vec<LabelledRow> {
        if self.content.evidence.is_empty() {
            return Vec::new();
        }
        let row = |name: &str, text: &String, supported| LabelledRow {
            id: format!("{}/{name}", self.id),
            set: self.agent.clone().unwrap_or_else(|| "review".into()),
            group: self.id.clone(),
            task: self.content.task.clone(),
            agent_output: text.clone(),
            evidence: self.content.evidence.clone(),
            supported,
        };
        let turned_down = self.content.drafts.last().filter(|draft| {
            matches!(self.state, ReviewState::Edited | ReviewState::Rejected)
                && draft.verdict.findings.iter().any(|finding| finding.check == "grounding")
        });
        let bad = turned_down.and_then(|draft| Some(row("draft", draft.text.as_ref()?, false)));
        bad.into_iter().chain(self.output.iter().map(|output| row("answer", output, true))).collect()
    }

    fn decision(&self, choice: Choice, note: Option<String>) -> Result<Decision, String> {
        let drafts = &self.content.drafts;
        let last = drafts.last().map(|draft| draft.draft);
        let (state, draft, output) = match choice {
            _ if self.state != ReviewState::Pending => {
                return Err(format!("it was {} already, and a program may have acted on that", self.state.as_str()));
            }
            Choice::Reject => (ReviewState::Rejected, last, None),
            Choice::Edit(text) if text.trim().is_empty() => {
                return Err("the answer is empty; write one, or reject it".into());
            }
            Choice::Edit(text) => {
                match drafts.iter().rfind(|draft| draft.text.as_deref().map(str::trim) == Some(text.trim())) {
                    Some(same) => (ReviewState::Approved, Some(same.draft), same.text.clone()),
                    None => (ReviewState::Edited, last, Some(text)),
                }
            }
            Choice::Approve(number) => {
                let number = number.or(last).unwrap_or(1);
                let draft = drafts.iter().find(|draft| draft.draft == number);
                let draft =
                    draft.ok_or_else(|| format!("it has no draft {number}; the last is {}", last.unwrap_or(0)))?;
                let text = draft.text.clone().filter(|text| !text.trim().is_empty());
                let text = text.ok_or_else(|| {
                    format!("draft {number} was empty or held a secret; write an answer, or reject it")
                })?;
                (ReviewState::Approved, Some(number), Some(text))
            }
        };
        Ok(Decision { state, output, draft, note: note.filter(|note| !note.trim().is_empty()) })
    }
}

const SELECT: &str = "SELECT id, agent, model, queued, decided, decision, content FROM reviews";

impl Ledger {
    /// Returns once the item is on disk.
    pub(super) fn enqueue(&self, record: &Record, content: &str) -> Result<(), Error> {
        self.with(|connection| {
            let transaction = file::begin(connection)?;
            let bytes: i64 = transaction.query_row("SELECT bytes FROM review_size", [], |row| row.get(0))?;
            if bytes > file::MAX_REVIEW_BYTES {
                return Err(
                    "the reviews have reached their size limit; export and delete some with `remand review`".into()
                );
            }
            transaction.execute(
                "INSERT INTO reviews (id, tenant, agent, model, queued, content) VALUES (?, ?, ?, ?, ?, ?)",
                params![record.id, self.owner(), record.agent, record.model, now(), content],
            )?;
            Ok(transaction.commit()?)
        })
    }

    /// The review of the run with this id, if it was queued.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn review(&self, id: &str) -> Result<Option<Review>, Error> {
        self.with(|connection| self.find_review(connection, id))
    }

    /// Up to `limit` reviews that wait, oldest first. `after` is the last id of the page before.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn pending(&self, after: Option<&str>, limit: usize) -> Result<Vec<Review>, Error> {
        let rest = "decided IS NULL AND id > coalesce(?2, '') ORDER BY id";
        self.reviews(rest, after, limit)
    }

    /// Up to `limit` reviews that were decided, the latest decision first. `after` is the last id of the page before.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn decided(&self, after: Option<&str>, limit: usize) -> Result<Vec<Review>, Error> {
        let rest = "(decided, id) < (coalesce((SELECT decided FROM reviews WHERE id = ?2), 1 << 62), ?2)
                    ORDER BY decided DESC, id DESC";
        self.reviews(rest, after, limit)
    }

    /// How many reviews wait.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn pending_count(&self) -> Result<u64, Error> {
        let count = "SELECT count(*) FROM reviews WHERE decided IS NULL AND (?1 IS NULL OR tenant IN (?1, ?2))";
        self.with(|connection| {
            Ok(connection.query_row(count, [&self.scope, &self.former_scope], |row| row.get::<_, i64>(0))? as u64)
        })
    }

    /// The decisions of a period, and all the reviews that wait.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn review_counts(&self, Query { period, agent, model, key, .. }: &Query) -> Result<ReviewCounts, Error> {
        let (since, until) = (first_step(period.since, now()).1, period.until.map_or(i64::MAX, seconds));
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT tenant, coalesce(decision -> 'state', '\"pending\"'), count(*) FROM reviews
                 WHERE (decided IS NULL OR decided BETWEEN ?1 AND ?2) AND (?3 IS NULL OR tenant IN (?3, ?4))
                 AND (?5 IS NULL OR coalesce(agent, '') = ?5) AND (?6 IS NULL OR model = ?6) GROUP BY 1, 2",
            )?;
            let mut rows = select.query(params![since, until, self.scope, self.former_scope, agent, model])?;
            let mut counts = ReviewCounts::default();
            while let Some(row) = rows.next()? {
                if key.is_some() && *key != label(row.get_ref(0)?.as_blob()?) {
                    continue;
                }
                *match serde_json::from_str(row.get_ref(1)?.as_str()?)? {
                    ReviewState::Pending => &mut counts.pending,
                    ReviewState::Approved => &mut counts.approved,
                    ReviewState::Edited => &mut counts.edited,
                    ReviewState::Rejected => &mut counts.rejected,
                } += row.get::<_, i64>(2)? as u64;
            }
            Ok(counts)
        })
    }

    /// Records a person's decision, which is final.
    ///
    /// # Errors
    /// [`Error::Input`] if there is no such review, it is decided already, or the choice gives no
    /// answer; [`Error::File`] if the file cannot be written.
    pub fn decide(&self, id: &str, choice: Choice, note: Option<String>) -> Result<Review, Error> {
        let decided = self.with(|connection| {
            let transaction = file::begin(connection)?;
            let review = self.find_review(&transaction, id)?.ok_or_else(|| UNKNOWN.to_owned());
            let decision = match review.and_then(|review| review.decision(choice, note)) {
                Ok(decision) => serde_json::to_string(&decision)?,
                Err(refusal) => return Ok(Err(refusal)),
            };
            transaction
                .execute("UPDATE reviews SET decided = ?, decision = ? WHERE id = ?", params![now(), decision, id])?;
            let review = self.find_review(&transaction, id)?;
            transaction.commit()?;
            Ok(review.ok_or_else(|| UNKNOWN.to_owned()))
        })?;
        decided.map_err(|refusal| Error::Input(format!("cannot decide `{id}`: {refusal}")))
    }

    /// Erases these reviews and their text from the files, and returns how many there were.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn delete_reviews(&self, ids: &[String]) -> Result<usize, Error> {
        self.with(|connection| {
            let transaction = file::begin(connection)?;
            let delete = "DELETE FROM reviews WHERE id = ?1 AND (?2 IS NULL OR tenant IN (?2, ?3))";
            let counts = ids.iter().map(|id| transaction.execute(delete, params![id, self.scope, self.former_scope]));
            let count = counts.sum::<Result<_, _>>()?;
            transaction.commit()?;
            if !file::scrub(connection)? {
                return Err("the text is still in the file's log, which another process is reading; try again".into());
            }
            Ok(count)
        })
    }

    fn reviews(&self, rest: &str, after: Option<&str>, limit: usize) -> Result<Vec<Review>, Error> {
        let query = format!(
            "{SELECT} INDEXED BY reviews_by_state WHERE (?1 IS NULL OR tenant IN (?1, ?4)) AND {rest} LIMIT ?3"
        );
        self.with(|connection| {
            let limit = i64::try_from(limit).unwrap_or(i64::MAX);
            connection
                .prepare_cached(&query)?
                .query_and_then(params![self.scope, after, limit, self.former_scope], read)?
                .collect()
        })
    }

    fn find_review(&self, connection: &Connection, id: &str) -> file::Result<Option<Review>> {
        let query = format!("{SELECT} WHERE id = ?1 AND (?2 IS NULL OR tenant IN (?2, ?3))");
        connection
            .prepare_cached(&query)?
            .query_and_then(params![id, self.scope, self.former_scope], read)?
            .next()
            .transpose()
    }
}

const UNKNOWN: &str = "no review has this id; `remand review` lists those that wait";

fn read(row: &Row<'_>) -> file::Result<Review> {
    let decision = row.get_ref(5)?.as_str_or_null()?.map(serde_json::from_str).transpose()?;
    let Decision { state, output, draft, note } = decision.unwrap_or_default();
    Ok(Review {
        id: row.get(0)?,
        state,
        output,
        draft,
        note,
        queued_at: row.get(3)?,
        decided_at: row.get(4)?,
        agent: row.get(1)?,
        model: row.get(2)?,
        content: serde_json::from_str(row.get_ref(6)?.as_str()?)?,
    })
}
