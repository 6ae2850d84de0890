//! Fits the built-in grounding weights to labelled rows, and prints their cross-validated record.
//!
//! ```text
//! cargo run --release -p remand-judge --example fit -- DATA_FOLDER SCORE_CACHE [--write]
//! cargo run --release -p remand-judge --example fit -- DATA_FOLDER --stems
//! ```
//!
//! The folder holds `.jsonl.gz` files of labelled rows. Entailment scores take minutes, so they are kept in the
//! cache file; `--lexical` in its place fits the lexical weights alone.
//! The short answers beside this file are fitted to as well.
//! `--write` replaces the files in `src/grounding/fitted`. `--stems` rewrites the list of common words
//! there, which the features depend on, so fit again after it.
#![allow(clippy::print_stdout, clippy::print_stderr)]

#[path = "../../tests/judge/short_answers/format.rs"]
mod format;
mod scores;
mod train;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use remand_judge::eval::{Metrics, Row, Scored, calibrate};
use remand_judge::fitting::{self, Measured, Network};
use scores::Scores;
use train::{Answer, Claim};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The public sets have few answers like a support bot's. Ours are fitted to, but count in no mean and set no threshold.
const SHORT_ANSWERS: &str = "short answers";
/// A wrong short answer is wrong as a whole, so letting one pass costs this many false alarms.
const WRONG_SHORT_ANSWER: f32 = 2.0;
const FOLDS: u64 = 5;
/// A little under the 10% that is aimed for, since new data will differ.
const FALSE_ALARMS: f64 = 0.095;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, second, rest @ ..] = arguments.as_slice() else {
        return Err("usage: fit DATA_FOLDER (SCORE_CACHE | --lexical | --stems) [--write]".into());
    };
    let mut rows = read_rows(Path::new(folder))?;
    if second == "--stems" {
        return Ok(fs::write(fitted("common_stems.txt"), common_stems(&rows))?);
    }
    rows.extend(short_answers(&rows));
    let mut scores = (second != "--lexical").then(|| Scores::open(Path::new(second))).transpose()?;
    let mut measured = Vec::new();
    for row in &rows {
        let mut failure = Ok(());
        let claims = fitting::measure(&row.case()?, |pairs| {
            scores.as_mut()?.of(pairs).map_err(|error| failure = Err(error)).ok()
        })?;
        failure?;
        measured.push(claims);
    }
    let widths = || measured.iter().flatten().map(|claim| claim.features.len());
    let (lexical_width, model_width) = (widths().min().ok_or("no claims")?, widths().max().ok_or("no claims")?);

    println!("Lexical tests alone");
    let (lexical, lexical_odds) = fit(&rows, &measured, lexical_width, None)?;
    let save = |name: &str, network: &Network| -> Result<()> {
        if rest == ["--write"] {
            fs::write(fitted(name), serde_json::to_string(network)? + "\n")?;
        }
        Ok(())
    };
    save("lexical.json", &lexical)?;
    if scores.is_some() {
        println!("\nWith the entailment model");
        save("model.json", &fit(&rows, &measured, model_width, Some(&lexical_odds))?.0)?;
    }
    Ok(())
}

fn fitted(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/grounding/fitted").join(name)
}

fn read_rows(folder: &Path) -> Result<Vec<Row>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>>>()?;
    let mut rows = Vec::new();
    for path in paths.iter().filter(|path| path.to_string_lossy().ends_with(".jsonl.gz")) {
        for line in BufReader::new(flate2::read::MultiGzDecoder::new(File::open(path)?)).lines() {
            rows.push(serde_json::from_str(&line?)?);
        }
    }
    if rows.is_empty() { Err("the folder has no rows in .jsonl.gz files".into()) } else { Ok(rows) }
}

/// Each twice: on its own evidence, and with another source's beside that, as a search would bring.
fn short_answers(public: &[Row]) -> Vec<Row> {
    let both = format::read(include_str!("short_answers.txt")).into_iter().flat_map(|(_, row)| {
        let row = Row { set: SHORT_ANSWERS.into(), ..row };
        let stranger = &public[source(&row) as usize % public.len()];
        [Row { evidence: [&stranger.evidence[..], &row.evidence].concat(), ..row.clone() }, row]
    });
    both.collect()
}

/// The stems that several sources write in lower case, the commonest first.
fn common_stems(rows: &[Row]) -> String {
    let mut seen = BTreeSet::new();
    for row in rows {
        let texts = row.evidence.iter().chain([&row.agent_output]);
        seen.extend(texts.flat_map(|text| fitting::stems(text)).map(|(stem, capital)| (stem, capital, &row.group)));
    }
    let mut sources = BTreeMap::<String, [usize; 2]>::new();
    for (stem, capital, _) in seen {
        sources.entry(stem).or_default()[usize::from(capital)] += 1;
    }
    let mut common: Vec<_> =
        sources.into_iter().filter(|(_, [lower, capital])| *lower >= 3 && lower * 2 >= *capital).collect();
    common.sort_by_key(|(_, [lower, _])| std::cmp::Reverse(*lower));
    let stems: Vec<_> = common.into_iter().map(|(stem, _)| stem).collect();
    stems.chunks(16).map(|line| line.join(" ") + "\n").collect()
}

