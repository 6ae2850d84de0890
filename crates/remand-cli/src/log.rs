//! With `--log json`, stderr is a JSON object on each line: one for each run, and one for each message.
//!
//! A thread writes them, so a reader that stalls costs lines and holds up no run.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::bail;
use remand::Status;
use remand::ledger::Record;
use serde::Serialize;

const VARIABLE: &str = "REMAND_LOG";
const WRITE_EVERY: Duration = Duration::from_millis(50);
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// `None` while the log is text.
static QUEUE: Mutex<Option<Queue>> = Mutex::new(None);

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    dropped: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    level: &'a str,
    message: &'a str,
    #[serde(flatten)]
    record: Option<&'a Record>,
}

pub(crate) fn start(flag: Option<Format>) -> anyhow::Result<()> {
    let format = match (flag, std::env::var(VARIABLE).unwrap_or_default().trim().to_lowercase().as_str()) {
        (Some(format), _) => format,
        (None, "" | "text") => Format::Text,
        (None, "json") => Format::Json,
        (None, other) => bail!("{VARIABLE} is `{other}`; give `text` or `json`"),
    };
    if format == Format::Json {
        console::set_colors_enabled_stderr(false);
        *queue() = Some(Queue::default());
        std::thread::Builder::new().name("remand-log".into()).spawn(|| {
            while is_on() {
                std::thread::sleep(WRITE_EVERY);
                flush();
            }
        })?;
    }
    Ok(())
}

pub(crate) fn is_on() -> bool {
    queue().is_some()
}

pub(crate) fn message(level: &str, message: &str) {
    push(level, message, None);
}

pub(crate) fn record(record: &Record) {
    let level = match record.status {
        Status::Accepted => "info",
        Status::Rejected | Status::Review | Status::Fallback => "warning",
        Status::Failed => "error",
    };
    push(level, record.explain(), Some(record));
}

fn push(level: &str, message: &str, record: Option<&Record>) {
    let time = format!("{:.3}", jiff::Timestamp::try_from(SystemTime::now()).unwrap_or_default());
    let mut line = serde_json::to_vec(&Line { time, level, message, record }).unwrap_or_default();
    line.push(b'\n');
    match &mut *queue() {
        Some(queue) if queue.lines.len() < MAX_QUEUED_BYTES => queue.lines.append(&mut line),
        Some(queue) => queue.dropped += 1,
        None => {}
    }
}

fn flush() {
    // Taken first, so that two writers cannot swap their lines.
    let mut stderr = std::io::stderr().lock();
    let Some(Queue { lines, dropped }) = queue().as_mut().map(std::mem::take) else { return };
    let _ = stderr.write_all(&lines);
    if dropped > 0 {
        message("warning", &format!("{dropped} lines were dropped, since stderr was not being read"));
    }
}

pub(crate) fn finish() {
    flush();
    // The first may have left a warning.
    flush();
    *queue() = None;
}

fn queue() -> MutexGuard<'static, Option<Queue>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
