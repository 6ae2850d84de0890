//! A history in and out, and what one run may change. The Python tests cover the rest through the same code.

use remand::{Assessment, Event, Tool, ToolContext, ToolOutput};
use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{agent, mock};

struct Account(&'static str);

#[tokio::test]
async fn a_run_takes_a_history_its_own_settings_labels_and_deps() {
    let provider = mock([Reply::tool_call("owner", json!({})), Reply::text("It is Bob."), Reply::text("It is Ann.")]);
    let owner =
        Tool::from_schema("owner", "Names the owner.", json!({"type": "object"}), async |_, context: ToolContext| {
            Ok(ToolOutput::new(context.deps.get::<Account>().unwrap().0))
        });
    let agent = agent(&provider).system("Be brief.").tool(owner).check_with_context("owner", async |context| {
        let is_named = context.draft.contains(context.deps.get::<Account>().unwrap().0);
        Ok(if is_named { Assessment::Pass } else { Assessment::Retry(vec!["Name the owner.".into()]) })
    });
    let history = [json!({"role": "user", "content": "Whose is it?"})];
    let agent = agent.build().unwrap();
    let run = agent.run_messages(&history).system("Be kind.").seed(7).metadata("user", 7).deps(Account("Ann"));
    let outcome = run.await.unwrap().outcome;

    let contents = Value::from_iter(outcome.new_messages().iter().map(|message| message["content"].clone()));
    assert_eq!((contents, &outcome.metadata["user"]), (json!([null, "Ann", "It is Ann."]), &json!(7)));
    let sent = &provider.requests()[0].body;
    assert_eq!((&sent["messages"][0]["content"], &sent["seed"]), (&json!("Be kind."), &json!(7)));
    assert_eq!(agent.settings().system.as_deref(), Some("Be brief."));
}

#[tokio::test]
async fn a_typed_stream_has_its_value_so_far() {
    let provider = mock([Reply::text(r#"["Ann Lee", "Bob"]"#)]);
    let agent = agent(&provider).build().unwrap();
    let (mut events, mut values) = (agent.run("Who?").typed::<Vec<String>>().stream(), Vec::new());
    while let Some(event) = events.next().await {
        if let Event::Partial { value, .. } = event.unwrap() {
            values.push(value);
        }
    }
    assert_eq!(values, [json!(["Ann "]), json!(["Ann Lee"]), json!(["Ann Lee", "Bob"])]);
}
