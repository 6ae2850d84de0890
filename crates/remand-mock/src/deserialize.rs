//! How a [`Reply`] is written in JSON or TOML.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Reply;
use crate::reply::Call;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    text: Option<String>,
    echo: bool,
    tool_call: Option<Call>,
    tool_calls: Vec<Call>,
    status: Option<u16>,
    quota: bool,
    auth: bool,
    overflow: bool,
    model_gone: bool,
    filtered: bool,
    truncated: Option<String>,
    paused: Option<String>,
    empty: bool,
    reset: bool,
    reset_after: Option<String>,
    silence: bool,
    cut: Option<String>,
    stall: Option<String>,
    keep_alives: bool,
    error_after: Option<String>,
    raw: Option<Raw>,
    unsupported: Option<String>,

    retry_after: Option<f64>,
    headers: Headers,
    delay: f64,
    pace: f64,
    pieces: Option<usize>,
    usage: Option<Usage>,
    thinking: Option<String>,
    commentary: Option<String>,
    finish_reason: Option<String>,
    times: Option<usize>,
    when: Option<String>,
    judge: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `status`, `headers` and `body`")]
struct Raw {
    status: u16,
    #[serde(default)]
    headers: Headers,
    #[serde(default)]
    body: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `input` and `output`")]
struct Usage {
    input: u64,
    output: u64,
    #[serde(default)]
    cached: u64,
    #[serde(default)]
    cache_write: u64,
}

/// Values may be numbers or booleans, as in `x-should-retry = false`.
#[derive(Default, Deserialize)]
struct Headers(BTreeMap<String, Value>);

impl Headers {
    fn into_pairs(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter().map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    }
}

impl Table {
    fn into_reply(self) -> Result<Reply, String> {
        let calls: Vec<Call> = self.tool_call.into_iter().chain(self.tool_calls).collect();
        let mut kinds = [
            ("text", self.text.map(Reply::text)),
            ("echo", self.echo.then(Reply::echo)),
            ("status", self.status.map(Reply::status)),
            ("quota", self.quota.then(Reply::quota)),
            ("auth", self.auth.then(Reply::auth)),
            ("overflow", self.overflow.then(Reply::overflow)),
            ("model_gone", self.model_gone.then(Reply::model_gone)),
            ("filtered", self.filtered.then(Reply::filtered)),
            ("truncated", self.truncated.map(Reply::truncated)),
            ("paused", self.paused.map(Reply::paused)),
            ("empty", self.empty.then(Reply::empty)),
            ("reset", self.reset.then(Reply::reset)),
            ("reset_after", self.reset_after.map(Reply::reset_after)),
            ("silence", self.silence.then(Reply::silence)),
            ("cut", self.cut.map(Reply::cut)),
            ("stall", self.stall.map(Reply::stall)),
            ("keep_alives", self.keep_alives.then(Reply::keep_alives)),
            ("error_after", self.error_after.map(Reply::error_after)),
            ("unsupported", self.unsupported.map(Reply::unsupported)),
            ("raw", self.raw.map(|raw| Reply::raw(raw.status, raw.headers.into_pairs(), raw.body))),
        ]
        .into_iter()
        .filter_map(|(name, reply)| Some((name, reply?)));
        let mut base = match (kinds.next(), kinds.next()) {
            (Some((one, _)), Some((other, _))) => {
                return Err(format!("a reply cannot be both `{one}` and `{other}`; make them two replies"));
            }
            (Some((_, reply)), None) => reply,
            (None, _) if !calls.is_empty() => Reply::empty(),
            (None, _) => {
                return Err("a reply must say what it is, with `text`, `status`, `tool_call` or the like".into());
            }
        };
        base.headers.extend(self.headers.into_pairs());
        Ok(Reply {
            calls,
            thinking: self.thinking,
            commentary: self.commentary,
            finish_reason: self.finish_reason,
            cached: self.usage.as_ref().map_or((0, 0), |usage| (usage.cached, usage.cache_write)),
            usage: self.usage.map(|usage| (usage.input, usage.output)),
            retry_after: self.retry_after,
            delay: self.delay,
            pace: self.pace,
            pieces: self.pieces,
            times: self.times,
            when: self.when,
            is_for_judge: self.judge || base.is_for_judge,
            ..base
        })
    }
}

impl<'de> Deserialize<'de> for Reply {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reply = deserializer.deserialize_any(ReplyVisitor)?;
        reply.check().map_err(Error::custom)?;
        Ok(reply)
    }
}

// An untagged enum would do, but its only error is that no variant matched.
struct ReplyVisitor;

impl<'de> Visitor<'de> for ReplyVisitor {
    type Value = Reply;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a reply: a string of text, an HTTP status or a table")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Reply, E> {
        Ok(Reply::text(text))
    }

    fn visit_u64<E: Error>(self, code: u64) -> Result<Reply, E> {
        code.try_into().map(Reply::status).map_err(|_| E::invalid_value(Unexpected::Unsigned(code), &self))
    }

    fn visit_i64<E: Error>(self, code: i64) -> Result<Reply, E> {
        code.try_into().map(Reply::status).map_err(|_| E::invalid_value(Unexpected::Signed(code), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Reply, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(map))?.into_reply().map_err(Error::custom)
    }
}
