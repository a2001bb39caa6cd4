//! Gives a batch its tokens from rectangular arrays, in which -1 is padding.

use std::borrow::BorrowMut;

use ndarray::ArrayView2;

use super::{check_rows, in_row};
use crate::error::{Code, Error, Result};
use crate::limits;
use crate::sampler::{Sampler, Step};

fn unpadded<T: Copy + Into<i64>>(
    field: &str,
    ids: ArrayView2<'_, T>,
    samplers: usize,
) -> Result<Vec<Vec<u32>>> {
    check_rows(samplers, ids.nrows())?;
    limits::check(field, ids.ncols(), limits::HISTORY, "tokens in a row")?;
    let id = |id: i64| {
        u32::try_from(id).map_err(|_| {
            let message = format!("{field} has id {id}; it must be a token id, or -1 for padding");
            Error::on(Code::InvalidToken, field, message)
        })
    };
    let row = |(row, ids): (usize, ndarray::ArrayView1<'_, T>)| {
        in_row(row, ids.iter().map(|&id| id.into()).filter(|&id| id != -1).map(id).collect())
    };
    ids.rows().into_iter().enumerate().map(row).collect()
}

/// Changes a copy of each sampler, and keeps the copies only if all went well.
pub(crate) fn replace_rows(
    samplers: &mut [impl BorrowMut<Sampler>],
    rows: &[Vec<u32>],
    change: fn(&mut Sampler, &[u32]) -> Result<()>,
) -> Result<()> {
    let mut copies: Vec<Sampler> =
        samplers.iter().map(|sampler| sampler.borrow().clone()).collect();
    for (row, (copy, ids)) in copies.iter_mut().zip(rows).enumerate() {
        in_row(row, change(copy, ids))?;
    }
    samplers.iter_mut().zip(copies).for_each(|(sampler, copy)| *sampler.borrow_mut() = copy);
    Ok(())
}

pub(crate) fn accept_rows(
    samplers: &mut [impl BorrowMut<Sampler>],
    rows: &[Vec<u32>],
) -> Result<Vec<Vec<Step>>> {
    super::each_or_none(samplers, rows, |sampler, ids| sampler.record_all("tokens", ids))
}

/// [`Sampler::set_prompt`] for each row of `prompts`, in which -1 is padding.
///
/// # Errors
///
/// Fails if there is not one row for each sampler, or with the first row's error.
pub fn set_prompt_batch<T: Copy + Into<i64>>(
    samplers: &mut [impl BorrowMut<Sampler>],
    prompts: ArrayView2<'_, T>,
) -> Result<()> {
    replace_rows(samplers, &unpadded("prompts", prompts, samplers.len())?, Sampler::set_prompt)
}

/// [`Sampler::reset`] for each row of `outputs`, in which -1 is padding. Rows of no columns
/// clear the outputs.
///
/// # Errors
///
/// Fails if there is not one row for each sampler, or with the first row's error.
pub fn reset_batch<T: Copy + Into<i64>>(
    samplers: &mut [impl BorrowMut<Sampler>],
    outputs: ArrayView2<'_, T>,
) -> Result<()> {
    replace_rows(samplers, &unpadded("outputs", outputs, samplers.len())?, Sampler::reset)
}

/// [`Sampler::accept`] for one or several tokens in each row of `tokens`, in which -1 is padding.
/// Returns each row's steps.
///
/// # Errors
///
/// Fails if there is not one row for each sampler, or with the first row's error.
pub fn accept_batch<T: Copy + Into<i64>>(
    samplers: &mut [impl BorrowMut<Sampler>],
    tokens: ArrayView2<'_, T>,
) -> Result<Vec<Vec<Step>>> {
    accept_rows(samplers, &unpadded("tokens", tokens, samplers.len())?)
}
