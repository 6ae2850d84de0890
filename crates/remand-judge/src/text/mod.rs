//! Reads text into passages and tokens, the same way for an answer and for its sources.

mod calendar;
pub(crate) mod citation;
mod identifier;
pub(crate) mod layout;
mod number;
mod numeral;
mod piece;
mod sentences;
mod token;
pub(crate) mod tree;
mod unit;
pub(crate) mod words;

pub(crate) use calendar::Date;
pub(crate) use number::{Bound, Number};
pub(crate) use sentences::sentences;
pub(crate) use token::{Kind, Token, tokenize};
pub(crate) use unit::Measure;
