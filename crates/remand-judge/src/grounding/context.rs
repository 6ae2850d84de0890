//! Chooses what the scorer reads with each run of claims. Short sources are read whole.

use std::collections::BTreeSet;
use std::ops::Range;

use remand_core::Speaker;

use super::sources::{Hits, MAX_HITS, Sources};
use crate::evidence::index::Origin;

/// The bytes that are read for a run of claims: a start, more for each claim, and a limit.
const BASE_BYTES: usize = 1_200;
const BYTES_PER_CLAIM: usize = 250;
const MAX_BYTES: usize = 2_600;
/// The bytes of the user's last turn that are always read, and of the last tool call with its result.
const PINNED_BYTES: usize = 300;
/// Scoring can be cancelled between two windows, so none may take long.
const MAX_CLAIMS: usize = 48;

/// Runs of claims, each with the passages to read it by.
pub(super) fn select(sources: &Sources<'_>, hits: &[Hits]) -> Vec<(Range<usize>, String)> {
    let budget = |claims: usize| MAX_BYTES.min(BASE_BYTES + BYTES_PER_CLAIM * claims);

    let (mut whole, pinned) = (Excerpt::new(sources), pinned(sources));
    let fits = (0..sources.len()).all(|id| sources.is_repeated(id) || whole.add(id, budget(hits.len()) * 5 / 4));
    let (mut runs, mut start) = (Vec::new(), 0);
    while start < hits.len() {
        let mut excerpt = if fits { whole.clone() } else { pinned.clone() };
        let mut end = start;
        while let Some(next) = hits.get(end).filter(|_| end - start < MAX_CLAIMS) {
            let mut wider = excerpt.clone();
            let is_covered = next.ranked[..next.covering].iter().all(|id| wider.add_with_parents(*id, MAX_BYTES));
            if !is_covered && end > start {
                break;
            }
            (excerpt, end) = (wider, end + 1);
        }
        excerpt.fill(&hits[start..end], budget(end - start));
        runs.push((start..end, excerpt.render()));
        start = end;
    }
    runs
}

/// The passages that bear most on all of `hits`, and then the first of the rest, up to `limit` bytes.
pub(super) fn gather(sources: &Sources<'_>, hits: &[Hits], limit: usize) -> String {
    let mut excerpt = Excerpt::new(sources);
    hits.iter().filter_map(|hits| hits.ranked.first()).for_each(|id| _ = excerpt.add_with_parents(*id, limit));
    excerpt.fill(hits, limit);
    // A paraphrase may share no word with its support.
    (0..sources.len()).for_each(|id| _ = excerpt.add(id, limit));
    excerpt.render()
}

/// The end of the user's last turn, the last tool call, and the start of its result.
fn pinned<'a>(sources: &'a Sources<'a>) -> Excerpt<'a> {
    let mut excerpt = Excerpt::new(sources);
    for origin in [Speaker::User, Speaker::Call, Speaker::Result].map(Origin::Turn) {
        let last = sources.conversation().rev().skip_while(|id| sources.get(*id).origin != origin);
        let mut turn: Vec<_> = last.collect();
        let text = turn.first().map(|id| sources.get(*id).text);
        turn.retain(|id| Some(sources.get(*id).text) == text);
        if origin != Origin::Turn(Speaker::User) {
            turn.reverse();
        }
        let limit = excerpt.bytes + PINNED_BYTES;
        _ = turn.into_iter().all(|id| excerpt.add(id, limit));
    }
    excerpt
}

#[derive(Clone)]
struct Excerpt<'a> {
    sources: &'a Sources<'a>,
    ids: BTreeSet<usize>,
    bytes: usize,
}

impl<'a> Excerpt<'a> {
    fn new(sources: &'a Sources<'a>) -> Self {
        Self { sources, ids: BTreeSet::new(), bytes: 0 }
    }

    /// Whether the passage is in, which it is not if it would take the excerpt past `limit` bytes.
    fn add(&mut self, id: usize, limit: usize) -> bool {
        let bytes = self.bytes + self.sources.get(id).passage.text.len() + 2;
        if bytes <= limit && self.ids.insert(id) {
            self.bytes = bytes;
        }
        self.ids.contains(&id)
    }

    /// Spends the room that is left on the neighbours of the best hits, the other hits, and the latest passages.
    fn fill(&mut self, hits: &[Hits], limit: usize) {
        let ranked = |rank: usize| hits.iter().filter_map(move |hits| hits.ranked.get(rank).copied());
        // An exception tends to follow its rule, and a result its call.
        let beside = ranked(0).flat_map(|id| [id + 1, id.saturating_sub(1)]);
        let others = (1..MAX_HITS).flat_map(ranked).flat_map(|id| [id, id + 1]);
        let sources = self.sources;
        for id in beside.chain(others).chain((0..sources.len()).rev().take(20)) {
            if id < sources.len() && !sources.is_repeated(id) {
                self.add_with_parents(id, limit);
            }
        }
    }

    fn add_with_parents(&mut self, id: usize, limit: usize) -> bool {
        let sources = self.sources;
        std::iter::successors(Some(id), |id| sources.parent(*id)).take(3).all(|id| self.add(id, limit))
    }

    /// The passages as one text, which names each speaker.
    fn render(&self) -> String {
        let (mut text, mut last) = (String::new(), None);
        for entry in self.ids.iter().map(|id| self.sources.get(*id)) {
            if last.replace((entry.origin, entry.text)) != Some((entry.origin, entry.text)) {
                text += match entry.origin {
                    Origin::System => "Instructions: ",
                    Origin::Evidence => "Source: ",
                    Origin::Turn(Speaker::User) => "User says: ",
                    Origin::Turn(Speaker::Assistant) => "Assistant says: ",
                    Origin::Turn(Speaker::Call) => "Tool call: ",
                    Origin::Turn(Speaker::Result) => "Tool result: ",
                };
            }
            let is_closed =
                entry.passage.text.trim_end_matches(['"', '”', ')']).ends_with(['.', '!', '?', ':', ';', ',']);
            text.extend([entry.passage.text.as_str(), if is_closed { " " } else { ". " }]);
        }
        text.trim_end().to_owned()
    }
}
