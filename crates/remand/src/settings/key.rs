//! A `[keys.NAME]` table.

use remand_core::{Secret, unknown_name};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Error;
use crate::support::env::variable_value;

const FIELDS: &[&str] = &["key_env", "key", "models", "rpm", "max_cost", "period", "admin"];

/// A key that clients of the server may send, and what it may do.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NamedKey {
    /// The variable that holds it.
    pub key_env: Option<String>,
    /// The key itself, in place of `key_env`.
    pub key: Option<Secret>,
    /// The agents, pools and models that it may name. Default: all.
    pub models: Option<Vec<String>>,
    /// The most requests in any minute.
    pub rpm: Option<u32>,
    /// The most that it may spend in a `period`, in the currency of the providers' prices.
    pub max_cost: Option<f64>,
    /// When its spending starts again from zero.
    pub period: SpendingPeriod,
    /// Whether it sees every key's runs and figures.
    pub admin: bool,
}

/// A calendar month or day, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpendingPeriod {
    /// From the first of each month.
    #[default]
    Month,
    /// From each midnight.
    Day,
}

impl NamedKey {
    pub(super) fn from_value(table: Value) -> Result<Self, Error> {
        let Value::Object(fields) = table else {
            return Err(Error::Settings("a key is a table, with `key_env` and its limits".into()));
        };
        for (name, value) in &fields {
            if !FIELDS.contains(&name.as_str()) {
                return Err(Error::Settings(unknown_name("field", name, FIELDS)));
            }
            // That is how TOML's `nan` and `inf` arrive, and they must not lift a limit.
            if value.is_null() {
                return Err(Error::Settings(format!("`{name}` has no usable value; give one, or leave it out")));
            }
            // The parser's own error would quote a value.
            Self::deserialize(json!({name: value})).map_err(|error| match name.starts_with("key") {
                true => Error::Settings(format!("`{name}` must be a string")),
                false => Error::Settings(format!("`{name}`: {error}")),
            })?;
        }
        let table = Self::deserialize(Value::Object(fields)).map_err(|error| Error::Settings(error.to_string()))?;
        let fault = if table.key.is_some() == table.key_env.is_some() {
            "give either `key_env`, the variable that holds the key, or `key`"
        } else if table.rpm == Some(0) {
            "`rpm` must be at least 1; to shut a key out, remove its table"
        } else if table.max_cost.is_some_and(|cap| cap < 0.0) {
            "`max_cost` must not be negative"
        } else {
            return Ok(table);
        };
        Err(Error::Settings(fault.into()))
    }

    /// The key, unless it is blank or its variable is not set.
    pub(crate) fn secret(&self) -> Option<Secret> {
        let given = self.key.as_ref().map(|key| key.expose().to_owned());
        let key = given.or_else(|| variable_value(self.key_env.as_ref()?))?;
        Some(key.trim()).filter(|key| !key.is_empty()).map(Secret::from)
    }
}
