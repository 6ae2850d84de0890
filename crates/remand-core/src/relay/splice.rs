//! Sends a client's request on. In its own protocol it is copied field by field, so that what Remand
//! does not know survives and the messages are never decoded. Otherwise it is rebuilt.

use serde_json::{Value, json};

use super::abridged::Abridged;
use super::references::OWN_MARK;
use super::{Original, is_own_id, reasoning};
use crate::dialect::{
    self, Adjuster, Instructions, LIMIT_FIELDS, Needs, Protocol, Rendered, Shape, Target, effort_of, without_reasoning,
};
use crate::json::{self, Object, inside, list_of, mentions};
use crate::provider::{self, Profile};
use crate::{Class, Effort, Failure, Message, Reasoning, Unsupported};

/// What the gateway adds to a request.
#[derive(Clone, Copy, Debug)]
pub struct Changes<'a> {
    /// The agent's system prompt, and its options for those that the request does not set.
    pub instructions: &'a Instructions,
    /// Messages to append or, after a trim, to send in place of the request's own.
    pub messages: &'a [&'a Message],
    /// Whether `messages` replace the request's.
    pub is_trimmed: bool,
    /// The output limit and whether to stream.
    pub shape: Shape,
    /// The kind of provider that the client wrote the request for.
    pub intended_provider: Option<&'static Profile>,
    /// Whether it goes to another provider than that very one.
    pub is_elsewhere: bool,
    /// What the model does not take.
    pub unsupported: &'a [Unsupported],
}

impl<'a> Changes<'a> {
    /// Only `instructions` are added, to a request for the provider that the client meant.
    pub fn new(instructions: &'a Instructions, shape: Shape, intended_provider: Option<&'static Profile>) -> Self {
        let (messages, is_trimmed, is_elsewhere, unsupported) = Default::default();
        Self { instructions, messages, is_trimmed, shape, intended_provider, is_elsewhere, unsupported }
    }
}

impl Original {
    /// The request for `target`.
    pub fn render(&self, target: &Target, changes: Changes<'_>) -> Result<Rendered, Failure> {
        let can_copy = target.profile.serves(self.protocol) || self.protocol.is_opaque();
        if can_copy && !self.needs_rebuilding(target, changes) {
            return Ok(self.copy(target, changes));
        }
        // A Responses client is sent Claude's reasoning, which is bound to a hash of the real texts.
        let may_abridge = changes.messages.is_empty() && !changes.is_trimmed && self.protocol != Protocol::Responses;
        if let Some(abridged) = may_abridge.then(|| Abridged::of(self)).flatten()
            && let Ok(rendered) = abridged.request.translate(target, changes, can_copy)
            && let Some(body) = abridged.restore(&rendered.body)
        {
            return Ok(Rendered { body, ..rendered });
        }
        self.translate(target, changes, can_copy)
    }

    fn translate(&self, target: &Target, changes: Changes<'_>, can_copy: bool) -> Result<Rendered, Failure> {
        if can_copy && self.view().is_err() {
            return Ok(self.copy(target, changes));
        }
        let (instructions, messages) = self.neutral(changes)?;
        let mut rendered = dialect::render(target, &instructions, &messages, changes.shape, changes.unsupported);
        rendered.adjusted.extend(self.view().is_ok_and(|view| view.lacks_web_search).then_some(Unsupported::WebSearch));
        Ok(rendered)
    }

    /// Whether a provider that serves this protocol would still refuse a copy.
    fn needs_rebuilding(&self, target: &Target, changes: Changes<'_>) -> bool {
        let profile = target.profile;
        let takes_other_fields = changes.intended_provider.is_none_or(|intended_provider| {
            intended_provider.name != profile.name && (intended_provider.has_own_fields || profile.has_own_fields)
        });
        match self.protocol {
            Protocol::Chat => {
                let has_tools = self.has("tools");
                let effort = has_tools.then(|| self.effort_for(target, changes)).flatten();
                let needs = Needs { has_tools, effort, has_linked_document: false };
                takes_other_fields || target.api(needs, changes.unsupported) != profile.api
            }
            Protocol::Responses => {
                takes_other_fields || changes.is_trimmed || changes.unsupported.contains(&Unsupported::Responses)
            }
            Protocol::Messages | Protocol::Embeddings | Protocol::Compaction => false,
        }
    }

    /// The client's own effort, or else the one that its request gets from the agent or the provider's table.
    fn effort_for(&self, target: &Target, changes: Changes<'_>) -> Option<Effort> {
        let is_sampled = self.has("temperature") || self.has("top_p");
        effort_of(&self.object()).or_else(|| target.effort(changes.instructions, is_sampled))
    }

