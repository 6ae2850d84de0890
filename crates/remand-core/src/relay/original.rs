//! A client's request, split into its top-level fields and parsed no further until something needs it.

use std::collections::HashMap;
use std::sync::OnceLock;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::tools::ClientTools;
use super::view::View;
use crate::dialect::{Format, LIMIT_FIELDS, Protocol, ToolChoice};
use crate::json::{MAX_FIELDS, Object, Spans, inside, items, mentions};
use crate::transcript::text_of;
use crate::{Transcript, stop_sequences};

/// A request as it came.
#[derive(Debug)]
pub struct Original {
    pub(super) protocol: Protocol,
    pub(super) body: Bytes,
    pub(super) spans: Spans,
    pub(super) view: OnceLock<Result<View, String>>,
}

/// Who holds the history of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// The request holds all of it.
    Own,
    /// The provider holds its earlier turns, which no request changes, or its container.
    Stored,
    /// The provider holds it, and adds each request and its reply for good.
    Growing,
}

impl Original {
    /// Splits `body`. The error says what is wrong with it.
    pub fn parse(protocol: Protocol, body: Bytes) -> Result<Self, String> {
        let original = Self { protocol, spans: Spans::of(&body)?, body, view: OnceLock::new() };
        let list = original.raw("messages").filter(|list| list.starts_with(b"["));
        match protocol {
            Protocol::Chat | Protocol::Messages if list.is_none_or(|list| inside(list).is_empty()) => {
                Err("`messages` must be a list of at least one message".into())
            }
            Protocol::Embeddings if original.raw("input").is_none() => Err("`input` is missing".into()),
            Protocol::Chat | Protocol::Messages | Protocol::Responses | Protocol::Embeddings | Protocol::Compaction => {
                Ok(original)
            }
        }
    }

    /// The protocol that it is written in.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Every field's name and JSON text.
    pub(super) fn fields(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.spans.fields(&self.body)
    }

