//! Does the jobs of `jobs.py` through the Rust API.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use remand::batch::Batch;
use remand::{Config, Event, JudgeRequest, Message, Pipeline, Run, Settings, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::timing::timed;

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
    as_messages: bool,
    for_run: Option<Settings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    Stream,
    Typed,
    Partial,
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
    let texts = job.history.iter().chain([&job.task]).zip(["user", "assistant"].into_iter().cycle());
    let messages = Vec::from_iter(texts.map(|(text, role)| json!({"role": role, "content": text})));

    timed(async || {
        let answer = match job.kind {
            Kind::Text if job.as_messages => {
                let answer = agent.run_messages(&messages).await?;
                ensure!(answer.outcome.new_messages().len() == 1);
                answer.output
            }
            Kind::Text if let Some(settings) = &job.for_run => {
                agent.run(&job.task).settings(settings.clone()).metadata("user", "u7").await?.output
            }
            Kind::Text if job.history.is_empty() => stages.run(&job.task).await?.output,
            Kind::Text => chat.clone().run(&job.task).await?.output,
            Kind::Stream => streamed(agent.run(&job.task)).await?,
            Kind::Partial => streamed(agent.run(&job.task).typed::<Order>()).await?,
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

async fn streamed(run: Run<'_>) -> Result<String> {
    let (mut events, mut answer) = (run.stream(), String::new());
    while let Some(event) = events.next().await {
        if let Event::Text { text, .. } = event? {
            answer += &text;
        }
    }
    Ok(answer)
}
