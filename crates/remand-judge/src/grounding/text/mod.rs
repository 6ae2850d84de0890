//! Reads text into passages and tokens, the same way for an answer and for its evidence.

mod calendar;
mod identifier;
pub(super) mod layout;
mod number;
mod numeral;
mod piece;
mod sentences;
mod token;
pub(super) mod tree;
mod unit;
pub(super) mod vocabulary;

pub(super) use number::{Bound, Number};
pub(super) use piece::lowercase;
pub(super) use token::{Kind, Polarity, Token, name_key, tokenize, tokens_of};
pub(super) use unit::{Measure, Unit};
