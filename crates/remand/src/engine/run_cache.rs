//! One run's use of the cache. Its turns are collected as it goes, and stored only if it is accepted.

use std::sync::Arc;
use std::time::Duration;

use remand_core::dialect::{ToolSpec, Wire};
use remand_core::{Message, Outcome, Turn};

use super::{Job, prompt};
use crate::backend::Response;
use crate::backend::cache::{Cache, Entry, SingleFlight};
use crate::backend::redis::RedisState;
use crate::support::key::{Key, KeyWriter, without_unset_options};

pub(super) struct RunCache<'a> {
    cache: &'a Cache,
    redis: Option<&'a RedisState>,
    ttl: Duration,
    /// The hash so far of everything that decides the next turn, which is its cache key.
    writer: KeyWriter,
    /// `None` once the run has done something that a replay of its turns would not do alike.
    new_entries: Option<Vec<(Key, Entry)>>,
    single_flight: Option<SingleFlight<'a>>,
    has_queued: bool,
    /// Whether a hit would be streamed in a provider's format, and so written afresh from its turn.
    is_restreamed: bool,
}

impl<'a> RunCache<'a> {
    /// `None` if the cache is off, as it is when a command judges the state of files, or when a request has
    /// effects at the provider.
    pub(super) fn open(job: &Job<'a>, tools: &[ToolSpec], history: &[Message]) -> Option<Box<Self>> {
        let (fingerprint, ttl) =
            job.plan.agent.cache.filter(|_| !job.plan.judge.has_command() && !job.terms().has_effects)?;
        let mut writer = KeyWriter::default();
        writer
            .bytes(&fingerprint)
            .texts(job.plan.evidence.texts())
            .texts(&job.plan.criteria)
            .json(&without_unset_options(&job.plan.own_checks));
        for tool in tools {
            writer.text("tool").text(&tool.name).text(&tool.description).text(tool.parameters.get());
        }
        if let Some(passthrough) = job.passthrough {
            job.plan.chain.all().fold(passthrough.identify(&mut writer), |writer, model| model.identify(writer));
        }
        writer.bytes(job.plan.tenant.as_ref().map_or(&[], |tenant| tenant.as_bytes()));
        if job.owns_conversation() && !job.transcript.system.is_empty() {
            writer.text("system").text(&job.transcript.system);
        }
        prompt::write_key(&mut writer, job.plan, history);
        let cache = job.plan.agent.shared().cache();
        Some(Box::new(Self {
            cache,
            redis: job.plan.agent.catalog.redis.as_deref(),
            ttl,
            writer,
            new_entries: Some(Vec::new()),
            single_flight: None,
            has_queued: false,
            is_restreamed: !job.owns_conversation() && job.plan.is_streamed,
        }))
    }

    /// The next turn, if it is cached or an identical run in flight is about to cache it.
    pub(super) async fn recall(&mut self, outcome: &mut Outcome) -> Option<Arc<Entry>> {
        let key = self.writer.key();
        let mut found = self.cache.get(key, self.ttl, self.redis).await;
        if !std::mem::replace(&mut self.has_queued, true) && matches!(found, Ok(None)) {
            self.single_flight = self.cache.single_flight(key).await;
            found = self.cache.get(key, self.ttl, self.redis).await;
        }
        let entry = found.inspect_err(|error| outcome.note(format!("The cache could not be read: {error}"))).ok()?;
        entry.filter(|entry| !self.is_restreamed || entry.wire.is_none() || entry.is_plain)
    }

    /// Adds a turn that was not the last, now that it holds its tools' results.
    pub(super) fn add_step(&mut self, model: String, turn: &Turn, is_cached: bool, is_repeatable: bool) {
        if !is_repeatable || turn.calls.is_empty() {
            self.new_entries = None;
        }
        if !is_cached {
            self.add(Entry::new(model, turn.clone(), None));
        }
        self.writer.turn(turn);
    }

    pub(super) async fn store(mut self, model: String, response: &Response, output: &str, outcome: &mut Outcome) {
        let Response { reply, wire, .. } = response;
        let wire = match wire {
            Wire::Whole(body) => String::from_utf8(body.to_vec()).ok(),
            // A stream is replayed from its turn alone, which must then be all there is to it.
            Wire::Events { .. } if !reply.is_plain() => return,
            Wire::Events { .. } | Wire::Dropped => None,
        };
        let accepted = outcome.verdict.clone().map(|verdict| (output.to_owned(), verdict));
        self.add(Entry::new(model, reply.turn.clone(), accepted).with_wire(wire, reply.is_plain()));
        if let Some(entries) = self.new_entries.take()
            && let Err(error) = self.cache.put(entries, self.ttl, self.redis).await
        {
            outcome.note(format!("The cache could not be written: {error}"));
        }
    }

    fn add(&mut self, mut entry: Entry) {
        let Some(entries) = &mut self.new_entries else { return };
        entry.turn.calls.iter_mut().for_each(|call| call.result = None);
        entries.push((self.writer.key(), entry));
    }
}
