//! `remand cache`.

use crate::exit::Exit;
use crate::options::Options;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Forget every cached answer, in Redis too if `redis` is set
    Clear(Options),
}

pub(crate) fn run(Command::Clear(options): Command) -> anyhow::Result<Exit> {
    let setup = options.load()?;
    // Building is what connects the shared state to the Redis of the settings.
    setup.agent(None)?.build_judge()?;
    setup.shared.clear_cache()?;
    Ok(Exit::Success)
}
