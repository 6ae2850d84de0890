//! `remand eval`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use indicatif::ProgressBar;
use remand::internal;
use remand::internal::text;
use remand::{JudgeRequest, RunError};
use remand_judge::eval::{Metrics, Row, Scored, calibrate};
use serde_json::json;

use crate::exit::Exit;
use crate::input::Input;
use crate::options::Options;
use crate::progress::Progress;
use crate::{output, runtime};

const EXAMPLE: &str = r#"{"agent_output": "…", "evidence": "…", "supported": true}"#;
/// With fewer supported rows than this, a rate of false alarms is mostly chance.
const FEW_ROWS: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JSON Lines, plain or .gz, or - for stdin; each row has agent_output, evidence and supported, and may have task and set
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Fit grounding_threshold to these rows, and print the setting
    #[arg(long)]
    calibrate: bool,
    /// The share of good answers that the fitted threshold may send back
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, requires = "calibrate")]
    false_alarms: f64,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Judge by the settings of this agent of remand.toml
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    let rate = args.false_alarms;
    ensure!((0.0..1.0).contains(&rate), "--false-alarms is {rate}; give a share, such as 0.05 for 5%");
    let mut rows = Vec::new();
    for path in &args.files {
        rows.extend(read(path)?);
    }
    let good = rows.iter().filter(|(_, row)| row.supported).count();
    ensure!(good > 0 || !args.calibrate, "--calibrate needs rows with `supported` set to true");
    if args.calibrate && good < FEW_ROWS {
        output::warning(format_args!(
            "only {good} rows are supported, so the threshold is rough; {FEW_ROWS} or more are better"
        ));
    }

    let mut setup = args.options.load()?;
    if args.calibrate {
        // What goes back even at 0 goes back at any threshold.
        setup.config.overrides.grounding_threshold = Some(0.0);
    }
    let progress = Arc::new(Progress::new(false, false));
    let shown = progress.clone();
    let judge = setup.agent(args.agent.as_deref())?.on_event(move |event| {
        if matches!(event, remand::Event::Download { .. }) {
            shown.show(event);
        }
    });
    // Test rows are not traffic, and would skew the report.
    let judge = judge.ledger(false).review(false).build_judge()?;
    ensure!(
        !(args.calibrate && internal::judge::grounds_by_llm(&judge)),
        "a judge model has no threshold to fit; add --grounding model to calibrate the local judge"
    );

    runtime::until_signal(async {
        let bar = ProgressBar::new(rows.len() as u64);
        let mut sets = BTreeMap::<String, Vec<Scored>>::new();
        for (place, Row { set, task, agent_output, evidence, supported, .. }) in rows {
            let start = Instant::now();
            let verdict = judge.verdict(JudgeRequest { task, agent_output, evidence, ..JudgeRequest::default() }).await;
            let time = start.elapsed();
            progress.end();
            let verdict = match verdict {
                Ok(verdict) => verdict,
                Err(error) if error.to_string().contains(&remand_judge::Error::NotEnglish.to_string()) => {
                    bar.suspend(|| output::warning(format_args!("{place} is left out, since it is not in English")));
                    bar.inc(1);
                    continue;
                }
                Err(error) => {
                    bar.finish_and_clear();
                    output::error("error", format_args!("{place}: {error}"));
                    return Ok(if matches!(error, RunError::Invalid(_)) { Exit::Usage } else { Exit::Failed });
                }
            };
            sets.entry(set).or_default().push(Scored {
                supported,
                score: verdict.score,
                sent_back: !verdict.passed(),
                time,
            });
            bar.inc(1);
            // A verdict may need no wait, and Ctrl-C is seen only in one.
            tokio::task::yield_now().await;
        }
        bar.finish_and_clear();
        report(sets, args.calibrate.then_some(rate), args.json).map(|()| Exit::Success)
    })
}

/// Each row with its file and line. A row with no `set` belongs to one named after its file.
fn read(path: &Path) -> anyhow::Result<Vec<(String, Row)>> {
    let input = Input::open(path, format_args!("rows such as {EXAMPLE}"))?;
    let (name, mut rows) = (input.name.clone(), Vec::new());
    let file_name = Path::new(&name).file_name().unwrap_or_default().to_string_lossy();
    for (number, line) in input.lines() {
        let place = format!("{name}, line {number}");
        let line = line.with_context(|| format!("cannot read {place}"))?;
        ensure!(line.trim_start().starts_with('{'), "{place}: each line must be one object, such as {EXAMPLE}");
        let mut row: Row = text::json::parse(&line).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause);
            anyhow!("{place}: {cause}; each line must be one object, such as {EXAMPLE}")
        })?;
        if row.set.is_empty() {
            row.set = file_name.trim_end_matches(".gz").trim_end_matches(".jsonl").to_owned();
        }
        rows.push((place, row));
    }
    ensure!(!rows.is_empty(), "{name} has no rows; each line must be one object, such as {EXAMPLE}");
    Ok(rows)
}

fn report(sets: BTreeMap<String, Vec<Scored>>, rate: Option<f64>, as_json: bool) -> anyhow::Result<()> {
    let (names, mut sets): (Vec<_>, Vec<_>) = sets.into_iter().unzip();
    // Rounded down, so that the printed setting sends back no more than the exact one.
    let threshold = rate.and_then(|rate| calibrate(&sets, rate)).map(|exact| (exact * 1e4).floor() / 1e4);
    if let Some(threshold) = threshold {
        sets.iter_mut().flatten().for_each(|row| *row = row.at(threshold));
    }
    let metrics: Vec<_> = sets.iter().map(|rows| Metrics::of(rows)).collect();
    let mean = Metrics::mean(&metrics);
    if rate.is_some() && mean.false_alarms > rate.map(|rate| rate + 1e-9) {
        output::warning("no threshold reaches that rate: conflicts and failed checks go back at any threshold");
    }
    if as_json {
        let sets: BTreeMap<_, _> = names.iter().zip(&metrics).collect();
        return output::print_json(&json!({"sets": sets, "mean": mean, "grounding_threshold": threshold}));
    }

    let width = names.iter().map(|name| name.chars().count()).fold(4, usize::max).min(60);
    let mut table = format!("{:width$}    rows  AUROC  balanced  caught  false alarms  median ms\n", "set");
    let mean = (names.len() > 1).then_some(("mean", &mean));
    for (name, set) in names.iter().map(String::as_str).zip(&metrics).chain(mean) {
        let plain =
            |figure: Option<f64>, places: usize| figure.map_or("-".into(), |figure| format!("{figure:.places$}"));
        let [balanced, caught, alarms] = [set.balanced_accuracy, set.caught, set.false_alarms]
            .map(|share| share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0)));
        let (name, rows, auroc, time) = (output::inert(name), set.rows, plain(set.auroc, 3), plain(set.median_ms, 2));
        writeln!(table, "{name:width$} {rows:>7} {auroc:>6} {balanced:>9} {caught:>7} {alarms:>13} {time:>10}")?;
    }
    if let Some(threshold) = threshold {
        writeln!(
            table,
            "\nThose figures are for this setting, which goes in remand.toml:\ngrounding_threshold = {threshold:?}"
        )?;
    }
    output::print(table)
}
