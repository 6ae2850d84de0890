//! `remand serve`.

use std::num::NonZero;

use remand::Shared;
use remand::internal::gateway::Gateway;
use remand_server::{Limits, Server};
use tokio::runtime::Builder;

use crate::exit::Exit;
use crate::options::Options;
use crate::runtime::{self, Signals};
use crate::{observe, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on. Any but a loopback address needs keys: [keys.NAME] tables, or a comma-separated list in REMAND_API_KEYS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8787")]
    listen: String,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<Exit> {
    let shared = observe::attach(Shared::default());
    let load = move || gateway(args.options.clone(), shared.clone());
    let (gateway, keys) = (load()?, std::env::var("REMAND_API_KEYS").unwrap_or_default());
    allow_many_connections();

    // On one core, a scheduler that can share work only costs.
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut builder = if cores == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime::block_on(builder.enable_all().build()?, async {
        let mut signals = Signals::listen()?;
        signals.is_reloading = true;
        let server =
            Server::bind(&args.listen, gateway, &keys.split(',').collect::<Vec<_>>(), Limits::default()).await?;
        let reloader = server.reloader();
        on_hangup(move || match load().and_then(|it| Ok(reloader.reload(it, &Vec::from_iter(keys.split(',')))?)) {
            Ok(()) => output::tell("Reloaded the settings."),
            Err(error) => output::warning(format_args!(
                "the settings were not reloaded, and the old ones stay: {}",
                remand::internal::with_causes(&*error)
            )),
        })?;
        output::tell(format_args!("Listening on http://{}", server.address()));
        let serve = async |stop| {
            server.run(stop).await;
            Ok(())
        };
        signals.wind_down("requests", serve).await
    })
}

fn gateway(options: Options, shared: Shared) -> anyhow::Result<Gateway> {
    let setup = options.load_with(shared)?;
    if setup.config.overrides.exec.is_some() || setup.config.defaults.exec.is_some() {
        output::warning("at the gateway `exec` answers only for a named agent; put it under [agents.NAME]");
    }
    let agents = setup.config.agents.keys().map(|name| Ok((name.clone(), setup.agent(Some(name))?)));
    Ok(Gateway::new(setup.agent(None)?, agents.collect::<anyhow::Result<Vec<_>>>()?)?)
}

/// Does `work`, which may block, after each SIGHUP.
#[cfg(unix)]
fn on_hangup(work: impl Fn() + Clone + Send + 'static) -> std::io::Result<()> {
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            _ = tokio::task::spawn_blocking(work.clone()).await;
        }
    });
    Ok(())
}

#[cfg(not(unix))]
fn on_hangup(_: impl Fn()) -> std::io::Result<()> {
    Ok(())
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
