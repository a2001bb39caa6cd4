//! Bytes to text, for the encodings that editors and shells save JSON in.

use std::borrow::Cow;

use crate::error::{Code, Error, Result};

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    // JSON starts with an ASCII character, so a zero byte beside it gives the byte order away.
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err(refuse("is UTF-32".into())),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        [0x1F, 0x8B, ..] => Err(Error::new(Code::InvalidJson, "the file is gzipped; unpack it")),
        _ => match str::from_utf8(bytes) {
            Ok(text) => Ok(Cow::Borrowed(text.trim_start_matches('\u{FEFF}'))),
            Err(fault) => {
                let valid = &bytes[..fault.valid_up_to()];
                let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
                Err(refuse(format!("is not UTF-8 at line {line}, byte {}", valid.len())))
            }
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>> {
    let (pairs, odd) = bytes.as_chunks();
    match char::decode_utf16(pairs.iter().map(|&pair| unit(pair))).collect() {
        Ok(text) if odd.is_empty() => Ok(Cow::Owned(text)),
        _ => Err(refuse("looks like UTF-16 but is broken".into())),
    }
}

fn refuse(fault: String) -> Error {
    Error::new(Code::InvalidJson, format!("the text {fault}; save it as UTF-8"))
}
