//! A workbook is a zip file, and a megabyte of it can hold a gigabyte. The reader keeps all but the sheets
//! in memory, and each text whole, so the parts are first unpacked into nothing and measured.

use std::io::{self, BufRead, BufReader, Read, Seek};

use zip::ZipArchive;

use crate::batch::input::MAX_ROW_BYTES;

/// Shared texts, styles and the like, together.
const MAX_HELD_BYTES: usize = 512 << 20;

pub(super) fn enforce_limits(file: &mut (impl Read + Seek)) -> io::Result<()> {
    // What is wrong with a broken file is for the reader to say.
    if let Ok(mut archive) = ZipArchive::new(&mut *file) {
        let mut held = 0;
        for place in 0..archive.len() {
            let Ok(part) = archive.by_index(place) else { continue };
            let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
            let is_held = ["sharedstrings", "styles", "workbook", "theme", ".rels"].iter().any(|it| name.contains(it));
            if is_held || name.contains("sheet") {
                measure(BufReader::with_capacity(64 << 10, part), is_held.then_some(&mut held))?;
            }
        }
    }
    file.rewind()
}

fn measure(mut part: impl BufRead, mut held: Option<&mut usize>) -> io::Result<()> {
    let mut since_tag = 0;
    while let Ok(bytes @ [_, ..]) = part.fill_buf() {
        let length = bytes.len();
        since_tag = memchr::memrchr(b'<', bytes).map_or(since_tag + length, |tag| length - tag);
        if since_tag > MAX_ROW_BYTES {
            return Err(io::Error::other(format!("a cell is larger than {} MiB; split it", MAX_ROW_BYTES >> 20)));
        }
        if let Some(held) = &mut held {
            **held += length;
            if **held > MAX_HELD_BYTES {
                let limit = MAX_HELD_BYTES >> 20;
                return Err(io::Error::other(format!("its texts unpack to more than {limit} MiB; save it as CSV")));
            }
        }
        part.consume(length);
    }
    Ok(())
}
