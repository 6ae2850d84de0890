//! Reads text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark.

pub mod binary;
pub mod json;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::string::FromUtf8Error;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Error;

/// The most text that is read whole: a task, a file of evidence, a request or settings.
pub const MAX_BYTES: u64 = 64 << 20;

/// `source` as UTF-8, without a byte order mark.
pub fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// All the text of `source`.
///
/// # Errors
/// If it cannot be read, is not text, or is larger than [`MAX_BYTES`].
pub fn read(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(source).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    binary::refuse(&bytes)?;
    from_bytes(bytes)
}

/// Bytes from [`decoded`] as text.
///
/// # Errors
/// If they are not text, or more than [`MAX_BYTES`].
pub fn from_bytes(bytes: Vec<u8>) -> io::Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB; split it", MAX_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|error| io::Error::other(format!("{}; save it as UTF-8", not_utf8(&error))))
}

/// Says that a text is not UTF-8, and shows where.
pub(crate) fn not_utf8(error: &FromUtf8Error) -> String {
    const CONTEXT_BYTES: usize = 20;
    let (bytes, at) = (error.as_bytes(), error.utf8_error().valid_up_to());
    let around = &bytes[at.saturating_sub(CONTEXT_BYTES)..bytes.len().min(at + CONTEXT_BYTES)];
    format!("it is not UTF-8 text at `{}`", String::from_utf8_lossy(around).replace(char::is_control, " ").trim())
}

/// All the text of the file at `path`.
///
/// # Errors
/// As [`read`].
pub fn read_file(path: &Path) -> Result<String, Error> {
    read_file_with(path, read)
}

/// The text that `read` gets from the file at `path`.
///
/// # Errors
/// If the file cannot be opened, or `read` fails.
pub fn read_file_with(path: &Path, read: impl FnOnce(File) -> io::Result<String>) -> Result<String, Error> {
    File::open(path).and_then(read).map_err(|error| match error.kind() {
        kind @ io::ErrorKind::NotFound => {
            Error::file(path)(io::Error::new(kind, "there is no such file; check the path"))
        }
        kind => Error::file(path)(io::Error::new(kind, format!("cannot be read: {error}"))),
    })
}
