//! Remand's in-process models: grounding and entailment for the judge, and chat for `--model local`.
//!
//! A model is named by its Hugging Face id, which is downloaded once into the user's Hugging Face
//! cache, or by a folder. Its safetensors weights are quantized to int8 as they load, and run on
//! the widest vector instructions that the CPU has.
//!
//! Every call blocks, so async code should make it on a blocking thread.

mod architecture;
mod chat;
mod encoder;
mod entailment;
mod error;
mod folder;
mod grounding;
mod hub;
mod nn;

pub use chat::{ChatMessage, ChatModel, DEFAULT_CHAT_MODEL, Generation, Sampling};
pub use entailment::Entailment;
pub use error::Error;
pub use grounding::GroundingModel;
pub use hub::Download;
