//! Words and values, each marked with its clause and whether it is denied.

use super::calendar::{self, Date, Time};
use super::identifier;
use super::number::{self, Number};
use super::piece::{Ahead, Piece, Shape, lowercase, pieces};
use super::vocabulary::{Role, key_of, look_up, role};

/// With a capital these are names, even at the start of a sentence.
const NAMES_THAT_ARE_WORDS: &[&str] = &[
    "amazon", "amber", "apple", "bill", "bob", "chase", "dawn", "faith", "frank", "grace", "grant", "jack", "joy",
    "mark", "nick", "pat", "ray", "rob", "sue",
];

/// After these, a capital marks any noun.
const GERMAN_ARTICLES: &[&str] = &[
    "der", "die", "das", "den", "dem", "ein", "eine", "einen", "einem", "einer", "keine", "ihr", "ihre", "ihren",
    "ihrer", "unser", "unsere", "zum", "zur",
];
/// "and", in languages whose other function words all have one role.
const FOREIGN_ANDS: &[&str] = &["und", "aber", "et", "mais", "y", "pero", "och"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Function(Role),
    Word,
    Name,
    /// A code, URL or address, which must match exactly.
    Id,
    Weekday(u8),
    Number(Number),
    Date(Date),
    Time(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Polarity {
    Stated,
    Denied,
    /// The name of a field whose value is null.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    /// Equal for the forms of one word, and for equal values.
    pub key: u64,
    /// A hash of a word's first letters, which related words share.
    pub root: u32,
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
    pub clause: u16,
    /// Its rank among common English words.
    pub rank: Option<u16>,
    /// It opens a sentence, so a capital says little.
    pub opens: bool,
    pub polarity: Polarity,
}

impl Token {
    pub(crate) fn is_content(&self) -> bool {
        !matches!(self.kind, Kind::Function(_))
    }

    /// Whether it is a name or a value, which cannot be reworded.
    pub(crate) fn is_value(&self) -> bool {
        match self.kind {
            Kind::Function(_) | Kind::Word => false,
            Kind::Number(number) => !number.idiom,
            _ => true,
        }
    }

    pub(crate) fn is_denied(&self) -> bool {
        self.polarity == Polarity::Denied
    }

    pub(crate) fn is(&self, function_word: &str) -> bool {
        self.key == key_of(function_word)
    }

    pub(crate) fn text<'a>(&self, source: &'a str) -> &'a str {
        &source[self.start as usize..self.end as usize]
    }

    /// Whether this, in a claim, says what `fact` says.
    #[inline]
    pub(crate) fn reports(&self, fact: &Self) -> bool {
        let is_text = |token: &Self| matches!(token.kind, Kind::Function(_) | Kind::Word | Kind::Name | Kind::Id);
        if is_text(self) || is_text(fact) { self.key == fact.key } else { self.reports_value(fact) }
    }

    fn reports_value(&self, fact: &Self) -> bool {
        match (&self.kind, &fact.kind) {
            (Kind::Number(ours), Kind::Number(theirs)) => ours.reports(theirs),
            (Kind::Date(ours), Kind::Date(theirs)) => ours.reports(theirs),
            (Kind::Time(ours), Kind::Time(theirs)) => ours.reports(theirs),
            (Kind::Weekday(day), Kind::Date(date)) => date.weekday() == Some(*day),
            // "from 9 to 5", "on the 3rd"
            (Kind::Number(hour), Kind::Time(time)) | (Kind::Time(time), Kind::Number(hour)) => {
                hour.unit.is_none() && hour.value <= 24.0 && hour.value % 12.0 * 60.0 == f64::from(time.minutes % 720)
            }
            (Kind::Number(day), Kind::Date(date)) => day.ordinal && day.value == f64::from(date.day),
            _ => self.key == fact.key,
        }
    }
}

pub(crate) fn tokens_of(text: &str, is_record: bool) -> Vec<Token> {
    let mut tokens = Vec::new();
    tokenize(text, is_record, &mut tokens);
    tokens
}

