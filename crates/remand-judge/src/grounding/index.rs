//! The evidence, tokenized and indexed so that a claim's words and values are found at any size.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::text::layout::Layout;
use super::text::vocabulary::{Role, Words, key_of, look_up};
use super::text::{Kind, Number, Token, Unit, name_key, tokenize, tokens_of};

/// A word or value that occurs more often than this is too common to search by.
const MAX_HITS: usize = 2_000;

static REGIONS: Words = Words::new(|| Words::keys("country state province"));

#[derive(Debug, Default)]
pub(crate) struct Index {
    pub(super) passages: Vec<Passage>,
    tokens: Vec<Token>,
    /// The passages that hold each word.
    words: HashMap<u64, Vec<u32>>,
    /// Numbers, dates and times in order of their coordinates, each with its passage and token.
    values: Vec<(f64, u32, u32)>,
    /// Other spellings of names and codes, such as initials.
    aliases: HashSet<u64>,
    /// Codes for countries and states, in lower case.
    places: HashSet<String>,
    /// The currencies that it names, with an amount or without.
    pub(super) currencies: Vec<&'static Unit>,
    roots: HashSet<u32>,
    /// Hashes of runs of two and three tokens, and of three with the middle one left open.
    runs: HashSet<u64>,
    /// How many items each list and table has.
    counts: Vec<usize>,
    pub(super) is_english: bool,
}

#[derive(Debug)]
pub(super) struct Passage {
    pub text: String,
    pub is_record: bool,
    pub context: Option<usize>,
    tokens: Range<usize>,
}

impl Index {
    pub(crate) fn new(texts: &[impl AsRef<str>]) -> Self {
        let mut layout = Layout::default();
        texts.iter().for_each(|text| layout.add(text.as_ref()));
        let mut index = Self { counts: layout.counts, ..Self::default() };
        index.counts.push(texts.len());
        index.counts.sort_unstable();
        index.counts.dedup();
        let mut language = Language::default();
        for (id, passage) in layout.passages.into_iter().enumerate() {
            let first = index.tokens.len();
            tokenize(&passage.text, passage.is_record, &mut index.tokens);
            language.count(&passage.text, &index.tokens[first..]);
            index.register(id as u32, &passage.text, first);
            let tokens = first..index.tokens.len();
            index.passages.push(Passage {
                text: passage.text,
                is_record: passage.is_record,
                context: passage.context,
                tokens,
            });
        }
        index.values.sort_by(|a, b| a.0.total_cmp(&b.0));
        index.is_english = language.is_english();
        index
    }

