//! Sends a client's request on. In its own protocol it is copied field by field, so that what Remand
//! does not know survives and the messages are never decoded. Otherwise it is rebuilt.

use serde_json::{Value, json};

use super::Original;
use super::original::{LIMIT_FIELDS, inside};
use crate::dialect::{self, Instructions, Protocol, Rendered, Shape, Target};
use crate::provider::Profile;
use crate::{Class, Failure, Message};

/// What the gateway adds to a request.
#[derive(Clone, Copy, Debug)]
pub struct Changes<'a> {
    /// The agent's system prompt, which goes first, and its temperature, if the request sets none.
    pub instructions: &'a Instructions,
    /// Messages to append or, after a trim, to send in place of the request's own.
    pub messages: &'a [&'a Message],
    /// Whether `messages` replace the request's.
    pub is_trimmed: bool,
    /// The output limit and whether to stream.
    pub shape: Shape,
    /// The provider that the client wrote the request for.
    pub intended_provider: Option<&'static Profile>,
}

impl Original {
    /// The request for `target`, and whether it is still as the client wrote it.
    pub fn render(&self, target: &Target, changes: Changes<'_>) -> Result<(Rendered, bool), Failure> {
        let profile = target.profile;
        let is_own_protocol = profile.serves(self.protocol) || !self.protocol.is_translatable();
        let takes_same_fields = changes.intended_provider.is_some_and(|intended_provider| {
            intended_provider.name == profile.name || !(intended_provider.has_own_fields || profile.has_own_fields)
        });
        if is_own_protocol && (takes_same_fields || self.protocol != Protocol::Chat || self.view().is_err()) {
            return Ok((Rendered { body: self.copy(target, changes), format: self.protocol.into(), prefix: 0 }, true));
        }
        let (instructions, messages) = self.neutral(changes)?;
        Ok((dialect::render(target, &instructions, &messages, changes.shape), false))
    }

