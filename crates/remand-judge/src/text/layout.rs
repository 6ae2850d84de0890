//! Turns a text into passages: sentences for prose, and `field: value; field: value` for objects and table rows.

use std::ops::Range;

use super::citation;
use super::sentences::sentences;
use super::tree::{self, Tree, spell_out};
use crate::fault::span_of;

/// A longer value is prose, and gets sentences of its own.
pub(crate) const MAX_VALUE_BYTES: usize = 100;
const MAX_RECORD_BYTES: usize = 300;
/// How deep a paragraph lies. Headings lie above it, and the items of lists below.
const PARAGRAPH: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Passage {
    pub text: String,
    /// Where it is in its source.
    pub span: Range<usize>,
    /// The passage that it stands under: a heading, the opening of a list, or the object around it.
    pub parent: Option<usize>,
    /// It goes on from the passage before it, in one paragraph.
    pub continues: bool,
    /// The number that the text gives to the source that it is part of, as in `[2] Returns…`.
    pub label: Option<u16>,
}

/// The passages of `source`, in order.
pub(crate) fn passages(source: &str) -> Vec<Passage> {
    let mut layout = Layout { source, passages: Vec::new(), outline: Vec::new(), label: None };
    let (mut done, mut from, whole) = (0, 0, source.trim().len());
    while let Some(start) = source[from..].find(['{', '[']).map(|at| from + at) {
        match tree::parse(source, start) {
            Ok((tree, end)) => {
                // "[1]" inside a sentence is a citation, not data.
                if source[start..end].contains([':', '(']) || end - start == whole {
                    layout.add_lines(done..start);
                    layout.add_tree(&tree, "", layout.outline.last().map(|(_, id)| *id), &(start..end));
                    done = end;
                }
                from = end;
            }
            Err(failed) => from = failed.max(start + 1),
        }
    }
    layout.add_lines(done..source.len());
    layout.passages
}

struct Layout<'a> {
    source: &'a str,
    passages: Vec<Passage>,
    /// The passages that the next line may stand under, each with its depth.
    outline: Vec<(usize, usize)>,
    label: Option<u16>,
}

