//! Writes to stdout and stderr, without the panic that `println!` has for a closed pipe.

use std::fmt::{self, Display};
use std::io::{self, Write};

use console::style;
use serde::Serialize;

use crate::log;

/// Stdout did not take the result.
#[derive(Debug)]
pub(crate) struct Unwritten(io::Error);

impl Unwritten {
    pub(crate) fn is_closed_pipe(&self) -> bool {
        self.0.kind() == io::ErrorKind::BrokenPipe
    }
}

impl Display for Unwritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot write the output: {}", self.0)
    }
}

impl std::error::Error for Unwritten {}

pub(crate) fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    Ok(stdout.write_all(text.to_string().as_bytes()).and_then(|()| stdout.flush()).map_err(Unwritten)?)
}

/// Prints a model's text on a line of its own. A pipe gets it exactly; a terminal gets it [`inert`].
pub(crate) fn print_text(text: &str) -> anyhow::Result<()> {
    let end = if text.ends_with('\n') { "" } else { "\n" };
    if io::IsTerminal::is_terminal(&io::stdout()) {
        print(inert(text) + end)
    } else {
        print(format_args!("{text}{end}"))
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string(value)? + "\n")
}

/// Prints `value` as JSON, or as `text` puts it for a person.
pub(crate) fn print_as<T: Serialize>(as_json: bool, value: &T, text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
    if as_json { print_json(value) } else { print(text(value)) }
}

pub(crate) fn error(label: &str, message: impl Display) {
    if log::is_on() {
        return log::message("error", &message.to_string());
    }
    tell(format_args!("{} {}", style(format!("{label}:")).for_stderr().red().bold(), inert(&message.to_string())));
}

pub(crate) fn warning(message: impl Display) {
    if log::is_on() {
        return log::message("warning", &message.to_string());
    }
    tell(format_args!("{} {}", style("warning:").for_stderr().yellow().bold(), inert(&message.to_string())));
}

/// A line on stderr. If that is closed there is nobody to tell.
pub(crate) fn tell(line: impl Display) {
    if log::is_on() {
        return log::message("info", &line.to_string());
    }
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Text from a model or a provider, without the control characters that would command a terminal.
pub(crate) fn inert(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
