//! Does the jobs of `jobs.py` through the Rust API.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cpu_time::ProcessTime;
use remand::batch::Batch;
use remand::{Agent, Config, Event, JudgeRequest, Message, Pipeline, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// As in `jobs.py`.
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
struct Job {
    kind: Kind,
    task: String,
    answer: String,
    history: Vec<String>,
    tools: usize,
    tool_result: String,
    stages: usize,
    evidence: Option<String>,
    rows: PathBuf,
    settings: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    Stream,
    Typed,
    Verdict,
    Batch,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the tool gives one result for any arguments")]
struct Search {
    query: String,
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "reading it is the job")]
struct Order {
    customer: String,
    lines: Vec<Line>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "reading it is the job")]
struct Line {
    name: String,
    count: u32,
    price: f64,
}

pub(crate) fn serve() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    crate::answer_lines(|job| runtime.block_on(measure(job)))
}

async fn measure(job: Job) -> Result<Value> {
    let mut builder = Config::from_map(job.settings.clone())?.agent(None)?;
    for number in 0..job.tools {
        let result = job.tool_result.clone();
        let search = move |_: Search| std::future::ready(Ok(result.clone()));
        builder = builder.tool(Tool::new(format!("search_{number}"), "Searches one shelf of the library.", search));
    }
    let agent = builder.build()?;
    let stages = (1..job.stages).fold(Pipeline::from(agent.clone()), |stages, _| stages.then(agent.clone()));
    let mut chat = agent.chat();
    chat.extend(job.history.chunks(2).flat_map(|pair| [Message::user(&pair[0]), Message::assistant(&pair[1])]));

    timed(async || {
        let answer = match job.kind {
            Kind::Text if job.history.is_empty() => stages.run(&job.task).await?.output,
            Kind::Text => chat.clone().run(&job.task).await?.output,
            Kind::Stream => streamed(&agent, &job.task).await?,
            Kind::Typed => return Ok(agent.run(&job.task).output::<Order>().await.map(drop)?),
            Kind::Verdict => {
                let mut request = JudgeRequest::default();
                (request.agent_output, request.evidence) = (job.answer.clone(), Vec::from_iter(job.evidence.clone()));
                return Ok(agent.judge().verdict(request).await.map(drop)?);
            }
            Kind::Batch => {
                let batch = Batch::new(agent.clone(), job.rows.clone()).out(job.rows.with_extension("jsonl"));
                return Ok(batch.restart(true).run().await.map(drop)?);
            }
        };
        ensure!(answer == job.answer, "the answer was {answer:?}");
        Ok(())
    })
    .await
}

async fn streamed(agent: &Agent, task: &str) -> Result<String> {
    let (mut events, mut answer) = (agent.run(task).stream(), String::new());
    while let Some(event) = events.next().await {
        if let Event::Text { text, .. } = event? {
            answer += &text;
        }
    }
    Ok(answer)
}

/// The median CPU time of `work` in µs, and how often it ran.
async fn timed(work: impl AsyncFn() -> Result<()>) -> Result<Value> {
    work().await?;
    let (mut rounds, mut total) = (Vec::new(), 1);
    for _ in 0..ROUNDS {
        let (began, cpu, mut count) = (Instant::now(), ProcessTime::now(), 0);
        while began.elapsed() < ROUND {
            work().await?;
            count += 1;
        }
        rounds.push(cpu.elapsed() / count);
        total += count;
    }
    rounds.sort();
    Ok(json!([rounds[ROUNDS / 2].as_secs_f64() * 1e6, total]))
}
