//! Formats that are not plain text, known by their first bytes, so that a refusal can name them.

use std::io;

/// Each format's signature, and what to tell someone who gave it where text is wanted.
const FORMATS: &[(&[u8], &str)] = &[
    (b"%PDF-", "a PDF; give its text, as from `pdftotext -layout`, or from OCR if it is a scan"),
    (b"PK\x03\x04", "a zip archive, as .docx, .xlsx, .pptx and OpenDocument files are; save it as text or CSV"),
    (b"\xd0\xcf\x11\xe0", "an old .doc or .xls file, or one with a password; save it as a plain .docx or .xlsx"),
    (br"{\rtf", "an RTF document; save it as plain text"),
    (b"\x1f\x8b", "packed with gzip; unpack it"),
    (b"PAR1\x15", "a Parquet file; export it as CSV or JSON Lines"),
    (b"SQLite format 3\0", "an SQLite database; export it as CSV or JSON Lines"),
    (b"\x89PNG", "a PNG image; give its text"),
    (b"\xff\xd8\xff", "a JPEG image; give its text"),
];

/// Whether a file that begins with `head` is a web page.
#[must_use]
pub fn is_page(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    ["<!doctype html", "<html"]
        .iter()
        .any(|tag| head.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes())))
}

/// Refuses a file that begins with `head`, if that shows it not to be text.
///
/// # Errors
/// With the name of the format, and what to do.
pub fn refuse(head: &[u8]) -> io::Result<()> {
    if let Some((_, what)) = FORMATS.iter().find(|(signature, _)| head.starts_with(signature)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    // UTF-16 without a byte order mark is valid UTF-8, with a zero beside each letter.
    let zeros = head.iter().take(64).filter(|byte| **byte == 0).count();
    if zeros > 1 && zeros >= head.len().min(64) / 4 {
        return Err(io::Error::other("it is not UTF-8 text; save it as UTF-8"));
    }
    Ok(())
}
