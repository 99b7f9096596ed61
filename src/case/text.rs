//! Text as editors and shells save it.

use std::borrow::Cow;

use crate::error::{Error, Result};

/// Decodes UTF-8, or the encoding that a byte-order mark names.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        let expected = "text in UTF-8, or in UTF-16 with a byte-order mark";
        return Err(Error::Format(format!("the description is not {expected}")));
    }
    Ok(text)
}
