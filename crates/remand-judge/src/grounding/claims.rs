//! Finds what an answer claims: each sentence of prose, and each value of JSON.

use std::ops::Range;

use super::small_talk::silence;
use super::text::layout::{Layout, MAX_VALUE_BYTES};
use super::text::tree::{self, Leaf, Tree, spell_out};
use super::text::vocabulary::Words;
use super::text::{Token, tokens_of};

/// Fields that hold the model's own judgement, which no evidence states.
static JUDGEMENTS: Words = Words::new(|| {
    Words::keys(
        "confidence score sentiment category label type kind priority intent language reasoning rationale \
        tone topic tag classification severity relevance index rank action unit currency urgency",
    )
});

/// Keeps a JSON value from opening a sentence, where a capital would say nothing.
const VALUE_PREFIX: &str = "is ";

#[derive(Clone, Debug)]
pub(super) struct Claim {
    /// What the tokens' offsets refer to.
    pub text: String,
    /// The claim as a sentence that can be read alone.
    pub statement: String,
    /// Where it is in the draft.
    pub span: Range<usize>,
    pub tokens: Vec<Token>,
    pub is_record: bool,
    pub field: Option<Field>,
}

/// The place of a value in a JSON answer.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub path: String,
    pub name: Vec<Token>,
    /// The value that names the object which this field belongs to.
    pub owner: Vec<Token>,
    /// True or false, if the value is one.
    pub flag: Option<bool>,
}

impl Claim {
    /// A field's value as it was written.
    pub(super) fn value(&self) -> &str {
        self.text.strip_prefix(VALUE_PREFIX).unwrap_or(&self.text)
    }
}

impl Field {
    pub(super) fn is_judgement(&self) -> bool {
        self.name.iter().any(|token| JUDGEMENTS.has(token.key))
    }
}

/// The claims in `draft`, or in the part of it at `json`.
pub(super) fn claims(draft: &str, json: Option<Range<usize>>) -> Vec<Claim> {
    let mut claims = Vec::new();
    let range = json.unwrap_or(0..draft.len());
    let (mut done, mut at) = (range.start, range.start);
    let draft = &draft[..range.end];
    // JSON counts as such where it begins a line, as it does alone or in a code block.
    while at < draft.len() {
        let line = draft[at..].split_inclusive('\n').next().unwrap_or_default();
        let start = at + line.len() - line.trim_start().len();
        let parsed = line.trim_start().starts_with(['{', '[']).then(|| tree::parse(draft, start));
        match parsed {
            Some(Ok((tree, end))) => {
                add_prose(&draft[done..at], done, &mut claims);
                add_values(&tree, "", "", &[], &mut claims);
                (done, at) = (end, end);
            }
            Some(Err(failed)) => at = failed.max(at + line.len()),
            None => at += line.len(),
        }
    }
    add_prose(&draft[done..], done, &mut claims);
    claims
}

fn add_values(tree: &Tree<'_>, path: &str, name: &str, owner: &[Token], claims: &mut Vec<Claim>) {
    let children = match tree {
        Tree::Leaf(leaf) => return add_value(leaf, path, name, owner, claims),
        Tree::Branch(children) => children,
    };
    let naming = children.iter().enumerate().find_map(|(at, (field, child))| match child {
        Tree::Leaf(leaf)
            if !field.is_empty() && leaf.text.len() < 60 && leaf.text.contains(char::is_alphabetic)
                || field == "id" =>
        {
            Some((at, tokens_of(&leaf.text, true)))
        }
        _ => None,
    });
    for (at, (field, child)) in children.iter().enumerate() {
        let step = if field.is_empty() { at.to_string() } else { crate::fault::excerpt(field, 60).into_owned() };
        let path = if path.is_empty() { step } else { format!("{path}.{step}") };
        let name = if field.is_empty() { name.to_owned() } else { spell_out(field) };
        let owner = naming.as_ref().filter(|(named_by, _)| *named_by != at).map_or(owner, |(_, tokens)| tokens);
        // One past the limit is enough for the caller to refuse.
        if claims.len() <= crate::limits::CLAIMS {
            add_values(child, &path, &name, owner, claims);
        }
    }
}

