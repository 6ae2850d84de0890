//! Cuts an answer into claims: each sentence of prose, and each value of JSON.
//!
//! A greeting is a claim here too. Whether it asserts anything is for the scorer to say.

use std::ops::Range;

use crate::fault::{excerpt, span_of};
use crate::limits;
use crate::text::layout::{MAX_VALUE_BYTES, Passage, passages};
use crate::text::tree::{self, Leaf, Tree, spell_out};
use crate::text::{Token, citation, tokenize};

/// Near the start of a sentence, these point back to the one before.
const POINTING_WORDS: &[&str] =
    &["it", "its", "they", "their", "them", "this", "that", "these", "those", "he", "she", "his", "her", "both"];

#[derive(Clone, Debug, Default)]
pub(super) struct Claim {
    /// The claim as a sentence.
    pub text: String,
    pub tokens: Vec<Token>,
    /// What the answer says before it that it needs to be understood, such as its heading.
    pub lead: String,
    /// Where it is in the draft.
    pub span: Range<usize>,
    /// The numbers of the sources that it cites.
    pub cited: Vec<u16>,
    /// Its path and its value, if it is part of a JSON answer.
    pub field: Option<(String, String)>,
}

/// The claims in `draft`, or in the part of it at `json`, apart from the fields at the `exempt` paths.
pub(super) fn claims(draft: &str, json: Option<Range<usize>>, exempt: &[String]) -> Vec<Claim> {
    let mut found = Claims { all: Vec::new(), exempt };
    let range = json.unwrap_or(0..draft.len());
    let (draft, mut done, mut at) = (&draft[..range.end], range.start, range.start);
    let (mut in_code, is_name) = (false, |byte: u8| byte.is_ascii_alphabetic() || b"+#-".contains(&byte));
    while let Some(line) = draft[at..].split_inclusive('\n').next() {
        let (text, mut end) = (line.trim_start(), at + line.len());
        let language = text.strip_prefix("```").map(str::trim).filter(|name| name.bytes().all(is_name));
        if in_code || language.is_some() {
            found.add_prose(&draft[done..at], done, "");
            let is_program = |name| !matches!(name, "" | "text" | "txt" | "json" | "csv" | "markdown" | "md" | "yaml");
            (done, in_code) = (end, language.map_or(in_code, is_program));
        } else if text.starts_with(['{', '[']) {
            // JSON counts as such where it has lines of its own, as it does alone or in a code block.
            match tree::parse(draft, span_of(text, draft).start) {
                Ok((tree, after)) if draft[after..].lines().next().is_none_or(|rest| rest.trim().is_empty()) => {
                    found.add_prose(&draft[done..at], done, "");
                    found.add_values(&tree, &mut Vec::new(), "");
                    (done, end) = (after, after);
                }
                Ok((_, after)) | Err(after) => end = end.max(after),
            }
        }
        at = end;
    }
    found.add_prose(&draft[done..], done, "");
    found.all
}

struct Claims<'a> {
    all: Vec<Claim>,
    exempt: &'a [String],
}

