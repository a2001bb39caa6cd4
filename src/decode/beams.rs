//! Runs a beam search. No beam is final before the search is, so all steps come at the end.

use std::collections::VecDeque;
use std::mem;

use super::action::{Action, Row};
use super::cache::CacheRecord;
use super::output::{Ending, Origin, Transcript};
use super::passes::Passes;
use crate::beam::{BeamResult, BeamSearch, BeamStep};
use crate::error::Result;
use crate::kernels::Logits;
use crate::sampler::{Choice, Sampler};

pub(super) struct Beams {
    search: BeamSearch,
    /// How many tokens each running beam has.
    length: usize,
    latest: BeamStep,
    /// The rows that have come for the running beams so far.
    rows: Vec<f32>,
    /// The finished beams whose steps are still to be returned.
    results: VecDeque<BeamResult>,
    /// Takes the first of `results` through its tokens again, to get their text.
    replay: Sampler,
    transcript: Transcript,
}

impl Beams {
    pub fn new(search: BeamSearch) -> Self {
        Self {
            length: 0,
            latest: BeamStep::default(),
            rows: Vec::new(),
            results: if search.is_done() { search.results().into() } else { VecDeque::new() },
            replay: search.root().clone(),
            transcript: Transcript::new(0),
            search,
        }
    }

    pub fn advance(
        &mut self,
        passes: &mut Passes,
        cache: &CacheRecord,
        endings: &mut Vec<Ending>,
    ) -> Result<Option<Action>> {
        if self.search.is_done() {
            return self.next_step(endings);
        }
        let is_batched = cache.abilities.batches_beams && cache.abilities.can_copy;
        let beam = self.rows.len() / self.replay.vocab_size();
        if beam == self.search.running().len() {
            self.latest = self.search.step(&self.rows)?;
            self.rows.clear();
            self.length += 1;
            if self.search.is_done() {
                passes.end_beams(cache, is_batched && self.length > 1);
                self.results = self.search.results().into();
            }
        } else if self.length == 0 {
            passes.prefill(cache)?;
            passes.feed(Row::Kept);
        } else if is_batched {
            cache.check_room(passes.prompt_length() + self.length, 0)?;
            let BeamStep { tokens, parents } = mem::take(&mut self.latest);
            let count = tokens.len();
            passes.extend_beams(self.length - 1, parents, tokens);
            (0..count).for_each(|beam| passes.feed(Row::Beam(beam)));
        } else {
            let output = self.search.running().nth(beam).unwrap_or_default();
            passes.aim_at(passes.prompt_length(), output);
            passes.read(cache, 1)?;
            // Two sets of slots take turns, so that no parent is overwritten before its children.
            passes.save_beam(2 * beam + self.length % 2);
            passes.feed(Row::FromEnd(0));
        }
        Ok(None)
    }

    pub fn feed(&mut self, logits: Logits<'_>) -> Result<()> {
        self.replay.check_length(logits.len())?;
        self.rows.extend((0..logits.len()).map(|token| logits.get(token)));
        Ok(())
    }

    fn next_step(&mut self, endings: &mut Vec<Ending>) -> Result<Option<Action>> {
        let Some(result) = self.results.front() else { return Ok(Some(Action::Done)) };
        let position = self.transcript.len();
        if position + 1 >= result.tokens.len() {
            self.transcript.score = Some(result.score);
        }
        if let Some(&token) = result.tokens.get(position) {
            let step = self.replay.record(Choice::of(token))?;
            return Ok(Some(Action::Step(self.transcript.add(&self.replay, step, Origin::Drawn))));
        }
        endings.push(self.transcript.end(&mut self.replay)?);
        self.results.pop_front();
        (self.replay, self.transcript) =
            (self.search.root().clone(), Transcript::new(endings.len()));
        Ok(None)
    }

    pub fn stop(mut self) -> Result<Option<Ending>> {
        self.transcript.end(&mut self.replay).map(Some)
    }
}
