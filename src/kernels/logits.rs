//! A row in any of the three formats, so that the rest of the crate is compiled once.

use std::ops::Range;

use half::{bf16, f16};

/// A type that logits come in: `f32`, [`f16`](half::f16) or [`bf16`](half::bf16).
pub trait Logit: sealed::Sealed + Copy + Send + Sync {}

impl Logit for f32 {}
impl Logit for f16 {}
impl Logit for bf16 {}

mod sealed {
    pub trait Sealed: bytemuck::Pod {
        const DTYPE: super::Dtype;
    }

    impl Sealed for f32 {
        const DTYPE: super::Dtype = super::Dtype::F32;
    }

    impl Sealed for half::f16 {
        const DTYPE: super::Dtype = super::Dtype::F16;
    }

    impl Sealed for half::bf16 {
        const DTYPE: super::Dtype = super::Dtype::Bf16;
    }
}

/// The format of logits in memory that Rust cannot see the type of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE single precision.
    #[default]
    F32,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
}

impl Dtype {
    /// The bytes of one logit.
    pub fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// A borrowed row of logits. The 16-bit formats are held as their bits.
#[derive(Clone, Copy)]
pub(crate) enum Logits<'a> {
    F32(&'a [f32]),
    F16(&'a [u16]),
    Bf16(&'a [u16]),
}

impl<'a> Logits<'a> {
    pub fn new<L: Logit>(row: &'a [L]) -> Self {
        Self::from_bytes(bytemuck::cast_slice(row), L::DTYPE)
    }

    /// `bytes` must be aligned for `dtype`.
    pub fn from_bytes(bytes: &'a [u8], dtype: Dtype) -> Self {
        match dtype {
            Dtype::F32 => Self::F32(bytemuck::cast_slice(bytes)),
            Dtype::F16 => Self::F16(bytemuck::cast_slice(bytes)),
            Dtype::Bf16 => Self::Bf16(bytemuck::cast_slice(bytes)),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::F32(row) => row.len(),
            Self::F16(row) | Self::Bf16(row) => row.len(),
        }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::F32(row) => Self::F32(&row[range]),
            Self::F16(row) => Self::F16(&row[range]),
            Self::Bf16(row) => Self::Bf16(&row[range]),
        }
    }

    #[inline]
    pub fn get(self, index: usize) -> f32 {
        match self {
            Self::F32(row) => row[index],
            Self::F16(row) => f16::from_bits(row[index]).to_f32(),
            Self::Bf16(row) => bf16::from_bits(row[index]).to_f32(),
        }
    }
}

/// Applies `edit` to a finite logit in single precision, and rounds once without overflowing.
#[inline]
pub(crate) fn update<L: Logit>(logit: &mut L, edit: impl FnOnce(f32) -> f32) {
    let before = Logits::new(std::slice::from_ref(logit)).get(0);
    if !before.is_finite() {
        return;
    }
    let after = edit(before);
    let within = |max: f32| if after.is_finite() { after.clamp(-max, max) } else { after };
    match L::DTYPE {
        Dtype::F32 => *bytemuck::cast_mut(logit) = after,
        Dtype::F16 => *bytemuck::cast_mut(logit) = f16::from_f32(within(f16::MAX.into())),
        Dtype::Bf16 => *bytemuck::cast_mut(logit) = bf16::from_f32(within(bf16::MAX.into())),
    }
}
