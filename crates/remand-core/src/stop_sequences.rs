//! Ends a text at a stop sequence, for models that cannot be told one or that ignore it.

const MAX_SEQUENCES: usize = 256;
const MAX_BYTES: usize = 1024;

/// Refuses sequences that would match everywhere, or be slow to look for.
///
/// # Errors
/// The message names the cause and the fix.
pub fn validate(sequences: &[String]) -> Result<(), String> {
    if sequences.len() > MAX_SEQUENCES || sequences.iter().any(|stop| !(1..=MAX_BYTES).contains(&stop.len())) {
        return Err(format!("`stop` takes up to {MAX_SEQUENCES} texts, each of 1 to {MAX_BYTES} bytes"));
    }
    Ok(())
}

/// Where the first of `sequences` begins in `text`.
pub fn find(sequences: &[String], text: &str) -> Option<usize> {
    sequences.iter().filter_map(|stop| text.find(stop.as_str())).min()
}

/// Passes a stream's text on up to its first stop sequence. Text that may begin one is held back.
#[derive(Debug)]
pub struct Scanner<'a> {
    sequences: &'a [String],
    held: String,
    is_stopped: bool,
}

impl<'a> Scanner<'a> {
    /// A scanner for these sequences, none of which is empty.
    pub fn new(sequences: &'a [String]) -> Self {
        Self { sequences, held: String::new(), is_stopped: false }
    }

    /// Takes the next piece, and gives the text that is now known to come before any stop.
    pub fn push(&mut self, piece: &str) -> String {
        if self.is_stopped {
            return String::new();
        }
        self.held += piece;
        let longest = self.sequences.iter().map(String::len).max().unwrap_or(0);
        let may_begin_stop = |at: &usize| {
            self.held.get(*at..).is_some_and(|end| self.sequences.iter().any(|stop| stop.starts_with(end)))
        };
        let doubt = (self.held.len().saturating_sub(longest)..self.held.len()).find(may_begin_stop);
        // A longer sequence may have begun before the one that is whole.
        let stop = find(self.sequences, &self.held).filter(|stop| doubt.is_none_or(|doubt| *stop <= doubt));
        self.is_stopped = stop.is_some();
        let safe = stop.or(doubt).unwrap_or(self.held.len());
        let released = self.held.drain(..safe).collect();
        if self.is_stopped {
            self.held.clear();
        }
        released
    }

    /// The text that was still held back when the stream ended.
    pub fn finish(mut self) -> String {
        self.held.truncate(find(self.sequences, &self.held).unwrap_or(self.held.len()));
        self.held
    }
}
