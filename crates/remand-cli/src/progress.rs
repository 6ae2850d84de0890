//! Shows a person what a run is doing, on stderr.

use std::io::{IsTerminal, stderr};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use remand::{AttemptResult, Class, Event, Outcome, Pipeline, Status};

use crate::output::{self, inert};

const SPINNER: &str = "{spinner} {msg} {elapsed:.dim}";
const TICK: Duration = Duration::from_millis(100);

/// On a terminal, a spinner or a download bar under a line for each attempt and verdict. Elsewhere,
/// only word of a download.
pub(crate) struct Progress {
    is_terminal: bool,
    /// Whether `debug` writes the lines already.
    is_logged: bool,
    /// Whether text is being streamed, which a spinner would tear.
    is_streamed: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    bar: Option<ProgressBar>,
    downloading: Option<String>,
}

impl Progress {
    pub(crate) fn new(is_logged: bool, is_streamed: bool) -> Self {
        Self { is_terminal: stderr().is_terminal(), is_logged, is_streamed, state: Mutex::default() }
    }

    /// Shows a spinner until the first event.
    pub(crate) fn begin(&self, message: &str) {
        if self.is_terminal && !self.is_logged {
            self.state.lock().unwrap_or_else(PoisonError::into_inner).bar = Some(bar(SPINNER, message.to_owned()));
        }
    }

    pub(crate) fn show(&self, event: &Event) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Event::Download { file, done, total, .. } = event {
            return self.download(&mut state, file, *done, *total);
        }
        if matches!(event, Event::Stderr { .. }) && !self.is_terminal && !self.is_logged {
            return output::tell(inert(&event.to_string()));
        }
        if !self.is_terminal || matches!(event, Event::Text { .. }) {
            return;
        }
        *state = State::default();
        let line = inert(&event.to_string());
        if event.is_milestone() && !self.is_logged {
            let line = style(line).for_stderr();
            output::tell(match event {
                Event::Verdict { verdict, .. } if verdict.passed() => line.green(),
                Event::Verdict { .. } => line.yellow(),
                Event::Attempt { attempt, .. } if attempt.error.is_some() => line.yellow(),
                _ => line.dim(),
            });
        } else if matches!(event, Event::Request { .. } | Event::Tool { .. }) && !self.is_streamed && !self.is_logged {
            state.bar = Some(bar(SPINNER, line));
        }
    }

    fn download(&self, state: &mut State, file: &str, done: u64, total: u64) {
        if state.downloading.as_deref() != Some(file) {
            let message = format!("Downloading {}", inert(file));
            *state = State { bar: None, downloading: Some(file.to_owned()) };
            if self.is_terminal {
                state.bar = Some(bar("{msg} {wide_bar} {bytes}/{total_bytes} {eta:.dim}", message));
            } else {
                output::tell(format_args!("{message} ({})", indicatif::HumanBytes(total)));
            }
        }
        if let Some(bar) = &state.bar {
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    /// Clears the spinner or the bar.
    pub(crate) fn end(&self) {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner) = State::default();
    }
}

/// Whether `debug` writes a line for each attempt already.
pub(crate) fn is_logged(pipeline: &Pipeline) -> bool {
    pipeline.stages().any(|agent| agent.settings().debug == Some(true))
}

/// A bar that clears itself when it is dropped.
fn bar(template: &str, message: String) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new_spinner().with_style(style).with_message(message);
    bar.enable_steady_tick(TICK);
    bar
}

/// Says why there is no answer or, with one, what went wrong that will not mend itself.
pub(crate) fn conclude(outcome: &Outcome) {
    if outcome.status != Status::Accepted {
        return output::error(outcome.status.as_str(), outcome.error.as_deref().unwrap_or_default());
    }
    for attempt in &outcome.attempts {
        if let AttemptResult::Failed(
            class @ (Class::Quota | Class::Auth | Class::ModelUnavailable | Class::BadRequest),
        ) = attempt.result
        {
            output::warning(format_args!(
                "{}: {class}: {}",
                attempt.model,
                attempt.error.as_deref().unwrap_or_default()
            ));
        }
    }
    outcome.notes.iter().for_each(output::warning);
}