impl Claims<'_> {
    /// `owner` is the value that names the object around `tree`, such as an item's description.
    fn add_values(&mut self, tree: &Tree<'_>, path: &mut Vec<String>, owner: &str) {
        let names = |exempt: &String| {
            exempt.split('.').count() == path.len() && exempt.split('.').zip(&*path).all(|(a, b)| a == "*" || a == b)
        };
        // One past the limit is enough for the caller to refuse.
        if self.all.len() > limits::CLAIMS || self.exempt.iter().any(names) {
            return;
        }
        let children = match tree {
            Tree::Leaf(leaf) => return self.add_value(leaf, path, owner),
            Tree::Branch(children) => children,
        };
        let is_item = path.last().is_some_and(|step| step.parse::<usize>().is_ok());
        let naming = children.iter().enumerate().find_map(|(at, (key, child))| match child {
            Tree::Leaf(Leaf { text, .. }) if is_item && !key.is_empty() && text.len() <= MAX_VALUE_BYTES => {
                (key == "id" || text.contains(char::is_alphabetic)).then_some((at, &**text))
            }
            _ => None,
        });
        for (at, (key, child)) in children.iter().enumerate() {
            path.push(if key.is_empty() { at.to_string() } else { excerpt(key, 60).into_owned() });
            self.add_values(child, path, naming.filter(|(by, _)| *by != at).map_or(owner, |(_, name)| name));
            path.pop();
        }
    }

    fn add_value(&mut self, leaf: &Leaf<'_>, path: &[String], owner: &str) {
        let keys: Vec<_> =
            path.iter().filter(|step| step.parse::<usize>().is_err()).map(|key| spell_out(key)).collect();
        let name = if keys.is_empty() { "answer".into() } else { keys[keys.len().saturating_sub(2)..].join(" ") };
        if leaf.text.len() > MAX_VALUE_BYTES || leaf.text.split(' ').count() > 8 {
            let first = self.all.len();
            self.add_prose(&leaf.text, leaf.span.start, format!("{owner} {name}:").trim());
            // Escapes shift the offsets, so the claims point at the whole string.
            if leaf.text.len() != leaf.span.len() {
                self.all[first..].iter_mut().for_each(|claim| claim.span = leaf.span.clone());
            }
        } else if leaf.text != "null" && !leaf.text.trim().is_empty() {
            let text = format!("{}{}{name}: {}", owner, if owner.is_empty() { "" } else { " - " }, leaf.text);
            let field = Some((path.join("."), leaf.text.to_string()));
            self.all.push(Claim { tokens: tokenize(&text), text, span: leaf.span.clone(), field, ..Claim::default() });
        }
    }

    fn add_prose(&mut self, prose: &str, offset: usize, heading: &str) {
        let passages = passages(prose);
        let mut cites_first = false;
        for (at, passage) in passages.iter().enumerate().take(limits::CLAIMS + 1) {
            // In "It costs $18. [1]" the citation is the last sentence's, unless the line opened with one too.
            let previous = at.checked_sub(1).map(|previous| passages[previous].span.end);
            let gap = previous.and_then(|end| prose.get(end..passage.span.start));
            let mut opening = citation::marker(&passage.text);
            if gap.is_none_or(|gap| gap.contains('\n')) {
                cites_first = opening.is_some();
            }
            while let Some(((numbers, rest), claim)) = opening.filter(|_| !cites_first).zip(self.all.last_mut()) {
                claim.cited.extend(numbers);
                opening = citation::marker(rest.trim_start());
            }
            let (text, cited) = citation::strip(&passage.text);
            // "[1] terms.pdf" only says what a citation stands for.
            let is_file = text.split_once('.').is_some_and(|(_, end)| end.starts_with(char::is_lowercase));
            let is_reference = citation::marker(&passage.text).is_some() && is_file && text.split(' ').count() <= 2;
            if text.contains(char::is_alphanumeric) && !is_reference {
                let span = offset + passage.span.start..offset + passage.span.end;
                let lead = format!("{heading} {}", lead(&passages, at)).trim().to_owned();
                self.all.push(Claim { tokens: tokenize(&text), text, lead, span, cited, field: None });
            }
        }
    }
}

/// The headings above a passage, and the sentence before it if the passage leans on that.
fn lead(passages: &[Passage], at: usize) -> String {
    let Passage { text, parent, continues, .. } = &passages[at];
    let mut opening = text.split(|c: char| !c.is_alphabetic()).take(4);
    let points_back = opening.any(|word| POINTING_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)));
    let previous = (*continues && points_back).then(|| (at - 1, 160));
    let headings = [parent.and_then(|id| passages[id].parent), *parent].into_iter().flatten().map(|id| (id, 80));
    let shown = |(id, most): (usize, usize)| excerpt(&citation::strip(&passages[id].text).0, most).into_owned();
    headings.chain(previous).map(shown).collect::<Vec<_>>().join(" ")
}
