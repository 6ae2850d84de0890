//! A support bot whose answers are held to its handbook, with a safe answer for when none passes.
//!
//!     cargo run -p remand --example grounded_answer
//!
//! A scripted model plays its part, unless REMAND_MODEL names a real one, such as `local` or `openai`.

#![expect(clippy::print_stdout, reason = "an example shows its results")]

use remand::{Agent, Grounding, Provider};
use remand_mock::{Mock, Reply};

const HANDBOOK: &str = "Returns are accepted within 30 days of delivery. Shipping costs 5 euros.";
const SAFE_ANSWER: &str = "I am not sure of that. A colleague will write to you.";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // It is rate limited, then wrong, then right. Asked about the warranty, it keeps inventing one.
    let mock = Mock::start([
        Reply::status(429).retry_after(0.1),
        Reply::text("Returns are accepted within 60 days of delivery."),
        Reply::text("Returns are accepted within 30 days of delivery."),
        Reply::text("Every product has a warranty of 12 years."),
    ])?;
    let real_model = std::env::var("REMAND_MODEL").ok();

    let agent = Agent::builder()
        .add_provider("mock", Provider::at(mock.openai_url()))
        .model(real_model.as_deref().unwrap_or("mock/support"))
        .system("Answer the customer in one sentence.")
        .evidence(HANDBOOK)
        // `Model`, the default, adds a local model, which is downloaded once.
        .grounding(if real_model.is_some() { Grounding::Model } else { Grounding::Lexical })
        .fallback_answer(SAFE_ANSWER)
        .debug(true)
        .build()?;

    let mut shown = Vec::new();
    for question in ["How long do I have to return an order?", "How long is the warranty?"] {
        let text = match agent.run(question).await {
            Ok(answer) => answer.output,
            Err(error) => error.fallback_answer().map(str::to_owned).ok_or(error)?,
        };
        println!("{question}\n  {text}");
        shown.push(text);
    }
    if real_model.is_none() {
        assert_eq!(shown, ["Returns are accepted within 30 days of delivery.", SAFE_ANSWER]);
    }
    Ok(())
}
