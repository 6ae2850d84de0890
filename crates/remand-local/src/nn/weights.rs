//! Reads safetensors files a few rows at a time.
//!
//! Nothing is mapped or read whole. A matrix is quantized as it streams in, and an embedding
//! table, often most of the file, stays on disk and gives up only the rows that a text uses.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::Error;
use crate::folder::Folder;
use crate::nn::{Matrix, add_product};

/// The format's own limit on the size of a header.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The tensors of one model, by name.
pub(crate) struct Weights {
    folder: PathBuf,
    entries: HashMap<String, (Arc<Shard>, Entry)>,
    /// The weights that these change, if they are an adapter.
    base: Option<Box<Self>>,
}

struct Shard {
    path: PathBuf,
    source: Source,
}

enum Source {
    File(File),
    Memory(Cow<'static, [u8]>),
}

#[derive(Deserialize)]
struct Entry {
    dtype: Dtype,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

#[derive(Clone, Copy, Deserialize)]
enum Dtype {
    F32,
    F16,
    BF16,
    #[serde(other)]
    Other,
}

impl Weights {
    pub(crate) fn open(folder: &Folder) -> Result<Self, Error> {
        let mut entries = HashMap::new();
        for name in folder.weight_files()? {
            if !folder.has(&name) {
                return Err(folder.lacks(&name));
            }
            let path = folder.path.join(name);
            let source = Source::File(File::open(&path).map_err(Error::io(&path))?);
            entries.extend(Shard { path, source }.tensors()?);
        }
        Ok(Self { folder: folder.path.clone(), entries, base: None })
    }

    /// These weights under a LoRA adapter. Its `X.lora_B.weight` times its `X.lora_A.weight` is added to `X.weight`,
    /// and its other tensors replace those of their names. `path` names it in errors.
    pub(crate) fn with_adapter(self, path: &Path, bytes: Cow<'static, [u8]>) -> Result<Self, Error> {
        let entries = Shard { path: path.to_owned(), source: Source::Memory(bytes) }.tensors()?.collect();
        Ok(Self { folder: path.to_owned(), entries, base: Some(Box::new(self)) })
    }

    /// These weights without their adapter.
    pub(crate) fn base(&self) -> &Self {
        self.base.as_deref().unwrap_or(self)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name) || self.base().entries.contains_key(name)
    }

    pub(crate) fn table(&self, name: &str, rows: usize, width: usize) -> Result<Table, Error> {
        let mut table = self.tensor(name, &[rows, width], rows, width)?;
        let [down, up] = ["A", "B"].map(|side| format!("{}.lora_{side}.weight", name.trim_end_matches(".weight")));
        if let Some(&rank) = self.entries.get(&down).and_then(|(_, entry)| entry.shape.first()) {
            let whole = |name, rows, width| self.tensor(name, &[rows, width], rows, width)?.read(0..rows);
            table.change = Some((whole(&up, rows, rank)?, whole(&down, rank, width)?));
        }
        Ok(table)
    }

    pub(crate) fn vector(&self, name: &str, width: usize) -> Result<Vec<f32>, Error> {
        Ok(self.tensor(name, &[width], 1, width)?.read(0..1)?.values)
    }

    fn tensor(&self, name: &str, shape: &[usize], rows: usize, width: usize) -> Result<Table, Error> {
        let Some((shard, entry)) = self.entries.get(name).or_else(|| self.base().entries.get(name)) else {
            return Err(Error::damaged(&self.folder, format!("the weights lack `{name}`")));
        };
        let damaged = |fault: &str| Error::damaged(&shard.path, format!("`{name}` {fault}"));
        let value_bytes = match entry.dtype {
            Dtype::F32 => 4,
            Dtype::F16 | Dtype::BF16 => 2,
            Dtype::Other => return Err(damaged("is not stored as f32, f16 or bf16")),
        };
        if entry.shape != shape {
            let found = &entry.shape;
            return Err(damaged(&format!("has shape {found:?}, but the config implies {shape:?}")));
        }
        let [start, end] = entry.data_offsets;
        let bytes = rows.saturating_mul(width).saturating_mul(value_bytes) as u64;
        if bytes == 0 || end.checked_sub(start) != Some(bytes) {
            return Err(damaged("has the wrong size"));
        }
        let row_bytes = width * value_bytes;
        Ok(Table { shard: Arc::clone(shard), dtype: entry.dtype, start, rows, width, row_bytes, change: None })
    }
}

impl Shard {
    fn tensors(self) -> Result<impl Iterator<Item = (String, (Arc<Self>, Entry))>, Error> {
        let (entries, shard) = (self.entries()?, Arc::new(self));
        Ok(entries.into_iter().map(move |(name, entry)| (name, (Arc::clone(&shard), entry))))
    }