impl Layout<'_> {
    fn push(&mut self, text: String, span: Range<usize>, parent: Option<usize>, continues: bool) -> usize {
        self.passages.push(Passage { text, span, parent, continues, label: self.label });
        self.passages.len() - 1
    }

    /// Adds fields as one record, or as several if they are many. Returns the first.
    fn add_record(&mut self, fields: &[(String, &str)], span: &Range<usize>, parent: Option<usize>) -> Option<usize> {
        let named = |name: &str, value: &str| if name.is_empty() { value.into() } else { format!("{name}: {value}") };
        let (short, long): (Vec<_>, Vec<_>) = fields.iter().partition(|(_, value)| value.len() <= MAX_VALUE_BYTES);
        let (mut record, mut first) = (String::new(), None);
        for (at, (name, value)) in short.iter().enumerate() {
            record += &named(name, if value.is_empty() { "empty" } else { value });
            if record.len() > MAX_RECORD_BYTES || at + 1 == short.len() {
                first = first.or(Some(self.push(std::mem::take(&mut record), span.clone(), first.or(parent), false)));
            } else {
                record += "; ";
            }
        }
        for (name, value) in long {
            for (at, sentence) in value.lines().flat_map(sentences).enumerate() {
                self.push(named(if at == 0 { name } else { "" }, sentence), span.clone(), first.or(parent), at > 0);
            }
        }
        first
    }

    fn add_tree(&mut self, tree: &Tree<'_>, name: &str, parent: Option<usize>, span: &Range<usize>) {
        let Tree::Branch(children) = tree else { return };
        let mut fields: Vec<_> =
            children.iter().filter_map(|(key, child)| Some((spell_out(key), child.scalar()?))).collect();
        fields.extend(children.is_empty().then(|| (String::new(), "none")).filter(|_| name.is_empty()));
        if let Some((first, _)) = fields.first_mut().filter(|_| !name.is_empty()) {
            *first = if first.is_empty() { name.into() } else { format!("{name} - {first}") };
        }
        let parent = self.add_record(&fields, span, parent).or(parent);
        for (key, child) in children {
            // An object that has no values of its own lends its name to those inside it.
            let above = if fields.is_empty() || key.is_empty() { name } else { "" };
            self.add_tree(child, spell_out(&format!("{above} {key}")).trim(), parent, span);
        }
    }

    fn add_lines(&mut self, range: Range<usize>) {
        let source = self.source;
        let lines: Vec<_> = source[range].lines().map(|line| line.trim_start_matches('\u{feff}').trim_end()).collect();
        let mut at = 0;
        while at < lines.len() {
            if let Some(length) = self.add_table(&lines[at..]) {
                at += length;
                continue;
            }
            let (depth, content) = outline_place(lines[at]);
            let wrapped = lines[at..].windows(2).take_while(|pair| is_wrapped(pair[0], pair[1])).count();
            let paragraph = &source[span_of(content, source).start..span_of(lines[at + wrapped], source).end];
            at += wrapped + 1;
            if !paragraph.contains(char::is_alphanumeric) {
                continue;
            }
            self.label = citation::label(content).or(self.label);
            self.outline.retain(|(above, _)| *above < depth);
            let (first, parent) = (self.passages.len(), self.outline.last().map(|(_, id)| *id));
            for sentence in sentences(paragraph).into_iter().filter(|text| text.contains(char::is_alphanumeric)) {
                let text = sentence.replace("**", "").replace(['\r', '`'], "").replace('\n', " ");
                self.push(text, span_of(sentence, source), parent, self.passages.len() > first);
            }
            // A list stands under the sentence that opens it, and a sublist under the start of its item.
            self.outline.push((depth, if depth == PARAGRAPH { self.passages.len() - 1 } else { first }));
        }
    }

    /// Adds the table that `lines` begin with, if they do, and says how many lines it has.
    fn add_table(&mut self, lines: &[&str]) -> Option<usize> {
        lines[0].contains(char::is_alphanumeric).then_some(())?;
        let (delimiter, header) = ["|", "\t", ",", ";", "  "].into_iter().find_map(|delimiter| {
            let header = lines[0].contains(delimiter).then(|| cells(lines[0], delimiter))?;
            let is_name = |cell: &&str| cell.len() <= 40 && cell.split(' ').count() <= 5 && !cell.ends_with(['.', '!']);
            // Prose puts a space after a comma, or three digits, as in "$196,365".
            let mut after = lines[0].split(delimiter).skip(1);
            let is_amount = |cell: &str| cell.bytes().take_while(u8::is_ascii_digit).count() == 3;
            let is_prose = match delimiter {
                "," | ";" => after.any(|cell| cell.starts_with(' ') || is_amount(cell)),
                "  " => header.len() < 3 || header.iter().any(|cell| !cell.contains(char::is_alphabetic)),
                _ => false,
            };

            let is_ruled = !lines.get(1)?.contains(char::is_alphanumeric) && delimiter == "|";
            let is_header = is_ruled || header.iter().all(is_name) && !is_prose && !lines[0].contains(": ");
            (is_header && header.len() > 1 && cells(lines[1], delimiter).len() == header.len())
                .then_some((delimiter, header))
        })?;
        let name = |cell: &&str| cell[..cell.floor_char_boundary(60)].replace('_', " ");
        let (names, parent) = (header.iter().map(name), self.outline.last().map(|(_, id)| *id));
        let rows = lines[1..].iter().map(|line| (line, cells(line, delimiter)));
        let (mut length, before) = (1, self.passages.len());
        for (line, values) in rows.take_while(|(_, values)| values.len() == header.len()) {
            if line.contains(char::is_alphanumeric) {
                let fields: Vec<_> = names.clone().zip(values).filter(|(_, value)| !value.is_empty()).collect();
                self.add_record(&fields, &span_of(line, self.source), parent);
            }
            length += 1;
        }
        (self.passages.len() > before).then_some(length)
    }
}

fn cells<'a>(line: &'a str, delimiter: &str) -> Vec<&'a str> {
    if delimiter == "  " {
        return line.split(delimiter).map(str::trim).filter(|cell| !cell.is_empty()).collect();
    }
    let mut quoted = false;
    let splits = |c: char| {
        quoted ^= c == '"' && delimiter != "|";
        delimiter.starts_with(c) && !quoted
    };
    line.trim_matches([' ', '|']).split(splits).map(|cell| cell.trim().trim_matches(['"', '*', '`'])).collect()
}

/// How deep a line lies in the outline, and the line without its bullet, number or heading marks.
fn outline_place(line: &str) -> (usize, &str) {
    let text = line.trim_start();
    let (marker, rest) = text.split_once(' ').unwrap_or_default();
    let is_numbered = marker.strip_suffix(['.', ')']).is_some_and(|n| n.len() <= 2 && n.parse::<u8>().is_ok());
    if (1..=6).contains(&marker.len()) && marker.bytes().all(|byte| byte == b'#') {
        (marker.len(), rest)
    } else if is_numbered || matches!(marker, "-" | "*" | "•" | "+") {
        (PARAGRAPH + 1 + usize::from(!is_numbered) + (line.len() - text.len()).min(16), rest.trim_start())
    } else {
        let is_bold = text.starts_with("**") && text.trim_end_matches(':').ends_with("**") && text.len() < 60;
        (PARAGRAPH - usize::from(is_bold), text)
    }
}

/// Whether a line was broken only to fit a page.
fn is_wrapped(line: &str, next: &str) -> bool {
    let is_open = line.len() > 50 && line.ends_with(|c: char| c.is_alphanumeric() || c == ',');
    is_open && next.starts_with(char::is_lowercase) && !next.contains(':')
}
