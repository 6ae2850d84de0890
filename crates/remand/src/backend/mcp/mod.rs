//! Tools from MCP servers, as ordinary [`Tool`]s.
//!
//! An agent's servers start at its first run and are listed once. Every later run first starts
//! those that have died since. The SDK's types stay in this module, since it changes often.

mod address;
mod child;
mod connection;
mod content;
mod http;
mod server;
mod stdout;
mod trouble;

use std::sync::Arc;

use futures_util::future::try_join_all;
use rmcp::model::Tool as Listed;
use serde_json::Value;
use server::Server;
use tokio::sync::OnceCell;

use crate::backend::Catalog;
use crate::backend::tool::Toolbox;
use crate::{Error, Settings, Tool};

/// The most that one reply may hold. On stdio it is the SDK that enforces this.
const MAX_REPLY_BYTES: usize = 16 << 20;

pub(crate) struct Servers {
    servers: Vec<Arc<Server>>,
    toolbox: OnceCell<Toolbox>,
}

impl Servers {
    /// Reads the setting `mcp`. Nothing is started.
    pub(crate) fn new(settings: &Settings, catalog: &Catalog) -> Result<Option<Self>, Error> {
        let timeout = settings.valid_mcp_timeout()?;
        let servers = (1..)
            .zip(settings.mcp.as_deref().unwrap_or_default())
            .map(|(number, text)| Server::new(number, text, timeout, catalog).map(Arc::new))
            .collect::<Result<Vec<_>, _>>()?;
        Ok((!servers.is_empty()).then(|| Self { servers, toolbox: OnceCell::new() }))
    }

    /// The agent's `own` tools and the servers', or the report on a server that could not be had.
    pub(crate) async fn toolbox(&self, own: &Toolbox) -> Result<&Toolbox, String> {
        let connections = try_join_all(self.servers.iter().map(|server| server.connect())).await?;
        let gather = async || {
            let mut toolbox = own.clone();
            for (server, connection) in self.servers.iter().zip(&connections) {
                for listed in &connection.tools {
                    let name = toolbox.free_name(&listed.name, &connection.name);
                    // One tool with a broken schema is no reason to do without the others.
                    if let Err(error) = toolbox.add(tool(name, listed, server.clone())) {
                        toolbox.omissions.push(format!("Left out of {server}: {error}"));
                    }
                }
            }
            toolbox
        };
        Ok(self.toolbox.get_or_init(gather).await)
    }
}

fn tool(name: String, listed: &Listed, server: Arc<Server>) -> Tool {
    let description = listed.description.as_deref().or(listed.title.as_deref()).unwrap_or_default();
    let mut parameters = (*listed.input_schema).clone();
    parameters.entry("type").or_insert("object".into());
    let own_name = listed.name.to_string();
    let tool = Tool::from_schema(name, description, Value::Object(parameters), move |arguments, _| {
        let (server, name) = (server.clone(), own_name.clone());
        async move { server.call(name, arguments).await }
    });
    let is_repeatable = listed
        .annotations
        .as_ref()
        .is_some_and(|hints| hints.read_only_hint == Some(true) || hints.idempotent_hint == Some(true));
    if is_repeatable { tool.idempotent() } else { tool }
}
