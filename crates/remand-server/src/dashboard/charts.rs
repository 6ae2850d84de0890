//! Charts as SVG. Widths are percentages, so they fill their card while their text keeps its size.

use maud::{Markup, html};
use remand::Status;
use remand::internal::ledger::show::{count, percent, time};
use remand::ledger::{Report, Share, Summary};

/// The height of a plot, and the room above and below it, in pixels.
const PLOT: f64 = 176.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 40.0;
/// Drafts that fit side by side.
const MAX_DRAFTS: usize = 8;

fn across(share: f64) -> String {
    format!("{:.3}%", share * 100.0)
}

fn down(share: f64) -> f64 {
    ((TOP + PLOT * (1.0 - share)) * 10.0).round() / 10.0
}

/// A plot with a line and a label at each of five levels.
fn plot(description: &str, level: impl Fn(u64) -> String, marks: Markup) -> Markup {
    html! {
        svg.chart role="img" aria-label=(description) height=(TOP + PLOT + BOTTOM) {
            @for quarter in 0..=4_u64 {
                @let y = down(quarter as f64 / 4.0);
                line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                text.level x="-8" y=(y + 4.0) { (level(quarter)) }
            }
            (marks)
        }
    }
}

/// A stack of outcomes for each step of time.
pub(super) fn outcomes(report: &Report) -> Markup {
    let steps = ((report.until - report.since) / report.step).max(1);
    let quarter = round_up(report.series.iter().map(|point| point.statuses.total()).max().unwrap_or(0).div_ceil(4));
    let place =
        |start: i64, within: f64| across(((start - report.since) as f64 / report.step as f64 + within) / steps as f64);
    let (every, pattern) = match (report.step, steps) {
        (60, _) => (15, "%R"),
        (3600, ..=48) => (4, "%R"),
        (3600, _) => (24, "%b %-d"),
        _ => (7, "%b %-d"),
    };
    let ticks =
        (0..steps).map(|step| report.since + step * report.step).filter(|start| start / report.step % every == 0);
    let marks = html! {
        @for point in &report.series {
            g.stack {
                title {
                    (time(point.start, "%b %-d %R UTC"))
                    @for (status, runs, _) in layers(|status| point.statuses.of(status)) { "\n" (count(runs)) " " (status) }
                }
                @for (status, runs, top) in layers(|status| point.statuses.of(status)) {
                    @let [y, base] = [top, top - runs].map(|runs| down(runs as f64 / (4 * quarter) as f64));
                    rect.(status.as_str()) x=(place(point.start, 0.14)) width=(across(0.72 / steps as f64)) y=(y) height={ (format!("{:.1}", base - y)) } {}
                }
            }
        }
        @for start in ticks { text x=(place(start, 0.5)) y=(TOP + PLOT + 18.0) { (time(start, pattern)) } }
    };
    let description =
        format!("Runs over time by outcome: {} of {} accepted", report.total.statuses.accepted, report.total.runs);
    plot(&description, |level| short(level * quarter), marks)
}

/// Each status that occurs, with its count and the count up to its top.
fn layers(runs: impl Fn(Status) -> u64) -> impl Iterator<Item = (Status, u64, u64)> {
    let layers = Status::ALL.iter().scan(0, move |top, status| {
        *top += runs(*status);
        Some((*status, runs(*status), *top))
    });
    layers.filter(|(_, runs, _)| *runs > 0)
}

/// The share that passed at each draft, with its interval. Drafts past the recommended cap are grey.
pub(super) fn drafts(summary: &Summary) -> Markup {
    let rows = &summary.drafts[..summary.drafts.len().min(MAX_DRAFTS)];
    let slot = 1.0 / rows.len().max(3) as f64;
    let marks = html! {
        @for (place, row) in rows.iter().enumerate() {
            @let Share { count: passed, of, rate, low, high } = row.passed;
            @let middle = (place as f64 + 0.5) * slot;
            @let is_past = summary.recommendation.max_attempts.is_some_and(|cap| row.draft > cap);
            g.bar.past[is_past] {
                title { "Draft " (row.draft) ": " (count(passed)) " of " (count(of)) " passed. 95% interval: " (percent(low)) " to " (percent(high)) }
                rect x=(across(middle - 0.28 * slot)) width=(across(0.56 * slot)) y=(down(rate)) height=(format!("{:.1}", PLOT * rate)) rx="3" {}
                line x1=(across(middle)) x2=(across(middle)) y1=(down(low)) y2=(down(high)) {}
                @for end in [low, high] {
                    line x1=(across(middle - 0.06 * slot)) x2=(across(middle + 0.06 * slot)) y1=(down(end)) y2=(down(end)) {}
                }
                text.value x=(across(middle)) y=(down(high) - 7.0) { (percent(rate)) }
                text.name x=(across(middle)) y=(TOP + PLOT + 18.0) { @if rows.len() <= 5 { "Draft " } (row.draft) }
                text x=(across(middle)) y=(TOP + PLOT + 33.0) { "of " (short(of)) }
            }
        }
    };
    let rates = rows.iter().map(|row| format!("draft {} {}", row.draft, percent(row.passed.rate)));
    let description = format!("Share that passed: {}", rates.collect::<Vec<_>>().join(", "));
    plot(&description, |level| format!("{}%", level * 25), marks)
}

/// A thin bar on a track, in parts. Each has a class, a start and a length, as shares of the track.
pub(super) fn meter(parts: &[(&'static str, f64, f64)]) -> Markup {
    html! {
        svg.meter aria-hidden="true" {
            @for (class, start, length) in parts.iter().filter(|(_, _, length)| *length > 0.0) {
                // However short, a part is visible.
                rect.(class) x=(across(start.min(0.99))) width=(across(length.max(0.01))) height="100%" rx="3" {}
            }
        }
    }
}

/// The next round number.
fn round_up(number: u64) -> u64 {
    let unit = 10_u64.pow(number.max(1).ilog10());
    let mut round = [10, 15, 20, 25, 30, 40, 50, 60, 80, 100].into_iter().map(|tenths| unit * tenths / 10);
    round.find(|round| *round >= number).unwrap_or(number)
}

fn short(number: u64) -> String {
    match number {
        ..10_000 => count(number),
        10_000..1_000_000 => format!("{}k", (number as f64 / 1e3).round()),
        _ => format!("{}M", (number as f64 / 1e5).round() / 10.0),
    }
}
