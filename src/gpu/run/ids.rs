//! Where a run writes its tokens for the model's next pass.

use super::super::commands::Region;
use super::super::wgpu;
use crate::error::{Code, Error, Result};

/// The place in a buffer for one token id of each row, side by side.
///
/// The buffer needs the usage `COPY_DST`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct GpuIds<'a> {
    buffer: &'a wgpu::Buffer,
    offset: u64,
    /// The size of one id, in 32-bit words.
    pub(super) words: usize,
}

impl<'a> GpuIds<'a> {
    /// Ids of 32 bits.
    pub fn u32(buffer: &'a wgpu::Buffer) -> Self {
        Self { buffer, offset: 0, words: 1 }
    }

    /// Ids of 64 bits, as ONNX models take them.
    pub fn i64(buffer: &'a wgpu::Buffer) -> Self {
        Self { buffer, offset: 0, words: 2 }
    }

    /// Where the first row's id goes, in bytes: a multiple of an id's size.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Checks that the ids of `rows` rows can be written.
    pub(super) fn region(self, rows: usize) -> Result<Region> {
        let Self { buffer, offset, .. } = self;
        let size = 4 * self.words as u64;
        let end = offset.saturating_add(rows as u64 * size);
        let message = if !buffer.usage().contains(wgpu::BufferUsages::COPY_DST) {
            "ids.buffer must be created with the usage COPY_DST".to_owned()
        } else if !offset.is_multiple_of(size) {
            format!("ids.offset must be a multiple of {size} bytes, got {offset}")
        } else if end > buffer.size() {
            let have = buffer.size();
            format!("ids.buffer has {have} bytes, but {rows} ids from offset {offset} need {end}")
        } else {
            return Ok(Region::new(buffer, offset..end));
        };
        Err(Error::on(Code::InvalidBuffer, "ids", message))
    }
}
