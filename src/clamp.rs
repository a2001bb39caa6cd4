//! Holds a number to a range.

/// The floats' own `clamp` can panic with its bounds in the message, which would put 6 KB of float
/// formatting into the wasm file.
#[inline(always)]
pub(crate) fn clamp<T: PartialOrd>(value: T, low: T, high: T) -> T {
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}
