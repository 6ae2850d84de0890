//! `remand report`.

mod summary;
pub(crate) mod timeline;

use anyhow::Context;
use remand::Status;
use remand::internal::ledger::show;
use remand::ledger::{Filter, ModelUse, Period, Query, Record};

use crate::exit::Exit;
use crate::options::LedgerOptions;
use crate::output;
use crate::table::table;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this one run as a timeline, or `last` for the latest
    #[arg(conflicts_with_all = ["since", "until", "runs", "worth"])]
    id: Option<String>,
    /// The start of the period: an age such as 90m, 24h or 7d, or a UTC date
    #[arg(long, value_name = "TIME", default_value = "30d")]
    since: String,
    /// The end of the period [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only runs with this provider/model first in line; in a list, also those that fell back to it
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only runs that came with the server's key of this name
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Recommend a draft if at least this share of the runs that get to it pass
    #[arg(long, value_name = "SHARE", default_value = "0.1")]
    worth: f64,
    /// List the latest N runs instead
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "20", conflicts_with_all = ["since", "until", "worth"])]
    runs: Option<usize>,
    /// List only the runs that ended so: accepted, rejected, review, fallback or failed
    #[arg(long, requires = "runs", value_parser = |name: &str| serde_json::from_value::<Status>(name.into()))]
    status: Option<Status>,
    /// List only the runs with this label. Repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "runs", value_parser = crate::options::label)]
    metadata: Vec<(String, String)>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    ledger: LedgerOptions,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    let period = Period::parse(&args.since, args.until.as_deref())?;
    let ledger = args.ledger.open()?;
    let mut filter = Filter::default();
    (filter.status, filter.agent, filter.model, filter.key) = (args.status, args.agent, args.model, args.key);
    filter.metadata = args.metadata;

    if let Some(mut id) = args.id {
        if id == "last" {
            id = ledger.search(&filter, 1)?.pop().context("the ledger holds no such run yet")?.id;
        }
        let run = ledger.run(id.trim())?.with_context(|| {
            let path = ledger.path().display();
            let cause = if show::may_be_running(id.trim()) {
                "a run is recorded when it ends"
            } else {
                "runs are kept for 30 days"
            };
            format!("{path} holds no run `{id}`; {cause}, and `remand report --runs` lists the latest")
        })?;
        output::print_as(args.json, &run, timeline::text)
    } else if let Some(limit) = args.runs {
        output::print_as(args.json, &ledger.search(&filter, limit)?, |runs| {
            let rows = runs.iter().map(|run| {
                [
                    run.id.clone(),
                    show::time(run.started_at(), "%F %T"),
                    run.status.to_string(),
                    run.fault().map(|stop| stop.to_string()).unwrap_or_default(),
                    run.agent.clone().unwrap_or_default(),
                    models(run),
                    run.drafts().to_string(),
                    show::duration(run.duration_ms),
                ]
            });
            table(["Run", "Started (UTC)", "Status", "Stop", "Agent", "Model", ">Drafts", ">Time"], rows)
        })
    } else {
        let mut query = Query::from(period);
        (query.agent, query.model, query.key, query.worth) = (filter.agent, filter.model, filter.key, args.worth);
        output::print_as(args.json, &ledger.report(&query)?, summary::text)
    }?;
    Ok(Exit::Success)
}

/// As in `lab/small (quota), lab/large`.
fn models(run: &Record) -> String {
    let models = run.models().into_iter().map(|ModelUse { model, causes, .. }| {
        let causes = Vec::from_iter(causes.iter().map(|cause| cause.as_str()));
        if causes.is_empty() { model.to_owned() } else { format!("{model} ({})", causes.join(", ")) }
    });
    models.collect::<Vec<_>>().join(", ")
}
