//! The text that a browser would show, without style sheets or scripts.
//!
//! A tokenizer is enough for that. Building the standard's tree takes quadratic time on deeply nested tags.

use std::collections::HashMap;

use html5gum::{StartTag, Token, Tokenizer, naive_next_state};

use super::page::Page;

/// Elements whose text is not shown, or is shown as no longer true.
const UNSEEN: &str = "script style template noscript iframe noembed noframes datalist desc metadata del s strike";
/// Elements that have no end tag.
const VOID: &str = "area base br col embed hr img input link meta source track wbr";
const PARAGRAPHS: &str = "address article aside blockquote details dl fieldset figure footer form h1 h2 h3 h4 h5 h6 \
                          header hr main nav ol p pre section title ul div";
const LINES: &str = "br caption dd dt figcaption legend li option summary";
/// Elements that stand apart from their neighbours even with no space between the tags.
const BOXES: &str = "button img input label select text textarea";

pub(super) fn text(source: &str) -> String {
    let (mut tokens, mut reader) = (Tokenizer::new(source), Reader::default());
    while let Some(Ok(token)) = tokens.next() {
        match token {
            Token::StartTag(tag) => {
                // The content of a script or a title is not markup. An icon's `<title/>` has none.
                if let Some(state) = naive_next_state(&tag.name).filter(|_| !tag.self_closing) {
                    tokens.set_state(state);
                }
                reader.start(&tag);
            }
            Token::EndTag(tag) => reader.end(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => reader.write(&String::from_utf8_lossy(&text.value)),
            Token::Comment(_) | Token::Doctype(_) | Token::ProcessingInstruction(_) | Token::Error(_) => {}
        }
    }
    reader.page.into_text()
}

#[derive(Default)]
struct Reader {
    page: Page,
    /// The open elements, the innermost last.
    open: Vec<Element>,
    /// How many of each name are open, so that a stray end tag costs no search.
    counts: HashMap<String, usize>,
}

struct Element {
    name: String,
    is_hidden: bool,
}

impl Reader {
    fn is_hidden(&self) -> bool {
        self.open.last().is_some_and(|element| element.is_hidden)
    }

    fn is_open(&self, name: &str) -> bool {
        self.counts.get(name).is_some_and(|count| *count > 0)
    }

    fn write(&mut self, text: &str) {
        if self.is_hidden() {
            return;
        }
        if !self.is_open("pre") {
            return self.page.write(text);
        }
        for line in text.split_inclusive('\n') {
            self.page.write(line);
            if line.ends_with('\n') {
                self.page.end_line();
            }
        }
    }

    fn start(&mut self, tag: &StartTag<()>) {
        let name = String::from_utf8_lossy(&tag.name).into_owned();
        while self.open.last().is_some_and(|open| is_ended_by(&open.name, &name)) {
            self.close();
        }
        let is_hidden = self.is_hidden() || is_among(&name, UNSEEN) || is_hidden_by_attribute(tag);
        if !is_hidden {
            match name.as_str() {
                "table" => self.page.begin_table(),
                "td" | "th" => {
                    self.page.begin_cell();
                    self.page.span(span(tag, "colspan"), span(tag, "rowspan"));
                }
                "sup" => self.page.superscript(),
                name => self.separate(name),
            }
        }
        if !tag.self_closing && !is_among(&name, VOID) {
            *self.counts.entry(name.clone()).or_default() += 1;
            self.open.push(Element { name, is_hidden });
        }
    }

    fn end(&mut self, name: &str) {
        if self.is_open(name) {
            while self.close().is_some_and(|closed| closed != name) {}
        }
    }

    /// Closes the innermost element, and gives its name.
    fn close(&mut self) -> Option<String> {
        let Element { name, is_hidden } = self.open.pop()?;
        *self.counts.get_mut(&name)? -= 1;
        match name.as_str() {
            _ if is_hidden => {}
            "table" => self.page.end_table(),
            name => self.separate(name),
        }
        Some(name)
    }

    fn separate(&mut self, name: &str) {
        match name {
            "tr" => self.page.end_row(),
            _ if is_among(name, PARAGRAPHS) => self.page.end_paragraph(),
            _ if is_among(name, LINES) => self.page.end_line(),
            _ if is_among(name, BOXES) => self.page.space(),
            _ => {}
        }
    }
}

/// Whether `next` ends an element whose end tag may be left out.
fn is_ended_by(open: &str, next: &str) -> bool {
    match open {
        "p" => is_among(next, PARAGRAPHS) || is_among(next, "table tr td th li dd dt"),
        "td" | "th" => is_among(next, "td th tr"),
        "dd" | "dt" => is_among(next, "dd dt"),
        "li" | "tr" | "option" => open == next,
        _ => false,
    }
}

fn span(tag: &StartTag<()>, attribute: &str) -> usize {
    let value = tag.attributes.get(attribute.as_bytes());
    value.and_then(|value| str::from_utf8(&value.value).ok()?.trim().parse().ok()).unwrap_or(1)
}

fn is_hidden_by_attribute(tag: &StartTag<()>) -> bool {
    tag.attributes.iter().any(|(name, value)| match name.as_slice() {
        b"hidden" => true,
        b"style" => {
            let style = String::from_utf8_lossy(&value.value).replace(char::is_whitespace, "").to_ascii_lowercase();
            ["display:none", "visibility:hidden", "line-through"].iter().any(|rule| style.contains(rule))
        }
        _ => false,
    })
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|other| other == name)
}
