//! Turns a text into passages: sentences for prose, and `field: value; field: value` for objects and table rows.

use std::borrow::Cow;
use std::ops::Range;

use super::sentences::sentences;
use super::tree::{self, Tree, spell_out};
use crate::fault::span_of;

/// A longer value is prose, and gets sentences of its own.
pub(crate) const MAX_VALUE_BYTES: usize = 100;
const MAX_RECORD_BYTES: usize = 700;

/// Names of objects that say nothing about their fields.
const CONTAINERS: &[&str] = &[
    "attributes",
    "properties",
    "fields",
    "data",
    "details",
    "list",
    "main",
    "result",
    "results",
    "metadata",
    "specifications",
];

#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub passages: Vec<Passage>,
    /// How many items each list and table has.
    pub counts: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Passage {
    pub text: String,
    /// Where it is in its source.
    pub span: Range<usize>,
    pub is_record: bool,
    /// The passage that says what this one is about: the sentence before it, or the object around it.
    pub context: Option<usize>,
}

impl Layout {
    pub(crate) fn add(&mut self, source: &str) {
        let (mut done, mut from) = (0, 0);
        while let Some(start) = source[from..].find(['{', '[']).map(|at| from + at) {
            match tree::parse(source, start) {
                Ok((tree, end)) => {
                    // "[1]" inside a sentence is a citation, not data.
                    if source[start..end].contains([':', '(']) || source[start..end].len() == source.trim().len() {
                        self.add_lines(source, done..start);
                        self.add_tree(&tree, "", None, &(start..end));
                        done = end;
                    }
                    from = end;
                }
                Err(failed) => from = failed.max(start + 1),
            }
        }
        self.add_lines(source, done..source.len());
    }

    fn push(&mut self, text: String, span: Range<usize>, is_record: bool, context: Option<usize>) -> Option<usize> {
        self.passages.push(Passage { text, span, is_record, context });
        Some(self.passages.len() - 1)
    }

    /// Adds fields as one record, or as several if they are many. Returns the first.
    fn add_record(&mut self, fields: &[(String, &str)], span: &Range<usize>, context: Option<usize>) -> Option<usize> {
        let (mut text, mut first) = (String::new(), None);
        let short = fields.iter().filter(|(_, value)| (1..=MAX_VALUE_BYTES).contains(&value.trim().len()));
        for (name, value) in short {
            if text.len() > MAX_RECORD_BYTES {
                let added = self.push(std::mem::take(&mut text), span.clone(), true, first.or(context));
                first = first.or(added);
            }
            let (separator, colon) = (if text.is_empty() { "" } else { "; " }, if name.is_empty() { "" } else { ": " });
            text.extend([separator, name, colon, value.trim()]);
        }
        if !text.is_empty() {
            let added = self.push(text, span.clone(), true, first.or(context));
            first = first.or(added);
        }
        for (name, value) in fields.iter().filter(|(_, value)| value.trim().len() > MAX_VALUE_BYTES) {
            let mut context = first.or(context);
            for (at, sentence) in value.lines().flat_map(sentences).enumerate() {
                let text = if at == 0 && !name.is_empty() { format!("{name}: {sentence}") } else { sentence.into() };
                context = self.push(text, span.clone(), false, context);
            }
        }
        first
    }

    fn add_tree(&mut self, tree: &Tree<'_>, owner: &str, context: Option<usize>, span: &Range<usize>) {
        let Tree::Branch(children) = tree else { return };
        // {"name": "NFC", "value": "No"} is one field.
        if let [(key, Tree::Leaf(name)), (value, Tree::Leaf(leaf))] = children.as_slice()
            && matches!(&**key, "name" | "key" | "label")
            && value == "value"
        {
            self.add_record(&[(name.text.replace([';', ':'], " "), &leaf.text)], span, context);
            return;
        }
        let name = |field: &str| {
            let field = spell_out(field);
            let is_implied = !field.is_empty()
                && (CONTAINERS.contains(&owner) || owner.split(' ').next() == field.split(' ').next());
            if is_implied { field } else { format!("{owner} {field}").trim().to_owned() }
        };
        let fields: Vec<_> = children
            .iter()
            .filter_map(
                |(field, child)| {
                    if let Tree::Leaf(leaf) = child { Some((name(field), &*leaf.text)) } else { None }
                },
            )
            .collect();
        self.counts.extend(children.first().filter(|(name, _)| name.is_empty()).map(|_| children.len()));
        let context = self.add_record(&fields, span, context).or(context);
        for (field, child) in children {
            let owner = if field.is_empty() { Cow::Borrowed(owner) } else { spell_out(field).into() };
            self.add_tree(child, &owner, context, span);
        }
    }

