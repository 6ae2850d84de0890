//! What a run tells its observers as it goes. One kind of event feeds streams, hooks and `debug`.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use remand_core::{Attempt, AttemptResult, Class, Outcome, Role, ToolRecord, Verdict, WaitCause};
use serde::Serialize;
use serde_json::Value;

/// Something that happened in a run. It displays as one line for people.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A request starts.
    #[non_exhaustive]
    Request {
        /// Who is asked.
        model: String,
        /// For which draft.
        draft: u32,
        /// What for.
        role: Role,
    },
    /// A request has ended.
    #[non_exhaustive]
    Attempt {
        /// How it went, and the wait that follows.
        #[serde(flatten)]
        attempt: Attempt,
        /// If it failed and another follows, the number of that retry within the run.
        retry: Option<u32>,
    },
    /// The run waits its turn, for a rate limit that it has not met itself.
    #[non_exhaustive]
    Wait {
        /// How long.
        wait_ms: u64,
        /// For whom.
        model: String,
        /// Why.
        cause: WaitCause,
    },
    /// More text. All since the last `tool` or `restart` event is the draft in hand.
    #[non_exhaustive]
    Text {
        /// The new text.
        text: String,
        /// Whether the judge has yet to pass it.
        unjudged: bool,
    },
    /// The draft in hand, read as JSON as far as it goes. Only a stream whose answer has a schema carries this one.
    #[non_exhaustive]
    Partial {
        /// Its last string may be unfinished, and later fields are missing.
        value: Value,
        /// Always true: it has met neither its schema nor the judge.
        unjudged: bool,
    },
    /// The draft in hand broke off or was sent back. Discard it; a new one follows.
    Restart,
    /// The model calls a tool.
    #[non_exhaustive]
    Tool {
        /// The tool's name.
        name: String,
        /// Its arguments.
        arguments: Value,
    },
    /// A tool call has ended.
    ToolResult(ToolRecord),
    /// The program of `exec` has written a line to its stderr. Only a stream and `debug` carry this one.
    #[non_exhaustive]
    Stderr {
        /// The line, with no line break.
        text: String,
    },
    /// The judge has ruled on a draft.
    #[non_exhaustive]
    Verdict {
        /// The draft's number.
        draft: u32,
        /// The ruling.
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// A local model is being downloaded.
    #[non_exhaustive]
    Download {
        /// The file in hand.
        file: String,
        /// Bytes so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// A pipeline starts its next stage.
    #[non_exhaustive]
    Stage {
        /// The stage's name.
        name: String,
    },
    /// The end. Only a stream of events carries this one.
    Outcome(Box<Outcome>),
}

impl Event {
    /// Whether this event deserves a line in a log, as an attempt or a verdict does and each word does not.
    pub fn is_milestone(&self) -> bool {
        matches!(
            self,
            Self::Attempt { .. }
                | Self::Wait { .. }
                | Self::ToolResult(_)
                | Self::Stderr { .. }
                | Self::Verdict { .. }
                | Self::Stage { .. }
        )
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request { model, draft, role } => {
                write!(f, "{} Asking {model}...", label(*role, *draft))
            }
            Self::Attempt { attempt, retry } => write_attempt(f, attempt, *retry),
            Self::Wait { wait_ms, model, cause } => {
                write!(f, "[Rate limit] Waiting {}... ({model}: {})", seconds(*wait_ms), cause.explain())
            }
            Self::Text { text, .. } => f.write_str(text),
            Self::Partial { value, .. } => write!(f, "[Partial] {value}"),
            Self::Restart => f.write_str("[Restart] The text so far is discarded."),
            Self::Tool { name, .. } => write!(f, "[Tool] Calling {name}..."),
            Self::ToolResult(ToolRecord { name, replayed: true, .. }) => {
                write!(f, "[Tool] {name} was not run again.")
            }
            Self::ToolResult(ToolRecord { name, error: Some(error), .. }) => {
                write!(f, "[Tool] {name}: {error}")
            }
            Self::ToolResult(ToolRecord { name, duration_ms, .. }) => {
                write!(f, "[Tool] {name} ran in {}.", seconds(*duration_ms))
            }
            Self::Stderr { text } => write!(f, "[exec] {text}"),
            Self::Verdict { draft, verdict } => {
                write!(f, "[Draft {draft}] Verdict: {}.", verdict.decision.as_str())?;
                verdict.reasons.iter().try_for_each(|reason| write!(f, "\n  - {}", reason.replace('\n', "\n    ")))
            }
            Self::Download { file, done, total } => {
                write!(f, "[Download] {file}: {done} of {total} bytes")
            }
            Self::Stage { name } => write!(f, "[Stage] {name}"),
            Self::Outcome(outcome) => write!(f, "[Done] {}: {}", outcome.status, outcome.stop),
        }
    }
}

