//! Generates a request's choices, one after the other.
//!
//! For each token the grammar is asked first, and a token that it has decided needs no logits.
//! Otherwise the token's row is taken from the last pass if that pass guessed right up to here, and
//! else from a new pass. A guess only decides where a row comes from, so it never changes a token.
//!
//! A step goes to the user once no banned phrase can take it back.

use std::collections::VecDeque;

use super::GenerationOptions;
use super::action::{Action, Row};
use super::backtrack::Backtracker;
use super::cache::{CacheRecord, PassCost};
use super::drafts::{Draft, Drafter};
use super::forced::{Forced, Verdict};
use super::output::{Ending, GeneratedStep, Origin, Transcript};
use super::passes::Passes;
use crate::error::Result;
use crate::kernels::Logits;
use crate::sampler::{Pick, ReplyCursor, Sampler, Step};

/// On a cache that cannot be cut, each wrong guess makes the next pass feed more tokens again.
/// From this many on, a pass without a guess catches up.
const LONGEST_BACKLOG: usize = 16;

pub(super) struct Choices {
    /// The unfinished choices. The first is being generated.
    pub samplers: VecDeque<Sampler>,
    pub transcript: Transcript,
    options: GenerationOptions,
    forced: Forced,
    /// The length of the output at the latest pass, or `None` before this choice's first.
    length_at_pass: Option<usize>,
    /// The token that the grammar has decided, while its row is awaited.
    pub decided: Option<u32>,
    /// It is made at the first step, if this host and these options draft at all.
    drafter: Option<Drafter>,
    is_encoding_prediction: bool,
    /// The guesses from the text in the latest pass that may still prove right.
    open_guesses: VecDeque<u32>,
    /// The last steps of the transcript, which the user has not had yet. Under `banned_strings`,
    /// each has the transcript's bookmark from before it.
    pub unshown: VecDeque<(GeneratedStep, Option<ReplyCursor>)>,
    backtracker: Backtracker,
}

impl Choices {
    pub fn new(mut samplers: Vec<Sampler>, mut options: GenerationOptions) -> Self {
        options.fast_forward &= samplers[0].is_guided() && samplers[0].vocabulary().is_some();
        samplers.iter_mut().for_each(Sampler::allow_going_back);
        Self {
            samplers: samplers.into(),
            transcript: Transcript::new(0),
            options,
            forced: Forced::default(),
            length_at_pass: None,
            decided: None,
            drafter: None,
            is_encoding_prediction: false,
            open_guesses: VecDeque::new(),
            unshown: VecDeque::new(),
            backtracker: Backtracker::default(),
        }
    }

    fn shown(&self) -> usize {
        self.transcript.len() - self.unshown.len()
    }

    fn awaits_drafter(&self, cache: &CacheRecord) -> bool {
        let is_wanted = match self.options.draft {
            Draft::Auto => cache.abilities.pass_cost.is_some(),
            Draft::Tokens(count) => count > 0,
        };
        is_wanted
            && cache.abilities.returns_rows
            && self.drafter.is_none()
            && self.transcript.len() == 0
    }

