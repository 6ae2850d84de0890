//! Reads JSON, and Python's printed dicts and lists, keeping order and positions.

use std::borrow::Cow;
use std::ops::Range;

const MAX_DEPTH: usize = 128;

#[derive(Debug)]
pub(crate) enum Tree<'a> {
    Leaf(Leaf<'a>),
    /// A list's items have empty names.
    Branch(Vec<(Cow<'a, str>, Tree<'a>)>),
}

#[derive(Debug)]
pub(crate) struct Leaf<'a> {
    /// True, false and null read "yes", "no" and "null".
    pub text: Cow<'a, str>,
    pub span: Range<usize>,
}

impl Tree<'_> {
    /// A leaf's text, or "none" for an empty list or object.
    pub(crate) fn scalar(&self) -> Option<&str> {
        match self {
            Self::Leaf(leaf) => Some(leaf.text.trim()),
            Self::Branch(children) => children.is_empty().then_some("none"),
        }
    }
}

/// Reads the object or list at `start`. Gives where it ends, or where reading failed.
pub(crate) fn parse(text: &str, start: usize) -> Result<(Tree<'_>, usize), usize> {
    let mut reader = Reader { text, at: start };
    reader.value(0).map(|tree| (tree, reader.at)).ok_or(reader.at)
}

/// "startDate" and "start_date" as "start date".
pub(crate) fn spell_out(name: &str) -> String {
    let (mut words, mut last) = (String::with_capacity(name.len() + 4), ' ');
    for c in name.chars().take(80) {
        if last.is_lowercase() && (c.is_uppercase() || c.is_ascii_digit()) {
            words.push(' ');
        }
        words.extend(if matches!(c, '_' | '-' | ';' | ':') { ' ' } else { c }.to_lowercase());
        last = c;
    }
    words.replace("wi fi", "wifi")
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn peek(&mut self) -> Option<u8> {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest.bytes().next()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Option<Tree<'a>> {
        let close = match self.peek()? {
            b'{' => b'}',
            b'[' => b']',
            b'(' => b')',
            _ => return self.leaf().map(Tree::Leaf),
        };
        (depth < MAX_DEPTH).then_some(())?;
        self.at += 1;
        let mut children = Vec::new();
        while !self.eat(close) {
            let name = if close == b'}' { self.leaf().filter(|_| self.eat(b':'))?.text } else { Cow::default() };
            children.push((name, self.value(depth + 1)?));
            (self.eat(b',') || self.peek() == Some(close)).then_some(())?;
        }
        Some(Tree::Branch(children))
    }

    fn leaf(&mut self) -> Option<Leaf<'a>> {
        let (first, start) = (self.peek()?, self.at);
        let rest = &self.text[start..];
        if let b'"' | b'\'' = first {
            let mut escaped = false;
            let length = rest[1..].bytes().position(|byte| {
                let ends = byte == first && !escaped;
                escaped = byte == b'\\' && !escaped;
                ends
            });
            self.at = length.map_or(self.text.len(), |length| start + length + 2);
            let (quoted, inside) = (&rest[..length? + 2], &rest[1..=length?]);
            let unescaped =
                || serde_json::from_str(quoted).unwrap_or_else(|_| inside.replace("\\n", "\n").replace('\\', ""));
            let text = if inside.contains('\\') { unescaped().into() } else { Cow::Borrowed(inside) };
            return Some(Leaf { text, span: start + 1..self.at - 1 });
        }
        let word = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).next()?;
        self.at += word.len();
        let text = match word {
            "true" | "True" => "yes".into(),
            "false" | "False" => "no".into(),
            "null" | "None" | "nan" | "NaN" => "null".into(),
            _ if word.contains(['e', 'E']) => word.parse::<f64>().ok()?.to_string().into(),
            _ => word.parse::<f64>().ok().map(|_| word.into())?,
        };
        Some(Leaf { text, span: start..self.at })
    }
}
