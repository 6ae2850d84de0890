//! `remand judge`.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use remand::internal::text;
use remand::{Judge, JudgeRequest, RunError, Verdict};
use serde_json::json;
use tokio::sync::mpsc;

use crate::exit::Exit;
use crate::input::Input;
use crate::options::Options;
use crate::progress::Progress;
use crate::{output, runtime};

const EXAMPLE: &str = r#"{"task": "…", "agent_output": "…", "evidence": ["…"]}"#;
/// Few, since each may be as large as a whole file.
const LINES_AHEAD: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A request as JSON, with task, agent_output, evidence, criteria and checks; - for stdin
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Read a request from each line, and print a line for each
    #[arg(long)]
    jsonl: bool,
    /// Judge by the settings of this agent of remand.toml
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    let progress = Arc::new(Progress::new(true, false));
    let shown = progress.clone();
    let judge =
        args.options.load()?.agent(args.agent.as_deref())?.on_event(move |event| shown.show(event)).build_judge()?;
    let input = Input::open(&args.file, format_args!("a request, such as {EXAMPLE}"))?;
    if args.jsonl {
        return runtime::until_signal(judge_lines(&judge, input, &progress));
    }

    let (name, json) = (input.name.clone(), input.text()?);
    runtime::until_signal(async {
        let verdict = verdict(&judge, &json).await;
        progress.end();
        match verdict {
            Ok(verdict) => output::print_json(&verdict).map(|()| exit(&verdict)),
            Err((exit, message)) => {
                output::error("error", format_args!("{name}: {message}"));
                Ok(exit)
            }
        }
    })
}

/// A line that cannot be judged gets a line too, so that input and output stay in step.
async fn judge_lines(judge: &Judge, input: Input, progress: &Progress) -> anyhow::Result<Exit> {
    let (mut lines, mut worst) = (lines(input), Exit::Success);
    while let Some((number, line)) = lines.recv().await {
        let verdict = match line {
            Ok(line) => verdict(judge, &line).await,
            Err(error) => Err((Exit::Usage, error.to_string())),
        };
        progress.end();
        worst = worst.max(match verdict {
            Ok(verdict) => output::print_json(&verdict).map(|()| exit(&verdict))?,
            Err((exit, message)) => {
                output::error("error", format_args!("line {number}: {message}"));
                output::print_json(&json!({"line": number, "error": message})).map(|()| exit)?
            }
        });
    }
    Ok(worst)
}

/// A thread reads them, so that Ctrl-C works while stdin is quiet.
fn lines(input: Input) -> mpsc::Receiver<(usize, io::Result<String>)> {
    let (sender, lines) = mpsc::channel(LINES_AHEAD);
    std::thread::spawn(move || input.lines().try_for_each(|line| sender.blocking_send(line)));
    lines
}

async fn verdict(judge: &Judge, json: &str) -> Result<Verdict, (Exit, String)> {
    let request: JudgeRequest = text::json::parse(json).map_err(|error| {
        let message = match error.classify() {
            serde_json::error::Category::Data => error.to_string(),
            _ if error.to_string().starts_with("trailing") && error.line() > 1 => {
                format!("{error}; for a request on each line, add --jsonl")
            }
            _ if error.to_string().starts_with("recursion") => format!("it is nested too deeply ({error}); flatten it"),
            _ => format!("not JSON ({error}); a request looks like {EXAMPLE}"),
        };
        (Exit::Usage, message)
    })?;
    judge.verdict(request).await.map_err(|error| {
        (if matches!(error, RunError::Invalid(_)) { Exit::Usage } else { Exit::Failed }, error.to_string())
    })
}

fn exit(verdict: &Verdict) -> Exit {
    if verdict.passed() { Exit::Success } else { Exit::Rejected }
}