    fn register(&mut self, passage: u32, text: &str, first: usize) {
        let tokens = &self.tokens[first..];
        for (token, at) in tokens.iter().zip(first as u32..).filter(|(token, _)| token.is_content()) {
            let coordinates = coordinates(&token.kind);
            if coordinates.is_empty() {
                let passages = self.words.entry(token.key).or_default();
                passages.extend((passages.last() != Some(&passage)).then_some(passage));
                self.roots.insert(token.root);
            }
            self.values.extend(coordinates.into_iter().map(|coordinate| (coordinate, passage, at)));
            let unit = match token.kind {
                Kind::Number(number) => number.unit,
                _ if token.end - token.start == 3 => Unit::named(&token.text(text).to_ascii_lowercase()),
                _ => None,
            };
            self.currencies.extend(unit.filter(|unit| unit.is_currency() && !self.currencies.contains(unit)));
            if token.kind == Kind::Id {
                self.aliases.extend(parts(token.text(text)).iter().map(|part| part.key));
            }
        }
        for pair in tokens.windows(2).filter(|pair| REGIONS.has(pair[0].key)) {
            let code = pair[1].text(text);
            if code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_uppercase()) {
                self.places.insert(code.to_lowercase());
            }
        }
        self.aliases.extend(initials(text, tokens).into_iter().map(|(key, _)| key));
        self.runs.extend(tokens.windows(2).map(|run| chain(&[run[0].key, run[1].key])));
        for run in tokens.windows(3) {
            self.runs.extend([chain(&[run[0].key, run[1].key, run[2].key]), chain(&[run[0].key, 0, run[2].key])]);
        }
    }

    pub(super) fn tokens(&self, passage: usize) -> &[Token] {
        &self.tokens[self.passages[passage].tokens.clone()]
    }

    /// How many words and values the passage has, without its function words.
    pub(super) fn content(&self, passage: usize) -> usize {
        self.tokens(passage).iter().filter(|token| token.is_content()).count()
    }

    /// Whether a list or table has this many items.
    pub(super) fn has_count(&self, number: &Number) -> bool {
        number.unit.is_none() && number.value > 1.0 && self.counts.iter().any(|count| *count as f64 == number.value)
    }

    pub(super) fn size(&self) -> usize {
        self.tokens.len()
    }

    /// The passages that say what `token` says, in order.
    pub(super) fn find(&self, token: &Token) -> Vec<u32> {
        let windows = windows(&token.kind);
        if windows.is_empty() {
            return self
                .words
                .get(&token.key)
                .map_or_else(Vec::new, |found| found.iter().take(MAX_HITS).copied().collect());
        }
        let near = windows.into_iter().flat_map(|(low, high)| {
            let first = self.values.partition_point(|value| value.0 < low);
            self.values[first..].iter().take_while(move |value| value.0 <= high).take(20 * MAX_HITS)
        });
        let agreeing = near.filter(|value| token.reports(&self.tokens[value.2 as usize]));
        let mut found: Vec<_> = agreeing.map(|value| value.1).take(MAX_HITS).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    pub(super) fn has_word(&self, key: u64) -> bool {
        self.words.contains_key(&key)
    }

    /// Whether a name or code is here in another spelling, such as "UN" for "United Nations".
    pub(super) fn has_alias(&self, token: &Token, text: &str) -> bool {
        let known = |token: &Token| self.aliases.contains(&token.key) || !self.find(token).is_empty();
        let name = token.text(text).to_lowercase();
        let shortens = |code: &String| {
            name.strip_prefix(&code[..1]).is_some_and(|rest| rest.len() > 2 && rest.contains(&code[1..]))
        };
        // "Kenya" and "Kenyan"
        let is_kin = |suffix: &&str| {
            let other = name.strip_suffix(*suffix).map_or_else(|| format!("{name}{suffix}"), str::to_owned);
            other.len().min(name.len()) >= 5 && self.has_word(look_up(&other).0)
        };
        self.aliases.contains(&token.key)
            || token.kind == Kind::Name && ["n", "an", "ian", "ese"].iter().any(is_kin)
            || token.kind == Kind::Name
                && token.rank.is_none()
                && self.places.len() <= 3
                && self.places.iter().any(shortens)
            || token.kind == Kind::Id
                && matches!(parts(token.text(text)).as_slice(), [a, b] if known(a) && self.has_run(&[a.key, b.key]))
    }

    pub(super) fn has_root(&self, token: &Token) -> bool {
        self.roots.contains(&token.root)
    }

    /// Whether these keys occur in a row. A 0 between two others stands for any token.
    pub(super) fn has_run(&self, keys: &[u64]) -> bool {
        self.runs.contains(&chain(keys))
    }
}

