//! Runs a planned step on the CPU.

use std::cell::Cell;

use super::Sampler;
use super::plan::{Logprobs, Plan, PlanBuffers};
use crate::error::{Code, Error, Result};
use crate::filter::{ChosenToken, FilterState};
use crate::kernels::{self, Logits, MASKED};
use crate::names::VOCAB_SIZE;
use crate::select::{
    Pool, Row, Scan, Softmax, Stream, Survivors, TokenLogprob, accept_or_resample,
};

/// Scratch memory. It belongs to the thread, so that samplers stay small however many there are.
#[derive(Default)]
pub(crate) struct Workspace {
    pub plan: PlanBuffers,
    pub(super) raw: Scan,
    pub(super) edited: Edited,
    pub(super) pool: Pool,
}

/// A copy of the row, for logit processors and beam search, which rewrite all of it.
#[derive(Default)]
pub(super) struct Edited {
    logits: Vec<f32>,
    scan: Scan,
}

thread_local! {
    static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// Lends the thread's workspace. A nested call, from a processor that samples, gets a new one.
pub(crate) fn with_workspace<T>(work: impl FnOnce(&mut Workspace) -> T) -> T {
    let mut workspace = WORKSPACE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut workspace);
    // The thread-local is gone while the thread shuts down, and the workspace is then dropped.
    let _ = WORKSPACE.try_with(|kept| kept.set(Some(workspace)));
    result
}

/// How the token of a step is decided.
#[derive(Clone, Copy)]
pub(crate) enum Pick<'a> {
    Draw,
    Given(u32),
    /// A draft token, with the distribution that it was drawn from.
    Draft(u32, &'a [f32]),
}

/// A step that has been decided but not recorded.
#[derive(Debug, Default)]
pub(crate) struct Choice {
    pub token: u32,
    pub logprob: Option<f32>,
    pub top_logprobs: Vec<TokenLogprob>,
    /// The stateful filter's next state, if this step updates it.
    pub filter_state: Option<FilterState>,
}

impl Choice {
    pub fn of(token: u32) -> Self {
        Self { token, ..Self::default() }
    }
}

impl Sampler {
    pub(crate) fn check_length(&self, length: usize) -> Result<()> {
        let expected = self.setup.vocab_size;
        if length == expected {
            return Ok(());
        }
        let hint = match length > expected && length.is_multiple_of(expected) {
            true => "; this looks like several rows, so pass only the last",
            false => "",
        };
        let message = format!("logits has {length} values, but {VOCAB_SIZE} is {expected}{hint}");
        Err(Error::on(Code::WrongLength, "logits", message))
    }

    /// Plans a step and reads its row.
    pub(super) fn begin<'a>(
        &'a mut self,
        logits: Logits<'a>,
        is_penalized: bool,
        plan: &'a mut PlanBuffers,
        scan: &'a mut Scan,
    ) -> Result<(Plan<'a>, Row<'a>)> {
        self.check_length(logits.len())?;
        let plan = self.plan(is_penalized, plan)?;
        let row = plan.scan(logits, scan)?;
        Ok((plan, row))
    }

    /// Decides a step, and changes nothing.
    pub(crate) fn choose(
        &mut self,
        logits: Logits<'_>,
        is_penalized: bool,
        pick: Pick<'_>,
    ) -> Result<Choice> {
        with_workspace(|Workspace { plan, raw, edited, pool }| {
            let (plan, row) = self.begin(logits, is_penalized, plan, raw)?;
            let mut choice = Choice::default();
            let raw_logits = row.raw();
            let mut raw_softmax = None;
            if let Logprobs::Raw(top) = plan.logprobs {
                let mut all = Survivors::new(&row, pool)?;
                let softmax = *raw_softmax.insert(Softmax::of(&mut all));
                choice.top_logprobs = softmax.label(all.ranked(top));
            }

            let row = plan.finish_row(row, None, edited)?;
            let mut survivors = plan.survivors(&row, pool)?;
            let is_processed = matches!(plan.logprobs, Logprobs::Processed(_));
            if matches!(pick, Pick::Draw) && !is_processed && plan.filters.stateful.is_none() {
                choice.token = plan.filters.draw(
                    survivors,
                    plan.filter_context(),
                    plan.rng.bits(Stream::Draw),
                );
            } else {
                choice = plan.choose_in_full(&mut survivors, pick, choice);
            }
            if let Some(softmax) = raw_softmax {
                choice.logprob = Some(softmax.logprob(raw_logits.get(choice.token as usize)));
            }
            Ok(choice)
        })
    }

    /// The token that a step would draw, and the sum of the weights that it is drawn from.
    #[cfg(feature = "_gpu")]
    pub(crate) fn token_and_total(&mut self, logits: Logits<'_>) -> Result<(u32, u64)> {
        with_workspace(|Workspace { plan, raw, edited, pool }| {
            let (plan, row) = self.begin(logits, false, plan, raw)?;
            let row = plan.finish_row(row, None, edited)?;
            let mut survivors = plan.filter(&row, pool)?;
            Ok((survivors.draw(plan.rng.bits(Stream::Draw)), survivors.total()))
        })
    }

    /// The `count` best next tokens, scored as beam search does: penalties act on the log-softmax.
    pub(crate) fn continuations(
        &mut self,
        logits: Logits<'_>,
        count: usize,
        visit: &mut dyn FnMut(u32, f32),
    ) -> Result<()> {
        let is_renormalized = self.params().renormalize_logits();
        with_workspace(|Workspace { plan, raw, edited, pool }| {
            let (plan, row) = self.begin(logits, false, plan, raw)?;
            let softmax = Softmax::of(&mut Survivors::new(&row, pool)?);
            let row = plan.finish_row(row, Some(softmax), edited)?;
            let mut survivors = plan.survivors(&row, pool)?;
            let renormalized = is_renormalized.then(|| Softmax::of(&mut survivors));
            for (token, score) in survivors.ranked(count) {
                visit(token, renormalized.map_or(score, |softmax| softmax.logprob(score)));
            }
            Ok(())
        })
    }
}

