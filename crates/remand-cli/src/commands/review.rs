//! `remand review`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use console::style;
use remand::internal::ledger::show::{counted, excerpt, time};
use remand::internal::text;
use remand::ledger::{Choice, Ledger, Review};

use super::report::timeline::{content_text, section};
use crate::exit::Exit;
use crate::input::Input;
use crate::options::LedgerOptions;
use crate::output;
use crate::table::table;

/// Reviews read at a time.
const PAGE: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this review, and the decision if there is one
    id: Option<String>,
    /// Caught only to say that an action is misspelt.
    #[arg(hide = true)]
    stray: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
    /// List those that were decided instead of those that wait
    #[arg(long, conflicts_with = "id")]
    decided: bool,
    /// List at most N [default: 50, and all with --json]
    #[arg(long, value_name = "N", conflicts_with = "id")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    ledger: LedgerOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let a draft stand as the answer
    Approve {
        #[command(flatten)]
        target: Target,
        /// Which draft [default: the last]
        #[arg(long, value_name = "N")]
        draft: Option<u32>,
    },
    /// Write the answer yourself
    Edit {
        #[command(flatten)]
        target: Target,
        /// The answer, or - to read it from stdin
        #[arg(required_unless_present = "file", allow_hyphen_values = true)]
        answer: Option<String>,
        /// A file that holds the answer
        #[arg(long, conflicts_with = "answer")]
        file: Option<PathBuf>,
    },
    /// Leave the run without an answer
    Reject(Target),
    /// Print the decisions as labelled JSON Lines for `remand eval`
    Export,
    /// Erase reviews and their text
    Delete {
        /// Their ids
        #[arg(required_unless_present = "decided")]
        ids: Vec<String>,
        /// All that were decided
        #[arg(long, conflicts_with = "ids")]
        decided: bool,
    },
}

#[derive(clap::Args)]
struct Target {
    /// The run's id
    id: String,
    /// A remark to keep with the decision
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    if let (Some(word), Some(_)) = (&args.id, &args.stray) {
        bail!("`{word}` is no action; use approve, edit, reject, export or delete, and put it before the id");
    }
    let ledger = args.ledger.open()?;
    let decide = |Target { id, note }, choice| {
        let review = ledger.decide(id.trim(), choice, note)?;
        output::print_as(args.json, &review, |review| format!("{} {}\n", review.id, review.state.as_str()))
    };
    match (args.action, args.id) {
        (Some(Action::Approve { target, draft }), _) => decide(target, Choice::Approve(draft)),
        (Some(Action::Edit { target, answer, file }), _) => decide(target, Choice::Edit(read_answer(answer, file)?)),
        (Some(Action::Reject(target)), _) => decide(target, Choice::Reject),
        (Some(Action::Export), _) => export(&ledger),
        (Some(Action::Delete { ids, decided }), _) => delete(&ledger, ids, decided),
        (None, Some(id)) => {
            let unknown = || format!("no review has the id `{id}`; `remand review` lists those that wait");
            output::print_as(args.json, &ledger.review(id.trim())?.with_context(unknown)?, review_text)
        }
        (None, None) => {
            let limit = args.limit.unwrap_or(if args.json { usize::MAX } else { 50 });
            let reviews = if args.decided { ledger.decided(None, limit) } else { ledger.pending(None, limit) }?;
            let waiting = ledger.pending_count()?;
            output::print_as(args.json, &reviews, |reviews| list_text(reviews, waiting))
        }
    }?;
    Ok(Exit::Success)
}

fn read_answer(answer: Option<String>, file: Option<PathBuf>) -> anyhow::Result<String> {
    let read = match (answer, file) {
        (_, Some(file)) => text::read_file(&file)?,
        (Some(answer), _) if answer != "-" => return Ok(answer),
        _ => Input::stdin("the answer").text()?,
    };
    Ok(read.trim_end_matches(['\r', '\n']).to_owned())
}

fn each_decided(ledger: &Ledger, mut visit: impl FnMut(&Review) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut after = None;
    loop {
        let mut page = ledger.decided(after.as_deref(), PAGE)?;
        page.iter().try_for_each(&mut visit)?;
        let Some(last) = page.pop() else { return Ok(()) };
        after = Some(last.id);
    }
}

fn export(ledger: &Ledger) -> anyhow::Result<()> {
    let mut skipped = 0;
    each_decided(ledger, |review| {
        let rows = review.labelled_rows();
        skipped += u64::from(rows.is_empty());
        rows.iter().try_for_each(output::print_json)
    })?;
    if skipped > 0 {
        output::warning(format_args!(
            "{} gave no row: the run had no evidence, or its draft was turned down for something other than grounding",
            counted(skipped, "decision")
        ));
    }
    Ok(())
}

fn delete(ledger: &Ledger, mut ids: Vec<String>, all_decided: bool) -> anyhow::Result<()> {
    if all_decided {
        each_decided(ledger, |review| {
            ids.push(review.id.clone());
            Ok(())
        })?;
    }
    ids.sort_unstable();
    ids.dedup();
    let erased = ledger.delete_reviews(&ids)?;
    output::tell(format_args!("Erased {}.", counted(erased as u64, "review")));
    if erased < ids.len() && !all_decided {
        bail!("{} named no review; `remand review` lists them", counted((ids.len() - erased) as u64, "id"));
    }
    Ok(())
}

fn list_text(reviews: &[Review], waiting: u64) -> String {
    let rows = reviews.iter().map(|review| {
        let queued = time(review.queued_at, "%F %R");
        let (task, reason) = (excerpt(&review.content.task, 40), excerpt(review.reason(), 60));
        [review.id.clone(), queued, review.state.as_str().into(), task, reason]
    });
    let list = table(["Run", "Queued (UTC)", "State", "Task", "Sent back because"], rows);
    let count = format!("{} waiting.", counted(waiting, "review"));
    if reviews.is_empty() {
        format!("{count}\n")
    } else {
        format!("{list}\n{count} `remand review ID` shows one; then approve, edit or reject it.\n")
    }
}

fn review_text(review: &Review) -> String {
    let head = format!("{} {}\n", style(&review.id).bold(), review.state.as_str());
    let [answer, note] = [&review.output, &review.note].map(|text| text.as_deref().unwrap_or_default());
    head + &content_text(&review.content) + &section("Answer", answer) + &section("Note", note)
}
