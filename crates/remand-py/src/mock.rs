//! The scripted provider, for `remand.testing`.

use std::sync::Mutex;

use pyo3::prelude::*;
use remand_mock::{Received, Reply};
use serde_json::{Map, Value, json};

use crate::text::Text;
use crate::{invalid, lock, parse};

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Mock {
    #[pyo3(get)]
    url: String,
    state: Mutex<State>,
}

enum State {
    Open(remand_mock::Mock),
    /// What it saw, for assertions after the `with` block.
    Closed {
        counts: Counts,
        requests: Vec<Received>,
    },
}

#[derive(Clone, Copy, IntoPyObject)]
struct Counts {
    count: usize,
    open: usize,
    peak_open: usize,
    connections: usize,
}

impl State {
    fn counts(&self) -> Counts {
        match self {
            Self::Open(mock) => Counts {
                count: mock.count(),
                open: mock.open(),
                peak_open: mock.peak_open(),
                connections: mock.connections(),
            },
            Self::Closed { counts, .. } => Counts { open: 0, ..*counts },
        }
    }

    fn requests(&self) -> Vec<Received> {
        match self {
            Self::Open(mock) => mock.requests(),
            Self::Closed { requests, .. } => requests.clone(),
        }
    }
}

#[pymethods]
impl Mock {
    #[new]
    fn new(script: Text) -> PyResult<Self> {
        let mock = remand_mock::Mock::play(parse(&script)?).map_err(invalid)?;
        Ok(Self { url: mock.url(), state: Mutex::new(State::Open(mock)) })
    }

    fn counts(&self) -> Counts {
        lock(&self.state).counts()
    }

    fn requests(&self) -> String {
        let describe = |request: Received| {
            let headers = request.headers.keys().map(|name| name.as_str());
            let headers: Map<_, _> = headers.map(|name| (name.to_owned(), request.header(name).into())).collect();
            json!({
                "text": request.text(),
                "path": request.path,
                "headers": headers,
                "body": request.body,
                "refused": request.refused,
            })
        };
        lock(&self.state).requests().into_iter().map(describe).collect::<Value>().to_string()
    }

    fn replace(&self, replies: Text) -> PyResult<()> {
        let State::Open(mock) = &*lock(&self.state) else {
            return Err(invalid("this mock is closed; start a new one"));
        };
        mock.replace(parse::<Vec<Reply>>(&replies)?);
        Ok(())
    }

    fn close(&self) {
        let mut state = lock(&self.state);
        *state = State::Closed { counts: state.counts(), requests: state.requests() };
    }
}
