//! A file of evidence as its reader sees it. Markup would support claims that no reader could find, and hide
//! others behind tags and entities.

mod docx;
mod html;
mod page;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use remand::Error;
use remand::internal::text;

/// The text of an HTML page, a Word document or a text file. Any other format is refused by its name.
pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    text::read_file_with(path, |file| read_as(&extension, file))
}

fn read_as(extension: &str, file: File) -> io::Result<String> {
    let mut file = BufReader::new(file);
    if file.fill_buf()?.starts_with(b"PK\x03\x04") {
        return docx::text(file);
    }
    let source = text::read(file)?;
    let is_html = match extension {
        "html" | "htm" | "xhtml" => true,
        "txt" => false,
        _ => text::binary::is_page(source.as_bytes()),
    };
    Ok(if is_html { html::text(&source) } else { source })
}
