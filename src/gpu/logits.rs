//! Where a call's logits are.

use crate::error::{Code, Error, Result};
use crate::kernels::{Dtype, Logit};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Memory<'a> {
    Device(&'a wgpu::Buffer),
    Host(&'a [u8]),
}

/// Rows of logits for the [`Gpu`](super::Gpu): in a buffer, or in a slice that gets uploaded.
///
/// A `&wgpu::Buffer` converts into one that holds `f32` rows side by side from its start.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct GpuLogits<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) offset: u64,
    pub(crate) dtype: Dtype,
    pub(crate) row_stride: Option<usize>,
    /// The first token and the number of tokens.
    pub(crate) shard: Option<(usize, usize)>,
    pub(crate) is_penalized: bool,
}

impl<'a> From<&'a wgpu::Buffer> for GpuLogits<'a> {
    fn from(buffer: &'a wgpu::Buffer) -> Self {
        Self::new(buffer)
    }
}

impl<'a> GpuLogits<'a> {
    /// The buffer needs `COPY_SRC`, and `COPY_DST` as well to be penalised in place.
    pub fn new(buffer: &'a wgpu::Buffer) -> Self {
        Self { memory: Memory::Device(buffer), ..Self::from_bytes(&[], Dtype::F32) }
    }

    /// Logits in host memory, which can be sampled but not penalised in place.
    pub fn from_slice<L: Logit>(logits: &'a [L]) -> Self {
        Self::from_bytes(bytemuck::cast_slice(logits), L::DTYPE)
    }

    pub(crate) fn from_bytes(bytes: &'a [u8], dtype: Dtype) -> Self {
        Self {
            memory: Memory::Host(bytes),
            offset: 0,
            dtype,
            row_stride: None,
            shard: None,
            is_penalized: false,
        }
    }

    /// Where the first row starts, in bytes. It need only be a multiple of an element's size.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// The format of the buffer's elements.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// The elements from the start of one row to the start of the next.
    pub fn row_stride(self, row_stride: usize) -> Self {
        Self { row_stride: Some(row_stride), ..self }
    }

    /// For penalties: each row holds only the `length` tokens from `first_token` on.
    pub fn shard(self, first_token: usize, length: usize) -> Self {
        Self { shard: Some((first_token, length)), ..self }
    }

    /// For sampling: the rows have had their penalties applied already.
    pub fn penalized(self) -> Self {
        Self { is_penalized: true, ..self }
    }

    /// Checks that `rows` rows of `width` logits are there, and may be used as `usage` says.
    pub(super) fn rows(
        &self,
        rows: usize,
        width: usize,
        usage: wgpu::BufferUsages,
    ) -> Result<Rows> {
        let (element, stride) = (self.dtype.size() as u64, self.row_stride.unwrap_or(width));
        crate::batch::check_stride(stride, width)?;
        if !self.offset.is_multiple_of(element) {
            let message =
                format!("offset must be a multiple of {element} bytes, got {}", self.offset);
            return Err(Error::on(Code::InvalidBuffer, "offset", message));
        }
        let layout = Rows {
            offset: self.offset,
            stride: (stride as u64).saturating_mul(element),
            width: width as u64 * element,
        };
        let end = layout.start(rows - 1).saturating_add(layout.width);
        let refuse = |message| Err(Error::on(Code::InvalidBuffer, "buffer", message));
        match self.memory {
            Memory::Host(bytes) => {
                let length = (bytes.len() as u64).saturating_sub(self.offset) / element;
                crate::batch::check_flat(length as usize, rows, width, stride).map(|()| layout)
            }
            Memory::Device(buffer) if !buffer.usage().contains(usage) => {
                let names = if usage == wgpu::BufferUsages::COPY_SRC {
                    "COPY_SRC"
                } else {
                    "COPY_SRC and COPY_DST"
                };
                refuse(format!("buffer must be created with the usage {names}"))
            }
            // Copies move whole words.
            Memory::Device(buffer) if end > buffer.size() / 4 * 4 => refuse(format!(
                "buffer has {} bytes, but {rows} rows of {width} logits from offset {} need {}",
                buffer.size(),
                self.offset,
                end.saturating_add(3) / 4 * 4
            )),
            Memory::Device(_) => Ok(layout),
        }
    }
}

/// The places of the rows, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    offset: u64,
    stride: u64,
    width: u64,
}

impl Rows {
    pub fn start(self, row: usize) -> u64 {
        self.offset.saturating_add(self.stride.saturating_mul(row as u64))
    }

    /// The whole words that cover the rows from `first` to `last`.
    pub fn span(self, first: usize, last: usize) -> std::ops::Range<u64> {
        self.start(first) / 4 * 4..(self.start(last) + self.width).next_multiple_of(4)
    }
}
