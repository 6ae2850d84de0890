//! A number as its format shows it: with its zeros, dashes, currency and unit.
//!
//! Unlike a spreadsheet, this never rounds a digit away and does not group thousands, and a negative number always has
//! a minus sign. The libraries that apply formats round, so they cannot serve.

/// Excel takes no longer format.
const MAX_FORMAT_CHARS: usize = 255;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// A place for a digit. If the number has none for it, `0` shows a zero, and `#` and `?` show nothing.
    Digit {
        is_padded: bool,
    },
    Point,
    Literal(char),
}

const ZERO: Token = Token::Digit { is_padded: true };

/// One of a format's parts between semicolons.
#[derive(Default)]
struct Section {
    tokens: Vec<Token>,
    /// Such as `<=9999999`.
    condition: Option<String>,
    is_percent: bool,
    /// Whether it shows a fraction, an exponent, or thousands or millions, which all round.
    is_rounding: bool,
}

pub(super) fn shown(number: f64, format: &str) -> String {
    let sections = sections(format);
    let section = section_for(number, &sections).filter(|section| !section.is_rounding && number.is_finite());
    let Some(section) = section else { return plain(number) };
    if !section.has_digits() {
        // A word such as "Yes" stands for the number. A dash or a blank only hides it.
        let word = section.literals();
        return if word.contains(char::is_alphabetic) { word.trim().to_owned() } else { plain(number) };
    }
    let text = section.apply(&plain(number.abs() * if section.is_percent { 100.0 } else { 1.0 }));
    match text.trim() {
        text if number >= 0.0 || text.starts_with(['-', '−']) => text.to_owned(),
        text => format!("-{}", text.replace(['(', ')', '-'], "").trim()),
    }
}

/// A sheet shows 15 digits, which hides the error in 0.1 + 0.2.
fn plain(number: f64) -> String {
    let rounded = format!("{number:.14e}").parse().ok().filter(|_| number.fract() != 0.0);
    // Adding zero drops the sign of -0.
    (rounded.unwrap_or(number) + 0.0).to_string()
}

/// Without conditions, the sections are for positive numbers, negative ones and zero.
fn section_for(number: f64, sections: &[Section]) -> Option<&Section> {
    if sections.iter().any(|section| section.condition.is_some()) {
        return sections.iter().find(|section| section.condition.as_ref().is_none_or(|it| holds(it, number)));
    }
    let own = if number < 0.0 {
        sections.get(1)
    } else {
        // An accounting format shows zero as a dash, with blank places after it.
        let shows_zero = |section: &&Section| !section.has_digits() || section.tokens.contains(&ZERO);
        sections.get(2).filter(|_| number == 0.0).filter(shows_zero)
    };
    own.or(sections.first())
}

fn holds(condition: &str, number: f64) -> bool {
    let bound = condition.trim_start_matches(['<', '=', '>']);
    let operator = &condition[..condition.len() - bound.len()];
    bound.trim().parse().is_ok_and(|bound: f64| {
        [('<', number < bound), ('=', number == bound), ('>', number > bound)]
            .into_iter()
            .any(|(sign, is_met)| is_met && operator.contains(sign))
    })
}

fn sections(format: &str) -> Vec<Section> {
    let (mut sections, mut section) = (Vec::new(), Section::default());
    let mut chars = format.chars().take(MAX_FORMAT_CHARS).peekable();
    while let Some(c) = chars.next() {
        let is_before_digit = matches!(chars.peek(), Some('0' | '#' | '?'));
        match c {
            ';' => sections.push(std::mem::take(&mut section)),
            '0' | '#' | '?' => section.tokens.push(Token::Digit { is_padded: c == '0' }),
            '.' if is_before_digit && !section.tokens.contains(&Token::Point) => section.tokens.push(Token::Point),
            ',' => section.is_rounding |= !is_before_digit,
            '/' if matches!(chars.peek(), Some('#' | '?' | '1'..='9')) => section.is_rounding = true,
            'E' | 'e' if matches!(chars.peek(), Some('+' | '-')) => section.is_rounding = true,
            '"' => section.tokens.extend(chars.by_ref().take_while(|c| *c != '"').map(Token::Literal)),
            '\\' => section.tokens.extend(chars.next().map(Token::Literal)),
            // Padding as wide as the next character, or made of it.
            '_' | '*' => drop(chars.next()),
            '@' => section.tokens.push(ZERO),
            'G' | 'g' if chars.clone().take(6).map(|c| c.to_ascii_lowercase()).eq("eneral".chars()) => {
                chars.nth(5);
                section.tokens.push(ZERO);
            }
            // A currency and its locale, a condition, or a colour.
            '[' => {
                let inside: String = chars.by_ref().take_while(|c| *c != ']').collect();
                if let Some(currency) = inside.strip_prefix('$') {
                    section.tokens.extend(currency.chars().take_while(|c| *c != '-').map(Token::Literal));
                } else if inside.starts_with(['<', '=', '>']) {
                    section.condition = Some(inside);
                }
            }
            _ => {
                section.is_percent |= c == '%';
                section.tokens.push(Token::Literal(c));
            }
        }
    }
    sections.push(section);
    sections
}

impl Token {
    fn is_digit(&self) -> bool {
        matches!(self, Self::Digit { .. })
    }

    fn literal(&self) -> Option<char> {
        if let Self::Literal(c) = self { Some(*c) } else { None }
    }
}

impl Section {
    fn has_digits(&self) -> bool {
        self.tokens.iter().any(Token::is_digit)
    }

    fn literals(&self) -> String {
        self.tokens.iter().filter_map(Token::literal).collect()
    }

    /// Puts the digits of `number`, which has no sign, in their places.
    fn apply(&self, number: &str) -> String {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let end = self.tokens.iter().rposition(Token::is_digit).map_or(0, |last| last + 1);
        let point = self.tokens[..end].iter().position(|token| *token == Token::Point).unwrap_or(end);
        let (before, after) = self.tokens.split_at(point);
        let first = before.iter().position(Token::is_digit).unwrap_or(point);

        // The whole part is filled from the right, and its first place takes all the digits that are left.
        let (mut digits, mut reversed) = (whole.chars().rev(), String::new());
        for token in before[first..].iter().rev() {
            reversed.extend(match token {
                Token::Digit { is_padded } => digits.next().or(is_padded.then_some('0')),
                other => other.literal(),
            });
        }
        reversed.extend(digits);

        let mut text: String =
            before[..first].iter().filter_map(Token::literal).chain(reversed.chars().rev()).collect();
        let decimals = after.iter().filter(|token| **token == ZERO).count();
        if decimals > 0 || !fraction.is_empty() {
            text += &format!(".{fraction:0<decimals$}");
        }
        text.extend(after.iter().filter_map(Token::literal));
        text
    }
}
