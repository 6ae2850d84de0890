//! `remand cache`.

use crate::exit::Exit;
use crate::options;

#[derive(Clone, Copy, clap::Subcommand)]
pub(crate) enum Command {
    /// Forget every cached answer
    Clear,
}

pub(crate) fn run(Command::Clear: Command) -> anyhow::Result<Exit> {
    options::shared().clear_cache()?;
    Ok(Exit::Success)
}
