//! What a schema's references make of its size.
//!
//! A few lines that refer to one another can nest without end, or lead to one value by more ways than
//! there is time for. The validator decides validity in good time even so, but it lists faults once for
//! each way, and it has no limit on depth.

use std::collections::HashMap;

use serde_json::Value;

use crate::{Error, limits};

/// Steps in listing faults: a floor, and more for each value in the draft.
const STEPS: usize = 100_000;
const STEPS_PER_VALUE: usize = 16;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const NAMES: [&str; 3] = ["$anchor", "$dynamicAnchor", "$id"];
/// Keywords that hold a schema or a list of them: for the same value, for its items, and for its other fields.
const FOR_ITSELF: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const FOR_ITEMS: [&str; 5] = ["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"];
const FOR_OTHER_FIELDS: [&str; 2] = ["additionalProperties", "unevaluatedProperties"];

pub(crate) fn are_in(schema: &Value) -> bool {
    values(schema).any(|value| REFERENCES.iter().any(|keyword| value[keyword].is_string()))
}

/// `value` and all that it holds.
pub(crate) fn values(value: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![value];
    std::iter::from_fn(move || {
        let value = pending.pop()?;
        pending.extend(value.as_array().into_iter().flatten().chain(fields(value)));
        Some(value)
    })
}

fn fields(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_object().into_iter().flat_map(|fields| fields.values())
}

fn under<'a>(schema: &'a Value, keywords: &[&str]) -> impl Iterator<Item = &'a Value> {
    let held = keywords.iter().filter_map(|keyword| schema.get(keyword));
    held.flat_map(|held| held.as_array().map_or(std::slice::from_ref(held), Vec::as_slice))
}

pub(crate) struct References<'a> {
    root: &'a Value,
    named: HashMap<&'a str, &'a Value>,
}

impl<'a> References<'a> {
    pub(crate) fn of(root: &'a Value) -> Self {
        let names = |value: &'a Value| NAMES.iter().filter_map(move |name| Some((last(value[name].as_str()?), value)));
        Self { root, named: values(root).flat_map(names).collect() }
    }

    /// Refuses a longer chain of schemas for one value than the stack holds at every level of a draft.
    pub(crate) fn enforce_depth(&self) -> Result<(), Error> {
        let mut known = HashMap::new();
        values(self.root)
            .filter(|value| value.is_object())
            .try_for_each(|schema| self.depth(schema, 0, &mut known).map(drop))
    }

    fn depth(&self, schema: &'a Value, above: usize, known: &mut HashMap<*const Value, usize>) -> Result<usize, Error> {
        let mut below = known.get(&std::ptr::from_ref(schema)).copied();
        let what = "references and combinators in a row in the JSON Schema";
        limits::enforce(what, above + below.unwrap_or(0), limits::SCHEMA_CHAIN)?;
        if below.is_none() {
            // A way back to here adds nothing: the validator does not go round.
            known.insert(schema, 0);
            for next in self.for_itself(schema) {
                below = below.max(Some(1 + self.depth(next, above + 1, known)?));
            }
            known.insert(schema, below.unwrap_or(0));
        }
        Ok(below.unwrap_or(0))
    }

    /// Whether the faults of `draft` can be listed in a time that grows no faster than it does.
    pub(crate) fn can_explain(&self, draft: &Value) -> bool {
        let mut pending = vec![(self.root, draft, 0)];
        let mut left = STEPS + STEPS_PER_VALUE * values(draft).count();
        while let Some((schema, value, chain)) = pending.pop() {
            let before = pending.len();
            if chain < limits::SCHEMA_CHAIN {
                pending.extend(self.for_itself(schema).map(|next| (next, value, chain + 1)));
            }
            for (place, item) in value.as_array().into_iter().flatten().enumerate() {
                let for_item = |held: &'a Value| if held.is_array() { held.get(place) } else { Some(held) };
                let schemas = FOR_ITEMS.iter().filter_map(|keyword| for_item(schema.get(keyword)?));
                pending.extend(schemas.map(|next| (next, item, 0)));
            }
            for (name, field) in value.as_object().into_iter().flatten() {
                let own = schema["properties"].get(name);
                let others = under(schema, if own.is_none() { &FOR_OTHER_FIELDS } else { &[] });
                let schemas = own.into_iter().chain(others).chain(fields(&schema["patternProperties"]));
                pending.extend(schemas.map(|next| (next, field, 0)));
            }
            let Some(rest) = left.checked_sub(pending.len() - before) else { return false };
            left = rest;
        }
        true
    }

    /// The other schemas that a value must meet to meet this one.
    fn for_itself(&self, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
        let targets = REFERENCES.iter().filter_map(|keyword| self.target(schema[keyword].as_str()?));
        let dependent = fields(&schema["dependentSchemas"]).chain(fields(&schema["dependencies"]));
        targets.chain(under(schema, &FOR_ITSELF)).chain(dependent)
    }

    fn target(&self, reference: &str) -> Option<&'a Value> {
        let (document, place) = reference.split_once('#').unwrap_or((reference, ""));
        let document = self.named.get(last(document)).copied().unwrap_or(self.root);
        let place = percent_encoding::percent_decode_str(place).decode_utf8_lossy();
        document.pointer(&place).or_else(|| self.named.get(&*place).copied())
    }
}

/// The end of an address, by which a relative one and a whole one are matched.
fn last(address: &str) -> &str {
    address.trim_end_matches('#').rsplit(['/', '#']).next().unwrap_or_default()
}
