//! Checks on a batch whose rows lie in one flat buffer.

use std::borrow::Borrow;

use super::{check_rows, in_row};
use crate::error::{Code, Error, Result};
use crate::names::ROW_STRIDE;
use crate::sampler::Sampler;

/// Returns the row length that all samplers share, or `None` for an empty batch.
pub(crate) fn common_width(samplers: &[impl Borrow<Sampler>]) -> Result<Option<usize>> {
    check_rows(samplers.len(), samplers.len())?;
    let Some(width) = samplers.first().map(|first| first.borrow().vocab_size()) else {
        return Ok(None);
    };
    samplers
        .iter()
        .enumerate()
        .try_for_each(|(row, sampler)| in_row(row, sampler.borrow().check_length(width)))?;
    Ok(Some(width))
}

pub(crate) fn check_stride(stride: usize, width: usize) -> Result<()> {
    if stride >= width {
        return Ok(());
    }
    let message =
        format!("{ROW_STRIDE} must be at least the length of a row ({width}), got {stride}");
    Err(Error::on(Code::OutOfRange, "rowStride", message))
}

/// Checks that `length` logits are exactly `rows` rows. The last row need not be padded to the
/// stride.
pub(crate) fn check_flat(length: usize, rows: usize, width: usize, stride: usize) -> Result<()> {
    check_stride(stride, width)?;
    let most = rows.saturating_mul(stride);
    if (most.saturating_sub(stride - width)..=most).contains(&length) {
        return Ok(());
    }
    let message = format!(
        "logits has {length} values, but {rows} rows of {width} with a stride of {stride} take {most}"
    );
    Err(Error::on(Code::WrongLength, "logits", message))
}
