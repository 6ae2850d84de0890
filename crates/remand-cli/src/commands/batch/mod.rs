//! `remand batch`.

mod display;

use std::path::PathBuf;

use clap::builder::ArgPredicate;
use remand::batch::{Batch, DEFAULT_CONCURRENCY, Input};
use tokio::runtime::Builder;

use self::display::Display;
use crate::exit::Exit;
use crate::options::Options;
use crate::runtime::{self, Signals};
use crate::temporal::{self, Queue};
use crate::{output, progress};

/// The prompts that `--dry-run` shows, unless `--limit` says how many.
const PREVIEW_ROWS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The rows: CSV, TSV, JSON Lines, a JSON array, XLSX or plain lines; - for stdin
    file: PathBuf,
    /// The task for each row, in which {column} stands for the row's value
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Where the results go: a .jsonl, .json, .csv, .tsv or .xlsx file. The same command resumes
    #[arg(long, value_name = "FILE", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// A column whose value is the row's evidence; repeatable
    #[arg(long, value_name = "COLUMN")]
    evidence_column: Vec<String>,
    /// The sheet of a workbook, by name or number
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The line or row that is the table's header, or 0 if it has none [default: the one that names the columns in use]
    #[arg(long, value_name = "N")]
    header: Option<usize>,
    /// The encoding of a text file, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Whether quotes in CSV or TSV enclose cells. If false they are text, and each line is a row
    #[arg(long, value_name = "BOOL")]
    quoting: Option<bool>,
    /// The most rows at work at once. A rate limit slows the batch by itself. With --temporal it counts
    /// all workers, and the default is 128
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CONCURRENCY)]
    #[arg(default_value_if("temporal", ArgPredicate::IsPresent, "128"))]
    concurrency: usize,
    /// Take only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show the first prompts, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Pause before the whole batch could cost more. It needs `prices` in the provider's table
    #[arg(long, value_name = "N")]
    batch_max_cost: Option<f64>,
    /// Pause before the whole batch could use more tokens
    #[arg(long, value_name = "N")]
    batch_max_tokens: Option<u64>,
    /// Run again the rows that were rejected or failed
    #[arg(long)]
    retry_failed: bool,
    /// Forget every result, and start over
    #[arg(long, conflicts_with_all = ["retry_failed", "keep_results"])]
    restart: bool,
    /// Go on after a change of settings, and keep the results so far
    #[arg(long)]
    keep_results: bool,
    /// Keep the state in FILE instead of OUT.state
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Named agents of remand.toml, run in a row: each gets the accepted answer of the one before
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',')]
    agent: Vec<String>,
    /// Have each `remand worker` at this Temporal server run the rows: HOST:PORT, or https://HOST:PORT
    #[arg(long, value_name = "ADDRESS")]
    temporal: Option<String>,
    /// Print the summary as JSON; with --dry-run, an item a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    if args.temporal.is_some() {
        temporal::require()?;
    }
    let mut setup = args.options.load()?;
    setup.is_keyless = args.temporal.is_some() || args.dry_run;
    let pipeline = setup.pipeline(&args.agent)?;
    let display = Display::new(progress::is_logged(&pipeline));
    let input = if args.file.as_os_str() == "-" { Input::stdin() } else { args.file.into() };
    let mut batch = Batch::new(pipeline.clone(), input)
        .evidence_column(args.evidence_column)
        .concurrency(args.concurrency)
        .retry_failed(args.retry_failed)
        .restart(args.restart)
        .keep_results(args.keep_results);
    batch = given(batch, args.prompt, Batch::prompt);
    batch = given(batch, args.sheet, Batch::sheet);
    batch = given(batch, args.header, Batch::header);
    batch = given(batch, args.encoding, Batch::encoding);
    batch = given(batch, args.quoting, Batch::quoting);
    batch = given(batch, args.out.as_ref(), Batch::out);
    batch = given(batch, args.state, Batch::state);
    batch = given(batch, args.limit, Batch::limit);
    batch = given(batch, args.batch_max_cost, Batch::max_cost);
    batch = given(batch, args.batch_max_tokens, Batch::max_tokens);
    let (noted, shown) = (display.clone(), display.clone());
    batch = batch.on_note(move |note| noted.note(note)).on_progress(move |progress| shown.show(progress));

    let Some(out) = args.out.filter(|_| !args.dry_run) else {
        let preview = batch.preview(args.limit.unwrap_or(PREVIEW_ROWS))?;
        return display::preview(&preview, args.json).map(|()| Exit::Success);
    };
    runtime::block_on(Builder::new_multi_thread().enable_all().build()?, async {
        let mut queue = None;
        if let Some(address) = &args.temporal {
            let workers = queue.insert(Queue::connect(address, &pipeline).await?).clone();
            batch = batch.executor(move |item| workers.clone().run(item));
        }
        let mut watching = std::pin::pin!(async { Some(queue?.watch(|note| display.note(note)).await) });
        let (mut signals, stopper, mut signalled) = (Signals::listen()?, batch.stopper(), None);
        let mut running = std::pin::pin!(batch.run());
        let report = loop {
            tokio::select! {
                report = &mut running => break report,
                Some(never) = &mut watching, if args.temporal.is_some() => match never {},
                exit = signals.next() => {
                    if signalled.replace(exit).is_some() {
                        display.end();
                        output::tell("Stopped. Run the same command to go on.");
                        return Ok(exit);
                    }
                    stopper.stop();
                    display.tell("Letting the running rows finish. Press Ctrl-C again to stop at once.");
                }
            }
        };
        display.end();
        let summary = report?.summary;
        display::conclude(&summary, &out, args.json)?;
        Ok(match signalled {
            _ if summary.is_complete() => Exit::Success,
            Some(exit) => exit,
            None => Exit::Rejected,
        })
    })
}

fn given<T>(batch: Batch, value: Option<T>, set: impl FnOnce(Batch, T) -> Batch) -> Batch {
    match value {
        Some(value) => set(batch, value),
        None => batch,
    }
}
