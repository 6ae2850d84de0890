//! Changes whole JSON values, since most changes of a byte only make the JSON invalid.

use std::ops::Range;

use fastrand::Rng;
use serde::de::IgnoredAny;

const CONSTANTS: &[&str] = &["null", "true", "0", "-1", "1e30", "\"\"", "\" \"", "[]", "{}", "[[]]", "[{}]"];

/// Replaces or repeats one value, wherever in `input` it stands. Half the time it leaves the work to libFuzzer.
pub fn json(input: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut random = Rng::with_seed(seed.into());
    if input.is_empty() || random.bool() {
        return None;
    }
    let (place, other) = (value(input, &mut random)?, &input[value(input, &mut random)?]);
    let new = match random.u8(..5) {
        0 => random.choice(CONSTANTS)?.as_bytes().to_vec(),
        1 => [&input[place.clone()], b",", other].concat(),
        2 => [b"[", &input[place.clone()], b"]"].concat(),
        _ => other.to_vec(),
    };
    Some([&input[..place.start], &new, &input[place.end..]].concat())
}

fn value(input: &[u8], random: &mut Rng) -> Option<Range<usize>> {
    let from = random.usize(..input.len());
    let start = from + 1 + input[from..].iter().position(|byte| b":,[".contains(byte))?;
    let mut values = serde_json::Deserializer::from_slice(&input[start..]).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(start..start + values.byte_offset())
}
