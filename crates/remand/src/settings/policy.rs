//! Validates the numbers in settings, once.

use std::path::PathBuf;
use std::time::Duration;

use remand_core::recovery::Policy;

use super::{LedgerSetting, Seconds, Settings};
use crate::Error;

/// Longer than any run, and short enough to add to a clock without overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 86400);

const DEFAULT_TOOL_TIMEOUT: Duration = Duration::from_secs(120);
/// A first `npx` or `uvx` downloads the server.
const DEFAULT_MCP_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_CACHE_TTL: Duration = Duration::from_secs(86400);

impl Settings {
    pub(crate) fn policy(&self) -> Result<Policy, Error> {
        if self.exec.as_ref().is_some_and(|line| line.trim().is_empty()) {
            return Err(Error::Settings("`exec` is empty; give a command, or leave it out".into()));
        }
        if let Some(share) = self.observe_sample.filter(|share| !(0.0..=1.0).contains(share)) {
            return Err(Error::Settings(format!("`observe_sample` is {share}; give a share from 0 to 1, such as 0.1")));
        }
        let default = Policy::default();
        positive("max_tokens", self.max_tokens)?;
        positive("max_messages", self.max_messages)?;
        positive("max_context_tokens", self.max_context_tokens)?;
        Ok(Policy {
            retries: self.retries.unwrap_or(default.retries),
            backoff: wait("backoff", self.backoff)?.unwrap_or(default.backoff),
            max_wait: wait("max_wait", self.max_wait)?.unwrap_or(default.max_wait),
            timeout: limit("timeout", self.timeout)?,
            idle_timeout: limit("idle_timeout", self.idle_timeout)?,
            first_token_timeout: limit("first_token_timeout", self.first_token_timeout)?,
            hedge_after: wait("hedge_after", self.hedge_after)?,
            deadline: limit("deadline", self.deadline)?.unwrap_or(default.deadline),
            max_attempts: positive("max_attempts", self.max_attempts)?.unwrap_or(default.max_attempts),
            max_steps: positive("max_steps", self.max_steps)?.unwrap_or(default.max_steps),
            max_calls: positive("max_calls", self.max_calls)?.unwrap_or(default.max_calls),
            max_total_tokens: positive("max_total_tokens", self.max_total_tokens)?,
            max_cost: positive("max_cost", self.max_cost)?,
            is_patient: false,
        })
    }

    pub(crate) fn valid_tool_timeout(&self) -> Result<Duration, Error> {
        Ok(limit("tool_timeout", self.tool_timeout)?.unwrap_or(DEFAULT_TOOL_TIMEOUT))
    }

    pub(crate) fn valid_mcp_timeout(&self) -> Result<Duration, Error> {
        Ok(limit("mcp_timeout", self.mcp_timeout)?.unwrap_or(DEFAULT_MCP_TIMEOUT))
    }

    /// The ledger's file, or `None` if it is off.
    ///
    /// # Errors
    /// If it is on and there is no home folder, or it is off and `review` needs it.
    pub fn ledger_path(&self) -> Result<Option<PathBuf>, Error> {
        let path = match &self.ledger {
            Some(LedgerSetting::Switch(true)) => crate::support::env::home()?.join("ledger.sqlite"),
            Some(LedgerSetting::Path(path)) => match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(below), Some(home)) => home.join(below),
                _ => path.clone(),
            },
            _ if self.review == Some(true) => {
                return Err(Error::Settings(
                    "`review` needs a ledger to queue in; set `ledger` to `on` or a path".into(),
                ));
            }
            _ => return Ok(None),
        };
        std::path::absolute(&path).map(Some).map_err(Error::file(&path))
    }

    /// `None` if the cache is off.
    pub(crate) fn valid_cache_ttl(&self) -> Result<Option<Duration>, Error> {
        let ttl = limit("cache_ttl", self.cache_ttl)?.unwrap_or(DEFAULT_CACHE_TTL);
        Ok((self.cache == Some(true)).then_some(ttl))
    }
}

impl Seconds {
    /// As a time limit, which must be above 0.
    pub(crate) fn limit(self, name: &str) -> Result<Duration, Error> {
        positive(name, Some(self.0))?;
        self.wait(name)
    }

    fn wait(self, name: &str) -> Result<Duration, Error> {
        if self.0 >= 0.0 {
            Ok(Duration::try_from_secs_f64(self.0).map_or(FOREVER, |duration| duration.min(FOREVER)))
        } else {
            Err(Error::Settings(format!("`{name}` is {}; give a number of seconds, 0 or more", self.0)))
        }
    }
}

fn limit(name: &str, seconds: Option<Seconds>) -> Result<Option<Duration>, Error> {
    seconds.map(|seconds| seconds.limit(name)).transpose()
}

fn wait(name: &str, seconds: Option<Seconds>) -> Result<Option<Duration>, Error> {
    seconds.map(|seconds| seconds.wait(name)).transpose()
}

fn positive<T: Default + PartialOrd + std::fmt::Display>(name: &str, value: Option<T>) -> Result<Option<T>, Error> {
    match value {
        Some(value) if value > T::default() => Ok(Some(value)),
        Some(value) => Err(Error::Settings(format!("`{name}` is {value}; give a number above 0, or leave it out"))),
        None => Ok(None),
    }
}
