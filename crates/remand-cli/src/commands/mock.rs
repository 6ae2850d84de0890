//! `remand mock`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use remand::internal::text;
use remand_mock::{Mock, Reply, Script, Strict};
use serde::Deserialize;

use crate::exit::Exit;
use crate::{output, runtime};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on; port 0 picks a free one. The URL is printed on stdout
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8788")]
    listen: String,
    /// A script, as JSON or TOML. With no script and no --reply, the mock echoes
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// The next reply: text, or JSON such as '{"status": 429, "retry_after": 2}'; repeatable, and the last repeats
    #[arg(long, value_name = "REPLY", value_parser = reply)]
    reply: Vec<Reply>,
    /// Refuse what this provider refuses: openai, anthropic, mistral, groq, gemini or deepseek
    #[arg(long, value_name = "PROVIDER", value_parser = strict)]
    strict: Option<Strict>,
    /// The share of requests, from 0 to 1, that get a random fault
    #[arg(long, value_name = "SHARE")]
    fault_rate: Option<f64>,
    /// The same seed gives the same faults
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A delay before every reply
    #[arg(long, value_name = "SECONDS")]
    latency: Option<f64>,
    /// Requests a second; the rest get a 429
    #[arg(long, value_name = "N")]
    rate_limit: Option<f64>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    let mut script = args.script.as_deref().map(script).transpose()?.unwrap_or_default();
    script.replies.extend(args.reply);
    script.strict = args.strict.or(script.strict);
    script.fault_rate = args.fault_rate.unwrap_or(script.fault_rate);
    script.seed = args.seed.unwrap_or(script.seed);
    script.latency = args.latency.unwrap_or(script.latency);
    script.rate_limit = args.rate_limit.or(script.rate_limit);

    let mock =
        Mock::serve(script, &args.listen).with_context(|| format!("cannot start the mock on {}", args.listen))?;
    output::print(mock.url() + "\n")?;
    output::tell(format_args!(
        "Use OPENAI_BASE_URL={} or ANTHROPIC_BASE_URL={}, with any key.",
        mock.openai_url(),
        mock.url()
    ));
    runtime::until_signal(std::future::pending())?;
    output::tell(format_args!("Served {} requests.", mock.count()));
    Ok(Exit::Success)
}

fn script(path: &Path) -> anyhow::Result<Script> {
    let text = text::read_file(path)?;
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let script = if is_toml {
        toml::from_str(&text).map_err(anyhow::Error::from)
    } else {
        serde_json::from_str(&text).map_err(Into::into)
    };
    script.with_context(|| path.display().to_string())
}

fn reply(text: &str) -> serde_json::Result<Reply> {
    if text.starts_with('{') { serde_json::from_str(text) } else { Ok(Reply::text(text)) }
}

fn strict(name: &str) -> serde_json::Result<Strict> {
    Strict::deserialize(serde_json::Value::from(name))
}
