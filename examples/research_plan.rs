//! Three agents in a row: one researches, one plans until the plan is detailed enough, and one saves it.
//!
//!     pip install mcp && npm install --global @modelcontextprotocol/server-filesystem
//!     cargo run -p remand --example research_plan
//!
//! Both MCP servers are real. A scripted model plays its part, unless REMAND_MODEL names a real one
//! that can call tools, such as `openai`.

#![expect(clippy::print_stdout, reason = "an example shows its results")]

use std::path::Path;

use remand::{Agent, Check, Grounding, Provider, Unit};
use remand_mock::{Mock, Reply};
use serde_json::json;

const LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/library_server.py");

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().canonicalize()?.join("plan.md");
    let mock = scripted_model(&file)?;
    let common = Agent::builder()
        .add_provider("mock", Provider::at(mock.openai_url()))
        .model(std::env::var("REMAND_MODEL").unwrap_or("mock/gardener".into()))
        .debug(true);

    let research = common
        .clone()
        .name("research")
        .system("Search the library, and report only what it says.")
        .mcp(format!("python3 '{LIBRARY}'"))
        .ground_on_tools(true)
        .grounding(Grounding::Lexical);
    let plan = common
        .clone()
        .name("plan")
        .system("Turn these findings into a numbered plan.")
        .checks(Check::length(40, None, Unit::Words))
        .checks(Check::regex(r"(?m)^4\. ").message("Give at least four numbered steps."));
    let save = common
        .name("save")
        .system(format!("Write this plan to {}, unchanged.", file.display()))
        .mcp(format!("mcp-server-filesystem '{}'", folder.path().display()))
        // Saying that it is saved is not enough.
        .checks(Check::command(format!("test -s '{}'", file.display())));

    let pipeline = research.build()?.then(plan.build()?).then(save.build()?);
    let answer = pipeline.run("How do I grow tomatoes on a balcony?").await?;

    for stage in &answer.outcome.stages {
        let (requests, returned) = (stage.outcome.calls, stage.outcome.returned.len());
        println!("{}: {requests} requests, {returned} sent back", stage.name);
    }
    println!("\n{}", std::fs::read_to_string(file)?);
    Ok(())
}

/// Its first plan is too thin, and its provider fails once after the file is written.
fn scripted_model(file: &Path) -> std::io::Result<Mock> {
    const PLAN: &str = "\
1. Find the corner of the balcony that gets 6 hours of sun a day.
2. Fill one pot of 20 litres with compost for each plant.
3. Plant out after the last frost, and tie each stem to a cane.
4. Water every morning, and feed once a week when the first fruit sets.";
    Mock::start([
        Reply::tool_call("search", json!({"query": "tomatoes"})),
        Reply::text("Tomatoes need 6 hours of sun a day. Tomatoes need a pot of 20 litres."),
        Reply::text("1. Buy tomatoes.\n2. Wait."),
        Reply::text(PLAN),
        Reply::tool_call("write_file", json!({"path": file, "content": PLAN})),
        Reply::status(503).retry_after(0.1),
        Reply::text("The plan is saved."),
    ])
}
