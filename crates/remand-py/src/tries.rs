//! Keeps two tries of the same callback from overlapping.
//!
//! A Rust future stops when it is dropped. A Python thread cannot be stopped, and a task may take its time. So a try
//! that timed out is remembered, and the next one waits for it, under its own timeout, in place of starting beside it.
//! Whether there is a next try, and when, is still for `Recovery` to say.

use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use crate::channel::{Answer, Channel, Slot};
use crate::lock;

/// Identifies the call that a try belongs to.
#[derive(Clone, PartialEq)]
pub(crate) struct CallKey {
    pub slot: Slot,
    /// A tool's arguments, or a function's task. Tries with the same slot and input never overlap.
    pub input: String,
    /// The same for all tries at one tool call or one draft. Only they take each other's results.
    pub call: String,
}

#[derive(Clone)]
struct Try {
    key: CallKey,
    answer: Shared<BoxFuture<'static, Answer>>,
}

/// The tries of one run that timed out.
#[derive(Default)]
pub(crate) struct TimedOutTries(Mutex<Vec<Try>>);

impl TimedOutTries {
    /// Has Python call the key's slot with `json`, once every earlier try has ended without a result for this call.
    pub(crate) async fn call(&self, channel: &Channel, key: CallKey, json: String) -> Answer {
        let mut earlier = lock(&self.0).clone();
        earlier.retain(|other| other.key.slot == key.slot && other.key.input == key.input);
        for other in earlier {
            let answer = other.answer.await;
            if other.key == key {
                lock(&self.0).retain(|other| other.key != key);
                if !answer.as_ref().is_err_and(|raised| raised.is_like_a_timeout()) {
                    return answer;
                }
            }
        }
        let (_open, answer) = channel.call(key.slot, json);
        let answer = answer.boxed().shared();
        let _running = Running { timed_out: self, started: Try { key, answer: answer.clone() } };
        answer.await
    }
}

/// Records its try as timed out if it is dropped before the answer is read.
struct Running<'a> {
    timed_out: &'a TimedOutTries,
    started: Try,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.started.answer.peek().is_none() {
            lock(&self.timed_out.0).push(self.started.clone());
        }
    }
}
