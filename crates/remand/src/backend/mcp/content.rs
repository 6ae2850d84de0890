//! Turns a tool's result into what any model can take: text and pictures.

use remand_core::Image;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::{Fault, ToolOutput};

/// Providers refuse a whole request for a picture of any other type.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) fn read(result: CallToolResult) -> Result<ToolOutput, Fault> {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        let (media_type, data) = match block {
            ContentBlock::Image(image) => (image.mime_type, image.data),
            ContentBlock::Audio(audio) => (audio.mime_type, audio.data),
            ContentBlock::Text(text) => {
                texts.push(text.text);
                continue;
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { text, .. } => {
                    texts.push(text);
                    continue;
                }
                ResourceContents::BlobResourceContents { mime_type, blob, .. } => {
                    (mime_type.unwrap_or_else(|| "binary".into()), blob)
                }
                _ => continue,
            },
            link => {
                texts.extend(serde_json::to_string(&link));
                continue;
            }
        };
        if IMAGE_TYPES.contains(&media_type.as_str()) {
            images.push(Image::base64(&media_type, &data));
        } else {
            texts.push(format!("[{media_type} data, which cannot be shown]"));
        }
    }
    texts.extend(result.structured_content.filter(|data| !repeats(data, &texts)).map(|data| data.to_string()));
    let text = texts.join("\n");
    if result.is_error == Some(true) { Err(Fault::permanent(text)) } else { Ok(ToolOutput { text, images }) }
}

/// Whether the text holds all of `data` already. Most servers send it both ways, but some send only a summary as text.
fn repeats(data: &Value, texts: &[String]) -> bool {
    let is = |value: &Value, text: &String| {
        value.as_str() == Some(text) || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    // SDKs wrap a result that is no object in one field, and give a list a block for each item.
    let wrapped = data.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let items = wrapped.and_then(Value::as_array).filter(|items| !items.is_empty() && items.len() == texts.len());
    texts.iter().any(|text| is(data, text) || wrapped.is_some_and(|value| is(value, text)))
        || items.is_some_and(|items| items.iter().zip(texts).all(|(item, text)| is(item, text)))
}