fn write_attempt(f: &mut fmt::Formatter<'_>, attempt: &Attempt, retry: Option<u32>) -> fmt::Result {
    let Attempt { model, draft, role, .. } = attempt;
    let class = match attempt.result {
        AttemptResult::Ok => {
            return write!(f, "{} {model} answered in {}.", label(*role, *draft), seconds(attempt.duration_ms));
        }
        AttemptResult::Cancelled => {
            return write!(f, "{} {model} was cancelled.", label(*role, *draft));
        }
        AttemptResult::Failed(class) => class,
    };
    let error = attempt.error.as_deref().unwrap_or_default();
    let (headline, error) = match (class, attempt.http_status) {
        (Class::Transient, None) => {
            error.strip_prefix("connection error: ").map_or(("Error", error), |cause| ("Connection error", cause))
        }
        (Class::Transient, Some(200)) => ("Broken reply", error),
        (Class::Transient, Some(_)) => ("Server error", error),
        (Class::RateLimited, _) => ("Rate limited", error),
        (Class::Timeout, _) => ("Timeout", error),
        (Class::Quota, _) => ("Quota spent", error),
        (Class::Auth, _) => ("Key refused", error),
        (Class::ModelUnavailable, _) => ("Model unavailable", error),
        (Class::ContextOverflow, _) => ("Context overflow", error),
        (Class::BadRequest, _) => ("Request refused", error),
        (Class::ContentFilter, _) => ("Content refused", error),
        (Class::Truncated, _) => ("Reply cut off", error),
        _ => ("Error", error),
    };
    match retry {
        Some(retry) if attempt.wait_ms > 0 => {
            write!(f, "[Retry {retry}] {headline}. Waiting {}...", seconds(attempt.wait_ms))?
        }
        Some(retry) => write!(f, "[Retry {retry}] {headline}. Trying again...")?,
        None => write!(f, "{} {headline}.", label(*role, *draft))?,
    }
    write!(f, " ({model}: {error})")
}

fn label(role: Role, draft: u32) -> String {
    if role == Role::Judge { "[Judge]".into() } else { format!("[Draft {draft}]") }
}

/// Two significant digits are enough to follow a run.
fn seconds(millis: u64) -> String {
    let step = if millis < 100 {
        1
    } else if millis < 1000 {
        10
    } else {
        100
    };
    format!("{}s", ((millis + step / 2) / step * step) as f64 / 1000.0)
}

pub(crate) type Hook = Arc<dyn Fn(&Event) + Send + Sync>;

/// Everyone who follows one run.
#[derive(Clone, Default)]
pub(crate) struct Observers(Vec<Hook>);

impl Observers {
    pub(crate) fn add(&mut self, hook: Hook) {
        self.0.push(hook);
    }

    pub(crate) fn join(&mut self, others: &Self) {
        self.0.extend(others.0.iter().cloned());
    }

    pub(crate) fn add_debug_log(&mut self) {
        self.add(Arc::new(|event| {
            if event.is_milestone() {
                // A closed stderr is no reason to stop a run.
                let _ = std::io::stderr().write_all(format!("{event}\n").as_bytes());
            }
        }));
    }

    /// Builds the event only if someone is there to see it.
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if !self.0.is_empty() {
            let event = event();
            self.0.iter().for_each(|hook| hook(&event));
        }
    }
}
