//! One server over an agent's life: started when it is needed, and again once it has died.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::address::Address;
use super::connection::Connection;
use crate::backend::Catalog;
use crate::{Error, Fault, Shared, ToolOutput};

pub(super) struct Server {
    number: usize,
    pub address: Address,
    /// The time to start and list its tools.
    pub timeout: Duration,
    /// The variables that hold providers' keys.
    pub withheld: Vec<String>,
    pub shared: Shared,
    /// Held through a start, so that many runs at once start one process.
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Server {
    pub(super) fn new(number: usize, text: &str, timeout: Duration, catalog: &Catalog) -> Result<Self, Error> {
        let address =
            Address::parse(text).map_err(|problem| Error::Settings(format!("`mcp`, server {number}: {problem}")))?;
        let (withheld, shared) = (catalog.key_variables(), catalog.shared.clone());
        Ok(Self { number, address, timeout, withheld, shared, connection: Mutex::default() })
    }

    /// A live connection, or the report on why there is none.
    pub(super) async fn connect(&self) -> Result<Arc<Connection>, String> {
        let due = Instant::now() + self.timeout;
        let report = |problem| self.report(format!("could not start: {problem}"));
        let mut slot = timeout_at(due, self.connection.lock()).await.map_err(|_| report(self.too_slow()))?;
        slot.take_if(|connection| connection.is_lost());
        match &*slot {
            Some(connection) => Ok(connection.clone()),
            None => {
                let connection = Connection::open(self, due).await.map_err(report)?;
                Ok(slot.insert(Arc::new(connection)).clone())
            }
        }
    }

    pub(super) async fn call(&self, name: String, arguments: Value) -> Result<ToolOutput, Fault> {
        let connection = self.connect().await.map_err(|report| Fault::from(report).ending_the_run())?;
        let mut result = connection.call(name, arguments).await.unwrap_or_else(|problem| {
            let report = self.report(format!("was lost during the call: {problem}"));
            Err(Fault::unknown_outcome(report).ending_the_run())
        });
        // A result goes on to a provider.
        if let Address::Url { headers, .. } = &self.address {
            let text = result.as_mut().map_or_else(|fault| &mut fault.message, |output| &mut output.text);
            headers.keys().for_each(|key| _ = key.scrub(text));
        }
        result
    }

    pub(super) fn too_slow(&self) -> String {
        format!("it listed no tools within `mcp_timeout` ({} s)", self.timeout.as_secs_f64())
    }

    fn report(&self, mut problem: String) -> String {
        if let Address::Url { headers, .. } = &self.address {
            headers.scrub(&mut problem);
        }
        format!("{self} {problem}")
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MCP server {} ({})", self.number, self.address.short_name())
    }
}
