//! A model's files on disk, whether the user named their folder or they came from the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenizers::{EncodeOptions, Inputs, Tokenizer};

use crate::Error;
use crate::architecture::Architecture;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const SHARD_INDEX: &str = "model.safetensors.index.json";

pub(crate) struct Folder {
    /// What the user called the model.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

impl Folder {
    /// The folder that `name` would be as a path, whether it exists or not.
    pub(crate) fn at(name: &str) -> Self {
        Self { name: name.to_owned(), path: expand_home(name) }
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.path.join(file).is_file()
    }

    /// Whether everything that any model needs is here.
    pub(crate) fn is_complete(&self) -> bool {
        self.has(CONFIG)
            && self.has(TOKENIZER)
            && self.weight_files().is_ok_and(|files| files.iter().all(|file| self.has(file)))
    }

    pub(crate) fn lacks(&self, file: &str) -> Error {
        let needed = format!("{CONFIG}, {TOKENIZER} and weights in safetensors format");
        Error::unsupported(&self.name, format!("it has no {file}; a model needs {needed}"))
    }

    pub(crate) fn text(&self, file: &str) -> Result<String, Error> {
        if !self.has(file) {
            return Err(self.lacks(file));
        }
        let path = self.path.join(file);
        let bytes = fs::read(&path).map_err(Error::io(&path))?;
        let mut text = String::from_utf8(bytes).map_err(|cause| Error::damaged(&path, cause))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(text)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T, Error> {
        serde_json::from_str(&self.text(file)?).map_err(|cause| Error::damaged(&self.path.join(file), cause))
    }

    pub(crate) fn json_or_default<T: DeserializeOwned + Default>(&self, file: &str) -> Result<T, Error> {
        if self.has(file) { self.json(file) } else { Ok(T::default()) }
    }

    pub(crate) fn no_finite_result(&self) -> Error {
        Error::damaged(&self.path, "its weights give no finite result")
    }

    pub(crate) fn config<A: Architecture>(&self) -> Result<A, Error> {
        #[derive(Deserialize)]
        struct Kind {
            model_type: String,
            quantization_config: Option<serde_json::Value>,
        }
        let Kind { model_type, quantization_config } = self.json(CONFIG)?;
        let refuse = |reason: String| Error::unsupported(&self.name, reason);
        if !A::MODEL_TYPES.contains(&model_type.as_str()) {
            let known = A::MODEL_TYPES.join(", ");
            return Err(refuse(format!("its architecture is `{model_type}`; pick one of {known}")));
        }
        if quantization_config.is_some() {
            return Err(refuse("its weights are already quantized; pick the original".into()));
        }
        let config: A = self.json(CONFIG)?;
        config.check().map_err(|reason| refuse(format!("{reason}; pick another model")))?;
        Ok(config)
    }

    pub(crate) fn tokenizer(&self) -> Result<Tokenizer, Error> {
        tokenizers::from_str(&self.text(TOKENIZER)?).map_err(|cause| self.bad_tokenizer(cause))
    }

    /// All the tokens of `input`, whatever padding or cutting the tokenizer's file asks for.
    pub(crate) fn encode(
        &self,
        tokenizer: &Tokenizer,
        input: impl Into<Inputs>,
        options: EncodeOptions,
    ) -> Result<Vec<u32>, Error> {
        let encodings = tokenizer.encode(input, &options.without_padding().without_truncation());
        let encodings = encodings.wait().map_err(|cause| self.bad_tokenizer(cause))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    pub(crate) fn bad_tokenizer(&self, cause: impl Display) -> Error {
        Error::damaged(&self.path.join(TOKENIZER), cause)
    }

    /// The names of the files that hold the weights.
    pub(crate) fn weight_files(&self) -> Result<BTreeSet<String>, Error> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        if self.has(WEIGHTS) || !self.has(SHARD_INDEX) {
            return Ok(BTreeSet::from([WEIGHTS.to_owned()]));
        }
        let files: BTreeSet<_> = self.json::<Index>(SHARD_INDEX)?.weight_map.into_values().collect();
        // The index comes from a stranger, and its names become paths that a download writes to.
        match files.iter().find(|file| Path::new(file).file_name() != Some(file.as_ref())) {
            Some(file) => {
                let cause = format!("the shard `{file}` is outside the model's folder");
                Err(Error::damaged(&self.path.join(SHARD_INDEX), cause))
            }
            None => Ok(files),
        }
    }
}

/// No shell expands the `~` in `local/~/models/qwen`, or in a settings file.
pub(crate) fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
