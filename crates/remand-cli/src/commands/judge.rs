//! `remand judge`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use remand::{Judge, JudgeRequest, RunError, Verdict, text};
use serde_json::json;
use tokio::sync::mpsc;

use crate::exit::Exit;
use crate::options::Options;
use crate::progress::Progress;
use crate::{output, runtime};

const EXAMPLE: &str = r#"{"task": "…", "agent_output": "…", "evidence": ["…"]}"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A request as JSON, with task, agent_output, evidence, criteria and checks [default: stdin]
    file: Option<PathBuf>,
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
    let (name, input): (_, Box<dyn Read + Send>) = match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => (
            path.display().to_string(),
            Box::new(File::open(&path).with_context(|| format!("cannot open {}", path.display()))?),
        ),
        None => {
            output::prompt(format_args!("a request, such as {EXAMPLE}"));
            ("stdin".to_owned(), Box::new(io::stdin()))
        }
    };
    if args.jsonl {
        return runtime::until_signal(judge_lines(&judge, input, &progress));
    }

    let json = text::read(input).with_context(|| format!("cannot read {name}"))?;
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
async fn judge_lines(judge: &Judge, input: impl Read + Send + 'static, progress: &Progress) -> anyhow::Result<Exit> {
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

/// The lines that are not blank, with their numbers. A thread reads them, so that Ctrl-C works while stdin is quiet.
fn lines(input: impl Read + Send + 'static) -> mpsc::Receiver<(usize, io::Result<String>)> {
    let (sender, lines) = mpsc::channel(64);
    std::thread::spawn(move || {
        let mut input = BufReader::new(text::decoded(input));
        for number in 1.. {
            let mut bytes = Vec::new();
            let read = (&mut input).take(text::MAX_BYTES + 1).read_until(b'\n', &mut bytes);
            // Without its line end, nothing after it can be found.
            let is_last = !bytes.ends_with(b"\n");
            let line = read.and_then(|_| text::from_bytes(bytes));
            let is_blank = line.as_ref().is_ok_and(|line| line.trim().is_empty());
            if (!is_blank && sender.blocking_send((number, line)).is_err()) || is_last {
                return;
            }
        }
    });
    lines
}

async fn verdict(judge: &Judge, json: &str) -> Result<Verdict, (Exit, String)> {
    let request: JudgeRequest = serde_json::from_str(json).map_err(|error| {
        let message = match error.classify() {
            serde_json::error::Category::Data => error.to_string(),
            _ if error.to_string().starts_with("trailing") && error.line() > 1 => {
                format!("{error}; for a request on each line, add --jsonl")
            }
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
