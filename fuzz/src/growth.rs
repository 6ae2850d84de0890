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
    let (head, rest) = input.split_at((usize::from(*start) * input.len() / 256 + 1).min(input.len()));
    let (stretch, tail) = rest.split_at(usize::from(*length).min(rest.len()));
    let time = |bytes: usize| {
        let input = [head, &stretch.repeat(bytes / stretch.len().max(1)), tail].concat();
        let clock = ThreadTime::now();
        parser(&input);
        clock.elapsed()
    };
    let mut before = time(SMALL_BYTES);
    for step in 1..=2 {
        let now = time(SMALL_BYTES * FACTOR.pow(step) as usize);
        let is_slow = now > NOTICEABLE && now > before * FACTOR * 4;
        assert!(!is_slow, "{name} takes {before:?}, then {now:?}, on many of `{}`", stretch.escape_ascii());
        // The largest input is for what looks worse than linear, and is still too quick to tell.
        if now < before * FACTOR * 3 / 2 || now > NOTICEABLE {
            return;
        }
        before = now;
    }
}
