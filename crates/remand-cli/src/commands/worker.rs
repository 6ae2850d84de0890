//! `remand worker`.

use std::num::NonZero;

use remand::batch::{DEFAULT_CONCURRENCY, MAX_CONCURRENCY};
use tokio::runtime::Builder;

use crate::exit::Exit;
use crate::options::Options;
use crate::output;
use crate::runtime::{self, Signals};
use crate::temporal::Queue;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Temporal server: HOST:PORT, or https://HOST:PORT. See also TEMPORAL_NAMESPACE and TEMPORAL_API_KEY
    #[arg(long, value_name = "ADDRESS")]
    temporal: String,
    /// The most rows that this worker runs at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CONCURRENCY)]
    concurrency: usize,
    /// Named agents of remand.toml, run in a row, as the batch names them
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',')]
    agent: Vec<String>,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    crate::temporal::require()?;
    let Some(concurrency) = NonZero::new(args.concurrency).filter(|n| n.get() <= MAX_CONCURRENCY) else {
        anyhow::bail!("`concurrency` is {}; give a number from 1 to {MAX_CONCURRENCY}", args.concurrency);
    };
    let pipeline = args.options.load()?.pipeline(&args.agent)?;
    runtime::block_on(Builder::new_multi_thread().enable_all().build()?, async {
        let queue = Queue::connect(&args.temporal, &pipeline).await?;
        let signals = Signals::listen()?;
        output::tell(format_args!("Taking up to {concurrency} rows at once from {queue}"));
        signals.wind_down("rows", async |stop| Ok(queue.work(concurrency, stop).await?)).await
    })
}
