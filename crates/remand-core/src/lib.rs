//! Remand's recovery rules, provider dialects and failure classes.
//!
//! Nothing here opens a socket, reads a clock or keeps global state: time and randomness come in as
//! arguments, so every rule can be tested by table and by property. Most programs want the `remand`
//! crate, whose driver carries out what [`recovery::Recovery`] decides. Only what that crate re-exports is stable API.

mod cause;
pub mod dialect;
mod document;
mod effort;
mod failure;
pub mod join;
pub mod json;
mod message;
pub mod metadata;
pub mod model_id;
mod outcome;
pub mod provider;
pub mod reasoning;
pub mod recovery;
pub mod relay;
pub mod repair;
mod secret;
pub mod stop_sequences;
mod suggest;
pub mod text_calls;
mod transcript;
pub mod trim;
mod unsupported;
mod usage;
mod verdict;

pub use cause::{PassedOver, Stop, Wait, WaitCause};
pub use document::Document;
pub use effort::{Effort, Efforts};
pub use failure::{Class, ErrorReply, Failure};
pub use message::{Image, Message, Native, Part, ToolCall, ToolOutcome, ToolResult, Turn, estimate_tokens};
pub use metadata::Metadata;
pub use outcome::{Attempt, AttemptResult, Draft, Outcome, Role, Source, Stage, Status, ToolRecord};
pub use secret::Secret;
pub use suggest::{is_slip_for, unknown_name};
pub use transcript::{Speaker, Transcript};
pub use unsupported::{Reasoning, Unsupported};
pub use usage::Usage;
pub use verdict::{Decision, Finding, Verdict};

/// Declares an enum whose variants have one fixed name each, in JSON, in messages and in storage.
macro_rules! named {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in JSON.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use named;
