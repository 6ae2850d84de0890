//! A run for each row of a file, which survives anything and pays for no row twice.
//!
//! Each item's state is kept in SQLite, so running the same batch again resumes it. Within an item,
//! recovery decides as in any run. Across items, the batch finds the provider's rate limit,
//! keeps its caps, and pauses when every item would fail.
//!
//! ```
//! use remand::batch::{Batch, Input};
//! use remand::{Agent, Check};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let shout = Agent::builder()
//!     .function(async |brief| Ok(brief.task.to_uppercase()))
//!     .checks(Check::contains("{name}"))
//!     .build()?;
//! let rows = Input::rows([json!({"name": "Ada"}), json!({"name": "Alan"})]);
//! let mut report = Batch::new(shout, rows).prompt("hello, {name}").run().await?;
//!
//! assert_eq!(report.summary.completion_rate(), 1.0);
//! let first = report.results().next().transpose()?;
//! assert_eq!(first.and_then(|row| row.output).as_deref(), Some("HELLO, ADA"));
//! # Ok(()) }
//! ```

mod checkpoint;
mod files;
mod input;
mod item;
mod output;
mod plan;
mod report;
mod review;
mod runner;
mod state;
mod table;
mod template;
pub(crate) mod terms;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use checkpoint::Checkpoint;
use files::Files;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use input::Input;
pub use item::{Item, ItemResult};
use plan::Plan;
pub use remand_core::recovery::governor::Halt;
pub use report::{Failure, Pause, Preview, Progress, Report, RowResult, Summary};
use runner::RunnerChannel;
use state::Store;
use tokio::task::spawn_blocking;

use crate::settings::List;
use crate::{Error, Pipeline};

/// The default for [`Batch::concurrency`].
pub const DEFAULT_CONCURRENCY: usize = 16;
/// The most that [`Batch::concurrency`] may be.
pub const MAX_CONCURRENCY: usize = 100_000;

type Executor = Arc<dyn Fn(Item) -> BoxFuture<'static, Result<ItemResult, Error>> + Send + Sync>;

