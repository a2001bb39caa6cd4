//! Turns what came back from the device into a step's choice.

use super::jobs::Answer;
use super::layout::{HAS_RUN, Outcome};
use crate::error::{Code, Error, Result};
use crate::kernels::{Dtype, FULL_WEIGHT, Logits, MASKED, ordered};
use crate::sampler::{Choice, Logprobs, Pick, Sampler};
use crate::select::{Softmax, invalid_logit, no_token_left};
use crate::sort::sort_by_key;

/// An outcome, and the tokens that it reports with their logits, best first.
fn outcome(words: &[u32], at: usize) -> Result<(Outcome, Vec<(u32, f32)>)> {
    let (head, rest) = words[at..].split_at(Outcome::WORDS);
    let outcome: Outcome = bytemuck::pod_read_unaligned(bytemuck::cast_slice(head));
    if outcome.has_run != HAS_RUN {
        return Err(Error::new(
            Code::GpuFailed,
            "the GPU did not run the step; sample on the CPU instead",
        ));
    }
    let pairs = rest.chunks_exact(2).take(outcome.reported as usize);
    let mut reported: Vec<(u32, f32)> =
        pairs.map(|pair| (pair[0], f32::from_bits(pair[1]))).collect();
    sort_by_key(&mut reported, |&(token, logit)| (!ordered(logit), token));
    Ok((outcome, reported))
}

fn softmax(outcome: &Outcome, temperature: f64) -> Result<Softmax> {
    let (peak, total) = (
        f32::from_bits(outcome.peak),
        u64::from(outcome.total_high) << 32 | u64::from(outcome.total_low),
    );
    if peak == MASKED { Err(no_token_left()) } else { Ok(Softmax::new(peak, temperature, total)) }
}

pub(super) fn choice(
    sampler: &mut Sampler,
    answer: Answer,
    words: &[u32],
    dtype: Dtype,
    is_penalized: bool,
) -> Result<Choice> {
    let (step_at, report_at, is_forced, remove_invalid, logprobs, temperature) = match answer {
        Answer::Device { step_at, report_at, is_forced, remove_invalid, logprobs, temperature } => {
            (step_at, report_at, is_forced, remove_invalid, logprobs, temperature)
        }
        Answer::Row { at, skip } => {
            let bytes =
                &bytemuck::cast_slice(&words[at..])[skip..][..sampler.vocab_size() * dtype.size()];
            return sampler.choose(Logits::from_bytes(bytes, dtype), is_penalized, Pick::Draw);
        }
    };
    let (step, _) = outcome(words, step_at)?;
    if step.invalid != 0 && !remove_invalid {
        return Err(invalid_logit((!step.invalid / 2) as usize, !step.invalid % 2 == 1));
    }
    let drawn_from = if is_forced {
        Softmax::new(0.0, 1.0, FULL_WEIGHT as u64)
    } else {
        softmax(&step, temperature)?
    };
    sampler
        .check_token(step.token)
        .map_err(|_| Error::new(Code::GpuFailed, "the GPU drew no valid token"))?;

    let mut choice = Choice::of(step.token);
    let (report, reported) = outcome(words, report_at.unwrap_or(step_at))?;
    let (softmax, logit, reported, top) = match logprobs {
        Logprobs::Off => return Ok(choice),
        Logprobs::Raw(top) => {
            (softmax(&report, 1.0)?, f32::from_bits(step.raw_logit), reported, top)
        }
        Logprobs::Processed(top) if is_forced => (drawn_from, 0.0, vec![(step.token, 0.0)], top),
        Logprobs::Processed(top) => (drawn_from, f32::from_bits(step.logit), reported, top),
    };
    choice.logprob = Some(softmax.logprob(logit));
    choice.top_logprobs = softmax.label(reported.into_iter().take(top));
    Ok(choice)
}