    pub fn advance(
        &mut self,
        passes: &mut Passes,
        cache: &CacheRecord,
        endings: &mut Vec<Ending>,
    ) -> Result<Option<Action>> {
        let Some(sampler) = self.samplers.front() else { return Ok(Some(Action::Done)) };
        if self.shown() < sampler.settled_length()
            && let Some((step, _)) = self.unshown.pop_front()
        {
            return Ok(Some(Action::Step(step)));
        }
        if self.awaits_drafter(cache) {
            match sampler.params().prediction() {
                Some(text) => {
                    self.is_encoding_prediction = true;
                    return Ok(Some(Action::Encode(text.to_owned())));
                }
                None => self.drafter = Some(Drafter::new(&[], sampler.prompt())),
            }
        }
        let sampler = &mut self.samplers[0];
        if sampler.finish_reason().is_some() {
            endings.push(self.transcript.end(sampler)?);
            self.samplers.pop_front();
            self.transcript = Transcript::new(endings.len());
            self.backtracker = Backtracker::default();
            self.restart_at(0);
            return Ok(None);
        }
        self.decided = None;
        if self.options.fast_forward {
            match self.forced.next(sampler)? {
                Verdict::Encode(text) => return Ok(Some(Action::Encode(text))),
                Verdict::Token(token) if sampler.needs_each_row() => self.decided = Some(token),
                Verdict::Token(token) => {
                    let step = sampler.accept(token)?;
                    return self.add(step, Origin::Forced, passes).map(|()| None);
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

    /// Forgets what was planned past an output of this length.
    fn restart_at(&mut self, length: usize) {
        self.forced = Forced::default();
        self.length_at_pass = self.length_at_pass.map(|at| at.min(length)).filter(|_| length > 0);
        self.open_guesses.clear();
        self.drafter.iter_mut().for_each(|drafter| drafter.truncate(length));
    }

    /// Takes in a step that the sampler has recorded, or goes back if it completes a banned phrase.
    fn add(&mut self, step: Step, origin: Origin, passes: &mut Passes) -> Result<()> {
        let shown = self.shown();
        let sampler = &mut self.samplers[0];
        if let Some(start) = sampler.completed_phrase() {
            self.backtracker.go_back(sampler, start, shown)?;
            let length = sampler.output().len();
            if let Some((_, Some(bookmark))) = self.unshown.drain(length - shown..).next() {
                self.transcript.go_back(length, bookmark);
            }
            self.restart_at(length);
            return Ok(());
        }
        let bookmark =
            (!sampler.params().banned_strings().is_empty()).then(|| self.transcript.bookmark());
        let step = self.transcribe(None, step, origin, passes);
        self.unshown.push_back((step, bookmark));
        Ok(())
    }

    /// Adds a step that stands to the transcript. `lent` is the sampler, if the host has it.
    pub fn transcribe(
        &mut self,
        lent: Option<&Sampler>,
        step: Step,
        origin: Origin,
        passes: &mut Passes,
    ) -> GeneratedStep {
        self.forced.pass(step.token);
        self.drafter
            .iter_mut()
            .for_each(|drafter| drafter.push(step.token, origin == Origin::Forced));
        match self.open_guesses.pop_front() {
            Some(guess) if guess == step.token => passes.accepted += 1,
            _ => self.open_guesses.clear(),
        }
        self.transcript.add(lent.unwrap_or_else(|| &self.samplers[0]), step, origin)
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
        let guess = self.guess(passes, cache)?;
        passes.aim_at(passes.ids().len(), &guess);
        match guess.len() {
            0 => passes.read(cache, 1)?,
            length => passes.read_guess(cache, length + 1)?,
        }
        Ok(Row::FromEnd(guess.len()))
    }

    /// The tokens that will probably come next, for the pass to return their rows too.
    fn guess(&mut self, passes: &mut Passes, cache: &CacheRecord) -> Result<Vec<u32>> {
        self.open_guesses.clear();
        let (sampler, abilities) = (&mut self.samplers[0], cache.abilities);
        let can_take_back =
            abilities.can_cut || (abilities.can_copy && passes.backlog(cache) < LONGEST_BACKLOG);
        if !abilities.returns_rows || !can_take_back {
            return Ok(Vec::new());
        }
        // The row after the last token that the limits allow would never be read.
        let rows_left = [
            sampler.length_limit().map(|limit| limit - sampler.output().len()),
            abilities.context.map(|context| context.saturating_sub(passes.ids().len())),
        ];
        let most = rows_left.into_iter().flatten().fold(abilities.tokens_per_pass, usize::min);
        let most = most.saturating_sub(1);
        let forced: Vec<u32> = self.forced.upcoming().take(most).collect();
        let Some(drafter) = self.drafter.as_ref().filter(|_| forced.is_empty()) else {
            return Ok(forced);
        };
        let mut cost = abilities.pass_cost.unwrap_or_default();
        if !abilities.can_cut {
            // After a wrong guess, the right ones before it are fed a second time.
            cost = PassCost {
                first_guess: cost.first_guess.saturating_mul(2),
                further_guess: cost.further_guess.saturating_mul(2),
            };
        }
        let mut guess = drafter.guess(self.options.draft, cost, most);
        guess.truncate(sampler.allowed_length(&guess)?);
        passes.drafted += guess.len();
        self.open_guesses.extend(&guess);
        Ok(guess)
    }

    pub fn feed(&mut self, logits: Logits<'_>, passes: &mut Passes) -> Result<()> {
        let pick = self.decided.map_or(Pick::Draw, Pick::Given);
        let step = self.samplers[0].step(logits, false, pick)?;
        let origin = self.origin(step.token);
        self.add(step, origin, passes)
    }

    /// Where the token comes from that is about to be added to the transcript.
    pub fn origin(&self, token: u32) -> Origin {
        match self.decided {
            Some(_) => Origin::Forced,
            None if self.open_guesses.front() == Some(&token) => Origin::Drafted,
            None => Origin::Drawn,
        }
    }

    pub fn encoded(&mut self, ids: &[u32]) {
        let sampler = &self.samplers[0];
        if std::mem::take(&mut self.is_encoding_prediction) {
            self.drafter = Some(Drafter::new(ids, sampler.prompt()));
        } else {
            self.forced.encoded(ids, sampler);
        }
    }

    /// Whether a pass may be over more than one token.
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    pub fn saves_passes(&self) -> bool {
        self.options.fast_forward || self.drafter.is_some()
    }

    /// Ends the choice that is under way, without the steps that the user has not had.
    pub fn stop(mut self) -> Result<Option<Ending>> {
        self.transcript.take_back(self.unshown.len());
        self.samplers.front_mut().map(|sampler| self.transcript.end(sampler)).transpose()
    }
}
