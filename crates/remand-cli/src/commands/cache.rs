//! `remand cache`.

use crate::exit::Exit;
use crate::options::{self, ConfigFile};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Forget every cached answer, in Redis too if `redis` is set
    Clear {
        /// The Redis or Valkey server whose cache to clear too
        #[arg(long, value_name = "URL")]
        redis: Option<String>,
        #[command(flatten)]
        config: ConfigFile,
    },
}

pub(crate) fn run(Command::Clear { redis, config }: Command) -> anyhow::Result<Exit> {
    let (shared, mut builder) = (options::shared_on_disk(), remand::Agent::builder());
    if let Some(url) = redis.map(Into::into).or(config.defaults()?.redis) {
        builder = builder.redis(url);
    }
    // Building is what connects the shared state to Redis.
    builder.shared(&shared).build_judge()?;
    shared.clear_cache()?;
    output::tell("The cache is empty.");
    Ok(Exit::Success)
}
