//! The models as a user meets them: real ones from the hub, and tiny ones for each architecture.

mod architectures;
mod bad_files;
mod chat;
mod entailment;
mod grounding;
mod tiny;

use std::ops::ControlFlow;

use remand_local::{ChatMessage, ChatModel, Error, Generation, Sampling};

/// The model, or `None` with a message if the hub cannot supply it. In CI that is a failure.
fn or_skip<T>(loaded: Result<T, Error>) -> Option<T> {
    match loaded {
        Ok(model) => Some(model),
        Err(error @ (Error::Unreachable { .. } | Error::NotFound { .. })) => {
            remand_mock::skip(&format!("a model ({error})"));
            None
        }
        Err(error) => panic!("{error}"),
    }
}

fn pair(premise: &str, hypothesis: &str) -> (String, String) {
    (premise.to_owned(), hypothesis.to_owned())
}

fn user(content: &str) -> ChatMessage {
    ChatMessage { role: "user", content: content.to_owned() }
}

fn at_most(tokens: u32) -> Sampling {
    Sampling { max_tokens: Some(tokens), ..Sampling::default() }
}

fn ask(model: &ChatModel, question: &str, sampling: &Sampling) -> Result<Generation, Error> {
    model.generate(&[user(question)], sampling, &mut |_| ControlFlow::Continue(()))
}
