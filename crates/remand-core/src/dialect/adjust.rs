//! Changes a request so that it does without what its model does not take.
//!
//! It works on the JSON, so that it is the same for a request that Remand wrote and for one that a client did.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::schema::merge_root_combinators;
use super::{Format, Protocol, Target, ToolChoice};
use crate::json::{Object, inside, list_of, mentions};
use crate::{Effort, Efforts, Reasoning, Unsupported};

/// The names of the output limit.
pub(crate) const LIMIT_FIELDS: [&str; 3] = ["max_completion_tokens", "max_tokens", "max_output_tokens"];
const EFFORT_PATHS: [&str; 3] = ["reasoning_effort", "reasoning.effort", "output_config.effort"];

pub(crate) struct Adjuster<'b, 'a> {
    body: &'b mut Object<'a>,
    protocol: Protocol,
    target: &'a Target,
}

impl<'b, 'a> Adjuster<'b, 'a> {
    pub(crate) fn new(body: &'b mut Object<'a>, protocol: Protocol, target: &'a Target) -> Self {
        Self { body, protocol, target }
    }

    /// Adds the provider's `extra_body`, then adjusts for what is `known` and what was `learned`. Returns those of
    /// the latter that changed the request.
    pub(crate) fn apply(mut self, known: &[Unsupported], learned: &[Unsupported]) -> Vec<Unsupported> {
        if !self.protocol.is_opaque() {
            self.add_extra_body();
        }
        let mut all = [known, learned].concat();
        all.sort_unstable();
        let mut adjusted = Vec::from_iter(all.iter().copied().filter(|one| self.adjust(*one, &all)));
        adjusted.retain(|one| learned.contains(one));
        adjusted
    }

    fn add_extra_body(&mut self) {
        for (name, value) in &self.target.extra_body {
            let is_limit = LIMIT_FIELDS.contains(&name.as_str());
            let is_there = match name.as_str() {
                "reasoning_effort" => effort_of(self.body).is_some(),
                _ if is_limit => LIMIT_FIELDS.iter().any(|name| self.body.has(name)),
                name => self.body.has(name),
            };
            // It was written for Chat Completions, before anyone knew which API the model needs.
            match (self.protocol, name.as_str()) {
                _ if is_there => {}
                (Protocol::Responses, "reasoning_effort") => self.body.set("reasoning.effort", value),
                (Protocol::Responses, _) if is_limit => self.body.set("max_output_tokens", value),
                (_, name) => self.body.set_raw(name, crate::json::to_vec(value, 32)),
            }
        }
    }

    /// Returns whether the request changed.
    fn adjust(&mut self, unsupported: Unsupported, all: &[Unsupported]) -> bool {
        let body = &mut *self.body;
        match unsupported {
            // The API was chosen before the request was written.
            Unsupported::Chat | Unsupported::Responses | Unsupported::WebSearch => false,
            Unsupported::ToolsOnChat => {
                let applies = self.protocol == Protocol::Chat && body.has("tools") && reasoning(body) != Reasoning::Off;
                applies.then(|| body.set("reasoning_effort", Effort::None)).is_some()
            }
            Unsupported::LimitName(name) => {
                let (other, limit) = (LIMIT_FIELDS[usize::from(name == LIMIT_FIELDS[0])], body.get(name));
                (self.protocol == Protocol::Chat && body.remove(name)).then(|| body.set(other, limit)).is_some()
            }
            Unsupported::LimitAbove(highest) | Unsupported::NoRoomAbove(highest) => lower_limit(body, highest.into()),
            Unsupported::ThinkingType(kind) => body.get("thinking.type") == kind && self.think_otherwise(kind, all),
            Unsupported::ThinkingMidTurn => body.remove("thinking") | body.remove("reasoning"),
            Unsupported::Efforts(refused) => use_nearest_effort(body, refused, all),
            Unsupported::Field(_, when) | Unsupported::ForcedTool(when) if reasoning(body) != when => false,
            Unsupported::Field(name @ "cache_control", _) => {
                let control = body.get(name);
                body.remove(name).then(|| body.edit("messages", |list| mark_last_block(list, control))).is_some()
            }
            Unsupported::Field(name @ "n", _) => body.get(name) == 1 && body.remove(name),
            // Remand cuts only one choice.
            Unsupported::Field(..) if unsupported.is_stop() && body.get("n").as_u64() > Some(1) => false,
            // Without it, Responses would store what the client asked it not to.
            Unsupported::Field(name @ "store", _) => self.protocol == Protocol::Chat && body.remove(name),
            Unsupported::Field(name, _) => body.remove(name),
            Unsupported::TopPWithTemperature => body.has("temperature") && body.remove("top_p"),
            Unsupported::ForcedTool(_) => self.ask_for_tool(),
            Unsupported::Format(hash) => self.ask_for_format(hash),
            Unsupported::RootCombinators => {
                let may_have = |tools| ["Of\"", "\"not\"", "\"enum\""].iter().any(|mark| mentions(tools, mark));
                body.raw("tools").is_some_and(may_have) && body.edit("tools", merge_in_tools)
            }
            Unsupported::ReplayedReasoning => {
                let history = if self.protocol == Protocol::Responses { "input" } else { "messages" };
                body.edit(history, |list| without_reasoning(list, |_| true))
            }
        }
    }

