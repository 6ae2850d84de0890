//! What a regular expression costs to run.

use regex_syntax::hir::{Hir, HirKind};

/// The characters in `pattern` once its repeats are written out. A search takes at most that many steps for each
/// byte of text. Of a pattern with look-around, which has a limit on backtracking instead, only the length is known.
pub(crate) fn width(pattern: &str) -> u64 {
    regex_syntax::parse(pattern).map_or(pattern.len() as u64, |tree| width_of(&tree))
}

fn width_of(tree: &Hir) -> u64 {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Capture(group) => width_of(&group.sub),
        HirKind::Repetition(repeat) => {
            width_of(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        HirKind::Concat(parts) => parts.iter().map(width_of).fold(0, u64::saturating_add),
        // A list of words is searched as one, and only one of them is live at a time.
        HirKind::Alternation(words) if tree.properties().is_alternation_literal() => {
            words.iter().map(width_of).max().unwrap_or(1)
        }
        HirKind::Alternation(parts) => parts.iter().map(width_of).fold(0, u64::saturating_add),
    }
}
