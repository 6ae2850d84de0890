//! Reads the content of a message, in any protocol.

use serde_json::Value;

use crate::json::items;
use crate::transcript::text_of;
use crate::{Document, Image, Part};

/// Content is a list of blocks, or one string.
pub(super) fn blocks(content: Value) -> Vec<Value> {
    match content {
        Value::Array(blocks) => blocks,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

/// The error names what has no neutral form.
pub(super) fn part(mut block: Value) -> Result<Part, String> {
    if let Some(Value::String(text)) = if block.is_object() { block.get_mut("text") } else { Some(&mut block) } {
        return Ok(Part::Text(std::mem::take(text)));
    }
    let source = &block["source"];
    let url = block["image_url"]["url"].as_str().or(block["image_url"].as_str()).or(source["url"].as_str());
    let part = match block["type"].as_str().unwrap_or_default() {
        "image" | "image_url" | "input_image" => {
            match (url, source["media_type"].as_str().zip(source["data"].as_str())) {
                // Gemini's clients send a PDF so.
                (Some(url), _) if url.starts_with("data:application/pdf") => {
                    Document::from_wire(None, url).map(Part::Document)
                }
                (Some(url), _) => Some(Part::Image(Image::url(url))),
                (None, inline) => inline.map(|(media_type, data)| Part::Image(Image::base64(media_type, data))),
            }
        }
        "document" if source["type"] == "text" => source["data"].as_str().map(|text| Part::Text(text.into())),
        "document" if source["type"] == "content" => Some(Part::Text(text_of(&source["content"]))),
        "document" | "document_url" | "file" | "input_file" => {
            let file = block.get("file").unwrap_or(&block);
            let content =
                [&source["data"], &source["url"], &file["file_data"], &file["file_url"], &block["document_url"]];
            let name =
                [&block["title"], &file["filename"], &block["document_name"]].into_iter().find_map(Value::as_str);
            content.into_iter().find_map(Value::as_str).and_then(|it| Document::from_wire(name, it)).map(Part::Document)
        }
        // Every tool is offered to a model that cannot load one late, so naming it is enough.
        "tool_reference" => {
            block["tool_name"].as_str().map(|name| Part::Text(format!("The tool `{name}` can be called.")))
        }
        "search_result" => {
            let heading = [&block["title"], source].into_iter().filter_map(Value::as_str);
            let texts = items(&block["content"]).iter().filter_map(|inner| inner["text"].as_str());
            Some(Part::Text(Vec::from_iter(heading.chain(texts)).join("\n")))
        }
        _ => None,
    };
    part.ok_or_else(|| format!("this content of the type {}", block["type"]))
}
