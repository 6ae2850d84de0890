//! Python's strings, which may hold what Rust's cannot.

use std::ops::Deref;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

/// A Python string, with each lone surrogate read as U+FFFD. Half an emoji is one, and so is a byte of a file name that
/// is not UTF-8.
pub(crate) struct Text(pub String);

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let string = object.cast::<PyString>()?;
        if let Ok(text) = string.to_str() {
            return Ok(Self(text.to_owned()));
        }
        // By way of UTF-16, so that two halves which stand side by side make their character again.
        let bytes = string.call_method1("encode", ("utf-16-le", "surrogatepass"))?;
        let (units, _) = bytes.cast::<PyBytes>()?.as_bytes().as_chunks();
        Ok(Self(String::from_utf16_lossy(&Vec::from_iter(units.iter().copied().map(u16::from_le_bytes)))))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
