//! Keeps the mock's place in its script.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use memchr::memmem;
use serde_json::Value;

use crate::reply::{Ending, Kind};
use crate::{Fault, Reply, Script, judge, prompt};

pub(crate) struct Player {
    sequence: VecDeque<QueuedReply>,
    rules: Vec<QueuedReply>,
    rng: fastrand::Rng,
    bucket: Option<Bucket>,
    /// A paused turn comes back as a last assistant message, which would otherwise be refused as a prefill.
    pub(crate) has_paused: bool,
}

struct QueuedReply {
    reply: Arc<Reply>,
    plays_left: usize,
}

impl QueuedReply {
    fn play(&mut self) -> Arc<Reply> {
        self.plays_left = self.plays_left.saturating_sub(1);
        Arc::clone(&self.reply)
    }
}

impl Player {
    pub(crate) fn new(script: &Script) -> Self {
        let mut player = Self {
            sequence: VecDeque::new(),
            rules: Vec::new(),
            rng: fastrand::Rng::with_seed(script.seed),
            bucket: script.rate_limit.map(Bucket::full),
            has_paused: false,
        };
        player.load(script.replies.iter().cloned());
        player
    }

    pub(crate) fn load(&mut self, replies: impl IntoIterator<Item = Reply>) {
        self.sequence.clear();
        self.rules.clear();
        for reply in replies.into_iter().filter(|reply| reply.times != Some(0)) {
            if reply.when.is_some() || reply.is_for_judge {
                let plays_left = reply.times.unwrap_or(if reply.when.is_some() { usize::MAX } else { 1 });
                self.rules.push(QueuedReply { plays_left, reply: Arc::new(reply) });
            } else {
                self.sequence.push_back(QueuedReply { plays_left: reply.times.unwrap_or(1), reply: Arc::new(reply) });
            }
        }
    }

    /// The seconds until the rate limit has room, or `None` if it has room now.
    pub(crate) fn throttle(&mut self, now: Instant) -> Option<f64> {
        self.bucket.as_mut()?.take(now)
    }

    pub(crate) fn next(&mut self, script: &Script, bytes: &[u8], body: &Value) -> Arc<Reply> {
        let is_judge = judge::is_request(body);
        let reply = match self.random_fault(script).or_else(|| self.matching_rule(bytes, body, is_judge)) {
            Some(reply) if reply.objection.is_some() => Arc::new(judge::review(body, reply.objection.as_deref())),
            Some(reply) => reply,
            None if is_judge => Arc::new(judge::review(body, None)),
            None => self.next_in_sequence().unwrap_or_else(|| Arc::new(Reply::echo())),
        };
        self.has_paused |= matches!(reply.kind, Kind::Say(_, Ending::Paused));
        reply
    }

    fn random_fault(&mut self, script: &Script) -> Option<Arc<Reply>> {
        if self.rng.f64() >= script.fault_rate {
            return None;
        }
        let faults = if script.faults.is_empty() { Fault::SELF_ENDING } else { &script.faults };
        self.rng.choice(faults).map(|fault| Arc::new(fault.reply()))
    }

    fn matching_rule(&mut self, bytes: &[u8], body: &Value, is_judge: bool) -> Option<Arc<Reply>> {
        // The text is searched too, because JSON escapes quotes and line breaks.
        let text = LazyCell::new(|| prompt::text(body));
        let matches = |needle: &str| memmem::find(bytes, needle.as_bytes()).is_some() || text.contains(needle);
        let mut live =
            self.rules.iter_mut().filter(|queued| queued.plays_left > 0 && queued.reply.is_for_judge == is_judge);
        live.find(|queued| queued.reply.when.as_deref().is_none_or(matches)).map(QueuedReply::play)
    }

    fn next_in_sequence(&mut self) -> Option<Arc<Reply>> {
        if self.sequence.len() > 1 {
            self.sequence.pop_front_if(|queued| queued.plays_left == 0);
        }
        self.sequence.front_mut().map(QueuedReply::play)
    }
}

/// A token bucket that holds one second's worth of requests.
struct Bucket {
    per_second: f64,
    level: f64,
    filled_at: Instant,
}

impl Bucket {
    fn full(per_second: f64) -> Self {
        Self { per_second, level: per_second.max(1.0), filled_at: Instant::now() }
    }

    fn take(&mut self, now: Instant) -> Option<f64> {
        let refill = now.saturating_duration_since(self.filled_at).as_secs_f64() * self.per_second;
        self.level = (self.level + refill).min(self.per_second.max(1.0));
        self.filled_at = now;
        if self.level < 1.0 {
            return Some((1.0 - self.level) / self.per_second);
        }
        self.level -= 1.0;
        None
    }
}
