//! Turns a tool's result into what any model can take: text and pictures.

use remand_core::Image;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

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
    // Where there is text, the structured form only repeats it.
    if texts.is_empty() {
        texts.extend(result.structured_content.map(|value| value.to_string()));
    }
    let text = texts.join("\n");
    if result.is_error == Some(true) { Err(Fault::permanent(text)) } else { Ok(ToolOutput { text, images }) }
}
