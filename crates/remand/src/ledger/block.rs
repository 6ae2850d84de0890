//! How a block of records is written.
//!
//! The fields that every run has are packed without their names. After them comes a supplement in JSON, for the
//! runs that have more to say. Fields can be added there, and a block without one reads as if they were empty.

use remand_core::{PassedOver, Wait};
use serde::{Deserialize, Serialize};

use super::{Record, file};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Supplement {
    /// The record's place in the block.
    place: usize,
    waits: Vec<Wait>,
    passed_over: Vec<PassedOver>,
    judging_cost: f64,
}

pub(super) fn encode(records: &[&Record]) -> file::Result<Vec<u8>> {
    let mut block = postcard::to_extend(records, Vec::with_capacity(records.len() * 192))?;
    for (place, &&Record { ref waits, ref passed_over, judging_cost, .. }) in records.iter().enumerate() {
        if !waits.is_empty() || !passed_over.is_empty() || judging_cost > 0.0 {
            let supplement = Supplement { place, waits: waits.clone(), passed_over: passed_over.clone(), judging_cost };
            serde_json::to_writer(&mut block, &supplement)?;
        }
    }
    Ok(block)
}

pub(super) fn decode(block: &[u8]) -> file::Result<Vec<Record>> {
    let (mut records, rest) = postcard::take_from_bytes::<Vec<Record>>(block)?;
    for supplement in serde_json::Deserializer::from_slice(rest).into_iter() {
        let Supplement { place, waits, passed_over, judging_cost } = supplement?;
        if let Some(record) = records.get_mut(place) {
            (record.waits, record.passed_over, record.judging_cost) = (waits, passed_over, judging_cost);
        }
    }
    Ok(records)
}

/// Keeps a field of the supplement out of the packed part.
pub(super) mod json_only {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(in crate::ledger) fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { value.serialize(to) } else { to.serialize_unit() }
    }

    pub(in crate::ledger) fn deserialize<'de, T, D>(from: D) -> Result<T, D::Error>
    where
        T: Deserialize<'de> + Default,
        D: Deserializer<'de>,
    {
        if from.is_human_readable() { T::deserialize(from) } else { Ok(T::default()) }
    }
}