/// Appends the tokens of one passage. In a record, each `field: value;` is a clause.
pub(crate) fn tokenize(text: &str, is_record: bool, tokens: &mut Vec<Token>) {
    let lower = lowercase(text);
    let pieces = pieces(text, &lower);
    let first = tokens.len();
    let (mut at, mut clause, mut opens) = (0, 0_u16, true);
    while let Some(piece) = pieces.get(at) {
        if piece.shape == Shape::Mark {
            let parts = matches!(piece.text, "," | "(" | ")" | "—" | "，" | "、") && !is_record;
            clause = clause.saturating_add(u16::from(parts || piece.text == ";"));
            opens |= !is_record && matches!(piece.text, ":" | "\"" | "“" | "." | "!" | "?");
            at += 1;
            continue;
        }
        let (kind, key, rank, used) = read(text, &lower, &pieces[..at], Ahead(&pieces[at..]), opens);
        let joins = kind == Kind::Function(Role::Conjunction)
            || kind == Kind::Function(Role::Foreign) && FOREIGN_ANDS.contains(&piece.text)
            || piece.text == "e" && !piece.capital && !piece.glued && !Ahead(&pieces[at..]).at(1).glued;
        let in_range = joins && matches!(&tokens[first..], [.., before, low] if before.is("between") && low.is_value());
        clause = clause.saturating_add(u16::from(joins && !in_range && !is_record));
        let root = key_of(&piece.text[..piece.text.floor_char_boundary(5)]) as u32;
        let (start, end) = (piece.start as u32, pieces[at + used - 1].end() as u32);
        let mut token = Token { key, root, kind, start, end, clause, rank, opens, polarity: Polarity::Stated };
        if let Some((key, rank)) = without_negative_prefix(piece.text).filter(|_| kind == Kind::Word) {
            (token.key, token.rank, token.polarity) = (key, rank, Polarity::Denied);
        }
        tokens.push(token);
        if let Kind::Date(Date { year: year @ 1.., .. }) = kind {
            let year = Number { year: true, ..Number::exactly(year.into()) };
            tokens.push(Token { key: number_key(&year), kind: Kind::Number(year), ..token });
        }
        (at, opens) = (at + used, false);
    }
    let last_or = tokens[first..].iter().rfind(|token| token.is("or")).map_or(0, |token| token.clause);
    let mut denying = false;
    for clause in tokens[first..].chunk_by_mut(|a, b| a.clause == b.clause) {
        // "no garage, street parking, or valet" denies all three.
        let is_item = !is_record && clause.len() <= 4 && clause[0].clause <= last_or;
        mark_denials(&lower, clause, denying && is_item);
        denying = clause.last().is_some_and(Token::is_denied);
    }
}

fn number_key(number: &Number) -> u64 {
    crate::fence::fnv(&number.value.to_le_bytes())
}

