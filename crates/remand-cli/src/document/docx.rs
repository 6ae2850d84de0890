//! The text of a Word document, with its tracked changes accepted. Comments and hidden text are left out.

use std::fmt::Display;
use std::io::{self, Read, Seek};

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use remand::internal::text::{self, MAX_BYTES};
use zip::ZipArchive;

use super::page::Page;

const BODY: &str = "word/document.xml";
/// How the names of the other parts that a page shows begin.
const MARGINS: [&str; 4] = ["word/footnotes", "word/endnotes", "word/header", "word/footer"];

pub(super) fn text(file: impl Read + Seek) -> io::Result<String> {
    let mut archive = ZipArchive::new(file).map_err(damaged)?;
    let body = archive.index_for_name(BODY).ok_or_else(|| {
        io::Error::other(
            "it is a zip archive, as .xlsx, .pptx and OpenDocument files are, but no Word document; save it as \
             .docx, text or CSV",
        )
    })?;
    let (mut page, mut room) = (Page::default(), MAX_BYTES);
    for place in std::iter::once(body).chain((0..archive.len()).filter(|place| *place != body)) {
        let part = archive.by_index(place).map_err(damaged)?;
        if place == body || MARGINS.iter().any(|name| part.name_raw().starts_with(name.as_bytes())) {
            let mut xml = Vec::new();
            let length = text::decoded(part).take(room + 1).read_to_end(&mut xml).map_err(damaged)?;
            room = room.checked_sub(length as u64).ok_or_else(|| {
                io::Error::other(format!("it unpacks to more than the limit of {} MiB; split it", MAX_BYTES >> 20))
            })?;
            lay_out(&text::from_bytes(xml)?, &mut page).map_err(damaged)?;
        }
    }
    Ok(page.into_text())
}

fn damaged(error: impl Display) -> io::Error {
    io::Error::other(format!("it cannot be read as a Word document ({error}); save it again as .docx, or as text"))
}

/// The state of a run, which is a stretch of text in one style.
#[derive(Default)]
struct Run {
    is_hidden: bool,
    is_in_text: bool,
}

fn lay_out(xml: &str, page: &mut Page) -> quick_xml::Result<()> {
    let (mut reader, mut run) = (Reader::from_str(xml), Run::default());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let is_shown = run.is_in_text && !run.is_hidden;
        match reader.read_event()? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                // What was deleted or moved away, a former style, a paragraph's style, and a text box's second copy.
                "del" | "moveFrom" | "rPrChange" | "pPr" | "Fallback" => _ = reader.read_to_end(tag.name())?,
                "r" => run = Run::default(),
                "t" => run.is_in_text = true,
                "vanish" | "strike" | "dstrike" => {
                    run.is_hidden |= !matches!(value(&tag).as_deref(), Some("0" | "false" | "off"));
                }
                "vertAlign" if value(&tag).as_deref() == Some("superscript") => page.superscript(),
                "noBreakHyphen" if !run.is_hidden => page.write("-"),
                "tab" | "ptab" | "sym" => page.space(),
                "br" | "cr" => page.end_line(),
                "p" => page.end_paragraph(),
                "tbl" => page.begin_table(),
                "tc" => page.begin_cell(),
                "gridSpan" => page.span(value(&tag).and_then(|columns| columns.parse().ok()).unwrap_or(1), 1),
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => run.is_in_text = false,
                "p" => page.end_paragraph(),
                "tr" => page.end_row(),
                "tbl" => page.end_table(),
                _ => {}
            },
            Event::Text(text) if is_shown => page.write(&text.xml10_content()),
            Event::CData(text) if is_shown => page.write(&text.xml10_content()),
            Event::GeneralRef(entity) if is_shown => match entity.resolve_char_ref()? {
                Some(c) => page.write(c.encode_utf8(&mut [0; 4])),
                None => page.write(resolve_predefined_entity(&entity.xml10_content()).unwrap_or_default()),
            },
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn value(tag: &BytesStart<'_>) -> Option<String> {
    Some(tag.try_get_attribute("w:val").ok()??.value.into_owned())
}