fn chain(keys: &[u64]) -> u64 {
    keys.iter().fold(1, |hash: u64, key| (hash.rotate_left(23) ^ key).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The words and numbers inside a code: "ORD" and 1234 in "ORD-1234".
fn parts(id: &str) -> Vec<Token> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in id.chars() {
        if c.is_ascii_digit() != last.is_ascii_digit() && c != '.' && last != '.' {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() || c == '.' && last.is_ascii_digit() { c } else { ' ' });
        last = c;
    }
    tokens_of(&spaced, false)
}

/// The key of the initials of each run of names, and the tokens that it stands for.
pub(super) fn initials(text: &str, tokens: &[Token]) -> Vec<(u64, Range<usize>)> {
    let mut found = Vec::new();
    let is_capital =
        |token: &Token| token.is_content() && token.text(text).starts_with(|c: char| c.is_ascii_uppercase());
    for first in (0..tokens.len()).filter(|first| is_capital(&tokens[*first])) {
        let run = tokens[first..]
            .iter()
            .take(6)
            .take_while(|token| is_capital(token) || ["of", "and", "for"].iter().any(|word| token.is(word)));
        let mut letters = String::new();
        for (at, token) in run.enumerate().filter(|(_, token)| token.is_content()) {
            letters.extend(token.text(text).chars().next().map(|c| c.to_ascii_lowercase()));
            if letters.len() > 1 {
                found.push((name_key(&letters), first..first + at + 1));
            }
        }
    }
    found
}

/// Where a value is filed. Kinds may collide, since every hit is compared in full.
fn coordinates(kind: &Kind) -> Vec<f64> {
    let mut coordinates = match kind {
        Kind::Number(number) => vec![number.value, number.other, number.in_base_unit()],
        Kind::Date(date) => {
            let weekday = date.weekday().map(|day| f64::from(day) + 0.25);
            [date_coordinate(date.month, date.day), date.day.into()].into_iter().chain(weekday).collect()
        }
        Kind::Time(time) => vec![hour_coordinate(time.minutes)],
        Kind::Weekday(day) => vec![f64::from(*day) + 0.25],
        _ => Vec::new(),
    };
    coordinates.dedup();
    coordinates
}

/// The ranges of coordinates in which whatever a value reports must lie.
fn windows(kind: &Kind) -> Vec<(f64, f64)> {
    let point = |at: f64| (at - at.abs() * 1e-12, at + at.abs() * 1e-12);
    match kind {
        Kind::Number(number) => {
            let (low, high) = number.range();
            let mut windows = vec![(low, high), point(number.other)];
            if number.unit.is_some() {
                let base = number.in_base_unit() / number.value;
                let heat = [(number.value - 32.0) / 1.8, number.value * 1.8 + 32.0].map(|at| (at - 1.0, at + 1.0));
                windows.extend([(low * base * 0.97, high * base * 1.03), (low / 100.0, high / 100.0)]);
                windows.extend(heat.into_iter().filter(|_| number.is_heat()));
            }
            windows
        }
        Kind::Date(date) if date.day == 0 => {
            vec![(date_coordinate(date.month, 0), date_coordinate(date.month, 31))]
        }
        Kind::Date(date) => {
            vec![point(date_coordinate(date.month, date.day)), point(date_coordinate(date.day, date.month))]
        }
        _ => coordinates(kind).into_iter().map(point).collect(),
    }
}

fn date_coordinate(month: u8, day: u8) -> f64 {
    -1e6 + f64::from(month) * 32.0 + f64::from(day)
}

/// From 1 to 12, so that a bare "9" finds 9:00 and 21:00.
fn hour_coordinate(minutes: u16) -> f64 {
    f64::from((minutes + 660) % 720 + 60) / 60.0
}

/// Tells English, which the entailment model reads, from other languages.
#[derive(Default)]
pub(super) struct Language {
    english: usize,
    other: usize,
}

impl Language {
    pub(super) fn count(&mut self, text: &str, tokens: &[Token]) {
        for token in tokens {
            let is_ascii = || token.text(text).is_ascii();
            match token.kind {
                Kind::Function(Role::Foreign) => self.other += 2,
                Kind::Function(_) if token.key == key_of("a") || token.key == key_of("in") => {}
                Kind::Function(_) if is_ascii() => self.english += 2,
                Kind::Word | Kind::Name if token.rank.is_some() => self.english += 1,
                Kind::Word if !is_ascii() => self.other += 2,
                Kind::Word => self.other += 1,
                _ => {}
            }
        }
    }

    pub(super) fn is_english(&self) -> bool {
        self.other < 2 || self.other < self.english
    }
}
