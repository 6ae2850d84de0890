//! Marks that cite a source, such as `[1]`, `[1, 2]`, `[doc1]` and `【4:0†source】`.

const LONGEST: usize = 80;
const SOURCE_WORDS: [&str; 5] = ["document", "doc", "source", "passage", "^"];

/// If `text` starts with a citation: the numbers of the sources that it names, and the text after it.
pub(crate) fn marker(text: &str) -> Option<(Vec<u16>, &str)> {
    let head = &text[..text.floor_char_boundary(LONGEST)];
    if let Some(rest) = head.strip_prefix('【') {
        let (inside, _) = rest.split_once('】').filter(|(inside, _)| inside.contains('†'))?;
        return Some((Vec::new(), &text[inside.len() + "【】".len()..]));
    }
    let (inside, _) = head.strip_prefix('[')?.split_once(']')?;
    let numbers = inside.split(',').map(|part| number(part.trim())).collect::<Option<_>>()?;
    Some((numbers, &text[inside.len() + 2..]))
}

fn number(name: &str) -> Option<u16> {
    let name = name.to_lowercase();
    let digits = SOURCE_WORDS.iter().find_map(|word| name.strip_prefix(word)).unwrap_or(&name);
    digits.trim_start_matches([' ', '_']).parse().ok().filter(|number| *number < 200)
}

/// The number that a line gives to the source that it opens: `[2] …` or `Passage 2: …`.
pub(crate) fn label(line: &str) -> Option<u16> {
    let named = || number(line.split_once(':').filter(|(name, _)| name.starts_with(char::is_alphabetic))?.0);
    marker(line).and_then(|(numbers, _)| numbers.first().copied()).or_else(named)
}

/// `text` without its citations, and the numbers in those that follow some of its words.
pub(crate) fn strip(text: &str) -> (String, Vec<u16>) {
    let (mut clean, mut cited, mut rest) = (String::new(), Vec::new(), text);
    while let Some(at) = rest.find(['[', '【']) {
        clean += &rest[..at];
        rest = &rest[at..];
        // "The scores are [3, 5]" cites nothing.
        let is_list = [" is ", " are ", " was ", " were ", "= "].iter().any(|verb| clean.ends_with(verb));
        if let Some((numbers, after)) = marker(rest).filter(|_| !is_list) {
            clean.truncate(clean.trim_end().len());
            cited.extend(numbers.into_iter().filter(|_| !clean.is_empty()));
            rest = after;
        } else {
            let (bracket, after) = rest.split_at(rest.ceil_char_boundary(1));
            clean += bracket;
            rest = after;
        }
    }
    ((clean + rest).trim().to_owned(), cited)
}
