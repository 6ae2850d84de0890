//! The parts of a Responses request that name earlier output instead of holding it.
//!
//! A provider can look up only what it wrote itself. Whatever else a request names must be put back in.

use serde_json::{Value, json};

use super::Original;
use crate::dialect::Protocol;

/// In the id of each response and item that Remand writes, after the usual prefix.
pub(super) const OWN_MARK: &str = "_rmd_";

/// Whether Remand wrote the response or the item of this id, so that no provider knows it.
pub fn is_own_id(id: &str) -> bool {
    id.contains(OWN_MARK)
}

impl Original {
    /// The items of its `input`.
    pub fn input(&self) -> Vec<Value> {
        match self.get_or_default("input").unwrap_or_default() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            text => vec![json!({"role": "user", "content": text})],
        }
    }

    /// This request with the items that `find` has for its `previous_response_id` and its item references.
    /// `None` if that would change nothing.
    ///
    /// # Errors
    /// If it names something that Remand wrote, and `find` no longer has.
    pub fn resolved(&self, find: impl Fn(&str) -> Option<Vec<Value>>) -> Result<Option<Self>, String> {
        let previous = self.get::<String>("previous_response_id")?.filter(|id| is_own_id(id) || find(id).is_some());
        if !matches!(self.protocol, Protocol::Responses | Protocol::Compaction)
            || (previous.is_none() && !self.input_mentions("\"item_reference\""))
        {
            return Ok(None);
        }
        let lost = |id: &str| {
            format!("`{id}` came from a fallback, and is no longer stored; send the whole history, with `store: false`")
        };
        let mut input = previous.as_deref().map_or(Ok(Vec::new()), |id| find(id).ok_or_else(|| lost(id)))?;
        for item in self.input() {
            let named = item["id"].as_str().filter(|_| item["type"] == "item_reference");
            match named.map(|id| (id, find(id))) {
                Some((_, Some(found))) => input.extend(found),
                Some((id, None)) if is_own_id(id) => return Err(lost(id)),
                _ => input.push(item),
            }
        }
        let mut body = self.object();
        body.set("input", input);
        if previous.is_some() {
            body.remove("previous_response_id");
        }
        Self::parse(self.protocol, body.to_vec().into()).map(Some)
    }
}
