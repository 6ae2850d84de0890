//! A client's request in neutral form, for another API or a trim. Whatever would change the
//! meaning if it were left out is an error, never dropped.

mod content;
mod history;

use serde_json::Value;

use super::tools::{ClientTools, Function};
use super::{History, Original};
use crate::Message;
use crate::dialect::{Format, Instructions, OutputSchema, PromptCache, Protocol, effort_of};
use crate::json::{items, mentions};
use history::Entry;
pub(super) use history::HistoryReader;

/// Anthropic takes four marks. The system prompt and the request as a whole have one each.
const MAX_MARKED_TEXTS: usize = 2;

#[derive(Debug)]
pub(super) struct View {
    pub instructions: Instructions,
    pub messages: Vec<Message>,
    /// Whether a web search that was offered beside the client's own tools is left out.
    pub lacks_web_search: bool,
}

impl Original {
    pub(super) fn view(&self) -> Result<&View, &str> {
        self.view.get_or_init(|| View::of(self)).as_ref().map_err(String::as_str)
    }

    /// Whether its neutral form has a system prompt.
    pub fn has_system(&self) -> bool {
        self.view().is_ok_and(|view| view.instructions.system.is_some())
    }

    /// Its messages in neutral form, if they have one.
    pub fn messages(&self) -> Option<&[Message]> {
        self.view().ok().map(|view| &*view.messages)
    }

    /// What the model must be told, if `calls` are not what its `tool_choice` demands.
    pub fn unmet_by(&self, calls: &[crate::ToolCall]) -> Option<String> {
        let demands = Instructions {
            tool_choice: self.tool_choice(),
            one_call_at_a_time: wants_one_call(self),
            ..Default::default()
        };
        demands.unmet_by(calls)
    }
}

impl View {
    fn of(original: &Original) -> Result<Self, String> {
        check_translatable(original)?;
        let ClientTools { functions, others } = ClientTools::of(original);
        // A coding client offers OpenAI's search with every request, and can do its work without.
        let is_dispensable = |tool: &&Value| {
            let is_search = tool["type"] == "web_search" || tool["type"] == "web_search_preview";
            let is_named =
                original.get::<Value>("tool_choice").ok().flatten().is_some_and(|it| it["type"] == tool["type"]);
            is_search && !is_named && !functions.is_empty()
        };
        if let Some(tool) = others.iter().find(|tool| !is_dispensable(tool)) {
            return Err(format!("a tool of the type {}", tool["type"]));
        }

        let mut history = HistoryReader::default();
        history.add_system(&original.get_or_default("system")?);
        history.add_system(&original.get_or_default("instructions")?);
        let is_responses = original.protocol == Protocol::Responses;
        let entries: Vec<Entry> = match is_responses {
            true => original.input().into_iter().map(Entry::from).collect(),
            false => original.get_or_default("messages")?,
        };
        let prompt_cache = prompt_cache(original, &entries);
        entries.into_iter().try_for_each(|entry| history.add(entry, is_responses))?;
        // Not every provider can be made to follow a format, so the model is told of it too.
        let format = original.format()?;
        format.iter().for_each(|format| history.add_system(&format.instruction().into()));

        let body = original.object();
        let user = ["safety_identifier", "user", "metadata.user_id"].into_iter().map(|path| body.get(path));
        let instructions = Instructions {
            system: history.system,
            tools: allowed(functions, &body.get("tool_choice")).map(Function::into_spec).collect::<Result<_, _>>()?,
            tool_choice: original.tool_choice(),
            one_call_at_a_time: wants_one_call(original),
            schema: format
                .and_then(|format| if let Format::Schema(schema) = format { OutputSchema::new(&schema) } else { None }),
            temperature: original.get("temperature")?,
            top_p: original.get("top_p")?,
            seed: body.get("seed").as_i64().or(body.get("random_seed").as_i64()),
            effort: effort_of(&body),
            is_low_effort: false,
            stop: original.stop_sequences()?,
            prompt_cache,
            user: user.filter_map(|user| user.as_str().map(str::to_owned)).next(),
        };
        Ok(Self { instructions, messages: history.messages, lacks_web_search: !others.is_empty() })
    }
}

fn check_translatable(original: &Original) -> Result<(), String> {
    const UNTRANSLATABLE: [&str; 7] =
        ["audio", "functions", "mcp_servers", "thread", "container", "web_search_options", "prompt"];
    match UNTRANSLATABLE.into_iter().find(|name| original.has(name)) {
        _ if original.protocol.is_opaque() => Err("its dialect".into()),
        Some(name) => Err(format!("`{name}`")),
        None if original.history() != History::Own => Err("a history that another provider holds".into()),
        None if original.get::<u32>("n")?.is_some_and(|n| n > 1) => Err("`n`".into()),
        None => Ok(()),
    }
}

fn wants_one_call(original: &Original) -> bool {
    let body = original.object();
    body.get("tool_choice.disable_parallel_tool_use") == true || body.get("parallel_tool_calls") == false
}

/// Only OpenAI can be told to use a part of the tools, so any other provider is given only that part.
fn allowed(functions: Vec<Function>, choice: &Value) -> impl Iterator<Item = Function> {
    let listed = items(&choice.get("allowed_tools").unwrap_or(choice)["tools"]);
    let names = Vec::from_iter(listed.iter().filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()));
    functions.into_iter().filter(move |tool| {
        names.is_empty() || names.contains(&&**tool.alias.as_ref().map_or(&tool.name, |alias| &alias.name))
    })
}

/// What the client asks a provider to cache, in Anthropic's way or in OpenAI's.
fn prompt_cache(original: &Original, entries: &[Entry]) -> Option<PromptCache> {
    const MARKS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];
    if !MARKS.iter().any(|mark| mentions(&original.body, &format!("\"{mark}\""))) {
        return None;
    }
    let body = original.object();
    let (system, control) = (body.get("system"), body.get("cache_control"));
    let blocks = || entries.iter().flat_map(|entry| items(&entry.content).iter().map(move |block| (entry, block)));
    let marked =
        blocks().rev().filter(|(entry, block)| entry.role == "user" && MARKS.iter().any(|it| block[it].is_object()));
    let controls = items(&system).iter().chain(blocks().map(|(_, block)| block)).map(|block| &block["cache_control"]);
    Some(PromptCache {
        marks_system: true,
        marked_texts: marked
            .filter_map(|(_, block)| block["text"].as_str())
            .take(MAX_MARKED_TEXTS)
            .map(Into::into)
            .collect(),
        is_long: controls.chain([&control]).any(|control| control["ttl"] == "1h"),
    })
}
