//! Gathers what an error body says, whatever its shape.
//!
//! Providers nest the same few facts in a dozen ways, so the body is walked as untyped JSON. Only
//! known keys are followed: others, such as `input`, echo the user's text, which must not steer us.

use serde_json::{Map, Value};

use super::Head;
use crate::secret::scrub_echo;

const CODE_KEYS: &[&str] = &["code", "error_code", "type", "__type", "status", "status_code", "reason", "limit_source"];
const TEXT_KEYS: &[&str] = &["message", "Message", "msg", "detail", "error", "error_description", "raw"];
const NESTING_KEYS: &[&str] = &["details", "innererror", "metadata", "violations", "response", "choices", "x_groq"];

/// Errors are short; more than this is a page or an echo of the request.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_SUMMARY_BYTES: usize = 500;
/// Each proxy may wrap an error in a string, and each string begins the parser's count of depth anew.
const MAX_WRAPPINGS: u8 = 3;
/// Parsed, a body can take forty times its size. Past this, its status alone counts.
pub(crate) const MAX_ERROR_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct ErrorBody {
    /// The HTTP status or, inside a 200, the one that the body names.
    pub status: u16,
    /// Every code and type, in lower case.
    pub codes: Vec<String>,
    /// Gemini's violated quotas, in lower case.
    pub quotas: Vec<String>,
    /// Every message, in lower case.
    pub text: String,
    /// The parameter at fault.
    pub param: Option<String>,
    /// The short fields of an error of the usual shape, on which clients act.
    pub fields: Option<Map<String, Value>>,
    /// Gemini's `RetryInfo`.
    pub retry_delay: Option<String>,
    /// OpenRouter puts rate-limit headers in the body.
    pub headers: Vec<(String, String)>,
    /// Whether OpenRouter's moderation flagged the input.
    pub flagged: bool,
    messages: Vec<String>,
    wrappings: u8,
}

impl ErrorBody {
    pub(super) fn read(head: &Head, body: &[u8]) -> Self {
        let mut error = Self { status: head.status, ..Self::default() };
        // AWS names the exception in a header, before a colon and a URL.
        error
            .codes
            .extend(head.header("x-amzn-errortype").and_then(|name| name.split(':').next()).map(str::to_lowercase));
        if body.len() > MAX_ERROR_BYTES {
            error.add_message(&format!(
                "HTTP {} with more than {} MiB, which was not read",
                head.status,
                MAX_ERROR_BYTES >> 20
            ));
            return error;
        }
        match crate::json::from_slice(body) {
            Ok(json) => {
                error.walk("error", &json);
                error.fields = json["error"].is_object().then(|| short_fields(&json["error"]));
            }
            Err(_) => error.add_message(page_title(&String::from_utf8_lossy(body))),
        }
        error.text = error.messages.join("\n").to_lowercase();
        error
    }

    fn walk(&mut self, key: &str, value: &Value) {
        let nests = TEXT_KEYS.contains(&key) || NESTING_KEYS.contains(&key);
        match value {
            Value::Object(fields) if key == "headers" => {
                self.headers.extend(fields.iter().map(|(name, value)| (name.to_lowercase(), plain(value))));
            }
            // A choice's `message` is the model's text, not the provider's.
            Value::Object(choice) if key == "choices" => {
                choice.get("error").into_iter().for_each(|e| self.walk("error", e))
            }
            Value::Object(fields) if nests => fields.iter().for_each(|(key, value)| self.walk(key, value)),
            Value::Array(items) if nests => items.iter().for_each(|item| self.walk(key, item)),
            Value::Null => {}
            Value::String(name) if key == "param" => self.param = Some(one_line([name.as_str()])),
            // Servers that are built on pydantic give a path instead, which begins with `body`.
            Value::Array(path) if key == "loc" && self.param.is_none() => {
                self.param = Some(one_line([&*Vec::from_iter(path.iter().skip(1).map(plain)).join(".")]));
            }
            _ if matches!(key, "flagged_input" | "reasons") => self.flagged = true,
            Value::String(id) if key == "quotaId" => self.quotas.push(id.to_lowercase()),
            Value::String(delay) if key == "retryDelay" => self.retry_delay = Some(delay.clone()),
            Value::String(text) if TEXT_KEYS.contains(&key) => {
                match serde_json::from_str::<Value>(text) {
                    // OpenRouter relays the real provider's error as JSON inside a string.
                    Ok(inner) if (inner.is_object() || inner.is_array()) && self.wrappings < MAX_WRAPPINGS => {
                        self.wrappings += 1;
                        self.walk(key, &inner);
                        self.wrappings -= 1;
                    }
                    _ => self.add_message(text),
                }
            }
            Value::String(_) | Value::Number(_) if CODE_KEYS.contains(&key) => {
                let code = plain(value);
                if let (200..300, Ok(status @ 400..600)) = (self.status, code.parse()) {
                    self.status = status;
                }
                self.codes.push(code.to_lowercase());
            }
            _ => {}
        }
    }

    fn add_message(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.messages.push(text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned());
        }
    }

    /// One printable line for people.
    pub(super) fn summary(&self, head: &Head) -> String {
        if let (300..400, Some(location)) = (head.status, head.header("location")) {
            let location = one_line(location.split('?').take(1));
            return format!("HTTP {}, redirected to {location}; set the base URL to the final address", head.status);
        }
        let line = one_line(self.messages.iter().map(String::as_str));
        if line.is_empty() { format!("HTTP {} with no message", head.status) } else { line }
    }
}

/// A provider's words as one short, printable line.
pub(crate) fn one_line<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let words = texts.into_iter().flat_map(|text| text.split(|c: char| c.is_whitespace() || c.is_control()));
    let mut line = String::new();
    for word in words.filter(|word| !word.is_empty()).map(scrub_echo) {
        line.push_str(if line.is_empty() { "" } else { " " });
        let room = MAX_SUMMARY_BYTES.saturating_sub(line.len());
        if word.len() > room {
            // Half of a key could not be recognised and masked later. A script without spaces can still be cut.
            let fitting = &word[..word.floor_char_boundary(room)];
            return line + fitting.trim_end_matches(|c: char| c.is_ascii()) + "…";
        }
        line.push_str(word);
    }
    line
}

fn short_fields(error: &Value) -> Map<String, Value> {
    let is_short = |value: &&Value| value.as_str().map_or(value.is_number(), |text| text.len() <= 128);
    let field = |name: &str| (name.to_owned(), error.get(name).filter(is_short).cloned().unwrap_or_default());
    ["type", "code", "param"].into_iter().map(field).collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A proxy's HTML error page says all that matters in its title.
fn page_title(body: &str) -> &str {
    body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).map_or(body, |(title, _)| title)
}
