//! Reads a Chat Completions reply. A whole reply has the shape of one large chunk.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::ToolCall;
use crate::dialect::reply::{EventKind, MAX_CALLS, ParseError, ReplyBuilder};
use crate::dialect::usage::WireUsage;

#[derive(Debug, Default)]
pub(crate) struct Parser {
    /// The stream's `index` of each call so far.
    indices: Vec<Option<u32>>,
}

impl Parser {
    pub(in crate::dialect) fn whole(&mut self, body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
        self.read(body, false, builder).map(drop)
    }

    pub(in crate::dialect) fn event(
        &mut self,
        data: &[u8],
        builder: &mut ReplyBuilder,
    ) -> Result<EventKind, ParseError> {
        self.read(data, true, builder)
    }

    /// Gemini gives its streamed calls no index, or all the same one, and SDKs then run them together.
    pub(in crate::dialect) fn is_misnumbered(&self) -> bool {
        (0..).zip(&self.indices).any(|(place, index)| *index != Some(place))
    }

    fn read(&mut self, json: &[u8], is_chunk: bool, builder: &mut ReplyBuilder) -> Result<EventKind, ParseError> {
        let chunk: Chunk = crate::json::from_slice(json)?;
        let (groq_usage, groq_error) = chunk.x_groq.map_or((None, None), |groq| (groq.usage, groq.error));
        builder.count(chunk.usage.or(groq_usage).map(|usage| *usage));
        let says_error = chunk.choices.is_none() && (chunk.message.is_some() || chunk.detail.is_some());
        if chunk.error.is_some() || groq_error.is_some() || says_error {
            return Err(ParseError::Error);
        }

        builder.annotate(&chunk.citations);
        let mut event_kind = EventKind::Quiet;
        for choice in chunk.choices.into_iter().flatten() {
            if choice.error.is_some() {
                return Err(ParseError::Error);
            }
            // Further choices only ever pass through the gateway, unread.
            if let Some(index @ 1..) = choice.index {
                *builder.further_choices.entry(index).or_default() |= choice.finish_reason.is_some();
                builder.reply.has_other_output = true;
                event_kind = event_kind.max(EventKind::Reasoning);
                continue;
            }
            builder.reply.is_annotated |= choice.logprobs.is_some();
            // Perplexity sends both: an empty `delta` in a whole reply, and all the text so far in a chunk's `message`.
            let delta = if is_chunk { choice.delta.or(choice.message) } else { choice.message.or(choice.delta) };
            if let Some(delta) = delta {
                event_kind = event_kind.max(self.add(delta, is_chunk, builder));
            }
            builder.may_be_silent |= choice.native_finish_reason == "end_turn";
            event_kind = event_kind.max(builder.finish_with(choice.finish_reason.as_deref()));
        }
        Ok(event_kind)
    }

    fn add(&mut self, delta: Box<Delta>, is_chunk: bool, builder: &mut ReplyBuilder) -> EventKind {
        builder.annotate(&delta.annotations);
        let mut event_kind = EventKind::Quiet;
        let mut append = |to: &mut String, text: Option<&str>, kind: EventKind| {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                to.push_str(text);
                event_kind = event_kind.max(kind);
            }
        };
        let ReplyBuilder { reply, native, .. } = builder;
        append(
            &mut native.reasoning,
            delta.reasoning_content.as_str().or(delta.reasoning.as_str()),
            EventKind::Reasoning,
        );
        append(&mut reply.refusal, delta.refusal.as_deref(), EventKind::Text);
        append(&mut reply.turn.text, delta.content.as_str(), EventKind::Text);
        // Mistral may send a list of parts.
        for part in delta.content.as_array().into_iter().flatten() {
            append(&mut reply.turn.text, part["text"].as_str(), EventKind::Text);
            append(&mut native.reasoning, part["thinking"][0]["text"].as_str(), EventKind::Reasoning);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            add_detail(&mut native.blocks, detail, is_chunk);
            event_kind = event_kind.max(EventKind::Reasoning);
        }
        if delta.audio.is_some()
            || delta.function_call.is_some()
            || delta.images.is_some_and(|images| !images.is_empty())
        {
            reply.has_other_output = true;
            event_kind = EventKind::Tool;
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_call(call, is_chunk, builder);
            event_kind = EventKind::Tool;
        }
        event_kind
    }

    fn add_call(&mut self, part: CallPart, is_chunk: bool, builder: &mut ReplyBuilder) {
        let ReplyBuilder { reply, native, .. } = builder;
        let Some(function) = part.function else {
            reply.has_other_output |= part.custom.is_some();
            return;
        };
        let calls = &mut reply.turn.calls;
        if calls.len() > MAX_CALLS {
            return;
        }
        let (id, name) = (part.id.unwrap_or_default(), function.name.unwrap_or_default());
        // Gemini sends each call whole, with no index or always the same one.
        let continues = |at: &usize| match part.index {
            _ if !id.is_empty() && !calls[*at].id.is_empty() => id == calls[*at].id,
            Some(_) => name.is_empty() || !is_whole(&calls[*at].arguments),
            None => name.is_empty(),
        };
        let open = self.indices.iter().rposition(|index| part.index.is_none() || *index == part.index);
        let at = open.filter(|_| is_chunk).filter(continues).unwrap_or_else(|| {
            self.indices.push(part.index);
            calls.push(ToolCall::default());
            calls.len() - 1
        });

        let call = &mut calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        match function.arguments {
            Value::Null => {}
            Value::String(text) => call.arguments.push_str(&text),
            object => call.arguments = object.to_string(),
        }
        if let Some(signature) = part.extra_content {
            native.signatures.resize(native.signatures.len().max(at + 1), Value::Null);
            native.signatures[at] = signature;
        }
    }
}

/// OpenRouter streams one block of reasoning as many details with the same index, and its signature in the last.
/// The provider behind it takes back only the whole block. Encrypted details come whole.
fn add_detail(details: &mut Vec<Value>, part: Value, is_chunk: bool) {
    let continues = |open: &&mut Value| open["index"] == part["index"] && open["type"] == part["type"];
    let open = details.iter_mut().rev().take(MAX_CALLS).find(continues).and_then(Value::as_object_mut);
    match (open.filter(|_| is_chunk && part["data"].is_null()), part) {
        (Some(open), Value::Object(fields)) => {
            for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null() && value != "") {
                match (open.get_mut(&name), &value) {
                    (Some(Value::String(text)), Value::String(more)) if name == "text" || name == "summary" => {
                        *text += more
                    }
                    _ => _ = open.insert(name, value),
                }
            }
        }
        (_, part) => details.push(part),
    }
}

/// The last character tells for most parts, so that a server which repeats the name in each costs no parse.
fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<WireUsage>>,
    x_groq: Option<Groq>,
    #[serde(default)]
    citations: Value,
    error: Option<IgnoredAny>,
    /// Mistral's errors are flat.
    message: Option<IgnoredAny>,
    detail: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<WireUsage>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u32>,
    delta: Option<Box<Delta>>,
    message: Option<Box<Delta>>,
    finish_reason: Option<String>,
    /// OpenRouter passes on the real provider's.
    #[serde(default)]
    native_finish_reason: Value,
    logprobs: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Option<String>,
    annotations: Value,
    reasoning: Value,
    reasoning_content: Value,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallPart>>,
    function_call: Option<IgnoredAny>,
    audio: Option<IgnoredAny>,
    images: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct CallPart {
    index: Option<u32>,
    id: Option<String>,
    function: Option<FunctionPart>,
    custom: Option<IgnoredAny>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct FunctionPart {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}