    fn add_lines(&mut self, source: &str, range: Range<usize>) {
        let lines: Vec<_> = source[range].lines().map(|line| line.trim_matches([' ', '\r', '\u{feff}'])).collect();
        let (mut at, mut context, mut heading, mut items) = (0, None, None, 0);
        while at < lines.len() {
            if let Some(rows) = self.add_table(source, &lines[at..], context) {
                at += rows;
                continue;
            }
            let item = without_marker(lines[at]);
            if item.len() < lines[at].len() && !lines[at].starts_with('#') {
                (context, items) = (heading, items + 1);
            } else if !item.is_empty() {
                self.counts.extend(Some(std::mem::take(&mut items)).filter(|items| *items > 0));
            }
            let wrapped = lines[at..].windows(2).take_while(|pair| is_wrapped(pair[0], pair[1])).count();
            let paragraph = &source[span_of(item, source).start..span_of(lines[at + wrapped], source).end];
            for sentence in sentences(paragraph).into_iter().filter(|text| text.contains(char::is_alphanumeric)) {
                let text = sentence.replace(['\r', '*', '`'], "").replace('\n', " ");
                context = self.push(text, span_of(sentence, source), false, context);
            }
            heading = if items == 0 { context } else { heading };
            at += wrapped + 1;
        }
        self.counts.extend(Some(items).filter(|items| *items > 0));
    }

    /// Adds the table that `lines` begin with, if they do, and says how many lines it has.
    fn add_table(&mut self, source: &str, lines: &[&str], context: Option<usize>) -> Option<usize> {
        let (delimiter, header) = ['|', '\t', ',', ';'].into_iter().find_map(|delimiter| {
            let header = lines[0].contains(delimiter).then(|| cells(lines[0], delimiter))?;
            let is_name =
                |cell: &&str| cell.len() <= 40 && cell.split(' ').count() <= 4 && !cell.ends_with(['.', '!', '?']);
            // Prose puts a space after a comma, and a header is not all numbers.
            let is_prose = matches!(delimiter, ',' | ';')
                && lines[0].contains(&format!("{delimiter} "))
                && (header.len() < 3 || lines.get(2).is_none_or(|line| cells(line, delimiter).len() != header.len()));
            let fits =
                header.len() > 1 && header.iter().all(is_name) && !is_prose && lines[0].contains(char::is_alphabetic);
            (fits && cells(lines.get(1)?, delimiter).len() == header.len()).then_some((delimiter, header))
        })?;
        let names: Vec<_> = header.iter().map(|name| spell_out(name.trim_matches('*'))).collect();
        let (mut length, mut rows) = (1, 0);
        for line in &lines[1..] {
            let values = cells(line, delimiter);
            if values.len() != names.len() {
                break;
            }
            length += 1;
            if line.contains(char::is_alphanumeric) {
                rows += 1;
                self.add_record(
                    &names.iter().cloned().zip(values).collect::<Vec<_>>(),
                    &span_of(line, source),
                    context,
                );
            }
        }
        self.counts.push(rows);
        (rows > 0).then_some(length)
    }
}

fn cells(line: &str, delimiter: char) -> Vec<&str> {
    let mut quoted = false;
    let splits = |c: char| {
        quoted ^= c == '"' && delimiter != '|';
        c == delimiter && !quoted
    };
    line.trim_matches('|').split(splits).map(|cell| cell.trim().trim_matches('"')).collect()
}

/// A line without its bullet, number or heading marks.
fn without_marker(line: &str) -> &str {
    let Some((marker, rest)) = line.trim_start().split_once(' ') else { return line };
    let numbered = marker.strip_suffix(['.', ')']).is_some_and(|n| n.len() <= 2 && n.parse::<u8>().is_ok());
    if numbered || marker.chars().all(|c| "-*•+#>".contains(c)) { rest.trim_start() } else { line }
}

/// Whether a line was broken only to fit a page.
fn is_wrapped(line: &str, next: &str) -> bool {
    line.len() > 50
        && line.ends_with(|c: char| c.is_alphanumeric() || c == ',')
        && next.starts_with(char::is_lowercase)
        && !next.contains(':')
}
