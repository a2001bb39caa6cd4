//! Turns a file's bytes into text.

use std::borrow::Cow;

use crate::error::{Code, Error, Result};

/// Decodes UTF-8, or the encoding that a byte-order mark names.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    let line = 1 + before.matches('\n').count();
    let message = format!("the text is not {} at line {line}; save it as UTF-8", encoding.name());
    Err(Error::new(Code::InvalidJson, message))
}
