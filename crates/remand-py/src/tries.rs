//! Keeps two tries at the same work from overlapping.
//!
//! A Rust future stops when it is dropped. A Python thread cannot be stopped, and a task may take its time. So a try
//! that timed out is remembered, and the next one waits for it, under its own timeout, in place of starting beside it.
//! Whether there is a next try, and when, is still for `Recovery` to say.

use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use crate::lock;
use crate::mailbox::{Answer, Mailbox, Slot};

/// What a try is at.
#[derive(Clone, PartialEq)]
pub(crate) struct Work {
    pub slot: Slot,
    /// A tool's arguments, or a function's task. Tries with the same slot and input never overlap.
    pub input: String,
    /// The same for all tries at one tool call or one draft. Only they take each other's results.
    pub call: String,
}

#[derive(Clone)]
struct Try {
    work: Work,
    answer: Shared<BoxFuture<'static, Answer>>,
}

/// The tries of one run that timed out.
#[derive(Default)]
pub(crate) struct Abandoned(Mutex<Vec<Try>>);

impl Abandoned {
    /// Has Python call the work's slot with `json`, once every earlier try has ended without settling the call.
    pub(crate) async fn call(&self, mailbox: &Mailbox, work: Work, json: String) -> Answer {
        let mut earlier = lock(&self.0).clone();
        earlier.retain(|other| other.work.slot == work.slot && other.work.input == work.input);
        for other in earlier {
            let answer = other.answer.await;
            if other.work == work {
                lock(&self.0).retain(|other| other.work != work);
                if !answer.as_ref().is_err_and(|raised| raised.is_like_a_timeout()) {
                    return answer;
                }
            }
        }
        let (_open, answer) = mailbox.call(work.slot, json);
        let answer = answer.boxed().shared();
        let _running = Running { abandoned: self, started: Try { work, answer: answer.clone() } };
        answer.await
    }
}

/// Abandons its try if it is dropped before the answer is read.
struct Running<'a> {
    abandoned: &'a Abandoned,
    started: Try,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.started.answer.peek().is_none() {
            lock(&self.abandoned.0).push(self.started.clone());
        }
    }
}
