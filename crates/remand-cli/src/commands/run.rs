//! `remand run`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use remand::{Event, Events, Outcome, Run, Status};

use crate::exit::Exit;
use crate::input::Input;
use crate::options::Options;
use crate::output::{self, inert};
use crate::progress::{self, Progress};
use crate::runtime;

const EXAMPLES: &str = r#"Examples:
  remand run --model local --evidence "The crew size was 4." "State the crew size."
  remand run --fallback mistral --check '{"type": "length", "max": 50, "unit": "words"}' "Explain DNS."
  remand run --exec ./my-agent --check-command "cargo test" "Fix the failing test.""#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What to do, or - to read that from stdin
    task: String,
    /// Caught only to say that the task needs quotes.
    #[arg(hide = true)]
    stray: Vec<String>,
    /// Named agents of remand.toml, run in a row: each gets the accepted answer of the one before
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',')]
    agent: Vec<String>,
    /// A PDF for the model to read with the task. Repeatable
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// A label for the run, such as user=u7, by which `remand report --runs` finds it. Repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = crate::options::label)]
    metadata: Vec<(String, String)>,
    /// Print the whole outcome as JSON; with --stream, an event a line and the outcome last
    #[arg(long)]
    json: bool,
    /// Show the text as it comes. It goes to stderr, since stdout gets only an accepted answer
    #[arg(long)]
    stream: bool,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    if !args.stray.is_empty() {
        bail!("the task is one argument; put it in quotes, as in: remand run \"State the crew size.\"");
    }
    let pipeline = args.options.load()?.pipeline(&args.agent)?;
    let task = if args.task == "-" { Input::stdin("the task").text()? } else { args.task };
    let files = args.file.iter().map(|path| Input::open(path, "a PDF")?.pdf()).collect::<anyhow::Result<Vec<_>>>()?;
    let progress = Arc::new(Progress::new(progress::is_logged(&pipeline), args.stream));

    if pipeline.stages().next().is_some_and(|agent| agent.settings().mcp.is_some()) {
        progress.begin("Starting the MCP servers...");
    }

    runtime::until_signal(async {
        let run = files.into_iter().fold(pipeline.run(task), Run::file);
        let run = args.metadata.into_iter().fold(run, |run, (name, value)| run.metadata(name, value));
        let (outcome, is_shown) = if args.stream {
            follow(run.stream(), &progress, args.json).await?
        } else {
            let shown = progress.clone();
            (run.on_event(move |event| shown.show(event)).outcome().await?, false)
        };
        progress.end();
        progress::conclude(&outcome);
        match &outcome.output {
            _ if args.json && args.stream => output::print_json(&Event::Outcome(outcome.clone().into()))?,
            _ if args.json => output::print_json(&outcome)?,
            Some(answer) if !is_shown => output::print_text(answer)?,
            _ => {}
        }
        Ok(Exit::of(&outcome))
    })
}

/// Shows events until the outcome. Also returns whether the answer now stands on the terminal that stdout would write to.
async fn follow(mut events: Events<'_>, progress: &Progress, as_json: bool) -> anyhow::Result<(Outcome, bool)> {
    let (mut draft, mut is_mid_line) = (String::new(), false);
    while let Some(event) = events.next().await.transpose()? {
        if !matches!(event, Event::Text { .. } | Event::Partial { .. }) && std::mem::take(&mut is_mid_line) {
            output::tell("");
        }
        match &event {
            Event::Outcome(outcome) => {
                let is_shown = outcome.status == Status::Accepted && outcome.output.as_ref() == Some(&draft);
                return Ok(((**outcome).clone(), is_shown && io::stdout().is_terminal() && io::stderr().is_terminal()));
            }
            _ if as_json => output::print_json(&event)?,
            Event::Text { text, .. } => {
                progress.end();
                draft += text;
                is_mid_line = !text.ends_with('\n');
                let _ = io::stderr().write_all(inert(text).as_bytes());
            }
            Event::Restart => {
                draft.clear();
                output::tell(&event);
            }
            Event::Tool { .. } => draft.clear(),
            _ => {}
        }
        progress.show(&event);
    }
    bail!("the run ended without an outcome")
}
