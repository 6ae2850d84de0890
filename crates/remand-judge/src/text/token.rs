//! Words and values, each with a key that its other spellings share.

use rust_stemmers::{Algorithm, Stemmer};

use super::calendar::{self, Date, Time};
use super::number::{self, Number};
use super::piece::{Ahead, Piece, Shape, lowercase, pieces};
use super::{identifier, words};
use crate::fence::fnv;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Function,
    Negator,
    /// A function word of another language than English.
    Foreign,
    Word,
    Name,
    /// A code, URL or address, which must match exactly.
    Id,
    /// Its last nine digits.
    Phone(u32),
    Weekday(u8),
    Number(Number),
    Date(Date),
    Time(Time),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    /// Equal for the forms of one word, and for equal values.
    pub key: u64,
    pub kind: Kind,
    start: u32,
    end: u32,
    /// It opens a sentence, so a capital says little.
    pub opens: bool,
}

impl Token {
    pub(crate) fn is_word(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Name)
    }

    pub(crate) fn is_content(&self) -> bool {
        !matches!(self.kind, Kind::Function | Kind::Negator | Kind::Foreign)
    }

    /// Whether it is a number, date or code, which can be compared exactly.
    pub(crate) fn is_value(&self) -> bool {
        self.is_content() && !self.is_word() && !matches!(self.kind, Kind::Number(Number { idiom: true, .. }))
    }

    pub(crate) fn number(&self) -> Option<Number> {
        if let Kind::Number(number) = self.kind { Some(number) } else { None }
    }

    pub(crate) fn text<'a>(&self, source: &'a str) -> &'a str {
        &source[self.start as usize..self.end as usize]
    }

    /// Whether this, in a claim, says what `fact` says.
    pub(crate) fn reports(&self, fact: &Self) -> bool {
        match (&self.kind, &fact.kind) {
            (Kind::Number(ours), Kind::Number(theirs)) => ours.reports(theirs),
            (Kind::Date(ours), Kind::Date(theirs)) => ours.reports(theirs),
            (Kind::Time(ours), Kind::Time(theirs)) => ours.reports(theirs),
            (Kind::Weekday(day), Kind::Date(date)) => date.weekday() == Some(*day),
            // "from 9 to 5"
            (Kind::Number(hour), Kind::Time(time)) | (Kind::Time(time), Kind::Number(hour)) => {
                hour.unit.is_none() && hour.value <= 24.0 && hour.value % 12.0 * 60.0 == f64::from(time.minutes % 720)
            }
            (Kind::Phone(phone), Kind::Number(digits)) | (Kind::Number(digits), Kind::Phone(phone)) => {
                digits.value % 1e9 == f64::from(*phone)
            }
            _ => self.key == fact.key,
        }
    }
}

pub(crate) fn tokenize(text: &str) -> Vec<Token> {
    let lower = lowercase(text);
    let pieces = pieces(text, &lower);
    let (mut tokens, mut at, mut opens) = (Vec::new(), 0, true);
    while let Some(piece) = pieces.get(at) {
        if piece.shape == Shape::Mark {
            opens |= matches!(piece.text, ":" | "\"" | "“" | "." | "!" | "?");
            at += 1;
            continue;
        }
        let (kind, key, used) = read(&lower, &pieces[..at], Ahead(&pieces[at..]), opens);
        let token = Token { key, kind, start: piece.start as u32, end: pieces[at + used - 1].end() as u32, opens };
        tokens.push(token);
        if let Kind::Date(Date { year: year @ 1.., .. }) = kind {
            let year = Number { year: true, ..Number::exactly(year.into()) };
            tokens.push(Token { key: number_key(&year), kind: Kind::Number(year), ..token });
        }
        (at, opens) = (at + used, false);
    }
    tokens
}

fn number_key(number: &Number) -> u64 {
    fnv(&number.value.to_le_bytes())
}

/// The kind and key of the token that starts here, and how many pieces it takes.
fn read(lower: &str, before: &[Piece<'_>], ahead: Ahead<'_>, opens: bool) -> (Kind, u64, usize) {
    let (piece, key) = (ahead.at(0), |text: &str| fnv(text.as_bytes()));
    // The "T" of 2021-03-04T10:00 would begin a code.
    if piece.text == "t" && piece.glued && before.last().is_some_and(|last| last.shape == Shape::Digits) {
        (Kind::Function, key("at"), 1)
    } else if let Some((date, used)) = calendar::date(before, ahead, opens) {
        (Kind::Date(date), u64::from(date.month) << 8 | u64::from(date.day), used)
    } else if let Some((time, used)) = calendar::time(ahead) {
        (Kind::Time(time), 1 << 16 | u64::from(time.minutes), used)
    } else if let Some((digits, used)) = identifier::phone(before, ahead) {
        (Kind::Phone(digits), 1 << 32 | u64::from(digits), used)
    } else if let Some(used) = identifier::length(ahead) {
        let id = &lower[piece.start..ahead.at(used - 1).end()];
        let id = id.trim_start_matches("https://").trim_start_matches("http://").trim_start_matches("www.");
        (Kind::Id, key(&id.trim_start_matches('v').replace(['-', '_'], "")), used)
    } else if let Some((number, used)) = number::read(before, ahead) {
        (Kind::Number(number), number_key(&number), used)
    } else if let Some(day) = calendar::WEEKDAY.get(piece.text) {
        (Kind::Weekday(*day), 2 << 16 | u64::from(*day), 1)
    } else if ahead.joins(1, &["'", "’"]) && ahead.at(2).text == "t" {
        (Kind::Negator, key("not"), 3)
    } else if let Some(kind) = words::function_word(piece.text) {
        (kind, key(piece.text), 1)
    } else {
        let stem = Stemmer::create(Algorithm::English).stem(&piece.text[..piece.text.floor_char_boundary(40)]);
        (if piece.capital && !opens { Kind::Name } else { Kind::Word }, key(&stem), 1)
    }
}