fn add_value(leaf: &Leaf<'_>, path: &str, name: &str, owner: &[Token], claims: &mut Vec<Claim>) {
    if leaf.text.len() > MAX_VALUE_BYTES || leaf.text.split(' ').count() > 5 {
        let first = claims.len();
        add_prose(&leaf.text, leaf.span.start, claims);
        // Escapes shift the offsets, so the claims point at the whole string.
        if leaf.text.len() != leaf.span.len() {
            claims[first..].iter_mut().for_each(|claim| claim.span = leaf.span.clone());
        }
        return;
    }
    let text = format!("{VALUE_PREFIX}{}", leaf.text);
    let mut tokens = tokens_of(&text, true).split_off(1);
    silence(&text, &mut tokens);
    let flag = ["no", "yes"].iter().position(|word| *word == leaf.text).map(|at| at == 1);
    if leaf.text != "unknown" && (flag.is_some() || tokens.iter().any(Token::is_content)) {
        let field = Field { path: path.into(), name: tokens_of(name, true), owner: owner.to_vec(), flag };
        let statement = format!("The {} is {}.", if name.is_empty() { "answer" } else { name }, leaf.text);
        claims.push(Claim { text, statement, span: leaf.span.clone(), tokens, is_record: true, field: Some(field) });
    }
}

fn add_prose(text: &str, offset: usize, claims: &mut Vec<Claim>) {
    let mut layout = Layout::default();
    layout.add(text);
    let code = code_blocks(text);
    for passage in layout.passages {
        let block = code.partition_point(|block| block.end <= passage.span.start);
        let in_code = code.get(block).is_some_and(|block| block.start <= passage.span.start);
        let text = without_citations(&passage.text);
        let mut tokens = tokens_of(&text, passage.is_record);
        silence(&text, &mut tokens);
        let introduces =
            text.ends_with(':') && (!tokens.iter().any(Token::is_value) || tokens.iter().any(|token| token.is("here")));
        if in_code || introduces || text.ends_with(['?', '？']) || !tokens.iter().any(Token::is_content) {
            continue;
        }
        // "Based on the passages," would only mislead the entailment model.
        let opening = tokens.iter().find(|token| token.is_content()).map_or(0, |token| token.clause);
        let start = tokens.iter().find(|token| token.clause == opening && opening > 0).map_or(0, |token| token.start);
        let statement = text[start as usize..].to_owned();
        let span = offset + passage.span.start..offset + passage.span.end;
        claims.push(Claim { text, statement, span, tokens, is_record: passage.is_record, field: None });
    }
}

/// Code blocks that name a programming language, and the fence lines of all others.
fn code_blocks(text: &str) -> Vec<Range<usize>> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for line in text.lines().filter(|line| line.trim_start().starts_with("```")) {
        let span = crate::fault::span_of(line, text);
        let is_code =
            !matches!(line.trim_matches(['`', ' ', '\r']), "" | "text" | "json" | "csv" | "markdown" | "yaml");
        match open.take() {
            Some((true, start)) => blocks.push(start..span.end),
            Some((false, _)) => blocks.push(span),
            None => {
                open = Some((is_code, span.end));
                blocks.push(span);
            }
        }
    }
    blocks
}

fn without_citations(text: &str) -> String {
    let mut parts = text.split('[');
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(']') {
            Some((inside, rest))
                if inside.len() < 8 && inside.chars().all(|c| c.is_ascii_digit() || "^, ".contains(c)) =>
            {
                clean.truncate(clean.trim_end().len());
                clean += rest;
            }
            _ => clean.extend(["[", part]),
        }
    }
    clean
}
