//! Where a call's logits are.

use std::ops::Range;

use wgpu::BufferUsages as Usage;

use super::layout::Mode;
use super::wgpu;
use crate::error::{Code, Error, Result};
use crate::kernels::{Dtype, Logit, Logits};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Memory<'a> {
    Device(&'a wgpu::Buffer),
    Host(&'a [u8]),
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    External(&'a dyn ExternalBytes),
}

/// Bytes outside wasm's memory, which may be more than it can hold at once.
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) trait ExternalBytes: std::fmt::Debug {
    fn size(&self) -> u64;

    /// Calls `work` once, with a copy of the bytes in `span`.
    fn lend(&self, span: Range<u64>, work: &mut dyn FnMut(&[u8]));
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
    /// A buffer with the usage `STORAGE` is used where it is. Any other is copied, so it needs
    /// `COPY_SRC`, and `COPY_DST` as well to be penalised in place. A step that reads its row back
    /// always needs `COPY_SRC`.
    pub fn new(buffer: &'a wgpu::Buffer) -> Self {
        Self::in_memory(Memory::Device(buffer))
    }

    /// Logits in host memory, which can be sampled but not penalised in place.
    pub fn from_slice<L: Logit>(logits: &'a [L]) -> Self {
        Self::in_memory(Memory::Host(bytemuck::cast_slice(logits))).dtype(L::DTYPE)
    }

    fn in_memory(memory: Memory<'a>) -> Self {
        let dtype = Dtype::F32;
        Self { memory, offset: 0, dtype, row_stride: None, shard: None, is_penalized: false }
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

    /// Checks that the memory may be used in this mode.
    pub(super) fn check_usage(&self, mode: Mode, reads_rows_back: bool) -> Result<()> {
        let Memory::Device(buffer) = self.memory else {
            let message =
                "a slice cannot be changed in place on the GPU; use Sampler::apply_penalties";
            return match mode {
                Mode::Sample => Ok(()),
                Mode::PenalizeInPlace => {
                    Err(Error::on(Code::InvalidBuffer, "logits", message.into()))
                }
            };
        };
        let has = |usage| buffer.usage().contains(usage);
        let needed = match mode {
            _ if reads_rows_back && !has(Usage::COPY_SRC) => {
                "COPY_SRC, since this step reads its row back"
            }
            _ if has(Usage::STORAGE) => return Ok(()),
            Mode::Sample if !has(Usage::COPY_SRC) => "STORAGE or COPY_SRC",
            Mode::PenalizeInPlace if !has(Usage::COPY_SRC | Usage::COPY_DST) => {
                "STORAGE, or with COPY_SRC and COPY_DST"
            }
            _ => return Ok(()),
        };
        let message = format!("buffer must be created with the usage {needed}");
        Err(Error::on(Code::InvalidBuffer, "buffer", message))
    }

    /// [`rows`](Self::rows), for sampling.
    pub(super) fn whole_rows(&self, rows: usize, width: usize) -> Result<Rows> {
        if self.shard.is_none() {
            return self.rows(rows, width);
        }
        let message = "a shard can be penalised, but only a whole row can be sampled".to_owned();
        Err(Error::on(Code::Conflict, "firstToken", message))
    }

    /// Checks that `rows` rows of `width` logits are there.
    pub(super) fn rows(&self, rows: usize, width: usize) -> Result<Rows> {
        let element = self.dtype.size() as u64;
        let stride = self.row_stride.unwrap_or(width);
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
        let Memory::Device(buffer) = self.memory else {
            let length = self.memory.size().saturating_sub(self.offset) / element;
            return crate::batch::check_flat(length as usize, rows, width, stride).map(|()| layout);
        };
        let end = layout.start(rows - 1).saturating_add(layout.width);
        // Shaders and copies see only whole words.
        if end <= buffer.size() / 4 * 4 {
            return Ok(layout);
        }
        let message = format!(
            "buffer has {} bytes, but {rows} rows of {width} logits from offset {} need {}",
            buffer.size(),
            self.offset,
            end.saturating_add(3) / 4 * 4
        );
        Err(Error::on(Code::InvalidBuffer, "buffer", message))
    }

    /// Lends a row, if it is in host memory.
    pub(super) fn with_host_row<T>(
        &self,
        rows: Rows,
        row: usize,
        work: impl FnOnce(Logits<'_>) -> T,
    ) -> Option<T> {
        let span = rows.start(row)..rows.start(row) + rows.width;
        let is_on_host = !matches!(self.memory, Memory::Device(_));
        is_on_host
            .then(|| self.with_host_bytes(span, |row| work(Logits::from_bytes(row, self.dtype))))
    }

    /// Lends as much of `span` as host memory has.
    pub(super) fn with_host_bytes<T>(&self, span: Range<u64>, work: impl FnOnce(&[u8]) -> T) -> T {
        let end = span.end.min(self.memory.size());
        match self.memory {
            Memory::Device(_) => work(&[]),
            Memory::Host(bytes) => work(&bytes[span.start as usize..end as usize]),
            #[cfg(all(target_arch = "wasm32", feature = "js"))]
            Memory::External(bytes) => {
                let (mut work, mut result) = (Some(work), None);
                bytes
                    .lend(span.start..end, &mut |copy| result = work.take().map(|work| work(copy)));
                result.expect("`lend` calls its closure once")
            }
        }
    }
}

impl Memory<'_> {
    fn size(self) -> u64 {
        match self {
            Self::Device(buffer) => buffer.size(),
            Self::Host(bytes) => bytes.len() as u64,
            #[cfg(all(target_arch = "wasm32", feature = "js"))]
            Self::External(bytes) => bytes.size(),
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
    pub fn span(self, first: usize, last: usize) -> Range<u64> {
        self.start(first) / 4 * 4..(self.start(last) + self.width).next_multiple_of(4)
    }
}
