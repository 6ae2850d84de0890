//! Finds what an answer claims. Greetings, questions and "I don't know" claim nothing.

use std::ops::Range;

use super::text::layout::{Layout, MAX_VALUE_BYTES};
use super::text::tree::{self, Leaf, Tree, spell_out};
use super::text::vocabulary::{Role, Words};
use super::text::{Kind, Token, lowercase, tokenize};

/// After one of these, the rest of the sentence says what is not known, up to a "but".
const ABSTENTIONS: &[&str] = &[
    "i don't",
    "i do not",
    "i can't",
    "i cannot",
    "i can not",
    "i couldn't",
    "i could not",
    "i didn't",
    "i did not",
    "i'm not",
    "i am not",
    "i wasn't able",
    "i was not able",
    "i'm unable",
    "i am unable",
    "i was unable",
    "i have no",
    "i found no",
    "unable to answer",
    "unable to determine",
    "not sure",
    "not something i",
    "no idea",
    "don't know",
    "no information",
    "no mention",
    "enough information",
    "insufficient information",
    "not possible to",
    "impossible to",
    "not mention",
    "n't mention",
    "not say",
    "n't say",
    "not specify",
    "n't specify",
    "let me know",
    "let us know",
    "feel free",
    "if you have any",
    "if you need",
    "if you'd like",
    "if you would like",
    "je ne sais",
    "no lo sé",
    "no sé",
    "weiß nicht",
    "weiß es nicht",
    "non lo so",
    "não sei",
    "不知道",
    "わかりません",
    "не знаю",
];
/// A clause with one of these is about what the sources lack.
const GAPS: &[&str] = &[
    "not mentioned",
    "not specified",
    "not stated",
    "not provided",
    "n't mentioned",
    "n't specified",
    "n't stated",
    "cannot be determined",
    "can't be determined",
    "is unclear",
    "is unknown",
];
/// A clause with one of these is courtesy, or talk about the answer itself. Its numbers still count.
const COURTESIES: &[&str] = &[
    "hello",
    "hi",
    "hey",
    "dear",
    "greetings",
    "good morning",
    "good afternoon",
    "good evening",
    "welcome to",
    "you're welcome",
    "you are welcome",
    "thank you",
    "thanks for",
    "sorry",
    "i apologize",
    "i apologise",
    "my apologies",
    "i hope",
    "hope this",
    "hope that",
    "happy to",
    "glad to",
    "glad i",
    "here to help",
    "my pleasure",
    "of course",
    "no problem",
    "good question",
    "great question",
    "have a great",
    "have a nice",
    "have a good",
    "goodbye",
    "good luck",
    "best regards",
    "kind regards",
    "nice to meet",
    "good to see",
    "nice to see",
    "great to hear",
    "got it",
    "let me",
    "i'll",
    "i will",
    "i'd be",
    "as an ai",
    "bonjour",
    "merci",
    "hola",
    "gracias",
    "hallo",
    "danke",
    "guten tag",
    "ciao",
    "你好",
    "こんにちは",
];

/// Words for the sources and the answer, which a reply uses however faithful it is.
static FRAMING: Words = Words::new(|| {
    Words::keys(
        "passage evidence context document article text source data information summary answer question \
        mention based provided unfortunately thanks bye absolutely note conclusion",
    )
});
static SOURCES: Words =
    Words::new(|| Words::keys("passage evidence context document article text source data information"));
static CITED: Words = Words::new(|| Words::keys("passage source document step option"));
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

pub(super) fn tokens_of(text: &str, is_record: bool) -> Vec<Token> {
    let mut tokens = Vec::new();
    tokenize(text, is_record, &mut tokens);
    tokens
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

/// Turns the words that claim nothing into function words.
fn silence(text: &str, tokens: &mut [Token]) {
    let lower = lowercase(text).replace('’', "'\0\0");
    let (mut abstaining, mut greeted) = (false, false);
    for clause in tokens.chunk_by_mut(|a, b| a.clause == b.clause) {
        let words = lower[clause[0].start as usize..clause[clause.len() - 1].end as usize].replace('\0', "");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| has_phrase(&words, phrase));
        let about_sources = clause.iter().any(|token| SOURCES.has(token.key))
            && clause.iter().any(|token| token.kind == Kind::Function(Role::Negator));
        let resumes = ["but", "however", "although", "though"].iter().any(|word| clause[0].is(word))
            || lower[..clause[0].start as usize].trim_end().ends_with(';');
        abstaining = abstaining && !resumes || says(ABSTENTIONS);
        let (empty, courteous) = (
            abstaining
                || about_sources
                || says(GAPS)
                || matches!(&*words, "n/a" | "unknown" | "unclear") && clause[0].opens && clause[0].clause == 0,
            says(COURTESIES),
        );
        // "Hello, Dana!"
        let addressed = greeted && clause.iter().all(|token| matches!(token.kind, Kind::Name | Kind::Function(_)));
        greeted = courteous;
        // What follows "Sorry:" or "happy to report that" is a claim again.
        let courtesy_ends = clause.iter().position(|token| {
            token.is("that") && !words.contains("hope that") || token.opens && token.start > clause[0].start
        });
        let mut cited = false;
        for (at, token) in clause.iter_mut().enumerate() {
            let is_word = matches!(token.kind, Kind::Word | Kind::Name);
            let is_citation =
                cited && matches!(token.kind, Kind::Number(number) if number.value < 20.0 && number.unit.is_none());
            cited = CITED.has(token.key) || is_citation;
            let polite = courteous && is_word && courtesy_ends.is_none_or(|end| at < end);
            if token.is_content() && (empty || addressed || is_citation || polite || is_word && FRAMING.has(token.key))
            {
                token.kind = Kind::Function(Role::Plain);
            }
        }
    }
}

fn has_phrase(text: &str, phrase: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '-';
    text.contains(phrase)
        && text.match_indices(phrase).any(|(at, _)| {
            (phrase.starts_with("n'") || !text[..at].ends_with(is_letter))
                && !text[at + phrase.len()..].starts_with(is_letter)
        })
}
