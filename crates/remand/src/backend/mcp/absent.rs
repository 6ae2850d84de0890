//! Stands in for MCP in a build without the feature `mcp`.

use crate::backend::Catalog;
use crate::backend::tool::Toolbox;
use crate::{Error, Settings};

pub(crate) enum Servers {}

impl Servers {
    pub(crate) fn new(settings: &Settings, _: &Catalog) -> Result<Option<Self>, Error> {
        settings.valid_mcp_timeout()?;
        match settings.mcp.as_deref().unwrap_or_default() {
            [] => Ok(None),
            _ => Err(Error::Settings(
                "this build has no MCP client; turn on the `mcp` feature of the remand crate".into(),
            )),
        }
    }

    pub(crate) async fn toolbox(&self, _: &Toolbox) -> Result<&Toolbox, String> {
        match *self {}
    }
}
