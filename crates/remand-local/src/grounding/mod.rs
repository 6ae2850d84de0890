//! The judge's own model: DeBERTa-v3 with a small adapter, which says of each claim whether its context supports it.

use std::borrow::Cow;
use std::path::Path;
use std::{fmt, fs};

use remand_judge::{Scorer, ScorerError, Statement, Window};
use tokenizers::{EncodeOptions, Tokenizer};

use crate::encoder::{Config, Encoder};
use crate::folder::{CONFIG, Folder, TOKENIZER, WEIGHTS};
use crate::hub::{Hub, Pinned};
use crate::nn::weights::Weights;
use crate::nn::{on_workers, softmax};
use crate::{Download, Error};

/// The model that the adapter was trained on. Any other weights would make its scores meaningless.
const BASE: Pinned = Pinned {
    name: "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
    commit: "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
    files: &[
        (CONFIG, "a1c8011b852ae46d6ac26160d358fa595861d261352885f8f7bfcd2811030d9f"),
        (TOKENIZER, "05402ffae6dd382a8491b1d29bfc139bec5d332662e86a026f433ce54c25c202"),
        (WEIGHTS, "6e8f2af78c828dcbd5243aac40fb87430376f0b8a9c288f4993df3ea3558d557"),
    ],
};
/// The file that `training/train.py` writes.
const ADAPTER: &str = "adapter.safetensors";
const BUILT_IN_ADAPTER: &[u8] = include_bytes!("adapter.safetensors");

const CLS: u32 = 1;
const SEP: u32 = 2;
/// The classes are supported, unsupported and no claim.
const CLASSES: usize = 3;
const UNSUPPORTED: usize = 1;
/// The most tokens in a context with one claim. The judge's windows have fewer bytes than this.
const MAX_TOKENS: usize = 8192;

/// The local judge's model. It reads English.
///
/// ```no_run
/// use remand_judge::{Scorer, Statement, Window};
///
/// let model = remand_local::GroundingModel::load(&|_| {})?;
/// let claim = Statement { lead: String::new(), text: "Refunds are not provided.".into() };
/// let window = Window { context: "Refunds are allowed within 30 days.".into(), claims: vec![claim] };
/// assert!(model.score(&window)?[0] > 0.5);
/// # Ok::<(), remand_judge::ScorerError>(())
/// ```
pub struct GroundingModel {
    folder: Folder,
    tokenizer: Tokenizer,
    encoder: Encoder,
}

impl GroundingModel {
    /// Loads the built-in model. Its base, 380 MB, is downloaded first if it is not in the cache, with calls to `progress`.
    pub fn load(progress: &dyn Fn(Download)) -> Result<Self, Error> {
        Self::adapt(Hub::from_env().pinned(&BASE, progress)?, Path::new(ADAPTER), BUILT_IN_ADAPTER.into())
    }

    /// Loads the model from a folder that has a copy of the base, an `adapter.safetensors` of your own, or both.
    /// Gives `None` if `folder` has neither.
    pub fn load_from(folder: &str, progress: &dyn Fn(Download)) -> Result<Option<Self>, Error> {
        let folder = Folder::at(folder);
        let (path, has_adapter) = (folder.path.join(ADAPTER), folder.has(ADAPTER));
        let base = match (BASE.is_in(&folder), has_adapter) {
            (true, _) => folder,
            (false, true) => Hub::from_env().pinned(&BASE, progress)?,
            (false, false) => return Ok(None),
        };
        let adapter =
            if has_adapter { fs::read(&path).map_err(Error::io(&path))?.into() } else { BUILT_IN_ADAPTER.into() };
        Self::adapt(base, &path, adapter).map(Some)
    }

    fn adapt(folder: Folder, path: &Path, adapter: Cow<'static, [u8]>) -> Result<Self, Error> {
        let config: Config = folder.config()?;
        let weights = Weights::open(&folder)?.with_adapter(path, adapter)?;
        let (tokenizer, encoder) = on_workers(|| {
            let (tokenizer, encoder) = rayon::join(|| folder.tokenizer(), || Encoder::load(&weights, &config, CLASSES));
            Ok((tokenizer?, encoder?))
        })?;
        Ok(Self { folder, tokenizer, encoder })
    }

    /// `[CLS]`, then each of `texts` with a `[SEP]` after it.
    fn encode(&self, texts: &[&str]) -> Result<Vec<u32>, Error> {
        // A `[SEP]` in a text is text, and not the model's separator.
        let options = EncodeOptions::no_specials().with_encode_special_tokens(true);
        let mut ids = vec![CLS];
        for text in texts {
            ids.extend(self.folder.encode(&self.tokenizer, *text, options.clone())?);
            ids.push(SEP);
        }
        Ok(ids)
    }

    fn doubts(&self, window: &Window) -> Result<Vec<f32>, Error> {
        let context = self.encode(&[&window.context])?;
        let encode =
            |Statement { lead, text }: &Statement| self.encode(&[&**lead, &**text][usize::from(lead.is_empty())..]);
        let claims = window.claims.iter().map(encode).collect::<Result<Vec<_>, _>>()?;
        let tokens = context.len() + claims.iter().map(Vec::len).max().unwrap_or(0);
        if tokens > MAX_TOKENS {
            return Err(Error::ContextOverflow { tokens, limit: MAX_TOKENS });
        }
        let mut logits = on_workers(|| self.encoder.classify_claims(&context, &claims))?;
        if !logits.values.iter().all(|logit| logit.is_finite()) {
            return Err(self.folder.no_finite_result());
        }
        logits.rows_mut().for_each(softmax);
        Ok(logits.rows().map(|shares| shares[UNSUPPORTED]).collect())
    }
}

impl Scorer for GroundingModel {
    fn score(&self, window: &Window) -> Result<Vec<f32>, ScorerError> {
        Ok(self.doubts(window)?)
    }
}

impl fmt::Debug for GroundingModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroundingModel").field(&self.folder.name).finish()
    }
}
