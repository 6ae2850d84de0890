//! The JSON that asks for one verdict.

use remand_core::{Transcript, unknown_name};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::lenient::{items, strings, text};
use crate::{Case, Check, Error, Evidence};

const FIELDS: &[&str] = &["task", "agent_output", "evidence", "criteria", "checks", "messages", "retain"];

/// What `remand judge` and `POST /v1/judge` read. Only `agent_output` is required, and null means absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Request {
    /// What the agent was asked.
    pub task: String,
    /// What it answered. An object or a list is read as its JSON text.
    pub agent_output: String,
    /// A string or a list. An object, such as a tool's result, is read as its JSON text. Evidence that is given and
    /// empty, as after a search that found nothing, is one blank text, which supports no claim.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// A string or a list.
    pub criteria: Vec<String>,
    /// One check or a list.
    pub checks: Vec<Check>,
    /// The conversation before the answer, in OpenAI's or Anthropic's format, tool calls included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Value>,
    /// Whether the ledger may keep the content.
    pub retain: bool,
}

impl Request {
    /// The case to judge. The request's `checks` belong to the [`Judge`](crate::Judge), so take them first.
    ///
    /// # Errors
    /// If the evidence is too large.
    pub fn into_case(self) -> Result<Case, Error> {
        let Self { task, agent_output: output, evidence, criteria, messages, .. } = self;
        let Transcript { system, turns: conversation } = Transcript::from_json(&messages);
        Ok(Case { task, system, conversation, output, evidence: Evidence::new(evidence)?, criteria, ..Case::default() })
    }

    fn from_fields(mut fields: Map<String, Value>) -> Result<Self, String> {
        // A misspelt `evidence` that was ignored would let every answer pass.
        if let Some(name) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
            return Err(unknown_name("field", name, FIELDS));
        }
        let mut take = |name| fields.remove(name).unwrap_or_default();
        Ok(Self {
            task: match take("task") {
                Value::Null => String::new(),
                Value::String(task) => task,
                _ => return Err("`task` must be a string".into()),
            },
            agent_output: match take("agent_output") {
                Value::Null => {
                    return Err("`agent_output` is missing; give the answer to judge".into());
                }
                output => text(output),
            },
            evidence: evidence(take("evidence"))?,
            criteria: strings(take("criteria")).ok_or("`criteria` must be a string or a list of strings")?,
            checks: items(take("checks")).into_iter().map(Check::from_value).collect::<Result<_, _>>()?,
            messages: match take("messages") {
                Value::Null => Vec::new(),
                Value::Array(messages) if messages.iter().all(Value::is_object) => messages,
                _ => return Err("`messages` must be a list of messages, as in a Chat Completions request".into()),
            },
            retain: match take("retain") {
                Value::Null => false,
                retain => retain.as_bool().ok_or("`retain` must be true or false")?,
            },
        })
    }
}

impl<'de> Deserialize<'de> for Request {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Object(fields) => Self::from_fields(fields).map_err(D::Error::custom),
            _ => Err(D::Error::custom(r#"a request is an object, such as {"agent_output": "…", "evidence": "…"}"#)),
        }
    }
}

pub(crate) fn evidence(value: Value) -> Result<Vec<String>, String> {
    match value {
        Value::Number(_) | Value::Bool(_) => Err("`evidence` must be a string, an object or a list of them".into()),
        // Records stay in one list, so that they can be counted and summed.
        Value::Array(ref list) if !list.is_empty() && list.iter().all(Value::is_object) => Ok(vec![text(value)]),
        Value::Null => Ok(Vec::new()),
        _ => Ok(Evidence::given(items(value).into_iter().map(text).collect())),
    }
}