    /// Anthropic's older models think on a budget, its newer ones by effort, and its newest cannot stop.
    fn think_otherwise(&mut self, refused: &str, all: &[Unsupported]) -> bool {
        let body = &mut *self.body;
        let is_taken = |kind| self.protocol == Protocol::Messages && !all.contains(&Unsupported::ThinkingType(kind));
        let effort = effort_of(body).unwrap_or(Effort::Medium);
        let budget = effort.budget(body.get("max_tokens").as_u64().unwrap_or(0));
        body.remove("thinking");
        match (refused, budget) {
            ("enabled", _) if is_taken("adaptive") => {
                body.set("thinking.type", "adaptive");
                body.fill("output_config.effort", effort);
            }
            ("adaptive", Some(budget)) if is_taken("enabled") => {
                body.set("thinking", json!({"type": "enabled", "budget_tokens": budget}));
            }
            ("disabled", _) if self.protocol == Protocol::Messages => body.fill("output_config.effort", Effort::Low),
            _ => {}
        }
        true
    }

    fn ask_for_tool(&mut self) -> bool {
        let given = self.body.get("tool_choice");
        let Some(choice) = ToolChoice::read(&given).filter(ToolChoice::is_forced) else { return false };
        self.body.remove("tool_choice");
        if given["disable_parallel_tool_use"] == true {
            self.body.set("tool_choice", json!({"type": "auto", "disable_parallel_tool_use": true}));
        }
        self.instruct(&choice.instruction());
        true
    }

    fn ask_for_format(&mut self, refused: u64) -> bool {
        let Some((path, format, _)) = format_of(self.body).filter(|(.., hash)| *hash == refused) else { return false };
        self.body.remove(path);
        self.instruct(&format.instruction());
        true
    }

    /// Adds to the end of the system prompt.
    fn instruct(&mut self, text: &str) {
        let append = |content: &mut Value| {
            match content {
                Value::Array(blocks) => blocks.push(json!({"type": "text", "text": text})),
                Value::String(earlier) => earlier.extend(["\n\n", text]),
                _ => *content = text.into(),
            }
            true
        };
        match self.protocol {
            Protocol::Messages => _ = self.body.edit("system", append),
            Protocol::Responses => _ = self.body.edit("instructions", append),
            // Some chat templates take only one system message.
            Protocol::Chat | Protocol::Embeddings | Protocol::Compaction => {
                let extend_first = |messages: &mut Value| {
                    let first = messages.get_mut(0).filter(|first| first["role"] == "system");
                    first.is_some_and(|first| append(&mut first["content"]))
                };
                if !self.body.edit("messages", extend_first) {
                    let system = json!({"role": "system", "content": text}).to_string();
                    let rest = inside(self.body.raw("messages").unwrap_or_default());
                    self.body.set_raw("messages", list_of(&[system.as_bytes(), rest]));
                }
            }
        }
    }
}

/// The effort that a request asks for, in any protocol and by any of its spellings.
pub(crate) fn effort_of(body: &Object<'_>) -> Option<Effort> {
    let thinking = body.get("thinking");
    if thinking["type"] == "disabled" {
        return Some(Effort::None);
    }
    let budget = || thinking["budget_tokens"].as_u64().or(body.get("reasoning.max_tokens").as_u64());
    named_effort(body).map(|(_, effort)| effort).or_else(|| budget().map(Effort::of_budget))
}

