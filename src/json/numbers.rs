//! Numbers to and from text. In wasm, JavaScript converts floats, which saves some 20 KB of tables.
//! Both round correctly and print the shortest digits, so the values are the same.

use std::fmt;

/// A whole number that fits 64 bits, signed or not.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    match text.strip_prefix('-').filter(|digits| !digits.starts_with('+')) {
        Some(digits) => {
            digits.parse::<u64>().ok().filter(|&size| size <= 1 << 63).map(|size| -i128::from(size))
        }
        None => text.parse::<u64>().ok().map(i128::from),
    }
}

/// A decimal number, or one of the names that languages give to NaN and infinity.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let is = |name: &str| text.strip_prefix(['+', '-']).unwrap_or(text).eq_ignore_ascii_case(name);
    if is("nan") {
        return Some(f64::NAN);
    }
    if is("inf") || is("infinity") {
        return Some(if text.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY });
    }
    if text.is_empty()
        || !text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
    {
        return None;
    }
    #[cfg(not(all(target_arch = "wasm32", feature = "js")))]
    return text.parse().ok();
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    Some(wasm_bindgen::JsValue::from_str(text).unchecked_into_f64()).filter(|value| !value.is_nan())
}

/// Writes a finite float so that it reads back the same.
pub(super) fn write_float(value: f64, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    #[cfg(not(all(target_arch = "wasm32", feature = "js")))]
    return write!(out, "{value:?}");
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    out.write_str(
        &js_sys::JSON::stringify(&value.into())
            .ok()
            .and_then(|text| text.as_string())
            .unwrap_or_default(),
    )
}
