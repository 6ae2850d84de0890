//! The process of a stdio server.

use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{self, ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::support::process::{Captured, DRAIN, Group, shell};

/// A dying server closes its stdout a moment before its exit status can be had.
const LAST_BREATH: Duration = Duration::from_millis(250);

/// Dropping this ends the server and all that it started.
pub(super) struct Child {
    group: Group,
    exit: watch::Receiver<Option<Exit>>,
    _watcher: JoinSet<()>,
}

#[derive(Clone, Default)]
pub(super) struct Exit {
    pub status: Option<ExitStatus>,
    /// The end of its stderr.
    pub last_output: String,
}

impl Child {
    /// Starts `line` with our environment, less the `withheld` variables and Remand's own.
    pub(super) fn spawn(line: &str, withheld: &[String]) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        let mut command = shell(line);
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if name.starts_with("REMAND_") || withheld.iter().any(|key| *key == name) {
                command.env_remove(&*name);
            }
        }
        let (mut child, group) = Group::spawn(&mut command)?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (report, exit) = watch::channel(None);
        let mut hook = JoinSet::new();
        hook.spawn(async move { _ = report.send(Some(follow(child).await)) });
        Ok((Self { group: group.gentle(), exit, _watcher: hook }, pipes))
    }

    pub(super) fn has_exited(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// Ends the server if it still runs. The exit has a status only if it ended by itself.
    pub(super) async fn end(&self) -> Exit {
        if let Ok(exit) = timeout(LAST_BREATH, self.wait()).await {
            return exit;
        }
        self.group.kill();
        Exit { status: None, ..timeout(2 * DRAIN, self.wait()).await.unwrap_or_default() }
    }

    pub(super) async fn wait(&self) -> Exit {
        let mut exit = self.exit.clone();
        exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone()).unwrap_or_default()
    }
}

/// Reads stderr all along, since a server blocks once that pipe is full.
async fn follow(mut child: process::Child) -> Exit {
    let mut stderr = Captured::new(0);
    let status = {
        let mut reading = pin!(stderr.fill(child.stderr.take()));
        tokio::select! {
            () = &mut reading => child.wait().await,
            status = child.wait() => {
                let _ = timeout(LAST_BREATH / 2, reading).await;
                status
            }
        }
    };
    Exit { status: status.ok(), last_output: stderr.tail() }
}
