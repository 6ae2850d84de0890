//! A conversation as a judge reads it: who said what, in order, in no provider's format.

use serde_json::Value;

use crate::{Message, Part};

crate::named! {
    /// Where a line of a transcript comes from.
    pub enum Speaker {
        /// The user.
        User = "user",
        /// The assistant, in an earlier turn.
        Assistant = "assistant",
        /// A tool call: the tool's name, a space, and the arguments.
        Call = "call",
        /// What the call before it returned.
        Result = "result",
    }
}

/// The system prompt and the turns before an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    /// The system prompt.
    pub system: String,
    /// The turns. Each call is followed by its result.
    pub turns: Vec<(Speaker, String)>,
}

impl Transcript {
    /// Reads a list of messages in any of the Chat, Messages and Responses dialects. What has no text is left out.
    pub fn from_json(entries: &[Value]) -> Self {
        let (mut transcript, mut results) = (Self::default(), Vec::new());
        let mut call_ids = Vec::new();
        for entry in entries {
            let listed = ["content", "tool_calls"].into_iter().filter_map(|name| entry[name].as_array()).flatten();
            match entry["role"].as_str() {
                Some("system" | "developer") => transcript.add_system(&text_of(&entry["content"])),
                Some("user") => transcript.add(Speaker::User, text_of(&entry["content"])),
                Some("assistant") => transcript.add(Speaker::Assistant, text_of(&entry["content"])),
                _ => {}
            }
            for item in [entry].into_iter().chain(listed) {
                let id =
                    ["tool_call_id", "tool_use_id", "call_id", "id"].into_iter().find_map(|name| item[name].as_str());
                if let Some(call) = call_of(item) {
                    call_ids.push((transcript.turns.len(), id));
                    transcript.add(Speaker::Call, call);
                } else if let Some(result) = result_of(item) {
                    // Results of parallel calls come after all the calls, and in any order.
                    let call = call_ids.iter().rposition(|(_, called)| *called == id).map(|at| call_ids.remove(at).0);
                    results.push((call.map_or(transcript.turns.len(), |at| at + 1), result));
                }
            }
        }
        results.sort_by_key(|(before, _)| *before);
        let (said, mut results) = (std::mem::take(&mut transcript.turns), results.into_iter().peekable());
        for (at, turn) in said.into_iter().map(Some).chain([None]).enumerate() {
            let due = std::iter::from_fn(|| results.next_if(|(before, _)| *before == at));
            transcript.turns.extend(due.map(|(_, result)| (Speaker::Result, result)).chain(turn));
        }
        transcript
    }

    /// Adds to the system prompt.
    pub fn add_system(&mut self, more: &str) {
        if !more.trim().is_empty() {
            self.system.extend([if self.system.is_empty() { "" } else { "\n\n" }, more]);
        }
    }

    /// Adds a turn, unless it is blank.
    pub fn add(&mut self, speaker: Speaker, text: String) {
        if !text.trim().is_empty() {
            self.turns.push((speaker, text));
        }
    }

    /// Adds an entry of a history. A draft that was sent back, and the reasons for that, are no part of it.
    pub fn add_message(&mut self, message: &Message) {
        match message {
            Message::User { content } => {
                self.add(Speaker::User, Vec::from_iter(content.iter().filter_map(Part::text)).join("\n"));
            }
            Message::Assistant(turn) => {
                self.add(Speaker::Assistant, turn.text.clone());
                for call in &turn.calls {
                    self.add(Speaker::Call, format!("{} {}", call.name, call.arguments));
                    self.add(Speaker::Result, call.result_text().to_owned());
                }
            }
            Message::Returned { .. } => {}
        }
    }

    /// What `speaker` said, in order.
    pub fn said_by(&self, speaker: Speaker) -> impl DoubleEndedIterator<Item = &String> {
        self.turns.iter().filter(move |(who, _)| *who == speaker).map(|(_, text)| text)
    }
}

/// Content is a string or a list of parts, in every dialect.
pub(crate) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part["text"].as_str().or_else(|| text_of_document(part)));
            Vec::from_iter(texts).join("\n")
        }
        _ => String::new(),
    }
}

fn text_of_document(part: &Value) -> Option<&str> {
    part["source"]["data"].as_str().filter(|_| part["source"]["type"] == "text")
}

fn call_of(item: &Value) -> Option<String> {
    let call = item.get("function").unwrap_or(item);
    let arguments = call.get("arguments").or(call.get("input"))?;
    Some(format!("{} {}", call["name"].as_str()?, arguments.as_str().map_or_else(|| arguments.to_string(), Into::into)))
}

fn result_of(item: &Value) -> Option<String> {
    let is_result = item["role"] == "tool" || item["type"] == "tool_result";
    let text = text_of(if is_result { &item["content"] } else { item.get("output")? });
    let text = if text.trim().is_empty() { "(no output)".into() } else { text };
    Some(if item["is_error"] == true { format!("Error: {text}") } else { text })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_dialect_reads_alike_and_a_result_follows_its_call() {
        let (system, user) =
            (json!({"role": "system", "content": "Be brief."}), json!({"role": "user", "content": "Go."}));
        let function = |id, name| json!({"id": id, "function": {"name": name, "arguments": "{}"}});
        let chat = [
            json!({"role": "assistant", "content": "Looking.", "tool_calls": [function("1", "a"), function("2", "b")]}),
            json!({"role": "tool", "tool_call_id": "2", "content": "B"}),
            json!({"role": "tool", "tool_call_id": "1", "content": "A"}),
        ];
        let used = |id, name| json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        let result =
            |id, text| json!({"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": text}]});
        let messages = [
            json!({"role": "assistant", "content": [{"type": "text", "text": "Looking."}, used("1", "a"), used("2", "b")]}),
            json!({"role": "user", "content": [result("1", "A"), result("2", "B")]}),
        ];
        let responses = [
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]}),
            json!({"type": "function_call", "id": "fc_1", "call_id": "1", "name": "a", "arguments": "{}"}),
            json!({"type": "function_call", "id": "fc_2", "call_id": "2", "name": "b", "arguments": "{}"}),
            json!({"type": "function_call_output", "call_id": "1", "output": "A"}),
            json!({"type": "function_call_output", "call_id": "2", "output": "B"}),
        ];
        for turns in [&chat[..], &messages, &responses] {
            let Transcript { system, turns } =
                Transcript::from_json(&[&[system.clone(), user.clone()], turns].concat());
            let turns = Vec::from_iter(turns.iter().map(|(speaker, text)| format!("{speaker}: {text}"))).join(" | ");
            let expected = "user: Go. | assistant: Looking. | call: a {} | result: A | call: b {} | result: B";
            assert_eq!((system.as_str(), turns.as_str()), ("Be brief.", expected));
        }
    }
}