    /// A copy of it that can be changed.
    pub(super) fn object(&self) -> Object<'_> {
        Object::new(&self.body, &self.spans)
    }

    /// A field's JSON text, unless it is absent or null.
    pub(super) fn raw(&self, name: &str) -> Option<&[u8]> {
        self.fields()
            .rfind(|(key, _)| *key == name.as_bytes())
            .map(|(_, value)| value)
            .filter(|value| *value != b"null")
    }

    /// Whether a field is there and not null.
    pub fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    /// Reads one field. The error names it.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        let Some(json) = self.raw(name) else { return Ok(None) };
        crate::json::from_slice(json).map(Some).map_err(|error| format!("`{name}` is invalid: {error}"))
    }

    pub(super) fn get_or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, String> {
        self.get(name).map(Option::unwrap_or_default)
    }

    /// Its output limit.
    pub fn max_tokens(&self) -> Result<Option<u32>, String> {
        LIMIT_FIELDS.into_iter().find_map(|name| self.get(name).transpose()).transpose()
    }

    /// An estimate of its tokens, from its size alone.
    pub fn tokens(&self) -> u64 {
        let bytes = self.body.len();
        // An inline image is a thousand times larger in base64 than in tokens.
        let inline = memchr::memmem::find_iter(&self.body, b"base64").map(|at| {
            let data = &self.body[at..];
            // Prose may say "base64" too.
            let is_encoded = data.get(256..1024).is_some_and(|sample| sample.iter().all(u8::is_ascii_graphic));
            if is_encoded { memchr::memchr(b'}', data).unwrap_or(0).saturating_sub(4096) } else { 0 }
        });
        let inline = if bytes > 16 << 10 { inline.take(MAX_FIELDS).sum() } else { 0 };
        bytes.saturating_sub(inline).div_ceil(4) as u64
    }

    /// The form that it demands of the answer.
    pub fn format(&self) -> Result<Option<Format>, String> {
        for path in Format::PATHS {
            let (name, inner) = path.split_once('.').unzip();
            let Some(field) = self.get::<Value>(name.unwrap_or(path))? else { continue };
            if let Some(format) = Format::read(inner.map(|inner| field[inner].clone()).unwrap_or(field)) {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }

    /// The texts that end its answer.
    pub fn stop_sequences(&self) -> Result<Vec<String>, String> {
        let given: Value = self.get_or_default(if self.has("stop") { "stop" } else { "stop_sequences" })?;
        let texts = items(&given).iter().chain([&given]).filter_map(Value::as_str).filter(|text| !text.is_empty());
        let sequences = Vec::from_iter(texts.map(str::to_owned));
        stop_sequences::validate(&sequences).map(|()| sequences)
    }

    /// What it demands of the model's use of tools.
    pub fn tool_choice(&self) -> Option<ToolChoice> {
        ToolChoice::read(&self.get("tool_choice").ok()??)
    }

    /// The name and the argument schema of each tool that it offers. Both are null where a tool has none.
    pub fn tools(&self) -> Vec<(Value, Value)> {
        let tools = ClientTools::of(self);
        let others = tools.others.iter().map(|tool| (tool["name"].clone(), Value::Null));
        tools.functions.into_iter().map(|tool| (tool.name.into(), tool.parameters)).chain(others).collect()
    }

    /// Whether the model is to answer the results of tools.
    pub fn follows_tool_results(&self) -> bool {
        let list = self.raw("messages").or(self.raw("input")).unwrap_or_default();
        let entries: Vec<&RawValue> = serde_json::from_slice(list).unwrap_or_default();
        let entries =
            entries.iter().rev().filter_map(|entry| crate::json::from_slice::<Value>(entry.get().as_bytes()).ok());
        entries.into_iter().find(|entry| entry["role"] != "system").is_some_and(|last| {
            last["role"] == "tool"
                || last["type"].as_str().is_some_and(|kind| kind.ends_with("_output"))
                || items(&last["content"]).iter().any(|block| block["type"] == "tool_result")
        })
    }

    /// Whether it offers tools, be it ones that are defined where [`tools`](Self::tools) does not see them.
    pub fn may_offer_tools(&self) -> bool {
        let is_listed = |name| self.raw(name).is_some_and(|list| !inside(list).is_empty());
        ["tools", "functions", "mcp_servers", "prompt"].into_iter().any(is_listed)
            || self.history() != History::Own
            || self.input_mentions("\"tools\"")
    }

    /// Whether `mark` occurs in the `input` of a Responses request.
    pub(super) fn input_mentions(&self, mark: &str) -> bool {
        self.raw("input").is_some_and(|input| mentions(input, mark))
    }

    /// Its system prompt and its turns.
    pub fn transcript(&self) -> Transcript {
        let field = |name| self.get_or_default::<Value>(name).unwrap_or_default();
        let said = |role, content| json!({"role": role, "content": content});
        let mut entries = vec![said("system", field("system")), said("system", field("instructions"))];
        match if self.has("messages") { field("messages") } else { field("input") } {
            Value::Array(turns) => entries.extend(turns),
            task => entries.push(said("user", task)),
        }
        Transcript::from_json(&entries)
    }

    /// The last thing that the user said. Only that message is decoded.
    pub fn task(&self) -> String {
        #[derive(Deserialize)]
        struct Entry<'a> {
            role: Option<&'a str>,
            #[serde(borrow)]
            content: Option<&'a RawValue>,
        }
        let text = |json: &[u8]| text_of(&crate::json::from_slice(json).unwrap_or_default());
        let list = self.raw("messages").or(self.raw("input")).unwrap_or_default();
        let Ok(entries) = serde_json::from_slice::<Vec<Entry<'_>>>(list) else { return text(list) };
        let said = entries.iter().rev().filter(|entry| entry.role == Some("user")).filter_map(|entry| entry.content);
        said.map(|content| text(content.get().as_bytes())).find(|task| !task.is_empty()).unwrap_or_default()
    }

    /// Who holds its history.
    pub fn history(&self) -> History {
        match self.protocol {
            Protocol::Responses if self.has("conversation") => History::Growing,
            Protocol::Responses if self.has("previous_response_id") => History::Stored,
            Protocol::Messages if self.has("thread") => History::Growing,
            _ if self.names_container() => History::Stored,
            Protocol::Chat | Protocol::Messages | Protocol::Responses | Protocol::Embeddings | Protocol::Compaction => {
                History::Own
            }
        }
    }

    /// Whether answering it can change something at the provider: a history, a container, or what an MCP server holds.
    pub fn has_effects(&self) -> bool {
        let has_mcp = || self.has("mcp_servers") || self.hosted_tools().iter().any(|tool| tool["type"] == "mcp");
        self.history() == History::Growing || self.names_container() || has_mcp()
    }

    fn names_container(&self) -> bool {
        let is_named = |tool: &Value| tool["container"].is_string() || tool["environment"]["container_id"].is_string();
        (self.protocol == Protocol::Messages && self.has("container")) || self.hosted_tools().iter().any(is_named)
    }

    /// The tools of a Responses request, if any of them may be one that keeps state.
    fn hosted_tools(&self) -> Vec<Value> {
        let may_hold = |tools: &&[u8]| ["\"mcp\"", "\"container"].iter().any(|mark| mentions(tools, mark));
        let tools = self.raw("tools").filter(|_| self.protocol == Protocol::Responses).filter(may_hold);
        tools.and_then(|tools| crate::json::from_slice(tools).ok()).unwrap_or_default()
    }

    /// The id of the Responses conversation that it adds to.
    pub fn conversation(&self) -> Option<String> {
        let conversation: Value = self.get("conversation").ok()??;
        conversation.as_str().or(conversation["id"].as_str()).map(str::to_owned)
    }

    /// All of it that can change the answer, for a cache's key.
    pub fn cache_key_fields(&self) -> Vec<(String, Value)> {
        let cache_key_fields = self.fields().filter(|(name, _)| !matches!(*name, b"stream" | b"stream_options"));
        let parse = |value| crate::json::from_slice(value).unwrap_or_else(|_| String::from_utf8_lossy(value).into());
        let mut fields: Vec<_> =
            cache_key_fields.map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), parse(value))).collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let history = fields.iter_mut().filter(|(name, _)| name == "messages" || name == "input");
        history
            .filter(|_| self.history() == History::Own)
            .for_each(|(_, entries)| number_calls(entries, &mut HashMap::new()));
        fields
    }
}

/// Replaces the id of each tool call by its number, since ids differ between histories that are otherwise the same.
fn number_calls(entries: &mut Value, numbers: &mut HashMap<String, usize>) {
    for entry in entries.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        let kind = entry.get("type").and_then(Value::as_str);
        let is_call = matches!(kind, Some("function" | "custom" | "tool_use" | "function_call"))
            || entry.contains_key("function");
        for (name, value) in entry {
            match (name.as_str(), &*value) {
                ("content" | "tool_calls", _) => number_calls(value, numbers),
                (name @ ("id" | "call_id" | "tool_call_id" | "tool_use_id"), Value::String(id))
                    if name != "id" || is_call =>
                {
                    let next = numbers.len();
                    *value = (*numbers.entry(id.clone()).or_insert(next)).into();
                }
                _ => {}
            }
        }
    }
}
