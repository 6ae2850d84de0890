//! Runs a command's async part until it ends or a signal ends it.

#[cfg(unix)]
use std::io::IsTerminal;
use std::pin::Pin;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime, RuntimeFlavor};

use crate::exit::Exit;
use crate::output;

/// How long a runtime's threads get to drop its tasks, which is what kills their commands. It is also the
/// longest wait for a thread that still reads input or runs a local model.
const LAST_WAIT: Duration = Duration::from_millis(500);

/// Runs `work` on this thread. A signal drops it, which cancels its requests and kills its commands.
pub(crate) fn until_signal(work: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    block_on(Builder::new_current_thread().enable_all().build()?, async {
        let mut signals = Signals::listen()?;
        tokio::select! {
            exit = with_observing(work) => exit,
            exit = signals.next() => Ok(exit),
        }
    })
}

/// Runs `work`, and then waits for the verdicts that `observe` still owes.
async fn with_observing<T>(work: impl Future<Output = T>) -> T {
    let result = work.await;
    remand::internal::finish_observing().await;
    result
}

/// Runs `work`, and does not wait for a blocking thread that is still downloading or reading stdin.
pub(crate) fn block_on<T>(runtime: Runtime, work: impl Future<Output = T>) -> T {
    let result = runtime.block_on(work);
    match runtime.handle().runtime_flavor() {
        RuntimeFlavor::CurrentThread => runtime.shutdown_background(),
        _ => runtime.shutdown_timeout(LAST_WAIT),
    }
    result
}

/// Ctrl-C, a request to terminate, and the terminal closing.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 3],
    #[cfg(unix)]
    has_terminal: bool,
    /// Whether SIGHUP means something else while the terminal is still there.
    pub is_reloading: bool,
}

impl Signals {
    /// Runs `work`. The first signal tells it to finish the `things` in hand, and a second ends it at once.
    pub(crate) async fn wind_down<F: Future<Output = anyhow::Result<()>>>(
        mut self,
        things: &str,
        work: impl FnOnce(Pin<Box<dyn Future<Output = ()>>>) -> F,
    ) -> anyhow::Result<Exit> {
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let two_signals = async {
            self.next().await;
            output::tell(format_args!("Letting the running {things} finish. A second signal stops at once."));
            drop(stop);
            self.next().await
        };
        tokio::select! {
            ended = with_observing(work(Box::pin(async { _ = stopped.await }))) => ended.map(|()| Exit::Success),
            exit = two_signals => Ok(exit),
        }
    }

    #[cfg(unix)]
    pub(crate) fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let streams =
            [signal(SignalKind::hangup())?, signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self { streams, has_terminal: std::io::stderr().is_terminal(), is_reloading: false })
    }

    #[cfg(unix)]
    pub(crate) async fn next(&mut self) -> Exit {
        let [hangup, interrupt, terminate] = &mut self.streams;
        // Under `nohup` there is no terminal to lose, and the signal is to be ignored.
        let (has_terminal, is_reloading) = (self.has_terminal, self.is_reloading);
        let hangup =
            async { while hangup.recv().await.is_some() && is_reloading && std::io::stderr().is_terminal() {} };
        Exit::Interrupted(tokio::select! {
            () = hangup, if has_terminal => 1,
            _ = interrupt.recv() => 2,
            _ = terminate.recv() => 15,
        })
    }

    #[cfg(not(unix))]
    pub(crate) fn listen() -> std::io::Result<Self> {
        Ok(Self { is_reloading: false })
    }

    #[cfg(not(unix))]
    pub(crate) async fn next(&mut self) -> Exit {
        let _ = tokio::signal::ctrl_c().await;
        Exit::Interrupted(2)
    }
}
