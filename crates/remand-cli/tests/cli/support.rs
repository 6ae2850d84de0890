//! The binary, in a home of its own and with a clean environment.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub(crate) use remand_mock::skip;
use remand_mock::{Mock, Reply};
use serde_json::Value;
use tempfile::TempDir;

/// The key that [`Home::remand_on`] sends.
pub(crate) const KEY: &str = "sk-test-0123456789abcdefghij";

pub(crate) fn mock(replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::start(replies).expect("a free port")
}

/// A working folder that also holds `REMAND_HOME` (`data`) and the config folder (`config`).
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("a folder")).expect("a new folder");
        std::fs::write(&path, contents).expect("a new file");
        path
    }

    /// `remand ARGUMENTS`, with no provider, key or proxy.
    pub(crate) fn remand(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_remand"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.0.path())
            .env("XDG_CONFIG_HOME", self.path("config"))
            .env("REMAND_HOME", self.path("data"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// [`Home::remand`] with `mock` as OpenAI, and no wait before a resend.
    pub(crate) fn remand_on(&self, mock: &Mock, arguments: &[&str]) -> Command {
        let mut command = self.remand(arguments);
        command.env("OPENAI_BASE_URL", mock.openai_url()).env("OPENAI_API_KEY", KEY).env("REMAND_BACKOFF", "0.001");
        command
    }
}

/// A process that ends with its test.
pub(crate) struct Running(pub Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub(crate) fn code(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// What a command left behind.
#[derive(Debug)]
pub(crate) struct Ended {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().expect("the command's output");
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Asserts that stderr holds `part`.
    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "{part:?} is not on stderr: {self:#?}");
        self
    }

    pub(crate) fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Runs a command to its end.
pub(crate) trait Finish {
    fn feed(&mut self, stdin: impl AsRef<[u8]>) -> Ended;

    fn finish(&mut self) -> Ended {
        self.feed("")
    }
}

impl Finish for Command {
    fn feed(&mut self, stdin: impl AsRef<[u8]>) -> Ended {
        let mut child = self.spawn().expect("the command starts");
        let (mut pipe, input) = (child.stdin.take().expect("a pipe"), stdin.as_ref());
        std::thread::scope(|scope| {
            // A command may exit without reading its input.
            scope.spawn(move || pipe.write_all(input).ok());
            Ended::of(child)
        })
    }
}

/// Waits for something that another process is about to bring about.
#[track_caller]
pub(crate) fn eventually(what: &str, has_happened: impl Fn() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(20), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