pub(super) fn named_effort(body: &Object<'_>) -> Option<(&'static str, Effort)> {
    EFFORT_PATHS.into_iter().find_map(|path| Some((path, Effort::parse(body.get(path).as_str()?)?)))
}

pub(super) fn reasoning(body: &Object<'_>) -> Reasoning {
    match effort_of(body) {
        Some(Effort::None) => Reasoning::Off,
        None if !body.has("thinking") => Reasoning::Default,
        _ => Reasoning::On,
    }
}

/// Where a request demands a format, which, and its hash.
pub(super) fn format_of(body: &Object<'_>) -> Option<(&'static str, Format, u64)> {
    Format::PATHS.into_iter().find_map(|path| {
        let (value, mut hasher) = (body.get(path), DefaultHasher::new());
        value.hash(&mut hasher);
        Some((path, Format::read(value)?, hasher.finish()))
    })
}

fn lower_limit(body: &mut Object<'_>, highest: u64) -> bool {
    let too_high = LIMIT_FIELDS.into_iter().find(|name| body.get(name).as_u64().is_some_and(|limit| limit > highest));
    let Some(name) = too_high else { return false };
    body.set(name, highest);
    if body.get("thinking.budget_tokens").as_u64().is_some_and(|budget| budget >= highest) {
        body.set("thinking.budget_tokens", highest / 2);
    }
    true
}

fn use_nearest_effort(body: &mut Object<'_>, refused: Efforts, all: &[Unsupported]) -> bool {
    let Some((path, wanted)) = named_effort(body).filter(|(_, wanted)| refused.contains(*wanted)) else { return false };
    let others = all.iter().filter_map(|one| if let Unsupported::Efforts(levels) = one { Some(*levels) } else { None });
    let refused = others.fold(refused, Efforts::union);
    match refused.nearest_outside(wanted) {
        Some(level) => body.set(path, level),
        None => _ = body.remove(path),
    }
    true
}

fn mark_last_block(messages: &mut Value, control: Value) -> bool {
    let last = messages.as_array_mut().and_then(|list| list.last_mut()?.get_mut("content")?.as_array_mut()?.last_mut());
    last.and_then(Value::as_object_mut).map(|block| block.insert("cache_control".into(), control)).is_some()
}

/// A tool's schema is under one of three names, and a namespace holds further tools.
fn merge_in_tools(tools: &mut Value) -> bool {
    let mut is_changed = false;
    for tool in tools.as_array_mut().into_iter().flatten() {
        let tool = if tool["function"].is_object() { &mut tool["function"] } else { tool };
        is_changed |= tool.get_mut("tools").is_some_and(merge_in_tools);
        for name in ["parameters", "input_schema"] {
            if tool.get_mut(name).is_some_and(merge_root_combinators) {
                // No strict mode takes optional properties, which a merge leaves.
                tool.get_mut("strict").into_iter().for_each(|strict| *strict = false.into());
                is_changed = true;
            }
        }
    }
    is_changed
}

/// Takes the reasoning that `is_unwanted` out of a history, in any protocol. Returns whether there was any.
pub(crate) fn without_reasoning(history: &mut Value, is_unwanted: impl Fn(&Value) -> bool) -> bool {
    let Some(entries) = history.as_array_mut() else { return false };
    let is_reasoning = |item: &Value| match item["type"].as_str() {
        Some("item_reference") => item["id"].as_str().is_some_and(|id| id.starts_with("rs_")),
        kind => matches!(kind, Some("reasoning" | "thinking" | "redacted_thinking")),
    };
    let remove =
        |list: &mut Vec<Value>| list.extract_if(.., |item| is_reasoning(item) && is_unwanted(item)).count() > 0;
    let had_items = remove(entries);
    let mut had_blocks = false;
    for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
        had_blocks |= entry.get_mut("content").and_then(Value::as_array_mut).is_some_and(remove);
        had_blocks |=
            entry.get("reasoning_details").is_some_and(&is_unwanted) && entry.remove("reasoning_details").is_some();
        // OpenAI refuses an item that it knows by its id, without the reasoning that came before it.
        if had_items && (entry.contains_key("role") || entry.contains_key("call_id")) {
            entry.shift_remove("id");
        }
    }
    entries
        .retain(|entry| entry["content"].as_array().is_none_or(|blocks| !blocks.is_empty()) || entry["role"].is_null());
    had_items || had_blocks
}
