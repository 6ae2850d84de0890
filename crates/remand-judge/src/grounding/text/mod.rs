//! Reads text into passages and tokens, the same way for an answer and for its evidence.

mod calendar;
pub(super) mod layout;
mod number;
mod piece;
mod sentences;
mod token;
pub(super) mod tree;
pub(super) mod vocabulary;

pub(super) use number::{Bound, Number};
pub(super) use piece::lowercase;
pub(super) use token::{Kind, Polarity, Token, name_key, tokenize};
