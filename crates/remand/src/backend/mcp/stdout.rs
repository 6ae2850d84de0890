//! What a stdio server prints, made fit for the SDK, which drops a line that it cannot parse and leaves its call waiting.

use std::io;

use bytes::Bytes;
use futures_util::stream;
use remand_core::json::replace_lone_surrogates;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio_util::io::StreamReader;

use super::MAX_REPLY_BYTES;

/// `stdout` with half an emoji read as U+FFFD. A line that is too long passes in pieces, for the SDK to refuse.
pub(super) fn mended(stdout: ChildStdout) -> impl AsyncRead + Send + Unpin {
    let lines = stream::try_unfold(BufReader::new(stdout), async |mut stdout| {
        let mut line = Vec::new();
        (&mut stdout).take(MAX_REPLY_BYTES as u64 + 1).read_until(b'\n', &mut line).await?;
        io::Result::Ok((!line.is_empty()).then(|| (Bytes::from(replace_lone_surrogates(&line).into_owned()), stdout)))
    });
    StreamReader::new(Box::pin(lines))
}
