//! Writes a conversation as the model expects it, with the Jinja template that it ships.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};
use serde::Deserialize;
use tokenizers::Tokenizer;

use super::ChatMessage;
use super::config::{CHAT_TEMPLATE, TOKENIZER_CONFIG};
use crate::Error;
use crate::folder::Folder;

const NAME: &str = "chat";
/// A template is a stranger's program. This many steps render thousands of messages.
const FUEL: u64 = 10_000_000;
const ZERO_WIDTH_SPACE: char = '\u{200b}';

#[derive(Default, Deserialize)]
struct TokenizerConfig {
    chat_template: Option<Source>,
    bos_token: Option<Token>,
    eos_token: Option<Token>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Source {
    One(String),
    Named(Vec<NamedSource>),
}

#[derive(Deserialize)]
struct NamedSource {
    name: String,
    template: String,
}

impl Source {
    fn for_chat(self) -> Option<String> {
        match self {
            Self::One(source) => Some(source),
            Self::Named(all) => all.into_iter().find(|one| one.name == "default").map(|one| one.template),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Token {
    Text(String),
    Described { content: String },
}

impl Token {
    fn text(self) -> String {
        let (Self::Text(content) | Self::Described { content }) = self;
        content
    }
}

pub(super) struct Template {
    environment: Environment<'static>,
    bos_token: String,
    pub(super) eos_token: String,
    control_tokens: Vec<String>,
}

impl Template {
    pub(super) fn load(folder: &Folder, tokenizer: &Tokenizer) -> Result<Self, Error> {
        let config: TokenizerConfig = folder.json_or_default(TOKENIZER_CONFIG)?;
        let source = if folder.has(CHAT_TEMPLATE) {
            folder.text(CHAT_TEMPLATE)?
        } else {
            config.chat_template.and_then(Source::for_chat).ok_or_else(|| {
                let reason = "it has no chat template; pick the model's Instruct or Chat version";
                Error::unsupported(&folder.name, reason)
            })?
        };
        let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        Ok(Self {
            environment: environment(source).map_err(failed)?,
            bos_token: config.bos_token.map(Token::text).unwrap_or_default(),
            eos_token: config.eos_token.map(Token::text).unwrap_or_default(),
            control_tokens: added.filter(|(_, token)| token.special).map(|(_, token)| token.content).collect(),
        })
    }

    /// The prompt, up to where the model's reply starts.
    pub(super) fn render(&self, messages: &[ChatMessage]) -> Result<String, Error> {
        let message = |message: &ChatMessage| {
            context! { role => message.role, content => self.defuse(&message.content) }
        };
        let variables = context! {
            messages => messages.iter().map(message).collect::<Value>(),
            bos_token => self.bos_token.as_str(),
            eos_token => self.eos_token.as_str(),
            add_generation_prompt => true,
            // On a CPU, thinking aloud costs minutes.
            enable_thinking => false,
            tools => (),
            documents => (),
        };
        self.environment.get_template(NAME).and_then(|chat| chat.render(variables)).map_err(failed)
    }

    /// Breaks up the likes of `<|im_end|>`, so that a message cannot end its turn and forge another.
    fn defuse(&self, content: &str) -> String {
        let mut text = content.to_owned();
        for token in self.control_tokens.iter().filter(|token| content.contains(*token)) {
            let mut broken = token.clone();
            broken.insert(token.ceil_char_boundary(1), ZERO_WIDTH_SPACE);
            text = text.replace(token, &broken);
        }
        text
    }
}

/// Jinja as `transformers` sets it up.
fn environment(source: String) -> Result<Environment<'static>, minijinja::Error> {
    let invalid = |detail: String| minijinja::Error::new(ErrorKind::InvalidOperation, detail);
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", move |detail: String| Err::<(), _>(invalid(detail)));
    environment.add_function("strftime_now", move |format: String| {
        jiff::fmt::strtime::format(format, jiff::Timestamp::now()).map_err(|cause| invalid(cause.to_string()))
    });
    // Unlike minijinja, Python does not iterate over none.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    // Jinja reads any line ending as a newline, which matters for a checkout on Windows.
    environment.add_template_owned(NAME, without_training_marks(&source.replace("\r\n", "\n")))?;
    Ok(environment)
}

/// `{% generation %}` blocks mark the text to train on. They render as their content, like `with`.
fn without_training_marks(source: &str) -> String {
    let rewrite = |statement: &str| {
        let tag = statement.split("%}").next().unwrap_or_default();
        match tag.trim_matches([' ', '-', '+']) {
            "generation" | "endgeneration" => statement.replacen("generation", "with", 1),
            _ => statement.to_owned(),
        }
    };
    source.split_inclusive("{%").map(rewrite).collect()
}

fn failed(cause: minijinja::Error) -> Error {
    Error::Template(cause.to_string())
}
