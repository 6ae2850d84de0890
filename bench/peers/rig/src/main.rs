//! Does the calls, the streams and the long turns of `jobs.py` through rig's own client, with no agent around it.

#[path = "../../../src/timing.rs"]
mod timing;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use rig_core::completion::{CompletionRequest, Message, ToolDefinition};
use rig_core::providers::openai::OpenAIConfig;
use rig_core::streaming::{Item, StreamEvent};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Job {
    kind: String,
    task: String,
    answer: String,
    history: Vec<String>,
    tools: usize,
    url: String,
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    timing::answer_lines(|job| runtime.block_on(measure(job)))
}

async fn measure(job: Job) -> Result<Value> {
    let model = OpenAIConfig::new("any").with_base_url(&job.url).client().chat("gpt-5-mini");
    let history = job.history.chunks(2).flat_map(|pair| [Message::user(&pair[0]), Message::assistant(&pair[1])]);
    let properties = json!({"query": {"type": "string"}, "limit": {"type": "integer"}});
    let tool = |number| {
        serde_json::from_value::<ToolDefinition>(json!({
            "name": format!("search_{number}"),
            "description": "Searches one shelf of the library.",
            "parameters": {"type": "object", "properties": properties, "required": ["query"]},
        }))
    };
    let tools = (0..job.tools).map(tool).collect::<Result<_, _>>()?;
    let request = CompletionRequest::new(job.task.as_str()).messages(history).tools(tools);

    timing::timed(async || {
        let mut answer = String::new();
        if job.kind == "stream" {
            let mut items = std::pin::pin!(model.stream(request.clone())?);
            while let Some(item) = items.next().await {
                if let Item::Event(StreamEvent::Text { text, .. }) = item? {
                    answer += &text;
                }
            }
        } else {
            answer = model.call(request.clone()).await?.text();
        }
        ensure!(answer == job.answer, "the answer was {answer:?}");
        Ok(())
    })
    .await
}
