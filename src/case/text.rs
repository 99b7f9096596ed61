//! Text as editors and shells save it.

use crate::error::{Error, Result};

/// Decodes UTF-8 or UTF-16, and drops a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    // JSON starts with an ASCII character, so a zero byte gives UTF-16 away where no mark does.
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    match text {
        Some(text) => Ok(text.trim_start_matches('\u{FEFF}').to_owned()),
        None => Err(Error::Format("the description is not text in UTF-8 or UTF-16".into())),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
