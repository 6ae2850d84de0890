//! Ids of runs, judgements and tool calls.

use std::time::{SystemTime, UNIX_EPOCH};

/// Begins with the time, so that ids sort by age and an index on them only ever grows at its end.
pub(crate) fn new_id(kind: &str) -> String {
    let micros = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64);
    id_at(kind, micros)
}

pub(crate) fn id_at(kind: &str, micros: u64) -> String {
    let number = u128::from(micros) << 60 | u128::from(fastrand::u64(..) >> 4);
    let mut id = String::with_capacity(kind.len() + 29);
    id.extend([kind, "_"]);
    id.extend((0..28).rev().map(|digit| char::from(b"0123456789abcdef"[(number >> (4 * digit)) as usize & 15])));
    id
}

/// The microsecond that an id begins with.
pub(crate) fn time_of(id: &str) -> Option<u64> {
    u64::from_str_radix(id.split_once('_')?.1.get(..13)?, 16).ok()
}
