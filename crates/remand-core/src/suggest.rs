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

/// Whether `name` is `known` but for letter case and punctuation and, if `allows_typos`, a slip or two of the finger.
pub fn is_slip_for(name: &str, known: &str, allows_typos: bool) -> bool {
    let letters = |name: &str| String::from_iter(name.to_lowercase().chars().filter(|c| c.is_alphanumeric()));
    let (name, known) = (letters(name), letters(known));
    let typos = if allows_typos { (known.chars().count() / 4).min(2) } else { 0 };
    strsim::osa_distance(&name, &known) <= typos
}
