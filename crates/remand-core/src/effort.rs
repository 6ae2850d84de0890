//! How much a model reasons before it answers.

crate::named! {
    /// How much a model reasons before it answers. A model that lacks a level gets its nearest.
    #[derive(PartialOrd, Ord)]
    #[non_exhaustive]
    pub enum Effort {
        /// Not at all.
        None = "none",
        /// Less than `Low`. Few models have it.
        Minimal = "minimal",
        /// A little.
        Low = "low",
        /// Most models' default.
        Medium = "medium",
        /// Much.
        High = "high",
        /// More than `High`. Few models have it.
        XHigh = "xhigh",
        /// As much as it can.
        Max = "max",
    }
}

/// The thinking tokens that stand for a level, for models that take a budget. Anthropic takes none below the first.
const BUDGETS: [(Effort, u64); 4] =
    [(Effort::Low, 1024), (Effort::Medium, 4096), (Effort::High, 16_384), (Effort::Max, 32_000)];

impl Effort {
    /// The level of this name, in any letter case.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|level| level.as_str().eq_ignore_ascii_case(name))
    }

    /// The thinking budget for this level within an output limit, which must leave room for the answer.
    pub(crate) fn budget(self, limit: u64) -> Option<u64> {
        let (_, least) = BUDGETS[0];
        let wanted = BUDGETS.iter().find(|(level, _)| *level >= self).map_or(least, |(_, budget)| *budget);
        (limit > least).then(|| wanted.min(limit / 2).max(least))
    }

    pub(crate) fn of_budget(tokens: u64) -> Self {
        BUDGETS.iter().rfind(|(_, budget)| *budget <= tokens).map_or(Self::Low, |(level, _)| *level)
    }
}

/// A set of levels of [`Effort`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Efforts(u8);

impl Efforts {
    pub(crate) const ALL: Self = Self(u8::MAX);

    pub(crate) fn of(levels: impl IntoIterator<Item = Effort>) -> Self {
        Self(levels.into_iter().fold(0, |set, level| set | 1 << level as u8))
    }

    pub(crate) fn all_but(levels: impl IntoIterator<Item = Effort>) -> Self {
        Self(!Self::of(levels).0)
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn contains(self, level: Effort) -> bool {
        self.0 & 1 << level as u8 != 0
    }

    /// The level outside this set that is nearest to `wanted`. Of two, it is the one nearer to `High`.
    pub(crate) fn nearest_outside(self, wanted: Effort) -> Option<Effort> {
        let distance = |one: Effort, other: Effort| (one as u8).abs_diff(other as u8);
        let others = Effort::ALL.iter().copied().filter(|level| !self.contains(*level));
        others.min_by_key(|level| (distance(*level, wanted), distance(*level, Effort::High)))
    }
}
