//! Runs a shell command in a process group of its own, so that nothing it starts outlives it.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// How much of a command's stdout is kept whole.
pub(crate) const MAX_OUTPUT_BYTES: usize = 8 << 20;
/// How much of each end of a long output goes into a reason.
const EXCERPT_BYTES: usize = 2000;
/// A line of stderr that is longer than this is shown in parts.
const LINE_BYTES: usize = 16 << 10;
/// How long to keep reading after the exit. A process that left the group could hold a pipe for ever.
pub(crate) const DRAIN: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Captured,
    pub stderr: Captured,
}

/// Takes a program's output as it comes, some whole lines at a time.
pub(crate) type LineSink<'a> = &'a (dyn Fn(&str) + Sync);

/// Runs `line` with `input` on stdin. Dropping the future kills the whole group.
///
/// # Errors
/// If the command could not start, which includes the shell not finding it.
pub(crate) async fn run(line: &str, input: &str, on_stderr: Option<LineSink<'_>>) -> io::Result<Finished> {
    let finished = finish(&mut shell(line), input, on_stderr).await?;
    finished.start_error(line).map_or(Ok(finished), |error| Err(io::Error::other(error)))
}

/// As [`run`], for a program with its arguments.
pub(crate) async fn finish(
    command: &mut Command,
    input: &str,
    on_stderr: Option<LineSink<'_>>,
) -> io::Result<Finished> {
    let (mut child, group) = Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Captured::new(MAX_OUTPUT_BYTES), Captured::new(EXCERPT_BYTES));

    let status = {
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command that does not read its input has done nothing wrong.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let mut pipes =
            std::pin::pin!(futures_util::future::join3(feed, stdout.fill(out), stderr.fill_showing(err, on_stderr)));
        tokio::select! {
            _ = &mut pipes => child.wait().await?,
            status = child.wait() => {
                drop(group);
                let _ = tokio::time::timeout(DRAIN, pipes).await;
                status?
            }
        }
    };

    Ok(Finished { code: status.code(), stdout, stderr })
}

/// `line` in the system's shell, with pipes for all three streams.
pub(crate) fn shell(line: &str) -> Command {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut command = Command::new(shell);
    command.args([flag, line]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

impl Finished {
    /// The shell exits with 126 or 127 when it cannot run a program, but so may a program that ran.
    /// It was the command itself if the shell's complaint names one of its words.
    fn start_error(&self, line: &str) -> Option<String> {
        let complaint = self.stderr.tail();
        let complaint =
            complaint.lines().last().filter(|_| matches!(self.code, Some(126 | 127)))?.strip_prefix("sh: ")?;
        let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        words
            .any(|word| complaint.contains(&format!("{word}: ")))
            .then(|| complaint.trim_start_matches("1: ").to_owned())
    }
}

/// A child's process group, which is killed when this is dropped.
///
/// No destructor runs if we are killed ourselves. So a small shell joins the group and waits on a
/// pipe from us, which the system closes however we end.
#[derive(Debug)]
pub(crate) struct Group {
    id: Option<i32>,
    watchdog: Option<Child>,
    is_gentle: bool,
}

impl Group {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        #[cfg(unix)]
        command.process_group(0);
        let child = command.kill_on_drop(cfg!(not(unix))).spawn()?;
        let id = child.id().and_then(|id| id.try_into().ok());
        let watchdog = id.and_then(|id| watchdog(id, &child));
        Ok((child, Self { id, watchdog, is_gentle: false }))
    }

    /// Leaves the group's end to the watchdog, which gives it half a second to clean up.
    pub(crate) fn gentle(mut self) -> Self {
        self.is_gentle = self.watchdog.is_some();
        self
    }

    pub(crate) fn kill(&self) {
        #[cfg(unix)]
        if let Some(id) = self.id.and_then(rustix::process::Pid::from_raw) {
            // An error means that the group is gone already.
            let _ = rustix::process::kill_process_group(id, rustix::process::Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.is_gentle {
            self.kill();
        }
    }
}

/// `None` if the group has ended already.
#[cfg(unix)]
fn watchdog(group: i32, child: &Child) -> Option<Child> {
    use std::os::fd::AsFd;
    // It holds our ends of the child's outputs open, or a child that logs as it cleans up would die of SIGPIPE.
    let hold = |pipe: Option<&dyn AsFd>| {
        pipe.and_then(|pipe| pipe.as_fd().try_clone_to_owned().ok()).map_or_else(Stdio::null, Stdio::from)
    };
    let mut command = shell("trap '' HUP INT TERM; read line; kill -s TERM 0; sleep 0.5; kill -s KILL 0");
    command.stdout(hold(child.stdout.as_ref().map(|pipe| pipe as _)));
    command.stderr(hold(child.stderr.as_ref().map(|pipe| pipe as _)));
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.process_group(group).spawn().ok()
}

#[cfg(not(unix))]
fn watchdog(_: i32, _: &Child) -> Option<Child> {
    None
}

/// Cuts an output into lines. The last is handed on when this is dropped, so also when the program is killed.
struct Lines<'a> {
    sink: LineSink<'a>,
    unfinished: Vec<u8>,
}

impl Lines<'_> {
    fn push(&mut self, bytes: &[u8]) {
        let is_long = self.unfinished.len() > LINE_BYTES;
        // A long line is cut between words where it can be, so that a key in it can still be masked.
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r') || (is_long && byte.is_ascii_whitespace());
        let end = bytes.iter().rposition(is_end).or((self.unfinished.len() > MAX_OUTPUT_BYTES).then_some(0));
        let (ended, rest) = bytes.split_at(end.map_or(0, |end| end + 1));
        if end.is_some() {
            self.unfinished.extend(ended);
            self.flush();
        }
        self.unfinished.extend(rest);
    }

    fn flush(&mut self) {
        (self.sink)(&String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)));
    }
}

