//! Many sequences at once, each with its own parameters, history and seed.
//!
//! A batch is only a slice of samplers (or of `&mut` samplers), so rows join and leave freely
//! between steps. Every call changes all rows or none.

mod flat;
mod tokens;

use std::borrow::{Borrow, BorrowMut};

#[cfg(feature = "_gpu")]
pub(crate) use flat::check_stride;
pub(crate) use flat::{check_flat, common_width};
use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2};
pub use tokens::{accept_batch, reset_batch, set_prompt_batch};
#[cfg(all(target_arch = "wasm32", feature = "js"))]
pub(crate) use tokens::{accept_rows, replace_rows};

use crate::error::{Code, Error, Result};
use crate::kernels::{Logit, Logits};
use crate::limits;
use crate::sampler::{Choice, Pick, Sampler, Step};

pub(crate) fn check_rows(samplers: usize, rows: usize) -> Result<()> {
    limits::check("samplers", samplers, limits::SEQUENCES, "rows")?;
    if samplers == rows {
        return Ok(());
    }
    let message = format!("the batch has {rows} rows, but there are {samplers} samplers");
    Err(Error::on(Code::WrongLength, "samplers", message))
}

pub(crate) fn in_row<T>(row: usize, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.in_row(row))
}

/// Records each sampler's choice, or none if any choice or any record fails.
pub(crate) fn record_all(
    samplers: &mut [impl BorrowMut<Sampler>],
    choices: impl IntoIterator<Item = Result<Choice>>,
) -> Result<Vec<Step>> {
    let choices = choices.into_iter().enumerate().map(|(row, choice)| in_row(row, choice));
    let choices: Vec<Choice> = choices.collect::<Result<_>>()?;
    each_or_none(samplers, choices, Sampler::record)
}

/// Changes each sampler by its input. If one fails, those before it go back.
fn each_or_none<I, T>(
    samplers: &mut [impl BorrowMut<Sampler>],
    inputs: impl IntoIterator<Item = I>,
    change: impl Fn(&mut Sampler, I) -> Result<T>,
) -> Result<Vec<T>> {
    let checkpoints: Vec<_> =
        samplers.iter().map(|sampler| sampler.borrow().checkpoint()).collect();
    let rows = samplers.iter_mut().zip(inputs).enumerate();
    let results: Result<Vec<T>> = rows
        .map(|(row, (sampler, input))| in_row(row, change(sampler.borrow_mut(), input)))
        .collect();
    if results.is_err() {
        samplers
            .iter_mut()
            .zip(checkpoints)
            .for_each(|(sampler, checkpoint)| sampler.borrow_mut().rewind(checkpoint));
    }
    results
}

/// Takes one step for each sampler, on the row of `logits` at its index. Any strides will do.
///
/// A row's token depends on neither its position nor the number of threads.
///
/// ```
/// use logitwise::{Params, Sampler, ndarray::array, sample_batch};
///
/// let greedy = Params::builder().greedy(true).build()?;
/// let mut samplers = vec![Sampler::new(&greedy, 3)?; 2];
/// let steps = sample_batch(&mut samplers, array![[0.0, 2.0, 1.0], [5.0, 2.0, 1.0]].view())?;
/// assert_eq!([steps[0].token, steps[1].token], [1, 0]);
/// # Ok::<(), logitwise::Error>(())
/// ```
///
/// # Errors
///
/// Fails if there is not one row for each sampler, or with the first row's error from
/// [`Sampler::sample`].
pub fn sample_batch<S, L>(samplers: &mut [S], logits: ArrayView2<'_, L>) -> Result<Vec<Step>>
where
    S: BorrowMut<Sampler> + Send,
    L: Logit,
{
    check_rows(samplers.len(), logits.nrows())?;
    let choices =
        for_each_row(samplers, logits.len(), |row, sampler| choose(sampler, logits.row(row)));
    record_all(samplers, choices)
}

/// Takes one step for each sampler, on rows that lie end to end, and gives each row its own result.
/// A row that has finished or is faulty changes nothing, and holds up no other.
///
/// ```
/// use logitwise::{Code, Params, Sampler, sample_each};
///
/// let mut samplers = vec![Sampler::new(&Params::builder().greedy(true).build()?, 2)?; 2];
/// let steps = sample_each(&mut samplers, &[f32::NAN, 0.0, /* */ 0.0, 1.0])?;
/// assert_eq!(steps[0].as_ref().unwrap_err().code(), Code::InvalidLogit);
/// assert_eq!(steps[1].as_ref().unwrap().token, 1);
/// # Ok::<(), logitwise::Error>(())
/// ```
///
/// # Errors
///
/// Fails as a whole only if the samplers' rows differ in length, or `logits` is not one for each.
pub fn sample_each<S, L>(samplers: &mut [S], logits: &[L]) -> Result<Vec<Result<Step>>>
where
    S: BorrowMut<Sampler> + Send,
    L: Logit,
{
    let width = common_width(samplers)?.unwrap_or(0);
    check_flat(logits.len(), samplers.len(), width, width)?;
    let step = |row: usize, sampler: &mut Sampler| {
        in_row(row, sampler.sample(&logits[row * width..][..width]))
    };
    Ok(for_each_row(samplers, logits.len(), step))
}

/// Spreads the rows over threads, if they have enough `logits` between them.
fn for_each_row<S: BorrowMut<Sampler> + Send, T: Send>(
    samplers: &mut [S],
    logits: usize,
    work: impl Fn(usize, &mut Sampler) -> T + Sync,
) -> Vec<T> {
    // Below this, waking a thread costs more than the rows that it would take.
    const LOGITS_WORTH_A_THREAD: usize = 1 << 20;
    let work = |(row, sampler): (usize, &mut S)| work(row, sampler.borrow_mut());
    if logits >= LOGITS_WORTH_A_THREAD && samplers.len() > 1 {
        #[cfg(all(feature = "threads", not(target_arch = "wasm32")))]
        {
            use rayon::prelude::*;
            return samplers.par_iter_mut().enumerate().map(work).collect();
        }
    }
    samplers.iter_mut().enumerate().map(work).collect()
}

fn choose<L: Logit>(sampler: &mut Sampler, row: ArrayView1<'_, L>) -> Result<Choice> {
    sampler.check_length(row.len())?;
    match row.as_slice() {
        Some(row) => sampler.choose(Logits::new(row), false, Pick::Draw),
        // The kernels need a row's logits side by side.
        None => sampler.choose(Logits::new(&row.to_vec()), false, Pick::Draw),
    }
}

/// [`Sampler::apply_penalties`] for each row of `logits`. Any strides will do.
///
/// With a `first_token`, the rows are a shard of the vocabulary that starts there.
///
/// # Errors
///
/// Fails if there is not one row for each sampler, or if the rows have the wrong length.
pub fn apply_penalties_batch<S, L>(
    samplers: &[S],
    mut logits: ArrayViewMut2<'_, L>,
    first_token: Option<usize>,
) -> Result<()>
where
    S: Borrow<Sampler>,
    L: Logit,
{
    check_rows(samplers.len(), logits.nrows())?;
    let length = logits.ncols();
    for (row, sampler) in samplers.iter().enumerate() {
        in_row(row, sampler.borrow().check_shard(first_token, length))?;
    }
    for (sampler, mut row) in samplers.iter().map(S::borrow).zip(logits.rows_mut()) {
        sampler.for_each_penalty(first_token.unwrap_or(0), length, |index, edit| {
            sampler.penalize(edit, &mut row[index]);
        });
    }
    Ok(())
}
