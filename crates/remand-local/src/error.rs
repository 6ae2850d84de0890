//! Why a model could not be loaded or run.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Why a model could not be loaded or run. Each message names the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input does not fit the model.
    #[error(
        "the input is {tokens} tokens long, over this model's limit of {limit}; shorten it, or \
         pick a model with a longer context"
    )]
    ContextOverflow {
        /// The length of the input.
        tokens: usize,
        /// The most that the model takes.
        limit: usize,
    },

    /// The caller's callback asked to stop.
    #[error("generation was cancelled")]
    Cancelled,

    /// The name is neither a folder nor a model that the hub will show.
    #[error(
        "`{name}` is neither a folder nor a model on Hugging Face; check the spelling (a name \
         looks like `owner/model`), and set HF_TOKEN if the model is private"
    )]
    NotFound {
        /// The name as given.
        name: String,
    },

    /// The hub knows the model but withholds its files.
    #[error(
        "access to `{name}` was refused; if the model is gated, accept its terms on its Hugging \
         Face page and set HF_TOKEN, or else pick another model"
    )]
    Gated {
        /// The model's hub name.
        name: String,
    },

    /// The model is not cached and the hub cannot be used.
    #[error(
        "`{name}` is not downloaded yet, and {cause}; try again with a connection to the hub \
         (HF_ENDPOINT names a mirror, HTTPS_PROXY a proxy), or copy the model's files here and \
         name their folder instead"
    )]
    Unreachable {
        /// The model's hub name.
        name: String,
        /// What stopped the download.
        cause: String,
    },

    /// The model is of a kind that Remand does not run.
    #[error("cannot run `{name}`: {reason}")]
    Unsupported {
        /// The name as given.
        name: String,
        /// What is unsupported, and what would work.
        reason: String,
    },

    /// A model file does not hold what it should.
    #[error(
        "{} is damaged or incomplete ({cause}); replace it, or delete the model's folder from the \
         Hugging Face cache to download it again",
        path.display()
    )]
    Damaged {
        /// The file or folder at fault.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },

    /// A model file could not be read or written.
    #[error(
        "cannot use {}: {cause}; check the permissions and free space (HF_HOME moves the cache)",
        path.display()
    )]
    Io {
        /// The file or folder at fault.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },

    /// The model's chat template does not accept the conversation.
    #[error("the model's chat template failed: {0}; change the messages, or pick another model")]
    Template(String),

    /// The worker threads could not be started.
    #[error("cannot start the model's threads: {0}; raise the limit on processes or memory")]
    Threads(String),
    /// The thread that ran the model ended without a result.
    #[error("the model stopped, which is a bug in Remand: {0}")]
    Stopped(String),
}

impl Error {
    pub(crate) fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn unsupported(name: &str, reason: impl Display) -> Self {
        Self::Unsupported { name: name.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