impl<'a> Plan<'a> {
    fn scan(&self, logits: Logits<'a>, scan: &'a mut Scan) -> Result<Row<'a>> {
        Row::scan(logits.slice(0..self.token_count), self.remove_invalid, scan)
    }

    /// Applies every filter in full, for a step that needs more of the distribution than one token.
    fn choose_in_full(
        &self,
        survivors: &mut Survivors<'_>,
        pick: Pick<'_>,
        mut choice: Choice,
    ) -> Choice {
        let feedback = self.filters.apply(survivors, self.filter_context());
        let processed = match self.logprobs {
            Logprobs::Processed(top) => Some((Softmax::of(survivors), top)),
            _ => None,
        };
        choice.token = match pick {
            Pick::Draw => survivors.draw(self.rng.bits(Stream::Draw)),
            Pick::Given(token) => token,
            Pick::Draft(token, probabilities) => {
                accept_or_resample(self.rng, survivors, token, probabilities)
            }
        };
        if let Some((softmax, top)) = processed {
            choice.logprob = Some(softmax.logprob(survivors.logit(choice.token).unwrap_or(MASKED)));
            choice.top_logprobs = softmax.label(survivors.ranked(top));
        }
        choice.filter_state = feedback.filter(|_| self.forced.is_none()).map(|softmax| {
            let logprob = softmax.exact(survivors.row().logit(choice.token));
            let has_survived = survivors.logit(choice.token).is_some();
            self.filters.update_state(self.filter_context(), ChosenToken { logprob, has_survived })
        });
        choice
    }

    /// Takes the log-softmax if asked to, runs the caller's processors, and adds the overlay of
    /// masks and penalties.
    pub(super) fn finish_row(
        &self,
        row: Row<'a>,
        softmax: Option<Softmax>,
        edited: &'a mut Edited,
    ) -> Result<Row<'a>> {
        if self.processors.is_empty() && softmax.is_none() {
            return Ok(row.with(self.overlay));
        }
        let Edited { logits, scan } = edited;
        logits.resize(self.vocab_size, MASKED);
        logits[self.token_count..].fill(MASKED);
        kernels::widen(row.raw(), logits);
        if let Some(softmax) = softmax {
            softmax.normalise(logits);
        }
        for processor in self.processors {
            processor.process(logits, &self.context)?;
        }
        let row = self.scan(Logits::F32(logits), scan);
        Ok(row
            .map_err(|error| error.within(format_args!("after the processors")))?
            .with(self.overlay))
    }

    pub(super) fn survivors<'b>(
        &self,
        row: &'b Row<'b>,
        pool: &'b mut Pool,
    ) -> Result<Survivors<'b>> {
        match self.forced {
            Some((token, _)) => Ok(Survivors::only(token, row, pool)),
            None => Survivors::new(row, pool),
        }
    }

    pub(super) fn filter<'b>(&self, row: &'b Row<'b>, pool: &'b mut Pool) -> Result<Survivors<'b>> {
        let mut survivors = self.survivors(row, pool)?;
        self.filters.apply(&mut survivors, self.filter_context());
        Ok(survivors)
    }
}
