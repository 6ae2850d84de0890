//! Time grows no faster than the input. The input is a parser's number, a stretch to repeat, and that parser's input.

use std::time::Duration;

use cpu_time::ThreadTime;

const SMALL_BYTES: usize = 4 << 10;
const FACTOR: u32 = 8;
/// Shorter times are mostly noise.
const NOTICEABLE: Duration = Duration::from_millis(100);

pub fn check(input: &[u8]) {
    let [parser, start, length, input @ ..] = input else { return };
    let (name, parser) = crate::PARSERS[usize::from(*parser) % crate::PARSERS.len()];
    let (before, rest) = input.split_at((usize::from(*start) * input.len() / 256 + 1).min(input.len()));
    let (stretch, after) = rest.split_at(usize::from(*length).min(rest.len()));
    let time = |bytes: usize| {
        let input = [before, &stretch.repeat(bytes / stretch.len().max(1)), after].concat();
        let clock = ThreadTime::now();
        parser(&input);
        clock.elapsed()
    };
    let [small, medium, large] = [0, 1, 2].map(|step| SMALL_BYTES * FACTOR.pow(step) as usize);
    // Only what already looks worse than linear is given the time for a large input.
    let medium = time(medium);
    if medium < time(small) * FACTOR * 3 / 2 {
        return;
    }
    let large = time(large);
    let is_slow = large > NOTICEABLE && large > medium * FACTOR * 4;
    assert!(!is_slow, "{name} takes {medium:?}, then {large:?}, on many of `{}`", stretch.escape_ascii());
}
