//! What Remand reads from the environment.

use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::Error;

/// The folder for the ledger and the cache: `REMAND_HOME`, else `remand` in the user's data folder.
///
/// # Errors
/// If there is neither.
pub fn home() -> Result<PathBuf, Error> {
    let default = || Some(etcetera::choose_base_strategy().ok()?.data_dir().join("remand"));
    let home = variable_value("REMAND_HOME").map(PathBuf::from).or_else(default);
    home.ok_or_else(|| Error::Settings("there is no home folder; set REMAND_HOME".into()))
}

/// An environment variable, unless it is blank, which is how scripts unset one.
pub(crate) fn variable_value(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// A file that the environment names, such as one of credentials. A wrong name, as of a pipe, must not hang a run.
pub(crate) fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > 4 << 20 {
        return Err(io::Error::other("it is not a plain file of at most 4 MiB"));
    }
    std::fs::read(path)
}
