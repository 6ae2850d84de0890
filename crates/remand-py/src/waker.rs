//! Wakes an event loop without the GIL, through a socket that the loop watches.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;

use crate::lock;
use socket::Socket;

/// One for each event loop. A task that has a message wakes the loop with the token that it was given.
#[pyclass(frozen, module = "remand._native")]
#[derive(Clone)]
pub(crate) struct LoopWaker(Arc<State>);

struct State {
    /// The socket holds one byte exactly while this is not empty.
    tokens: Mutex<Vec<usize>>,
    socket: Socket,
}

impl LoopWaker {
    pub(crate) fn wake(&self, token: usize) {
        let mut tokens = lock(&self.0.tokens);
        tokens.push(token);
        if tokens.len() == 1 {
            self.0.socket.make_readable();
        }
    }
}

#[pymethods]
impl LoopWaker {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Arc::new(State { tokens: Mutex::default(), socket: Socket::open()? })))
    }

    fn fileno(&self) -> i32 {
        self.0.socket.fileno()
    }

    /// The tokens of the tasks that have woken the loop since the last call.
    fn take_tokens(&self) -> Vec<usize> {
        let mut tokens = lock(&self.0.tokens);
        self.0.socket.drain();
        std::mem::take(&mut tokens)
    }
}

#[cfg(unix)]
mod socket {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    pub(super) struct Socket {
        reader: UnixStream,
        writer: UnixStream,
    }

    impl Socket {
        pub(super) fn open() -> pyo3::PyResult<Self> {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            Ok(Self { reader, writer })
        }

        pub(super) fn fileno(&self) -> i32 {
            self.reader.as_raw_fd()
        }

        pub(super) fn make_readable(&self) {
            _ = (&self.writer).write_all(&[1]);
        }

        pub(super) fn drain(&self) {
            _ = (&self.reader).read(&mut [0]);
        }
    }
}

/// Windows's event loop watches no sockets, so there a thread waits for each task instead.
#[cfg(not(unix))]
mod socket {
    pub(super) enum Socket {}

    impl Socket {
        pub(super) fn open() -> pyo3::PyResult<Self> {
            Err(pyo3::exceptions::PyNotImplementedError::new_err("there are no Unix sockets"))
        }

        pub(super) fn fileno(&self) -> i32 {
            match *self {}
        }

        pub(super) fn make_readable(&self) {}

        pub(super) fn drain(&self) {}
    }
}
