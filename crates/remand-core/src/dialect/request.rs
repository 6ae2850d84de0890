//! Writes a request from its neutral form. Each provider's is built afresh, so nothing that one provider needs can
//! leak into another's.

use serde_json::value::RawValue;

use super::{Adjuster, Instructions, Needs, Protocol, ProviderApi, Target, WireFormat, chat, messages, options};
use crate::json::{self, Object};
use crate::{Message, Part, Reasoning, ToolCall, Unsupported};

/// What a model is told where it must go on, and there is no newer message.
pub(super) const GO_ON: &str = "Continue.";

/// What may differ between two sends of the same request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The output limit.
    pub max_tokens: Option<u32>,
    /// Whether to ask for a stream.
    pub stream: bool,
}

/// A request body, ready to send.
#[derive(Debug, PartialEq, Eq)]
pub struct Rendered {
    /// The JSON.
    pub body: Vec<u8>,
    /// The format that it is in, and that the reply will be in.
    pub format: WireFormat,
    /// Identifies the conversation that the reply's reasoning will be bound to.
    pub prefix: u64,
    /// What was changed in it because the model does not take it.
    pub adjusted: Vec<Unsupported>,
    /// Whether it asks for a stream's usage, which its client has not asked for and must not be sent.
    pub hides_usage: bool,
}

impl Rendered {
    pub(crate) fn new(body: Vec<u8>, format: impl Into<WireFormat>, prefix: u64) -> Self {
        Self { body, format: format.into(), prefix, adjusted: Vec::new(), hides_usage: false }
    }

    /// Whether it is a client's request, passed on in the client's protocol.
    pub fn is_as_written(&self) -> bool {
        matches!(self.format, WireFormat::Relayed(_))
    }

    /// Whether the client can be given the reply's own bytes.
    pub fn keeps_wire(&self) -> bool {
        self.is_as_written() && !self.adjusted.iter().any(|it| it.is_stop())
    }
}

/// Writes the request that `target` accepts for this history, without what is `unsupported`.
pub fn render(
    target: &Target,
    instructions: &Instructions,
    history: &[&Message],
    shape: Shape,
    unsupported: &[Unsupported],
) -> Rendered {
    let is_linked = |part: &Part| matches!(part, Part::Document(document) if document.inline().is_none());
    let needs = Needs {
        has_tools: !instructions.tools.is_empty(),
        effort: target.effort(instructions, false),
        has_linked_document: (history.iter())
            .any(|message| matches!(message, Message::User { content } if content.iter().any(is_linked))),
    };
    let api = target.api(needs, unsupported);
    let mut rendered = api.render(target, instructions, history, shape);
    if api == ProviderApi::Responses && !instructions.stop.is_empty() {
        rendered.adjusted.push(Unsupported::Field("stop", Reasoning::Default));
    }

    let options = options(api.protocol(), target, instructions, needs.effort);
    let is_unadjusted = needs.effort.is_none() && target.extra_body.is_empty() && unsupported.is_empty();
    // No dialect writes such an option itself, so a long body need not be read again to add one.
    if is_unadjusted && options.iter().all(|(path, _)| !path.contains('.')) {
        options.iter().for_each(|(name, value)| json::append_field(&mut rendered.body, name, value));
        return rendered;
    }
    let Some(mut body) = Object::parse(&rendered.body) else { return rendered };
    options.into_iter().for_each(|(path, value)| body.set(path, value));
    let known = needs.effort.map(|_| target.unsupported_reasoning()).unwrap_or_default();
    let adjusted = Adjuster::new(&mut body, api.protocol(), target).apply(&known, unsupported);
    let body = body.to_vec();
    // The next turn lacks the instruction that this added, so reasoning that is bound to it must not go back.
    if api == ProviderApi::Messages && adjusted.iter().any(|it| matches!(it, Unsupported::ForcedTool(_))) {
        rendered.prefix = !rendered.prefix;
    }
    rendered.adjusted.extend(adjusted);
    Rendered { body, ..rendered }
}

/// Writes only the `messages` of a request that the gateway passes on. `None` for a protocol that has no such field.
pub(crate) fn render_messages(
    protocol: Protocol,
    target: &Target,
    instructions: &Instructions,
    history: &[&Message],
) -> Option<Vec<u8>> {
    let capacity = capacity(instructions, history);
    match protocol {
        Protocol::Chat => Some(json::to_vec(&chat::messages(target, instructions, history), capacity)),
        Protocol::Messages => Some(json::to_vec(&messages::messages(target, instructions, history).0, capacity)),
        Protocol::Responses | Protocol::Embeddings | Protocol::Compaction => None,
    }
}

/// Room for a whole request, so that writing it seldom moves it.
pub(super) fn capacity(instructions: &Instructions, history: &[&Message]) -> usize {
    let tokens = instructions.tokens() + history.iter().map(|message| message.tokens()).sum::<u64>();
    256 + 5 * tokens as usize + 64 * history.len()
}

/// Whether the model's last turn said nothing, so that it must be told to go on.
pub(super) fn ends_in_silence(history: &[&Message]) -> bool {
    matches!(history.last(), Some(Message::Assistant(turn)) if turn.is_empty() && turn.native.is_none())
}

/// A call's arguments as a JSON object. Providers refuse a history that holds anything else, even
/// when their own model wrote it; the call's result says what was wrong.
pub(super) fn arguments_object(call: &ToolCall) -> Option<&RawValue> {
    serde_json::from_str::<&RawValue>(&call.arguments).ok().filter(|json| json.get().starts_with('{'))
}

/// Providers refuse blank text.
pub(crate) fn not_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}
