//! How a block of records is written.
//!
//! The fields that every run has are packed without their names. After them comes a supplement in JSON, for the
//! runs that have more to say. Fields can be added there, and a block without one reads as if they were empty.

use remand_core::{Metadata, PassedOver, Usage, Wait};
use serde::{Deserialize, Serialize};

use super::{Record, file};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Supplement {
    /// The record's place in the block.
    place: usize,
    waits: Vec<Wait>,
    passed_over: Vec<PassedOver>,
    judging_cost: f64,
    joins: u64,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    /// The run's and then each request's, if they say more than their two totals.
    usage: Vec<Usage>,
}

impl Supplement {
    fn of(place: usize, record: &Record) -> Self {
        let has_parts = record.usage != Usage::new(record.usage.input_tokens, record.usage.output_tokens);
        let usage = [record.usage].into_iter().chain(record.attempts.iter().map(|request| request.usage));
        Self {
            place,
            waits: record.waits.clone(),
            passed_over: record.passed_over.clone(),
            judging_cost: record.judging_cost,
            joins: record.joins,
            metadata: record.metadata.clone(),
            usage: usage.filter(|_| has_parts).collect(),
        }
    }

    fn add_to(self, record: &mut Record) {
        (record.waits, record.passed_over, record.judging_cost) = (self.waits, self.passed_over, self.judging_cost);
        (record.joins, record.metadata) = (self.joins, self.metadata);
        let places =
            [&mut record.usage].into_iter().chain(record.attempts.iter_mut().map(|request| &mut request.usage));
        places.zip(self.usage).for_each(|(place, usage)| *place = usage);
    }
}

pub(super) fn encode(records: &[&Record]) -> file::Result<Vec<u8>> {
    let mut block = postcard::to_extend(records, Vec::with_capacity(records.len() * 192))?;
    for (place, record) in records.iter().enumerate() {
        let supplement = Supplement::of(place, record);
        if supplement != (Supplement { place, ..Supplement::default() }) {
            serde_json::to_writer(&mut block, &supplement)?;
        }
    }
    Ok(block)
}

/// All records of a block came with one `key`, which is stored beside it.
pub(super) fn decode(block: &[u8], key: Option<String>) -> file::Result<Vec<Record>> {
    let (mut records, rest) = postcard::take_from_bytes::<Vec<Record>>(block)?;
    for supplement in serde_json::Deserializer::from_slice(rest).into_iter::<Supplement>() {
        let supplement = supplement?;
        if let Some(record) = records.get_mut(supplement.place) {
            supplement.add_to(record);
        }
    }
    records.iter_mut().for_each(|record| record.key.clone_from(&key));
    Ok(records)
}

/// Whether some record of a block may have a label with this `text`. It is far quicker than decoding.
pub(super) fn may_hold(block: &[u8], text: &str) -> bool {
    let json = serde_json::Value::from(text).to_string();
    memchr::memmem::find(block, &json.as_bytes()[1..json.len() - 1]).is_some()
}

/// Packs only the two totals of a [`Usage`].
pub(super) mod totals_only {
    use remand_core::Usage;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(in crate::ledger) fn serialize<S: Serializer>(usage: &Usage, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            usage.serialize(to)
        } else {
            (usage.input_tokens, usage.output_tokens).serialize(to)
        }
    }

    pub(in crate::ledger) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Usage, D::Error> {
        if from.is_human_readable() {
            return Usage::deserialize(from);
        }
        <(u64, u64)>::deserialize(from).map(|(input, output)| Usage::new(input, output))
    }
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
