//! A chat model of the Llama or Qwen family.

mod config;
mod decoder;
mod rope;
mod sampler;
mod template;

use std::fmt;
use std::ops::ControlFlow;

use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer};

use self::config::{Config, GENERATION_CONFIG, GenerationConfig, TokenIds};
use self::decoder::{Cache, Decoder};
use self::sampler::Sampler;
use self::template::Template;
use crate::folder::Folder;
use crate::hub::Hub;
use crate::nn::on_workers;
use crate::{Download, Error};
use remand_core::reasoning;

/// The model behind a bare `local`: a 270 MB download that shows the loop at work, and little more.
pub const DEFAULT_CHAT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

const DEFAULT_MAX_TOKENS: u32 = 1024;
/// Prompt tokens that are read between two chances to cancel.
const PREFILL_TOKENS: usize = 48;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChatMessage {
    /// `"system"`, `"user"` or `"assistant"`.
    pub role: &'static str,
    /// The text of the turn.
    pub content: String,
}

/// How a reply is generated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sampling {
    /// The most tokens to generate. The default is 1,024.
    pub max_tokens: Option<u32>,
    /// 0 always picks the likeliest token. The default is in the model's `generation_config.json`.
    pub temperature: Option<f64>,
    /// On one machine, the same seed and input give the same reply.
    pub seed: u64,
}

/// A finished reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Generation {
    /// The answer, without any thinking block.
    pub text: String,
    /// Tokens in the prompt, with the template's own.
    pub input_tokens: u64,
    /// Tokens generated, with any thinking and the stop token.
    pub output_tokens: u64,
    /// Whether `max_tokens` or the end of the context stopped the reply.
    pub truncated: bool,
}

/// A Llama, Qwen2 or Qwen3 model that was trained for chat.
///
/// ```no_run
/// use std::ops::ControlFlow;
/// use remand_local::{ChatMessage, ChatModel, DEFAULT_CHAT_MODEL, Sampling};
///
/// let model = ChatModel::load(DEFAULT_CHAT_MODEL, &|_| {})?;
/// let question = ChatMessage { role: "user", content: "What is the capital of France?".into() };
/// let reply = model.generate(&[question], &Sampling::default(), &mut |_| ControlFlow::Continue(()))?;
/// assert!(reply.text.contains("Paris"));
/// # Ok::<(), remand_local::Error>(())
/// ```
pub struct ChatModel {
    folder: Folder,
    tokenizer: Tokenizer,
    template: Template,
    decoder: Decoder,
    defaults: GenerationConfig,
    stop_tokens: Vec<u32>,
    context_tokens: usize,
}

impl ChatModel {
    /// Loads a model from a folder, or by its Hugging Face name.
    ///
    /// A model that is not in the cache is downloaded first, with calls to `progress`.
    pub fn load(name_or_folder: &str, progress: &dyn Fn(Download)) -> Result<Self, Error> {
        let folder = Hub::from_env().find::<Config>(name_or_folder, progress)?;
        let config: Config = folder.config()?;
        let defaults: GenerationConfig = folder.json_or_default(GENERATION_CONFIG)?;
        let (tokenizer, decoder) = on_workers(|| {
            let (tokenizer, decoder) = rayon::join(|| folder.tokenizer(), || Decoder::load(&folder, &config));
            Ok((tokenizer?, decoder?))
        })?;
        let template = Template::load(&folder, &tokenizer)?;

        // Makers put the end of a turn in any one of three files.
        let listed = [&defaults.eos_token_id, &config.eos_token_id].into_iter().flatten();
        let mut stop_tokens: Vec<_> = listed.flat_map(TokenIds::as_slice).copied().collect();
        stop_tokens.extend(tokenizer.token_to_id(&template.eos_token));

        let context_tokens = config.shape.max_position_embeddings;
        Ok(Self { folder, tokenizer, template, decoder, defaults, stop_tokens, context_tokens })
    }

    /// Generates the next assistant turn, passing each new piece of the answer to `on_text`.
    ///
    /// While the prompt is read, and whenever a token adds no text, `on_text` is called with `""`.
    /// So a `Break` from it ends the call promptly, with [`Error::Cancelled`]. A prompt that leaves
    /// no room for a reply is [`Error::ContextOverflow`].
    pub fn generate(
        &self,
        messages: &[ChatMessage],
        sampling: &Sampling,
        on_text: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Generation, Error> {
        let prompt = self.template.render(messages)?;
        let prompt_ids = self.encode(&prompt)?;
        let room = self.context_tokens - prompt_ids.len();
        let limit = room.min(sampling.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) as usize);

        let mut text = String::new();
        let mut emit = |piece: &str| {
            text.push_str(piece);
            on_text(piece).continue_value().ok_or(Error::Cancelled)
        };

        let mut cache = self.decoder.new_cache();
        let mut chunks = prompt_ids.chunks(PREFILL_TOKENS);
        let mut unread = chunks.next_back().unwrap_or_default().to_vec();
        emit("")?;
        for chunk in chunks {
            on_workers(|| self.decoder.read(chunk, &mut cache))?;
            emit("")?;
        }

        let mut sampler = Sampler::new(&self.defaults, sampling, &prompt_ids);
        let mut stream = self.tokenizer.decode_stream(Vec::new(), DecodeOptions::default());
        let mut filter = reasoning::Filter::after(&prompt);
        let (mut output_tokens, mut truncated) = (0, true);
        for _ in 0..limit {
            let id = sampler.pick(self.logits_after(&unread, &mut cache)?);
            output_tokens += 1;
            if self.stop_tokens.contains(&id) {
                truncated = false;
                break;
            }
            let piece = stream.step(&[id]).map_err(|cause| self.folder.bad_tokenizer(cause))?;
            emit(&filter.push(&piece.unwrap_or_default()))?;
            unread = vec![id];
        }
        emit(&filter.finish())?;
        Ok(Generation { text, input_tokens: prompt_ids.len() as u64, output_tokens, truncated })
    }

    /// The prompt's tokens: at least one, and fewer than the context holds.
    fn encode(&self, prompt: &str) -> Result<Vec<u32>, Error> {
        let ids = self.folder.encode(&self.tokenizer, prompt, EncodeOptions::no_specials())?;
        match ids.len() {
            0 => Err(Error::Template("it wrote an empty prompt".into())),
            tokens if tokens >= self.context_tokens => {
                Err(Error::ContextOverflow { tokens, limit: self.context_tokens.saturating_sub(1) })
            }
            _ => Ok(ids),
        }
    }

    fn logits_after(&self, ids: &[u32], cache: &mut Cache) -> Result<Vec<f32>, Error> {
        let logits = on_workers(|| Ok(self.decoder.predict(self.decoder.read(ids, cache)?)))?;
        let finite = logits.iter().all(|logit| logit.is_finite());
        if finite { Ok(logits) } else { Err(self.folder.no_finite_result()) }
    }
}

impl fmt::Debug for ChatModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChatModel").field(&self.folder.name).finish()
    }
}
