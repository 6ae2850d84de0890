//! Errors for misspelt names.

const MAX_SHOWN_CHARS: usize = 60;

/// Says that `name` is no known `what`, and suggests the nearest or lists them all.
pub fn unknown_name(what: &str, name: &str, known: &[&str]) -> String {
    let name: String = name.chars().take(MAX_SHOWN_CHARS).collect();
    let likeness = |known: &&str| strsim::jaro_winkler(&name.to_lowercase(), &known.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => {
            format!("unknown {what} `{name}`; did you mean `{nearest}`?")
        }
        Some(_) => format!("unknown {what} `{name}`; use one of: {}", known.join(", ")),
        None => format!("unknown {what} `{name}`; none is defined"),
    }
}

/// Whether `name` is `known` but for letter case, punctuation and a slip or two of the finger. Names with digits
/// differ from their next versions by no more than that, so for them only letter case is let go.
pub fn is_slip_for(name: &str, known: &str) -> bool {
    if [name, known].iter().any(|name| name.contains(|c: char| c.is_ascii_digit())) {
        return name.trim().eq_ignore_ascii_case(known);
    }
    let letters = |name: &str| String::from_iter(name.to_lowercase().chars().filter(|c| c.is_alphanumeric()));
    let (name, known) = (letters(name), letters(known));
    strsim::osa_distance(&name, &known) <= (known.chars().count() / 4).min(2)
}
