//! Reads numbers from text.

/// Parses a whole number that fits in an `i64` or a `u64`.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    match text.strip_prefix('-').filter(|digits| !digits.starts_with('+')) {
        Some(digits) => {
            digits.parse::<u64>().ok().filter(|&size| size <= 1 << 63).map(|size| -i128::from(size))
        }
        None => text.parse::<u64>().ok().map(i128::from),
    }
}

/// Parses a decimal number, or one of the names that languages give to NaN and infinity.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok()
}
