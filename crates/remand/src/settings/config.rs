//! `remand.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde_json::{Map, Value};

use super::{NamedKey, Pool, Provider, Settings};
use crate::Error;

/// A `remand.toml`: providers, named agents, and the settings that they share.
///
/// ```
/// let config: remand::Config = r#"
///     model = "lab/qwen"
///     providers.lab.base_url = "http://127.0.0.1:8000/v1"
///     agents.planner.system = "Write a research plan."
/// "#.parse()?;
/// let planner = config.agent(Some("planner"))?.max_attempts(2).build()?;
/// # Ok::<(), remand::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Every agent's defaults.
    pub defaults: Settings,
    /// The `[providers.NAME]` tables.
    pub providers: BTreeMap<String, Provider>,
    /// The `[pools.NAME]` tables.
    pub pools: BTreeMap<String, Pool>,
    /// The `[keys.NAME]` tables, for a server.
    pub keys: BTreeMap<String, NamedKey>,
    /// The `[agents.NAME]` tables.
    pub agents: BTreeMap<String, Settings>,
    /// Settings that beat all of the above, as flags and the environment do.
    pub overrides: Settings,
}

impl Config {
    /// Reads a TOML file.
    ///
    /// # Errors
    /// If it cannot be read, is not TOML, or holds an unknown name or a value of the wrong kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        crate::support::text::read_file(path)?.parse().map_err(Error::file(path))
    }

    /// Where the user's own file is: `remand/remand.toml` in their config folder. A file in the working
    /// folder is never read unasked, since settings can run commands and redirect keys.
    pub fn user_path() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("remand").join("remand.toml"))
    }

    /// Reads the same names from a map, as Python gives them.
    ///
    /// # Errors
    /// If a name is unknown or a value is of the wrong kind.
    pub fn from_map(mut top: Map<String, Value>) -> Result<Self, Error> {
        let agent = |table| match table {
            Value::Object(settings) => Settings::from_map(settings),
            _ => Err(Error::Settings("an agent is a table of settings".into())),
        };
        Ok(Self {
            providers: tables(&mut top, "providers", Provider::from_value)?,
            pools: tables(&mut top, "pools", Pool::from_value)?,
            keys: tables(&mut top, "keys", NamedKey::from_value)?,
            agents: tables(&mut top, "agents", agent)?,
            defaults: Settings::from_map(top)?,
            overrides: Settings::default(),
        })
    }
}

impl std::str::FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Parsed, TOML can take over a hundred times its size.
        const MAX_BYTES: usize = 4 << 20;
        if text.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(Error::Settings(format!("settings may take {limit} MiB; give long evidence with the run")));
        }
        Self::from_map(toml::from_str(text).map_err(|error| {
            // The parser's own display quotes the line, which may hold a key.
            let line =
                error.span().map_or(1, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
            Error::Settings(format!("line {line} is not valid TOML: {}", error.message()))
        })?)
    }
}

fn tables<T>(
    top: &mut Map<String, Value>,
    kind: &str,
    read: impl Fn(Value) -> Result<T, Error>,
) -> Result<BTreeMap<String, T>, Error> {
    let tables = match top.remove(kind) {
        None | Some(Value::Null) => Map::new(),
        Some(Value::Object(tables)) => tables,
        Some(_) => {
            return Err(Error::Settings(format!("`{kind}` must hold named tables, as in [{kind}.NAME]")));
        }
    };
    let named = |(name, table)| match read(table) {
        Ok(table) => Ok((name, table)),
        Err(error) => Err(Error::Settings(format!("[{kind}.{name}]: {error}"))),
    };
    tables.into_iter().map(named).collect()
}
