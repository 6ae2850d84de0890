//! Marks untrusted text as data in a prompt.

/// Wraps `text` in tags that it cannot fake, such as `<evidence-5f0c91aa>`.
///
/// The tag is a hash of the text and never occurs in it. The same text always gets the same tag,
/// so prompts stay cacheable.
pub fn fence(label: &str, text: &str) -> String {
    let mut hash = fnv(text.as_bytes());
    loop {
        let mark = format!("{:08x}", hash >> 32);
        if !text.contains(&mark) {
            return format!("<{label}-{mark}>\n{text}\n</{label}-{mark}>");
        }
        hash = fnv(&hash.to_le_bytes());
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every process and release.
pub(crate) const fn fnv(bytes: &[u8]) -> u64 {
    let (mut hash, mut at) = (0xcbf2_9ce4_8422_2325_u64, 0);
    while at < bytes.len() {
        hash = (hash ^ bytes[at] as u64).wrapping_mul(0x0100_0000_01b3);
        at += 1;
    }
    hash
}
