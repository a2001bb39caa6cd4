//! Lends the sampler to a host that draws tokens on its GPU, in place of feeding a row.

use super::cache::{CacheRecord, UNKNOWN};
use super::{Answer, GeneratedStep, Generation, Job};
use crate::error::Result;
use crate::sampler::{Sampler, Step};

/// A sampler is lent only while choices are being generated.
const IS_LENT: &str = "the job that lent its sampler is still there";

/// What a host may do with a row that is on its GPU.
#[derive(Clone, Copy)]
pub(crate) enum DeviceUse {
    /// Nothing: the row must be read back.
    None,
    /// Draw this one token.
    Draw,
    /// Draw all the remaining tokens, and run their passes.
    RunAhead,
    /// The same as far as the device guesses right, or else draw this one token.
    Guess,
}

impl Generation {
    /// What the host may do with the row of the latest `Feed`.
    pub(crate) fn device_use(&self) -> DeviceUse {
        let Job::Choices(job) = &self.job else { return DeviceUse::None };
        match job.decided {
            Some(_) => DeviceUse::None,
            // The job must see each token before its user does.
            None if !job.samplers[0].params().banned_strings().is_empty() => DeviceUse::None,
            // A run that began with the healing step would wait at every later step too.
            None if job.saves_passes() || job.samplers[0].is_healing() => DeviceUse::Draw,
            None if job.samplers[0].needs_each_token() => DeviceUse::Guess,
            None => DeviceUse::RunAhead,
        }
    }

    /// Answers a `Feed` for which `device_use` allows it. Until `take_back`, only `drawn` may be called.
    pub(crate) fn lend(&mut self) -> Result<Sampler> {
        self.expect(Answer::Feed)?;
        let Job::Choices(job) = &mut self.job else { unreachable!("only choices are drawn") };
        Ok(job.samplers.pop_front().expect("a row is fed to a sampler"))
    }

    /// Turns the next token that the lent sampler has recorded into a step. The host adds the
    /// step's own text and logprobs, which it has from the GPU.
    pub(crate) fn drawn(&mut self, sampler: &Sampler) -> GeneratedStep {
        let Job::Choices(job) = &mut self.job else { unreachable!("{IS_LENT}") };
        let token = sampler.output()[job.transcript.len()];
        job.transcribe(Some(sampler), Step::of(token), job.origin(token), &mut self.passes)
    }

    /// `passes` counts those that the host has run ahead, each on one of the tokens that it drew.
    /// `length` is that of the sampler's history when it was lent. After a wrong guess, the model
    /// has been fed another token in place of the last.
    pub(crate) fn take_back(
        &mut self,
        sampler: Sampler,
        length: usize,
        passes: usize,
        has_guessed_wrong: bool,
        cache: &mut CacheRecord,
    ) {
        if passes > 0 {
            // A pass after the last token was fed an id that nobody has read.
            let mut fed = [sampler.prompt(), sampler.output()].concat();
            fed.truncate(fed.len() - usize::from(has_guessed_wrong));
            fed.resize(length + passes, UNKNOWN);
            self.passes.record_own(cache, fed, passes);
        }
        let Job::Choices(job) = &mut self.job else { unreachable!("{IS_LENT}") };
        job.samplers.push_front(sampler);
        self.owed = Answer::None;
    }

    /// The text that the sampler was holding back after the last step that was returned.
    pub(crate) fn held_text(&self, lent: Option<&Sampler>) -> Result<String> {
        let Job::Choices(job) = &self.job else { return Ok(String::new()) };
        let Some(sampler) = lent.or(job.samplers.front()) else { return Ok(String::new()) };
        let mut fork = sampler.fork();
        let length = job.transcript.len() - job.unshown.len();
        fork.rollback(fork.output().len() - length)?;
        Ok(fork.finish())
    }
}