/// The kind, key and rank of the token that starts here, and how many pieces it takes.
fn read(
    text: &str,
    lower: &str,
    before: &[Piece<'_>],
    ahead: Ahead<'_>,
    opens: bool,
) -> (Kind, u64, Option<u16>, usize) {
    let piece = ahead.at(0);
    if let Some((date, used)) = calendar::date(before, ahead, opens) {
        return (Kind::Date(date), u64::from(date.month) << 8 | u64::from(date.day), None, used);
    }
    // The "T" and "Z" of 2021-03-04T10:00Z are no words.
    let in_timestamp =
        matches!(piece.text, "t" | "z") && piece.glued && before.last().is_some_and(|b| b.shape == Shape::Digits);
    if in_timestamp {
        return (Kind::Function(Role::Plain), key_of("at"), None, 1);
    }
    if let Some((time, used)) = calendar::time(before, ahead) {
        return (Kind::Time(time), 1 << 16 | u64::from(time.minutes), None, used);
    }
    if let Some((quarter, used)) = calendar::quarter(ahead) {
        return (Kind::Id, key_of(&format!("q{quarter}")), None, used);
    }
    if let Some(used) = identifier::length(ahead) {
        let id = &lower[piece.start..ahead.at(used - 1).end()];
        let id = id.trim_start_matches("https://").trim_start_matches("http://").trim_start_matches("www.");
        let id = id.strip_prefix('v').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(id);
        return (Kind::Id, key_of(&id.replace(['-', '_'], "")), None, used);
    }
    if let Some((number, used)) = number::read(before, ahead) {
        return (Kind::Number(number), number_key(&number), None, used);
    }
    if let Some(day) = calendar::weekday(piece.text) {
        return (Kind::Weekday(day), 2 << 16 | u64::from(day), None, 1);
    }
    if ahead.joins(1, &["'", "’"]) && ahead.at(2).text == "t" {
        return (Kind::Function(Role::Negator), key_of("not"), None, 3);
    }
    if [piece.text, ahead.at(1).text, ahead.at(2).text] == ["out", "of", "stock"] {
        return (Kind::Function(Role::Negator), key_of("not"), None, 2);
    }
    // "check in" is "check-in", and has nothing to do with "check out".
    let particle = 1 + usize::from(ahead.joins(1, &["-"]));
    if matches!(piece.text, "check" | "log" | "sign" | "opt") && matches!(ahead.at(particle).text, "in" | "out") {
        let (key, rank) = look_up(&[piece.text, ahead.at(particle).text].concat());
        return (Kind::Word, key, rank, particle + 1);
    }
    // "Wi-Fi" is "WiFi", and "e-mail" is "email".
    let halves = [piece, ahead.at(2)];
    if ahead.joins(1, &["-"])
        && halves.iter().all(|half| half.shape == Shape::Letters)
        && piece.text.len() <= 2
        && !matches!(piece.text, "no" | "in" | "on" | "up" | "to" | "of" | "us" | "uk")
    {
        let (key, rank) = look_up(&[piece.text, halves[1].text].concat());
        return (if halves[1].capital { Kind::Name } else { Kind::Word }, key, rank, 3);
    }
    // "U.S." is "US".
    let initials = (0..8)
        .take_while(|i| ahead.at(2 * i).text.len() == 1 && ahead.at(2 * i).capital && ahead.at(2 * i + 1).text == ".");
    if let letters @ 2.. = initials.count() {
        let word: String = (0..letters).map(|i| ahead.at(2 * i).text).collect();
        return (Kind::Name, name_key(&word), None, 2 * letters - 1);
    }
    let shouts = piece.text.len() > 1 && text[piece.start..piece.end()].bytes().all(|b| b.is_ascii_uppercase());
    // "Plan A" and "vitamin D" name something; "I" does not.
    let is_label = piece.text.len() == 1 && piece.capital && !opens && piece.text != "i" && !piece.glued;
    if is_label || shouts && matches!(piece.text, "us" | "it" | "who" | "la") {
        return (Kind::Name, name_key(piece.text), None, 1);
    }
    // "CNNs" is "CNN".
    if let Some(letters) = text[piece.start..piece.end()].strip_suffix('s')
        && letters.len() > 1
        && letters.bytes().all(|b| b.is_ascii_uppercase())
    {
        return (Kind::Name, name_key(&piece.text[..letters.len()]), None, 1);
    }
    let next = ahead.at(1);
    if piece.capital
        && NAMES_THAT_ARE_WORDS.contains(&piece.text)
        && !matches!(next.text, "the" | "a" | "an" | "your" | "it")
    {
        return (Kind::Name, look_up(piece.text).0, None, 1);
    }
    // "not only", "no more than 5" and "no. 1" deny nothing.
    let is_idiom = matches!(next.text, "only" | "just" | "matter" | "doubt")
        || matches!(next.text, "more" | "less" | "fewer") && ahead.at(2).text == "than"
        || piece.text == "no" && ahead.joins(1, &["-"])
        || piece.text == "no" && ahead.at(1 + usize::from(next.text == ".")).shape == Shape::Digits;
    match role(piece.text) {
        Some(Role::Negator) if is_idiom => (Kind::Function(Role::Plain), key_of(piece.text), None, 1),
        Some(role) => (Kind::Function(role), key_of(piece.text), None, 1),
        None if matches!(piece.text, "failed" | "fails" | "declined") && ahead.at(1).text == "to" => {
            (Kind::Function(Role::Negator), key_of("not"), None, 2)
        }
        None => {
            let (key, rank) = look_up(piece.text);
            let is_german_noun = before.last().is_some_and(|word| GERMAN_ARTICLES.contains(&word.text));
            (
                if piece.capital && !is_german_noun && (!opens || rank.is_none()) { Kind::Name } else { Kind::Word },
                key,
                rank,
                1,
            )
        }
    }
}

/// The key of an acronym, which must differ from that of the function word with the same letters.
pub(crate) fn name_key(letters: &str) -> u64 {
    match letters {
        "us" => look_up("usa").0,
        _ if role(letters).is_some() => !key_of(letters),
        _ => look_up(letters).0,
    }
}

/// "unavailable" is "available", denied.
fn without_negative_prefix(word: &str) -> Option<(u64, Option<u16>)> {
    let rest = match word {
        "invalid" | "inactive" | "incorrect" | "incomplete" | "ineligible" | "impossible" | "illegal"
        | "insufficient" | "ineffective" | "incompatible" => &word[2..],
        _ if ["under", "uni", "unless", "until", "unknown", "uncover"].iter().any(|not| word.starts_with(not)) => {
            return None;
        }
        _ => word.strip_prefix("un").or(word.strip_prefix("non")).filter(|rest| rest.len() >= 4)?,
    };
    Some(look_up(rest)).filter(|(_, rank)| rank.is_some())
}

/// A negator denies the next few words. One that ends a `field: no` denies the field.
fn mark_denials(lower: &str, clause: &mut [Token], continues: bool) {
    const REACH: usize = 4;
    let flip = |token: &mut Token| token.polarity = if token.is_denied() { Polarity::Stated } else { Polarity::Denied };
    if let [field @ .., last] = clause
        && lower[..last.start as usize].trim_end().ends_with(':')
    {
        if last.kind == Kind::Function(Role::Negator) {
            field.iter_mut().filter(|token| token.is_content()).for_each(flip);
        } else if last.text(lower) == "unknown" {
            field.iter_mut().for_each(|token| token.polarity = Polarity::Unknown);
        }
    }
    let mut reach = if continues { REACH } else { 0 };
    for token in clause {
        match token.kind {
            Kind::Function(Role::Negator) => reach = REACH,
            Kind::Function(_)
                if ["because", "when", "if", "who", "which", "since"].iter().any(|word| token.is(word)) =>
            {
                reach = 0
            }
            Kind::Function(_) => {}
            _ if reach > 0 => {
                flip(token);
                reach -= 1;
            }
            _ => {}
        }
    }
}
