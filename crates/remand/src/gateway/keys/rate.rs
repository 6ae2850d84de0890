//! Holds a key to its `rpm`.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::support::lock;

const MINUTE: Duration = Duration::from_secs(60);

/// When each request of the last minute began, oldest first.
#[derive(Debug)]
pub(super) struct RequestLog(Mutex<VecDeque<SystemTime>>);

impl RequestLog {
    pub(super) fn new(mut earlier: Vec<SystemTime>) -> Self {
        earlier.sort_unstable();
        Self(Mutex::new(earlier.into()))
    }

    /// Counts a request, or returns how long until it could be.
    pub(super) fn count(&self, rpm: u32, now: SystemTime) -> Option<Duration> {
        let mut starts = lock(&self.0);
        // A clock that was set back must not shut a key out for longer than a minute.
        let age = |start: &SystemTime| now.duration_since(*start).unwrap_or_else(|early| early.duration());
        while starts.pop_front_if(|start| age(start) >= MINUTE).is_some() {}
        let oldest = starts.len().checked_sub(rpm as usize).and_then(|at| starts.get(at));
        let wait = oldest.map(|start| MINUTE.saturating_sub(age(start)));
        if wait.is_none() {
            starts.push_back(now);
        }
        wait
    }

    /// Forgets the latest request, which was refused after all.
    pub(super) fn take_back(&self) {
        lock(&self.0).pop_back();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_minute_holds_more_than_the_limit_and_a_refusal_is_not_counted() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let log = RequestLog::new(vec![at(100)]);
        let waits = [130, 140, 159, 160, 161, 190].map(|now| log.count(2, at(now)).map(|wait| wait.as_secs()));
        assert_eq!(waits, [None, Some(20), Some(1), None, Some(29), None]);
    }
}
