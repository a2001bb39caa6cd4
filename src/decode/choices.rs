//! Generates a request's choices, one after the other.
//!
//! For each token the grammar is asked first, and a token that it has decided needs no logits.
//! Otherwise the token's row is taken from the last pass if that pass guessed right up to here, and
//! else from a new pass. A guess only decides where a row comes from, so it never changes a token.

use std::collections::VecDeque;

use super::GenerationOptions;
use super::action::{Action, Row};
use super::cache::CacheRecord;
use super::drafts::draft_from;
use super::forced::{Forced, Verdict};
use super::output::{Ending, GeneratedStep, Origin, Transcript};
use super::passes::Passes;
use crate::error::Result;
use crate::kernels::Logits;
use crate::sampler::{Pick, Sampler};

/// On a cache that cannot be cut, each wrong guess makes the next pass feed more tokens again.
/// From this many on, a pass without a guess catches up.
const LONGEST_BACKLOG: usize = 16;

pub(super) struct Choices {
    /// The unfinished choices. The first is being generated.
    pub samplers: VecDeque<Sampler>,
    pub transcript: Transcript,
    pub options: GenerationOptions,
    forced: Forced,
    /// The length of the output at the latest pass, or `None` before this choice's first.
    length_at_pass: Option<usize>,
    /// The token that the grammar has decided, while its row is awaited.
    pub decided: Option<u32>,
}

impl Choices {
    pub fn new(samplers: Vec<Sampler>, mut options: GenerationOptions) -> Self {
        options.fast_forward &= samplers[0].is_guided() && samplers[0].vocabulary().is_some();
        Self {
            samplers: samplers.into(),
            transcript: Transcript::new(0),
            options,
            forced: Forced::default(),
            length_at_pass: None,
            decided: None,
        }
    }

    pub fn advance(
        &mut self,
        passes: &mut Passes,
        cache: &CacheRecord,
        endings: &mut Vec<Ending>,
    ) -> Result<Option<Action>> {
        let Some(sampler) = self.samplers.front_mut() else { return Ok(Some(Action::Done)) };
        if sampler.finish_reason().is_some() {
            endings.push(self.transcript.end(sampler)?);
            self.samplers.pop_front();
            self.transcript = Transcript::new(endings.len());
            (self.forced, self.length_at_pass) = Default::default();
            return Ok(None);
        }
        self.decided = None;
        if self.options.fast_forward {
            match self.forced.next(sampler)? {
                Verdict::Encode(text) => return Ok(Some(Action::Encode(text))),
                Verdict::Token(token) if sampler.needs_each_row() => self.decided = Some(token),
                Verdict::Token(token) => {
                    let step = sampler.accept(token)?;
                    self.forced.pass(token);
                    return Ok(Some(Action::Step(self.transcript.add(
                        sampler,
                        step,
                        Origin::Forced,
                    ))));
                }
                Verdict::Open => {}
            }
        }
        let row = match self.guessed_row(passes, cache) {
            Some(row) => row,
            None => self.plan_pass(passes, cache)?,
        };
        passes.feed(row);
        Ok(None)
    }

    /// The next token's row, if the latest pass has guessed every token since.
    fn guessed_row(&self, passes: &Passes, cache: &CacheRecord) -> Option<Row> {
        let (output, start) = (self.samplers[0].output(), self.length_at_pass?);
        let guess = &passes.ids()[passes.prompt_length() + start..];
        let rest = guess.strip_prefix(&output[start..])?;
        (output.len() > start && cache.abilities.returns_rows).then_some(Row::FromEnd(rest.len()))
    }

    fn plan_pass(&mut self, passes: &mut Passes, cache: &CacheRecord) -> Result<Row> {
        let output = self.samplers[0].output();
        let start = self.length_at_pass.replace(output.len());
        let known = start.unwrap_or(0);
        passes.aim_at(passes.prompt_length() + known, &output[known..]);
        if start.is_none() {
            return passes.prefill(cache).map(|()| Row::Kept);
        }
        let guess = self.guess(passes, cache);
        passes.aim_at(passes.ids().len(), &guess);
        match guess.len() {
            0 => passes.read(cache, 1)?,
            length => passes.read_guess(cache, length + 1)?,
        }
        Ok(Row::FromEnd(guess.len()))
    }

    /// The tokens that will probably come next, for the pass to return their rows too.
    fn guess(&self, passes: &Passes, cache: &CacheRecord) -> Vec<u32> {
        let (sampler, abilities) = (&self.samplers[0], cache.abilities);
        let can_take_back =
            abilities.can_cut || (abilities.can_copy && passes.backlog(cache) < LONGEST_BACKLOG);
        if !abilities.returns_rows || !can_take_back {
            return Vec::new();
        }
        // The row after the last token that the limits allow would never be read.
        let rows_left = [
            sampler.length_limit().map(|limit| limit - sampler.output().len()),
            abilities.context.map(|context| context.saturating_sub(passes.ids().len())),
        ];
        let most = rows_left.into_iter().flatten().fold(abilities.tokens_per_pass, usize::min);
        let most = most.saturating_sub(1);
        let forced: Vec<u32> = self.forced.upcoming().take(most).collect();
        if !forced.is_empty() {
            return forced;
        }
        draft_from(passes.ids(), self.options.draft.min(most))
    }

    pub fn feed(&mut self, logits: Logits<'_>, passes: &Passes) -> Result<GeneratedStep> {
        let sampler = &mut self.samplers[0];
        let step = sampler.step(logits, false, self.decided.map_or(Pick::Draw, Pick::Given))?;
        let origin = self.origin(step.token, passes);
        Ok(self.transcript.add(&self.samplers[0], step, origin))
    }

    /// Where the token comes from that is about to be added to the transcript.
    pub fn origin(&mut self, token: u32, passes: &Passes) -> Origin {
        self.forced.pass(token);
        let position = passes.prompt_length() + self.transcript.len();
        match self.decided {
            Some(_) => Origin::Forced,
            None if passes.ids().get(position) == Some(&token) => Origin::Drafted,
            None => Origin::Drawn,
        }
    }

    pub fn encoded(&mut self, ids: &[u32]) {
        self.forced.encoded(ids, &self.samplers[0]);
    }

    /// Ends the choice that is under way, without its last `unseen` steps.
    pub fn stop(mut self, unseen: usize) -> Result<Option<Ending>> {
        self.transcript.take_back(unseen);
        self.samplers.front_mut().map(|sampler| self.transcript.end(sampler)).transpose()
    }
}