    /// The header's entries, with offsets counted from the start of the file.
    fn entries(&self) -> Result<Vec<(String, Entry)>, Error> {
        let damaged = |cause: &dyn std::fmt::Display| Error::damaged(&self.path, cause);
        let size = match &self.source {
            Source::File(file) => file.metadata().map_err(Error::io(&self.path))?.len(),
            Source::Memory(bytes) => bytes.len() as u64,
        };
        let mut length = [0; 8];
        self.read(0, &mut length)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES.min(size) {
            return Err(damaged(&"it is not a safetensors file; a Git LFS pointer, perhaps"));
        }
        let mut header = vec![0; length as usize];
        self.read(8, &mut header)?;
        let mut header: HashMap<String, serde_json::Value> =
            serde_json::from_slice(&header).map_err(|cause| damaged(&cause))?;
        header.remove("__metadata__");
        header
            .into_iter()
            .map(|(name, entry)| {
                let mut entry = Entry::deserialize(entry).map_err(|cause| damaged(&cause))?;
                entry.data_offsets = entry.data_offsets.map(|at| at.saturating_add(8 + length));
                if entry.data_offsets[1] > size {
                    return Err(damaged(&"it ends early"));
                }
                Ok((name, entry))
            })
            .collect()
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        let read = match &self.source {
            Source::File(file) => read_exact_at(file, buffer, offset),
            Source::Memory(bytes) => {
                io::Read::read_exact(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
            }
        };
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => Error::damaged(&self.path, "it ends early"),
            _ => Error::io(&self.path)(cause),
        })
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if count == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// A matrix on disk.
pub(crate) struct Table {
    shard: Arc<Shard>,
    dtype: Dtype,
    start: u64,
    row_bytes: usize,
    /// The two factors of what an adapter adds.
    change: Option<(Matrix, Matrix)>,
    pub(crate) rows: usize,
    pub(crate) width: usize,
}

impl Table {
    pub(crate) fn read(&self, rows: Range<usize>) -> Result<Matrix, Error> {
        if rows.end > self.rows {
            let cause = "the tokenizer or config needs more rows than the weights have";
            return Err(Error::damaged(&self.shard.path, cause));
        }
        let offset = self.start + rows.start as u64 * self.row_bytes as u64;
        let count = rows.len() * self.width;
        let values = if let Dtype::F32 = self.dtype {
            let mut bits = vec![0_u32; count];
            self.shard.read(offset, bytemuck::cast_slice_mut(&mut bits))?;
            bits.into_iter().map(|bits| f32::from_bits(u32::from_le(bits))).collect()
        } else {
            let mut bits = vec![0_u16; count];
            self.shard.read(offset, bytemuck::cast_slice_mut(&mut bits))?;
            let bits = bits.into_iter().map(u16::from_le);
            match self.dtype {
                Dtype::F16 => bits.map(|bits| rten_simd::f16::from_bits(bits).to_f32()).collect(),
                _ => bits.map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
            }
        };
        let mut matrix = Matrix { values, width: self.width };
        if let Some((up, down)) = &self.change {
            add_product(&mut matrix, &up.select(rows), down);
        }
        Ok(matrix)
    }

    /// The rows with these ids, in order.
    pub(crate) fn gather(&self, ids: impl IntoIterator<Item = u32>) -> Result<Matrix, Error> {
        let mut values = Vec::new();
        for id in ids {
            values.extend(self.read(id as usize..id as usize + 1)?.values);
        }
        Ok(Matrix { values, width: self.width })
    }
}
