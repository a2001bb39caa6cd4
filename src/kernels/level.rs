//! Chooses the instruction set once, and holds the helpers with which kernels are written.

use std::sync::LazyLock;

use fearless_simd::{Level, Simd, SimdBase};

static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(choose);

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn choose() -> (&'static str, Level) {
    let best = Level::new();
    let levels = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    let cap = std::env::var("LOGITWISE_SIMD").unwrap_or_default();
    let first = levels.iter().position(|level| level.0 == cap).unwrap_or(0);
    let supported = levels[first..].iter().find_map(|&(name, level)| Some((name, level?)));
    supported.unwrap_or(("scalar", best))
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
fn choose() -> (&'static str, Level) {
    let level = Level::new();
    let vectors = if cfg!(target_arch = "wasm32") { "simd128" } else { "neon" };
    (if level.is_fallback() { "scalar" } else { vectors }, level)
}

#[inline]
pub(super) fn level() -> Level {
    CHOSEN.1
}

/// The instruction set in use: `"avx512"`, `"avx2"`, `"sse4.2"`, `"sse2"`, `"neon"`, `"simd128"`
/// or `"scalar"`.
///
/// It is the best that the machine has. On x86 the environment variable `LOGITWISE_SIMD` can
/// name a lower one, which changes speed and never a token.
pub fn simd_level() -> &'static str {
    CHOSEN.0
}

/// Defines a function whose body is compiled for each instruction set, with `S` and `simd` in
/// scope under the names given.
macro_rules! kernel {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$S:ident>(
        $simd:ident, $($argument:ident: $type:ty),+ $(,)?
    ) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name($($argument: $type),+) $(-> $result)? {
            #[inline(always)]
            fn vectors<$S: fearless_simd::Simd>($simd: $S, $($argument: $type),+) $(-> $result)? $body
            fearless_simd::dispatch!(super::level::level(), simd => vectors(simd, $($argument),+))
        }
    };
}

pub(super) use kernel;

/// The start of each whole piece of `step` elements in `0..end`.
#[inline(always)]
pub(super) fn steps(end: usize, step: usize) -> impl Iterator<Item = usize> {
    (0..end / step).map(move |index| index * step)
}

#[inline(always)]
pub(super) fn load<S: Simd, V: SimdBase<S>>(simd: S, from: &[V::Element], at: usize) -> V {
    V::from_slice(simd, &from[at..at + V::LEN])
}

#[inline(always)]
pub(super) fn floats<S: Simd>(simd: S, from: &[f32], at: usize) -> S::f32s {
    load(simd, from, at)
}

#[inline(always)]
pub(super) fn put<S: Simd, V: SimdBase<S>>(vector: V, into: &mut [V::Element], at: usize) {
    vector.store_slice(&mut into[at..at + V::LEN]);
}