    /// The whole request in neutral form, changes included.
    pub fn neutral<'a>(&'a self, changes: Changes<'a>) -> Result<(Instructions, Vec<&'a Message>), Failure> {
        let untranslatable = |what| {
            Failure::new(Class::BadRequest, format!("the request was not sent: {what} cannot be put to this model"))
        };
        let view = self.view().map_err(untranslatable)?;
        let (theirs, ours) = (view.instructions.clone(), changes.instructions);
        let is_conversation = !theirs.tools.is_empty() || view.messages.len() > 1;
        let instructions = Instructions {
            system: ours.system.iter().cloned().chain(theirs.system).reduce(|ours, theirs| ours + "\n\n" + &theirs),
            temperature: theirs.temperature.or(ours.temperature),
            top_p: theirs.top_p.or(ours.top_p),
            seed: theirs.seed.or(ours.seed),
            effort: theirs.effort.or(ours.effort),
            stop: if theirs.stop.is_empty() { ours.stop.clone() } else { theirs.stop },
            prompt_cache: theirs
                .prompt_cache
                .or(ours.prompt_cache.clone().filter(|it| it.marks_system || is_conversation)),
            ..theirs
        };
        let own = if changes.is_trimmed { &[][..] } else { &view.messages };
        Ok((instructions, own.iter().chain(changes.messages.iter().copied()).collect()))
    }

    fn copy(&self, target: &Target, changes: Changes<'_>) -> Rendered {
        let mut body = self.object();
        body.remove("remand");
        if target.model.is_empty() {
            body.remove("model");
        } else {
            body.set("model", &target.model);
        }
        // Only the provider can count its reasoning, and costs and caps need the real count.
        let is_counted =
            self.protocol == Protocol::Chat && self.get("stream") == Ok(Some(true)) && target.profile.asks_stream_usage;
        let hides_usage = is_counted && body.get("stream_options.include_usage") != true;
        if hides_usage {
            body.set("stream_options.include_usage", true);
        } else if !target.profile.asks_stream_usage {
            body.remove("stream_options");
        }
        let (mut known, mut adjusted) = (Vec::new(), Vec::new());
        if !self.protocol.is_opaque() {
            self.set_limit(&mut body, target, changes);
            self.change_history(&mut body, target, changes);
            if self.add_options(&mut body, target, changes) || changes.is_elsewhere {
                known = target.unsupported_reasoning();
            }
            let lacks_stop = self.protocol == Protocol::Responses && !changes.instructions.stop.is_empty();
            adjusted.extend(lacks_stop.then_some(Unsupported::Field("stop", Reasoning::Default)));
        }
        if self.protocol == Protocol::Compaction {
            self.remove_foreign_items(&mut body, changes);
        }
        adjusted.extend(Adjuster::new(&mut body, self.protocol, target).apply(&known, changes.unsupported));
        Rendered { adjusted, hides_usage, ..Rendered::new(body.to_vec(), self.protocol, 0) }
    }

    fn set_limit(&self, body: &mut Object<'_>, target: &Target, changes: Changes<'_>) {
        let is_intended = || changes.intended_provider.is_some_and(|intended| intended.name == target.profile.name);
        let name = match self.protocol {
            Protocol::Responses => "max_output_tokens",
            // The client knows best what its own provider takes, unless it was written for an older model.
            Protocol::Chat if self.has("max_tokens") && is_intended() && target.gpt_version() < Some((5, 0)) => {
                "max_tokens"
            }
            Protocol::Chat if target.profile.says_completion_tokens => "max_completion_tokens",
            Protocol::Chat | Protocol::Messages | Protocol::Embeddings | Protocol::Compaction => "max_tokens",
        };
        LIMIT_FIELDS.into_iter().for_each(|name| _ = body.remove(name));
        changes.shape.max_tokens.inspect(|limit| body.set(name, limit));
    }

    /// Adds the agent's options where the client set none. Returns whether that added an effort.
    fn add_options(&self, body: &mut Object<'_>, target: &Target, changes: Changes<'_>) -> bool {
        let has_own_effort = || self.has("thinking") || effort_of(body).is_some();
        let is_sampled = self.has("temperature") || self.has("top_p");
        let effort = target.effort(changes.instructions, is_sampled).filter(|_| !has_own_effort());
        for (path, value) in dialect::options(self.protocol, target, changes.instructions, effort) {
            // A client of this protocol says for itself what to cache, unless the settings insist.
            let is_insisted = || changes.instructions.prompt_cache.as_ref().is_some_and(|cache| cache.marks_system);
            if path != "cache_control" || (is_insisted() && !mentions(&self.body, "\"cache_control\"")) {
                body.fill(path, value);
            }
        }
        effort.is_some()
    }

    fn change_history(&self, body: &mut Object<'_>, target: &Target, changes: Changes<'_>) {
        let list = self.raw("messages").unwrap_or(b"[]");
        let system = changes.instructions.system.as_deref();
        match (self.protocol, system) {
            (Protocol::Messages, Some(system)) => _ = body.edit("system", |theirs| add_system_block(theirs, system)),
            (Protocol::Responses, _) => return self.change_input(body, changes),
            (Protocol::Messages, None) | (Protocol::Chat | Protocol::Embeddings | Protocol::Compaction, _) => {}
        }

        // An earlier turn may have come from a fallback, with ids that this provider refuses.
        let needs_new_ids = target.profile.needs_turn_after_tools && mentions(list, "tool_call_id");
        if (changes.is_trimmed || needs_new_ids)
            && let Ok((instructions, messages)) = self.neutral(changes)
            && let Some(messages) = dialect::render_messages(self.protocol, target, &instructions, &messages)
        {
            return body.set_raw("messages", messages);
        }

        let said = |role, text| json::to_vec(&json!({"role": role, "content": dialect::not_blank(text)}), 32);
        let system = system.filter(|_| self.protocol == Protocol::Chat).map(|system| said("system", system));
        let returned =
            returned(changes).flat_map(|(draft, feedback)| [said("assistant", draft), said("user", feedback)]);
        let returned = Vec::from_iter(returned).join(&b',');
        if system.is_some() || !returned.is_empty() {
            body.set_raw("messages", list_of(&[system.as_deref().unwrap_or_default(), inside(list), &returned]));
        }
        let wants_stand_ins = match target.profile.reasoning {
            provider::Reasoning::Content => self.has("tools") || mentions(list, "\"tool_calls\""),
            provider::Reasoning::Signature => mentions(list, "\"tool_calls\""),
            provider::Reasoning::None | provider::Reasoning::Details => false,
        };
        if wants_stand_ins {
            body.edit("messages", |messages| dialect::add_stand_ins(target.profile, messages));
        }
    }

    /// A rejected draft goes into `instructions`, since the provider stores `input` and would show it to every later
    /// turn that names this response.
    fn change_input(&self, body: &mut Object<'_>, changes: Changes<'_>) {
        let system = changes.instructions.system.clone();
        let returned =
            returned(changes).map(|(draft, feedback)| format!("Your previous answer was:\n{draft}\n\n{feedback}"));
        let returned = Vec::from_iter(returned);
        if system.is_some() || !returned.is_empty() {
            let theirs = self.get("instructions").unwrap_or_default();
            body.set(
                "instructions",
                Vec::from_iter(system.into_iter().chain(theirs).chain(returned)).join("\n\n").trim(),
            );
        }
        self.remove_foreign_items(body, changes);
    }

    /// Reasoning goes back only to its maker, and a provider knows no id that Remand made up.
    fn remove_foreign_items(&self, body: &mut Object<'_>, changes: Changes<'_>) {
        let has_foreign_reasoning = changes.is_elsewhere && self.input_mentions("\"rs_");
        if has_foreign_reasoning || self.input_mentions(OWN_MARK) || self.input_mentions(reasoning::TAG) {
            body.edit("input", |input| {
                without_reasoning(input, |item| changes.is_elsewhere || reasoning::unwrap(item).is_some());
                for item in input.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                    item.retain(|name, value| name != "id" || !value.as_str().is_some_and(is_own_id));
                }
                true
            });
        }
    }
}

/// Each draft that was sent back, and its feedback.
fn returned<'a>(changes: Changes<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    changes.messages.iter().filter_map(|message| match message {
        Message::Returned { draft, feedback } => Some((&**draft, &**feedback)),
        _ => None,
    })
}

/// The agent's prompt goes first, but after the first of a list of blocks: Anthropic knows Claude Code by that one.
fn add_system_block(theirs: &mut Value, ours: &str) -> bool {
    let block = |text: &str| json!({"type": "text", "text": text});
    match theirs {
        Value::Array(blocks) => blocks.insert(blocks.len().min(1), block(ours)),
        Value::String(text) if !text.trim().is_empty() => *theirs = json!([block(ours), block(text)]),
        _ => *theirs = json!([block(ours)]),
    }
    true
}