    /// The whole request in neutral form, changes included.
    pub fn neutral<'a>(&'a self, changes: Changes<'a>) -> Result<(Instructions, Vec<&'a Message>), Failure> {
        let untranslatable = |what| {
            Failure::new(Class::BadRequest, format!("the request was not sent: {what} cannot be put to this model"))
        };
        let view = self.view().map_err(untranslatable)?;
        let mut instructions = view.instructions.clone();
        instructions.system = changes
            .instructions
            .system
            .iter()
            .cloned()
            .chain(instructions.system)
            .reduce(|ours, theirs| ours + "\n\n" + &theirs);
        instructions.temperature = instructions.temperature.or(changes.instructions.temperature);
        let own = if changes.is_trimmed { &[][..] } else { &view.messages };
        Ok((instructions, own.iter().chain(changes.messages.iter().copied()).collect()))
    }

    fn copy(&self, target: &Target, changes: Changes<'_>) -> Vec<u8> {
        let (profile, protocol) = (target.profile, self.protocol);
        let limit = changes.shape.max_tokens.filter(|_| protocol != Protocol::Embeddings);
        let mut ours: Vec<(&str, Vec<u8>)> = Vec::new();
        if protocol != Protocol::Embeddings {
            self.change_messages(target, changes, &mut ours);
            let temperature = changes.instructions.temperature.filter(|_| !self.has("temperature"));
            ours.extend(temperature.map(|value| ("temperature", json(&value))));
            for (name, value) in &target.extra_body {
                let is_ours = name == "model"
                    || (limit.is_some() && LIMIT_FIELDS.contains(&name.as_str()))
                    || ours.iter().any(|(ours, _)| ours == name);
                if !is_ours && !self.has(name) {
                    ours.push((name, json(value)));
                }
            }
        }
        if protocol == Protocol::Chat && target.needs_reasoning_off() {
            let is_sent = |name: &str| self.has(name) || ours.iter().any(|(ours, _)| *ours == name);
            if ["tools", "temperature", "top_p"].into_iter().any(is_sent) && !is_sent("reasoning_effort") {
                ours.push(("reasoning_effort", json("none")));
            }
        }
        let limit_name = match protocol {
            Protocol::Responses => "max_output_tokens",
            // The client knows best what its own provider takes.
            Protocol::Chat
                if self.has("max_tokens")
                    && !target.needs_reasoning_off()
                    && changes
                        .intended_provider
                        .is_some_and(|intended_provider| intended_provider.name == profile.name) =>
            {
                "max_tokens"
            }
            Protocol::Chat if profile.says_completion_tokens => "max_completion_tokens",
            Protocol::Chat | Protocol::Messages | Protocol::Embeddings => "max_tokens",
        };

        let mut out = Vec::with_capacity(self.body.len() + target.model.len() + 64);
        let mut write = |name: &[u8], value: &[u8]| {
            let start: &[u8] = if out.is_empty() { b"{\"" } else { b",\"" };
            [start, name, b"\":", value].into_iter().for_each(|bytes| out.extend_from_slice(bytes));
        };
        if !target.model.is_empty() {
            write(b"model", &json(&target.model));
        }
        for (name, value) in self.fields() {
            let is_ours = matches!(name, b"model" | b"remand")
                || (name == b"stream_options" && !profile.asks_stream_usage)
                || LIMIT_FIELDS.iter().chain(ours.iter().map(|(name, _)| name)).any(|ours| ours.as_bytes() == name);
            if !is_ours {
                write(name, value);
            }
        }
        limit.inspect(|limit| write(limit_name.as_bytes(), &json(limit)));
        ours.iter().for_each(|(name, value)| write(name.as_bytes(), value));
        out.extend_from_slice(if out.is_empty() { b"{}" } else { b"}" });
        out
    }

    fn change_messages(&self, target: &Target, changes: Changes<'_>, ours: &mut Vec<(&str, Vec<u8>)>) {
        let list = self.raw("messages").unwrap_or(b"[]");
        let system = changes.instructions.system.as_deref();
        match (self.protocol, system) {
            (Protocol::Messages, Some(system)) => {
                let theirs = match self.get_or_default("system").unwrap_or_default() {
                    Value::Array(blocks) => blocks,
                    Value::String(text) if !text.trim().is_empty() => {
                        vec![json!({"type": "text", "text": text})]
                    }
                    _ => Vec::new(),
                };
                ours.push(("system", json(&[vec![json!({"type": "text", "text": system})], theirs].concat())));
            }
            (Protocol::Responses, _) => {
                return ours.extend(self.instructions(changes).map(|text| ("instructions", text)));
            }
            (Protocol::Messages, None) | (Protocol::Chat | Protocol::Embeddings, _) => {}
        }

        // An earlier turn may have come from a fallback, with ids that this provider refuses.
        let needs_new_ids =
            target.profile.needs_turn_after_tools && memchr::memmem::find(list, b"tool_call_id").is_some();
        if (changes.is_trimmed || needs_new_ids)
            && let Ok((instructions, messages)) = self.neutral(changes)
            && let Some(messages) = dialect::render_messages(self.protocol, target, &instructions, &messages)
        {
            return ours.push(("messages", messages));
        }

        let said = |role: &str, text: &str| json(&json!({"role": role, "content": dialect::not_blank(text)}));
        let mut items: Vec<_> = system
            .filter(|_| self.protocol == Protocol::Chat)
            .map(|system| said("system", system))
            .into_iter()
            .collect();
        if items.is_empty() && changes.messages.is_empty() {
            return;
        }
        items.push(inside(list).to_vec());
        for message in changes.messages {
            if let Message::Returned { draft, feedback } = message {
                items.extend([said("assistant", draft), said("user", feedback)]);
            }
        }
        items.retain(|item| !item.is_empty());
        ours.push(("messages", [b"[", &items.join(&b',')[..], b"]"].concat()));
    }

    /// The `instructions` of a Responses request, if they change. A rejected draft goes here, since the provider
    /// stores `input` and would show it to every later turn that names this response.
    fn instructions(&self, changes: Changes<'_>) -> Option<Vec<u8>> {
        let system = changes.instructions.system.clone();
        let returned = changes.messages.iter().filter_map(|message| match message {
            Message::Returned { draft, feedback } => Some(format!("Your previous answer was:\n{draft}\n\n{feedback}")),
            _ => None,
        });
        let returned = Vec::from_iter(returned);
        if system.is_none() && returned.is_empty() {
            return None;
        }
        let theirs = self.get("instructions").unwrap_or_default();
        Some(json(Vec::from_iter(system.into_iter().chain(theirs).chain(returned)).join("\n\n").trim()))
    }
}

fn json(value: &(impl serde::Serialize + ?Sized)) -> Vec<u8> {
    dialect::to_json(&value, 32)
}