type Around = Arc<dyn Fn(BoxFuture<'static, ()>) -> BoxFuture<'static, ()> + Send + Sync>;

/// A batch that has not started.
#[must_use = "a batch does nothing until it is run"]
pub struct Batch {
    input: Input,
    options: Options,
}

/// All of a batch but its input.
struct Options {
    pipeline: Pipeline,
    prompt: Option<String>,
    evidence_columns: Vec<String>,
    sheet: Option<String>,
    header: Option<usize>,
    encoding: Option<String>,
    quoting: Option<bool>,
    out: Option<PathBuf>,
    state: Option<PathBuf>,
    concurrency: usize,
    limit: Option<usize>,
    max_cost: Option<f64>,
    max_tokens: Option<u64>,
    retry_failed: bool,
    restart: bool,
    keep_results: bool,
    functions: Vec<String>,
    on_progress: Box<dyn Fn(&Progress) + Send>,
    on_note: Box<dyn Fn(&str) + Send>,
    executor: Option<Executor>,
    around: Around,
    stopper: Stopper,
}

/// Stops a batch gently: nothing more starts, running items finish, and the output is written.
///
/// To stop at once, drop the batch's future. All that had finished is recorded either way.
#[derive(Clone, Debug, Default)]
pub struct Stopper(Arc<AtomicBool>);

impl Stopper {
    /// Asks the batch to stop. It may be called from any thread, and before the batch has started.
    pub fn stop(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_stopped(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Batch {
    /// A run of `agent`, or of a [`Pipeline`], for each row of `input`.
    pub fn new(agent: impl Into<Pipeline>, input: impl Into<Input>) -> Self {
        let options = Options {
            pipeline: agent.into(),
            prompt: None,
            evidence_columns: Vec::new(),
            sheet: None,
            header: None,
            encoding: None,
            quoting: None,
            out: None,
            state: None,
            concurrency: DEFAULT_CONCURRENCY,
            limit: None,
            max_cost: None,
            max_tokens: None,
            retry_failed: false,
            restart: false,
            keep_results: false,
            functions: Vec::new(),
            on_progress: Box::new(|_| {}),
            on_note: Box::new(|_| {}),
            executor: None,
            around: Arc::new(|item| item),
            stopper: Stopper::default(),
        };
        Self { input: input.into(), options }
    }

    /// The task, in which `{column}` stands for a row's value. Without it, the task is the row's only
    /// value or, for a command or a function, the row as JSON.
    pub fn prompt(mut self, prompt: impl Into<String>) -> Self {
        self.options.prompt = Some(prompt.into());
        self
    }

    /// Adds columns whose values are a row's evidence.
    pub fn evidence_column(mut self, columns: impl Into<List<String>>) -> Self {
        self.options.evidence_columns.extend(columns.into().0);
        self
    }

    /// The sheet of a workbook, by name or by number from 1. Default: the first with the columns in use.
    pub fn sheet(mut self, sheet: impl Into<String>) -> Self {
        self.options.sheet = Some(sheet.into());
        self
    }

    /// The line or row of a table that is its header, from 1, or 0 if it has none. The columns of such a table
    /// are `column 1` and so on, or `text` if there is only one. Default: the row that names the columns in use.
    pub fn header(mut self, line: usize) -> Self {
        self.options.header = Some(line);
        self
    }

    /// The encoding of a text file that has no byte order mark, such as `windows-1252`. Default: UTF-8.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.options.encoding = Some(label.into());
        self
    }

    /// Whether quotes in a CSV or TSV file enclose cells. If not, they are text, and each line is a row.
    /// Default: they do, but a TSV file that could be read either way is refused.
    pub fn quoting(mut self, quoting: bool) -> Self {
        self.options.quoting = Some(quoting);
        self
    }

    /// The output: `.jsonl`, `.json`, `.csv`, `.tsv` or `.xlsx`. The state goes beside it.
    pub fn out(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.out = Some(path.into());
        self
    }

    /// The state file. Default: the output's name and `.state`. With neither, nothing is written to disk.
    pub fn state(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.state = Some(path.into());
        self
    }

    /// The most items at work at once. Those that wait for a retry do not count. Default: 16.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.options.concurrency = concurrency;
        self
    }

    /// Takes only the first rows. A later batch without the limit keeps their results.
    /// The batch is refused if its output already has more rows than this, unless it restarts.
    pub fn limit(mut self, rows: usize) -> Self {
        self.options.limit = Some(rows);
        self
    }

    /// Pauses before the batch's cost, earlier runs of it included, could pass this.
    pub fn max_cost(mut self, cost: f64) -> Self {
        self.options.max_cost = Some(cost);
        self
    }

    /// Pauses before the batch's tokens, earlier runs of it included, could pass this.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.options.max_tokens = Some(tokens);
        self
    }

    /// Runs again what was rejected or failed.
    pub fn retry_failed(mut self, retry_failed: bool) -> Self {
        self.options.retry_failed = retry_failed;
        self
    }

    /// Forgets every result, and starts over.
    pub fn restart(mut self, restart: bool) -> Self {
        self.options.restart = restart;
        self
    }

    /// Goes on after a change of settings, and keeps the results that were got under the old ones.
    pub fn keep_results(mut self, keep_results: bool) -> Self {
        self.options.keep_results = keep_results;
        self
    }

    /// Describes the code of the pipeline's functions, checks and tools, which Remand cannot see. Results that were got
    /// under another description are not reused.
    pub fn functions(mut self, fingerprints: Vec<String>) -> Self {
        self.options.functions = fingerprints;
        self
    }

    /// Calls `hook` at the start, ten times a second and at the end, on a thread of the batch's own.
    pub fn on_progress(mut self, hook: impl Fn(&Progress) + Send + 'static) -> Self {
        self.options.on_progress = Box::new(hook);
        self
    }

    /// Calls `hook` with each thing that a person should know, such as a malformed line.
    pub fn on_note(mut self, hook: impl Fn(&str) + Send + 'static) -> Self {
        self.options.on_note = Box::new(hook);
        self
    }

    /// Has `run` run each item elsewhere, by [`Item::run`]. An error from it ends the batch, with the
    /// item still pending. An item counts against `concurrency` until it ends, and the caps are kept item by item.
    pub fn executor<F>(mut self, run: impl Fn(Item) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ItemResult, Error>> + Send + 'static,
    {
        self.options.executor = Some(Arc::new(move |item| run(item).boxed()));
        self
    }

    /// Wraps the future of each item. Items are tasks of their own, so this is how they get a
    /// task-local value or a tracing span.
    pub fn around(
        mut self,
        wrap: impl Fn(BoxFuture<'static, ()>) -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Self {
        self.options.around = Arc::new(wrap);
        self
    }

    /// A handle that stops this batch.
    pub fn stopper(&self) -> Stopper {
        self.options.stopper.clone()
    }

    /// Reads the input and gives its first `rows` items. Nothing is sent, and no file is changed.
    ///
    /// # Errors
    /// If the input cannot be read, or lacks a column.
    pub fn preview(self, rows: usize) -> Result<Preview, Error> {
        let Self { input, options } = self;
        options.bounds()?;
        let folder = input.path().map(|_| std::env::temp_dir());
        let (plan, mut table) = Plan::read(input, &options, folder.as_deref())?;
        let (mut items, mut tokens) = (Vec::new(), 0);
        plan.survey(&mut table, &options, |_, item| {
            tokens += item.as_ref().map_or(0, Item::tokens);
            items.extend((items.len() < rows).then_some(item));
        })?;
        Ok(Preview { rows: table.rows, columns: table.layout.columns, items, tokens })
    }

    /// Runs every item that has no result yet, and writes the output. Dropping the future stops it at once.
    ///
    /// # Errors
    /// If the batch cannot start, or its state or output cannot be written. Items that fail and a pause
    /// are not errors: see [`Report::summary`].
    pub async fn run(self) -> Result<Report, Error> {
        let (channel, spawner) = runner::channel();
        let around = self.options.around.clone();
        let work = spawn_blocking(move || self.work(channel));
        spawner.serve(around).await;
        work.await.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(error) => Err(Error::Input(error.to_string())),
        })
    }

    /// Files and SQLite block, so all but the items themselves runs on one thread of its own.
    fn work(self, channel: RunnerChannel) -> Result<Report, Error> {
        let Self { input, options } = self;
        let bounds = options.bounds()?;
        let files = Files::claim(input.path(), &options)?;
        let (plan, mut table) = Plan::read(input, &options, files.folder())?;
        files.check_size(&table)?;
        files.check_output(None)?;

        let mut store = Store::open(files.state())?;
        files.check_output(Some(&store))?;
        files.check_limit(&table, &options)?;
        store.agree(&options)?;
        review::take_up(&store, &options)?;
        let mut keys = Vec::with_capacity(table.rows);
        plan.survey(&mut table, &options, |row, item| keys.extend(item.map(|item| (item.key(), row))))?;
        let slots = store.enrol(keys, table.rows)?;

        let ran = runner::run(&options, bounds, (&plan, &mut table), (&mut store, &slots), channel)?;
        let mut report = Report::new(plan, table, store, slots, ran);
        report.conclude(&files, &options)?;
        Ok(report)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("input", &self.input.path())
            .field("prompt", &self.options.prompt)
            .field("out", &self.options.out)
            .finish_non_exhaustive()
    }
}
