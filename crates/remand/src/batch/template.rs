//! Text with `{column}` in it. JSON and code in a prompt keep their braces without any escape.

/// Longer than any header.
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// What stood between two braces, which may name a column.
    Name(&'a str),
}

/// `{{` is one brace, and so is the `}}` that closes it.
pub(super) fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut open_escapes = 0;
    std::iter::from_fn(move || {
        let (piece, length) = match rest.find(['{', '}']) {
            _ if rest.is_empty() => return None,
            Some(0) if rest.starts_with("{{") => {
                open_escapes += 1;
                (Piece::Text("{"), 2)
            }
            Some(0) if rest.starts_with("}}") && open_escapes > 0 => {
                open_escapes -= 1;
                (Piece::Text("}"), 2)
            }
            Some(0) => name_at(rest).map_or((Piece::Text(&rest[..1]), 1), |name| (Piece::Name(name), name.len() + 2)),
            brace => {
                let length = brace.unwrap_or(rest.len());
                (Piece::Text(&rest[..length]), length)
            }
        };
        rest = &rest[length..];
        Some(piece)
    })
}

fn name_at(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let (name, after) = inside.split_at(inside.find(['{', '}', '"', '\n'])?);
    (after.starts_with('}') && !name.trim().is_empty() && name.len() <= MAX_NAME_BYTES).then_some(name)
}

pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter_map(|piece| if let Piece::Name(name) = piece { Some(name) } else { None })
}

/// Whether this can only be meant as a column, unlike `{a: 1}` or the `{3}` of a pattern.
pub(super) fn is_surely_a_column(name: &str) -> bool {
    name.chars().any(char::is_alphabetic) && !name.contains([':', ',', ';', '=', '|'])
}

/// A value is put in as it is, so braces in it name nothing.
pub(super) fn fill<'a>(text: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut filled = String::with_capacity(text.len());
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => filled += text,
            Piece::Name(name) => match value_of(name) {
                Some(value) => filled += value,
                None => filled.extend(["{", name, "}"]),
            },
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_columns_are_filled() {
        for (template, expected) in [
            ("Say {a}.", "Say {b}é."),
            (r#"As {"x": {"y": "{a}"}}"#, r#"As {"x": {"y": "{b}é"}}"#),
            (r#"{{"x": 1}} {{a}} {{{a}}}"#, r#"{"x": 1} {a} {{b}é}"#),
            (r"\d{3} {} { } } {", r"\d{3} {} { } } {"),
        ] {
            assert_eq!(super::fill(template, |name| (name == "a").then_some("{b}é")), expected);
        }
    }
}
