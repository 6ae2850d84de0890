//! Reads a file, or stdin for `-`, whole or line by line.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use anyhow::Context;
use flate2::read::MultiGzDecoder;
use remand::Document;
use remand::internal::text;

use crate::output;

pub(crate) struct Input {
    /// What messages call it.
    pub name: String,
    source: Box<dyn Read + Send>,
}

impl Input {
    /// A person at a keyboard is told that `wanted` is waited for.
    pub(crate) fn stdin(wanted: impl Display) -> Self {
        if io::stdin().is_terminal() {
            output::tell(format_args!("Type {wanted}, then Ctrl-D."));
        }
        Self { name: "stdin".into(), source: Box::new(io::stdin()) }
    }

    /// A name that ends in `.gz` is unpacked.
    pub(crate) fn open(path: &Path, wanted: impl Display) -> anyhow::Result<Self> {
        if path.as_os_str() == "-" {
            return Ok(Self::stdin(wanted));
        }
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        let is_packed = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
        Ok(Self { name, source: if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) } })
    }

    pub(crate) fn text(self) -> anyhow::Result<String> {
        text::read(self.source).with_context(|| format!("cannot read {}", self.name))
    }

    pub(crate) fn pdf(self) -> anyhow::Result<Document> {
        let mut bytes = Vec::new();
        let read = self.source.take(Document::MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
        read.with_context(|| format!("cannot read {}", self.name))?;
        // The model is told the name, and has no use for the folders.
        let name = Path::new(&self.name).file_name().unwrap_or_default().to_string_lossy();
        Document::pdf(name, &bytes).map_err(anyhow::Error::msg)
    }

    /// The lines that are not blank, with their numbers. One that is too long, or is not text, spoils no other.
    pub(crate) fn lines(self) -> impl Iterator<Item = (usize, io::Result<String>)> + Send {
        let mut source = BufReader::new(text::decoded(self.source));
        let (mut is_first, mut is_mid_line, mut is_broken) = (true, false, false);
        let lines = std::iter::from_fn(move || {
            let mut bytes = Vec::new();
            let read = match (is_broken, is_mid_line) {
                (true, _) => return None,
                (_, true) => source.skip_until(b'\n'),
                _ => Ok(0),
            };
            let read = read.and_then(|_| (&mut source).take(text::MAX_BYTES + 1).read_until(b'\n', &mut bytes));
            let read = if std::mem::take(&mut is_first) { text::binary::refuse(&bytes).and(read) } else { read };
            is_broken = read.is_err();
            is_mid_line = bytes.len() as u64 > text::MAX_BYTES && !bytes.ends_with(b"\n");
            (!matches!(read, Ok(0))).then(|| read.and_then(|_| text::from_bytes(bytes)))
        });
        // Files that were joined keep their byte order marks.
        let lines = lines.map(|line| line.map(|line| line.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(line)));
        (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))
    }
}
