//! The `remand` command, as a library so that the Python package can install it too.
//!
//! Data goes to stdout and everything else to stderr.

mod commands;
mod document;
mod exit;
mod input;
mod log;
mod observe;
mod options;
mod output;
mod progress;
mod runtime;
mod setting_flags;
mod table;
mod temporal;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use exit::Exit;

/// The recovery layer for LLM agents: backs off, falls back, judges, and sends the reasons back.
#[derive(Parser)]
#[command(name = "remand", bin_name = "remand", version, max_term_width = 100, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// With json, stderr is a JSON object for each run and each message [default: REMAND_LOG, else text]
    #[arg(long, global = true, value_name = "FORMAT", display_order = 900)]
    log: Option<log::Format>,
}

#[derive(Subcommand)]
enum Command {
    /// Get one answer that passed its checks
    Run(commands::run::Args),
    /// Do a run for each row of a file, resuming where it left off
    Batch(commands::batch::Args),
    /// Run the rows of batches that were given --temporal
    Worker(commands::worker::Args),
    /// Judge an answer that was written elsewhere
    Judge(commands::judge::Args),
    /// Score the judge on labelled rows, and fit its threshold to them
    Eval(commands::eval::Args),
    /// Serve the judge API, the gateway and the dashboard
    Serve(commands::serve::Args),
    /// See what retries bought, or one run as a timeline
    Report(commands::report::Args),
    /// Approve, edit or reject the answers that wait for a person
    Review(commands::review::Args),
    /// Serve a provider that fails on cue, for your own tests
    Mock(commands::mock::Args),
    /// Manage the cache of accepted answers
    #[command(subcommand)]
    Cache(commands::cache::Command),
    /// Print a script that completes commands and flags in your shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// The definition of every command and flag, against which the manual is tested.
#[doc(hidden)]
pub fn definition() -> clap::Command {
    Cli::command()
}

/// Runs the command with these arguments, the program's name first, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, log } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { Exit::Usage } else { Exit::Success }.code();
        }
    };
    let result = log::start(log).and_then(|()| run(command));
    let exit = result.unwrap_or_else(|error| Exit::report(&error));
    observe::finish();
    exit.code()
}

fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) => commands::run::run(args),
        Command::Batch(args) => commands::batch::run(args),
        Command::Worker(args) => commands::worker::run(args),
        Command::Judge(args) => commands::judge::run(args),
        Command::Eval(args) => commands::eval::run(args),
        Command::Serve(args) => commands::serve::run(args),
        Command::Report(args) => commands::report::run(args),
        Command::Review(args) => commands::review::run(args),
        Command::Mock(args) => commands::mock::run(args),
        Command::Cache(command) => commands::cache::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "remand", &mut script);
            output::print(String::from_utf8_lossy(&script)).map(|()| Exit::Success)
        }
    }
}
