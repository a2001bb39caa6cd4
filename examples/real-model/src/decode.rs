//! The three decoding loops. Each starts from the model's state after the prompt.

use std::time::{Duration, Instant};

use anyhow::Result;
use logitwise::{BeamSearch, Sampler, Step};

use crate::model::{Memory, Model};

#[derive(Clone)]
pub struct Prefilled {
    pub memory: Memory,
    pub logits: Vec<f32>,
}

impl Prefilled {
    pub fn new(model: &mut Model, prompt: &[u32]) -> Result<Self> {
        let mut memory = model.new_memory()?;
        Ok(Self { logits: model.forward(prompt, &mut memory)?, memory })
    }

    fn feed(&mut self, model: &mut Model, token: u32) -> Result<()> {
        self.logits = model.forward(&[token], &mut self.memory)?;
        Ok(())
    }
}

#[derive(Default)]
pub struct Tally {
    /// The time spent in logitwise.
    pub sampling: Duration,
    pub tokens: usize,
    /// Those that the grammar had decided, and that took no pass of their own.
    pub forced: usize,
    pub drafted: usize,
    pub drafts_accepted: usize,
}

impl Tally {
    fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.sampling += start.elapsed();
        result
    }
}

/// Accepts the text that the grammar forces, as the tokenizer spells it. The end of it that could
/// merge with what follows is left to the model.
fn accept_forced(model: &Model, sampler: &mut Sampler) -> Result<Vec<Step>> {
    let text = sampler.forced_text()?;
    let bytes = |token| model.vocabulary.token_bytes(token).unwrap_or_default();
    let (mut rest, mut steps) = (text.as_bytes(), Vec::new());
    for token in model.spell(&text)? {
        if sampler.finish_reason().is_some() {
            break;
        }
        let mask = sampler.mask()?;
        let is_settled =
            mask.allows(token) && mask.tokens().all(|other| bytes(other).len() <= rest.len());
        let Some(after) = rest.strip_prefix(bytes(token)).filter(|_| is_settled) else { break };
        rest = after;
        steps.push(sampler.accept(token)?);
    }
    Ok(steps)
}

/// Calls `emit` with each step and the logits that it was drawn from, which a forced step lacks.
pub fn sample(
    model: &mut Model,
    mut state: Prefilled,
    sampler: &mut Sampler,
    tally: &mut Tally,
    emit: &mut dyn FnMut(&Step, &[f32]) -> Result<()>,
) -> Result<()> {
    let params = sampler.params();
    let needs_each_row =
        params.logprobs().is_some() || params.mirostat() != 0 || params.adaptive_target() >= 0.0;
    let mut fed = sampler.output().len();
    loop {
        if !needs_each_row {
            let steps = tally.time(|| accept_forced(model, sampler))?;
            tally.tokens += steps.len();
            tally.forced += steps.len();
            steps.iter().try_for_each(|step| emit(step, &[]))?;
        }
        if sampler.finish_reason().is_some() {
            return Ok(());
        }
        if fed < sampler.output().len() {
            state.logits = model.forward(&sampler.output()[fed..], &mut state.memory)?;
            fed = sampler.output().len();
        }
        let step = tally.time(|| sampler.sample(&state.logits))?;
        tally.tokens += 1;
        emit(&step, &state.logits)?;
    }
}

/// Guesses that the history's last few tokens go on as they did the last time.
fn look_up(history: &[u32], most: usize) -> &[u32] {
    let continuation = |length: usize| {
        let ending = &history[history.len().checked_sub(length)?..];
        let at =
            history[..history.len() - 1].windows(length).rposition(|window| window == ending)?;
        Some(&history[at + length..history.len().min(at + length + most)])
    };
    [3, 2].into_iter().find_map(continuation).unwrap_or_default()
}

/// Like [`sample`], with drafts of up to `most` tokens looked up in the prompt and output.
///
/// candle's Llama returns only the last row of a call, so the draft's rows take a call each here.
/// A runtime that returns them from one call is where speculation saves time.
pub fn speculate(
    model: &mut Model,
    state: Prefilled,
    sampler: &mut Sampler,
    most: usize,
    tally: &mut Tally,
    emit: &mut dyn FnMut(&Step, &[f32]) -> Result<()>,
) -> Result<()> {
    let mut states = vec![state];
    while sampler.finish_reason().is_none() {
        let history = [sampler.prompt(), sampler.output()].concat();
        let draft = look_up(&history, most);
        for &token in draft {
            let mut next = states[states.len() - 1].clone();
            next.feed(model, token)?;
            states.push(next);
        }
        let rows: Vec<f32> = states.iter().flat_map(|state| state.logits.iter().copied()).collect();
        let steps = tally.time(|| sampler.verify(draft, &rows, None))?;
        tally.tokens += steps.len();
        tally.drafted += draft.len();
        tally.drafts_accepted +=
            steps.iter().zip(draft).filter(|(step, token)| step.token == **token).count();
        steps.iter().zip(&states).try_for_each(|(step, state)| emit(step, &state.logits))?;

        // The model goes back to the last draft token that stood.
        let mut state = states.swap_remove(steps.len() - 1);
        state.feed(model, steps[steps.len() - 1].token)?;
        states = vec![state];
    }
    Ok(())
}

pub fn search(
    model: &mut Model,
    state: Prefilled,
    beams: &mut BeamSearch,
    tally: &mut Tally,
) -> Result<()> {
    let mut states = vec![state];
    while !beams.is_done() {
        let rows: Vec<f32> = states.iter().flat_map(|state| state.logits.iter().copied()).collect();
        let step = tally.time(|| beams.step(&rows))?;
        tally.tokens += states.len();
        states = step.parents.iter().map(|&parent| states[parent].clone()).collect();
        states
            .iter_mut()
            .zip(step.tokens)
            .try_for_each(|(state, token)| state.feed(model, token))?;
    }
    Ok(())
}
