//! Keeps a conversation on the member of a pool that answered it last, whose prompt cache holds it.
//!
//! Clients do not name their conversations. So each is known by its first words and the model's last, which the next
//! request repeats.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use quick_cache::sync::Cache as Lru;
use remand_core::{Speaker, Transcript, Turn};

use super::Job;
use super::caller::Ask;

const MAX_CONVERSATIONS: usize = 65_536;

struct Members {
    hasher: RandomState,
    by_conversation: Lru<u64, Arc<str>>,
}

impl Default for Members {
    fn default() -> Self {
        Self { hasher: RandomState::new(), by_conversation: Lru::new(MAX_CONVERSATIONS) }
    }
}

pub(super) struct Affinity {
    members: Arc<Members>,
    /// A hash of whose conversation it is, and how it began.
    opening: u64,
    /// The member that gave its last reply.
    pub member: Option<Arc<str>>,
}

impl Affinity {
    /// `None` unless a pool is asked.
    pub(super) fn of(job: &Job<'_>, ask: Ask<'_, '_>) -> Option<Box<Self>> {
        ask.models.iter().find_map(|model| model.pool())?;
        let mut transcript = ask.passthrough.map_or_else(Transcript::default, |sent| sent.original.transcript());
        ask.history.iter().filter(|_| ask.passthrough.is_none()).for_each(|message| transcript.add_message(message));
        let members = job.plan.agent.shared().extension::<Members>();
        let opening = members.hasher.hash_one((&job.plan.tenant, transcript.said_by(Speaker::User).next()));
        let last = transcript.turns.iter().rev().find_map(|(speaker, text)| match speaker {
            Speaker::Assistant => Some(text.trim()),
            Speaker::Call => text.split(' ').next(),
            Speaker::User | Speaker::Result => None,
        });
        let member = last.and_then(|last| members.by_conversation.get(&members.hasher.hash_one((opening, last))));
        Some(Box::new(Self { members, opening, member }))
    }

    pub(super) fn answered(&self, member: &str, turn: &Turn) {
        let last = turn.calls.last().map_or(turn.text.trim(), |call| &call.name);
        self.members.by_conversation.insert(self.members.hasher.hash_one((self.opening, last)), member.into());
    }
}