/// Fits a network to the first `width` features, with its threshold at even odds. Also gives each row's odds from a
/// network that never saw its source. Rows that never reach the entailment model take theirs from `fallback`.
fn fit(
    rows: &[Row],
    measured: &[Vec<Measured>],
    width: usize,
    fallback: Option<&[f64]>,
) -> Result<(Network, Vec<f64>)> {
    let features = measured.iter().flatten().find_map(|claim| claim.features.get(..width)).ok_or("no claims")?;
    let mut class_sizes = BTreeMap::<_, f32>::new();
    rows.iter().for_each(|row| *class_sizes.entry((&row.set, row.supported)).or_default() += 1.0);
    // Every set counts alike, and so does each label within it, so that no set's base rate is learnt.
    let weight = |row: &Row| {
        let stake = if row.set == SHORT_ANSWERS && !row.supported { WRONG_SHORT_ANSWER } else { 1.0 };
        stake * rows.len() as f32 / class_sizes.len() as f32 / class_sizes[&(&row.set, row.supported)]
    };
    let answers: Vec<_> =
        rows.iter().zip(measured).map(|(row, claims)| answer(row, claims, width, weight(row))).collect();
    let train_on = |keep: &dyn Fn(&Row) -> bool| {
        let kept: Vec<_> =
            rows.iter().zip(&answers).filter(|(row, _)| keep(row)).filter_map(|(_, answer)| answer.as_ref()).collect();
        train::train(features, &kept)
    };
    let odds = |network: &Network, at: usize| {
        let claims = answers[at].iter().flat_map(|answer| &answer.claims);
        claims.map(|claim| f64::from(network.log_odds(&claim.features, &claim.new_stems)).exp()).sum::<f64>()
    };
    let scored = |odds: &[f64], scale: f64| {
        let mut sets = BTreeMap::<&str, Vec<Scored>>::new();
        for (at, row) in rows.iter().enumerate() {
            let conflicts = measured[at].iter().filter(|claim| claim.conflict.is_some()).count() as f64;
            let own = odds[at] * scale + conflicts * fitting::CONFLICT_ODDS;
            let odds = fallback.filter(|_| answers[at].is_none()).map_or(own, |fallback| fallback[at]);
            let sent_back = conflicts > 0.0 || answers[at].is_none() && odds > 1.0;
            let row_scored =
                Scored { supported: row.supported, score: 1.0 / (1.0 + odds), sent_back, time: Duration::ZERO };
            sets.entry(&row.set).or_default().push(row_scored);
        }
        sets
    };

    let folds: Vec<_> = (0..FOLDS).map(|held_out| train_on(&|row| fold(row) != held_out)).collect();
    let held_out: Vec<_> = rows.iter().enumerate().map(|(at, row)| odds(&folds[fold(row) as usize], at)).collect();
    let sets: Vec<_> =
        scored(&held_out, 1.0).into_iter().filter(|(set, _)| *set != SHORT_ANSWERS).map(|(_, rows)| rows).collect();

    let threshold = calibrate(&sets, FALSE_ALARMS).ok_or("no supported rows")?;
    let scale = threshold / (1.0 - threshold);
    println!("Cross-validated by source:");
    report(&scored(&held_out, scale));

    let sets: BTreeSet<_> = rows.iter().map(|row| &row.set).collect();
    let strangers: BTreeMap<_, _> = sets.into_iter().map(|set| (set, train_on(&|row| row.set != *set))).collect();
    let unseen: Vec<_> = rows.iter().enumerate().map(|(at, row)| odds(&strangers[&row.set], at)).collect();
    println!("Each set by a network fitted to the other sets:");
    report(&scored(&unseen, scale));

    let mut network = train_on(&|_| true);
    network.linear.bias += scale.ln() as f32;
    let conflicts = |at: usize| measured[at].iter().filter(|claim| claim.conflict.is_some()).count() as f64;
    Ok((
        network,
        held_out.iter().enumerate().map(|(at, odds)| odds * scale + conflicts(at) * fitting::CONFLICT_ODDS).collect(),
    ))
}

fn fold(row: &Row) -> u64 {
    source(row) % FOLDS
}

fn source(row: &Row) -> u64 {
    let mut hasher = DefaultHasher::new();
    row.group.hash(&mut hasher);
    hasher.finish()
}

/// None if the row's claims lack some of the features.
fn answer(row: &Row, claims: &[Measured], width: usize, weight: f32) -> Option<Answer> {
    let spans = row.spans.as_ref().filter(|spans| row.supported || !spans.is_empty());
    let claim = |claim: &Measured| {
        let [start, end] = [claim.span.start, claim.span.end].map(|at| row.agent_output[..at].chars().count());
        Some(Claim {
            features: claim.features.get(..width)?.iter().map(|feature| feature.2).collect(),
            new_stems: claim.new_stems.clone(),
            unsupported: spans.map(|spans| spans.iter().any(|span| span.0 < end && start < span.1)),
        })
    };
    Some(Answer {
        claims: claims.iter().map(claim).collect::<Option<_>>()?,
        unsupported: !row.supported,
        weight,
        source: source(row),
    })
}

fn report(sets: &BTreeMap<&str, Vec<Scored>>) {
    let at_threshold = |rows: &Vec<Scored>| rows.iter().map(|row| row.at(remand_judge::THRESHOLD)).collect::<Vec<_>>();
    let metrics = sets.iter().map(|(name, rows)| (*name, Metrics::of(&at_threshold(rows))));
    let (own, public): (Vec<_>, Vec<_>) = metrics.partition(|(name, _)| *name == SHORT_ANSWERS);
    let mean = Metrics::mean(&public.iter().map(|(_, set)| *set).collect::<Vec<_>>());
    for (name, set) in public.into_iter().chain([("mean", mean)]).chain(own) {
        let [auroc, caught, alarms] =
            [set.auroc, set.caught, set.false_alarms].map(|figure| figure.unwrap_or(f64::NAN));
        println!(
            "  {name:<20} AUROC {auroc:.3}   caught {:4.1}%   false alarms {:4.1}%",
            caught * 100.0,
            alarms * 100.0
        );
    }
}
