//! Reads text into passages and tokens, the same way for an answer and for its sources.

mod calendar;
pub(super) mod citation;
mod identifier;
pub(super) mod layout;
mod number;
mod numeral;
mod piece;
mod sentences;
mod token;
pub(super) mod tree;
mod unit;
pub(super) mod words;

pub(super) use calendar::Date;
pub(super) use number::{Bound, Number};
pub(super) use token::{Kind, Token, tokenize};
pub(super) use unit::Measure;
