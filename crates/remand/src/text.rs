//! Reads text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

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
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

/// All the text of the file at `path`.
///
/// # Errors
/// As [`read`].
pub fn read_file(path: &Path) -> Result<String, Error> {
    File::open(path).and_then(read).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::file(path)("there is no such file; check the path".to_owned()),
        _ => Error::file(path)(format!("cannot be read: {error}")),
    })
}