impl Drop for Lines<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

/// The start and the end of an output of any length.
#[derive(Debug)]
pub(crate) struct Captured {
    head: Vec<u8>,
    tail: Vec<u8>,
    head_limit: usize,
    length: usize,
}

impl Captured {
    pub(crate) fn new(head_limit: usize) -> Self {
        Self { head: Vec::new(), tail: Vec::new(), head_limit, length: 0 }
    }

    pub(crate) async fn fill(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        self.fill_showing(pipe, None).await;
    }

    async fn fill_showing(&mut self, pipe: Option<impl AsyncRead + Unpin>, sink: Option<LineSink<'_>>) {
        let Some(mut pipe) = pipe else { return };
        let (mut buffer, mut lines) = (vec![0; 16 << 10], sink.map(|sink| Lines { sink, unfinished: Vec::new() }));
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            lines.iter_mut().for_each(|lines| lines.push(&buffer[..count]));
            self.length += count;
            self.head.extend(&buffer[..count.min(self.head_limit - self.head.len())]);
            self.tail.extend(&buffer[..count]);
            self.tail.drain(..self.tail.len().saturating_sub(EXCERPT_BYTES));
        }
    }

    /// All of it, unless it was too long to keep.
    pub(crate) fn whole(&self) -> Option<String> {
        (self.length == self.head.len()).then(|| String::from_utf8_lossy(&self.head).into_owned())
    }

    pub(crate) fn tail(&self) -> String {
        let tail = String::from_utf8_lossy(&self.tail);
        if self.length > self.tail.len() {
            format!("[…]{}", from_word(&tail).trim_end())
        } else {
            tail.trim().to_owned()
        }
    }

    /// Compilers put the cause first and test runners put it last, so both ends are kept.
    pub(crate) fn head_and_tail(&self) -> String {
        let before_tail = (self.length - self.tail.len()).min(EXCERPT_BYTES);
        if self.length <= 2 * EXCERPT_BYTES {
            return String::from_utf8_lossy(&[&self.head[..before_tail], &self.tail].concat()).trim().to_owned();
        }
        let head = String::from_utf8_lossy(&self.head[..before_tail]);
        format!("{}\n{}", head.trim_end_matches(|c: char| !c.is_whitespace()).trim(), self.tail())
    }
}

/// Cuts fall between words: half of a key could not be recognised and masked later.
fn from_word(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_whitespace())
}
