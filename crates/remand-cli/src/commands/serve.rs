//! `remand serve`.

use std::num::NonZero;

use remand::internal::gateway::Gateway;
use remand_server::{Limits, Server};
use tokio::runtime::Builder;

use crate::exit::Exit;
use crate::options::Options;
use crate::output;
use crate::runtime::{self, Signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on. Any but a loopback address needs REMAND_API_KEYS, a comma-separated list of keys
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8787")]
    listen: String,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    let setup = args.options.load_with(remand::Shared::default())?;
    if setup.config.overrides.exec.is_some() || setup.config.defaults.exec.is_some() {
        output::warning("at the gateway `exec` answers only for a named agent; put it under [agents.NAME]");
    }
    let agents = setup.config.agents.keys().map(|name| Ok((name.clone(), setup.agent(Some(name))?)));
    let gateway = Gateway::new(setup.agent(None)?, agents.collect::<anyhow::Result<Vec<_>>>()?)?;
    let keys = std::env::var("REMAND_API_KEYS").unwrap_or_default();
    allow_many_connections();

    // On one core, a scheduler that can share work only costs.
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut builder = if cores == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime::block_on(builder.enable_all().build()?, async {
        let signals = Signals::listen()?;
        let server =
            Server::bind(&args.listen, gateway, &keys.split(',').collect::<Vec<_>>(), Limits::default()).await?;
        output::tell(format_args!("Listening on http://{}", server.address()));
        let serve = async |stop| {
            server.run(stop).await;
            Ok(())
        };
        signals.wind_down("requests", serve).await
    })
}

/// Each open stream takes two file descriptors, and the usual soft limit is 1,024.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // Where the system refuses, the server still works with what it has.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}
