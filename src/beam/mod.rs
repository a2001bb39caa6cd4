//! Beam search, with the scores and stopping rules of Hugging Face transformers.

use crate::error::{Code, Diagnostic, Error, Result};
use crate::kernels::{Logit, Logits};
use crate::limits;
use crate::params::{EarlyStopping, Field, Params, count};
use crate::sampler::{Choice, FinishReason, Sampler, SamplerOptions};
use crate::select::no_token_left;

/// A whole sequence that the search has found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BeamResult {
    /// The generated ids, with any EOS.
    pub tokens: Vec<u32>,
    /// `logprob / tokens.len() ^ length_penalty`, by which results are ranked.
    pub score: f64,
    /// The sum of the tokens' log-probabilities, after penalties.
    pub logprob: f64,
    /// The generated text. It is empty without a vocabulary.
    pub text: String,
    /// Why the sequence ended, or `None` for a beam that is still running.
    pub finish_reason: Option<FinishReason>,
}

/// How the running beams have changed: beam `i` is now beam `parents[i]` followed by `tokens[i]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BeamStep {
    /// The token to feed the model for each running beam.
    pub tokens: Vec<u32>,
    /// The row of the KV cache that each running beam goes on from.
    pub parents: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Beam {
    sampler: Sampler,
    logprob: f64,
}

#[derive(Clone, Copy)]
struct Candidate {
    logprob: f64,
    parent: usize,
    token: u32,
}

/// Finds the most likely outputs. Each beam has its own penalties, bans, stops and grammar.
///
/// ```
/// use logitwise::{BeamSearch, Params, SamplerOptions};
///
/// let params = Params::builder().num_beams(2).eos_token_id(&[0]).max_new_tokens(4).build()?;
/// let mut beams = BeamSearch::new(&params, &SamplerOptions::new(3))?;
/// while !beams.is_done() {
///     // A model would give one row for each running beam.
///     let row = |output: &[u32]| if output.is_empty() { [0.0, 3.0, 2.0] } else { [5.0, 0.0, 0.0] };
///     let logits: Vec<f32> = beams.running().flat_map(row).collect();
///     beams.step(&logits)?;
/// }
/// assert_eq!(beams.results()[0].tokens, [1, 0]);
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BeamSearch {
    /// The sequence before any token, which knows the request.
    root: Sampler,
    /// The unfinished beams, best first.
    running: Vec<Beam>,
    /// The finished sequences, best first. At most `num_beams` are kept.
    finished: Vec<BeamResult>,
    warnings: Vec<Diagnostic>,
}

impl BeamSearch {
    /// Starts with one running beam, whose output is empty.
    ///
    /// # Errors
    ///
    /// Fails as [`Sampler::with_options`] does, and if `n` is above `num_beams`.
    pub fn new(params: &Params, options: &SamplerOptions) -> Result<Self> {
        if params.settings().n > params.settings().num_beams {
            return Err(params
                .fault(Code::Conflict, Field::N, "must not be above num_beams")
                .into());
        }
        let root = Sampler::start(params, options)?;
        // With more than one beam, validation has removed the filters and warned already.
        let mut warnings = root.warnings().to_vec();
        for name in params.features() {
            let is_filter = root.setup.filters.stages.iter().any(|stage| stage.0 == name)
                || root.setup.filters.stateful.is_some_and(|(field, _)| field.name() == name);
            let message = format!("{name} has no effect: beams use no filters");
            warnings.extend(is_filter.then(|| Diagnostic::new(Code::NoEffect, name, message)));
        }
        let first = Beam { sampler: root.clone(), logprob: 0.0 };
        let mut search = Self { root, running: Vec::new(), finished: Vec::new(), warnings };
        match first.sampler.finish_reason() {
            Some(_) => search.finished.push(search.result(&first)),
            None => search.running.push(first),
        }
        Ok(search)
    }

    /// The canonical request.
    pub fn params(&self) -> &Params {
        self.root.params()
    }

    /// The sequence before any token.
    pub(crate) fn root(&self) -> &Sampler {
        &self.root
    }

    /// The settings that do nothing here.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The ids for the model to read first, as in [`Sampler::prompt`].
    pub fn prompt(&self) -> &[u32] {
        self.root.prompt()
    }

    /// Whether the search is over.
    pub fn is_done(&self) -> bool {
        self.running.is_empty()
    }

    /// The outputs so far, in the order in which [`step`](Self::step) wants their rows.
    pub fn running(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        self.running.iter().map(|beam| beam.sampler.output())
    }

    /// Extends the beams. `logits` holds one row for each of [`running`](Self::running).
    ///
    /// # Errors
    ///
    /// Fails if the search is done, if the length is wrong, if a row holds NaN or positive
    /// infinity, or if no beam can go on and none has finished.
    pub fn step<L: Logit>(&mut self, logits: &[L]) -> Result<BeamStep> {
        self.step_rows(Logits::new(logits))
    }

    pub(crate) fn check_logits(&self, length: usize) -> Result<()> {
        if self.is_done() {
            return Err(Error::new(Code::Finished, "the beam search is done"));
        }
        self.root.check_rows("logits", length, self.running.len())
    }

    pub(crate) fn step_rows(&mut self, logits: Logits<'_>) -> Result<BeamStep> {
        self.check_logits(logits.len())?;
        let width = self.params().num_beams();
        let mut running = Vec::new();
        let mut finished = Vec::new();
        let mut step = BeamStep::default();
        for (rank, Candidate { logprob, parent, token }) in
            self.candidates(logits)?.into_iter().enumerate()
        {
            if running.len() == width {
                break;
            }
            let mut child = Beam { sampler: self.running[parent].sampler.clone(), logprob };
            if child.sampler.record(Choice::of(token))?.finish_reason.is_none() {
                running.push(child);
                step.tokens.push(token);
                step.parents.push(parent);
            } else if rank < width {
                finished.push(self.result(&child));
            }
        }
        if running.is_empty() && finished.is_empty() && self.finished.is_empty() {
            return Err(no_token_left());
        }
        finished.into_iter().for_each(|result| insert_ranked(&mut self.finished, result, width));
        self.running = running;
        if self.is_settled() {
            self.running.clear();
            step = BeamStep::default();
        }
        Ok(step)
    }

    /// The best extensions of all beams, best first: enough to refill the beams even if each
    /// ends with every stop token.
    fn candidates(&mut self, logits: Logits<'_>) -> Result<Vec<Candidate>> {
        let stops = self.root.setup.stop_tokens.len();
        let length = self.root.vocab_size();
        let wanted = (1 + stops.max(1)).saturating_mul(self.params().num_beams());
        let mut candidates: Vec<Candidate> = Vec::new();
        let last = self.running.len() - 1;
        for (parent, beam) in self.running.iter_mut().enumerate() {
            let row = logits.slice(parent * length..(parent + 1) * length);
            let found = beam.sampler.continuations(row, wanted, &mut |token, logprob| {
                candidates.push(Candidate {
                    logprob: beam.logprob + f64::from(logprob),
                    parent,
                    token,
                });
            });
            // A beam at a dead end just drops out.
            if !found.as_ref().is_err_and(|error| error.code() == Code::NoTokenLeft) {
                found.map_err(|error| error.in_row(parent))?;
            }
            if parent == last || candidates.len() / 4 > wanted {
                candidates.sort_by(|a, b| {
                    b.logprob
                        .total_cmp(&a.logprob)
                        .then((a.parent, a.token).cmp(&(b.parent, b.token)))
                });
                candidates.truncate(wanted);
            }
        }
        Ok(candidates)
    }

    fn score(&self, logprob: f64, length: usize) -> f64 {
        let divisor = libm::pow(length.max(1) as f64, self.params().settings().length_penalty);
        (logprob / divisor.max(f64::MIN_POSITIVE)).clamp(f64::MIN, f64::MAX)
    }

    fn result(&self, beam: &Beam) -> BeamResult {
        BeamResult {
            tokens: beam.sampler.output().to_vec(),
            score: self.score(beam.logprob, beam.sampler.output().len()),
            logprob: beam.logprob,
            text: beam.sampler.text().to_owned(),
            finish_reason: beam.sampler.finish_reason(),
        }
    }

    /// Whether no running beam is worth going on with.
    fn is_settled(&self) -> bool {
        let settings = self.params().settings();
        let (Some(best), Some(worst)) =
            (self.running.first(), self.finished.get(count(settings.num_beams) - 1))
        else {
            return false;
        };
        let hoped_length = match settings.early_stopping {
            EarlyStopping::OnceEnoughHaveFinished => return true,
            EarlyStopping::OnceBetterIsImpossible if settings.length_penalty > 0.0 => {
                self.root.length_limit().unwrap_or(limits::HISTORY)
            }
            _ => best.sampler.output().len(),
        };
        self.score(best.logprob, hoped_length) <= worst.score
    }

    /// The best `n` sequences, best first. Before the search is done, running beams count too.
    pub fn results(&self) -> Vec<BeamResult> {
        let wanted = count(self.params().settings().n);
        let mut results: Vec<BeamResult> = self.finished.iter().take(wanted).cloned().collect();
        self.running.iter().for_each(|beam| insert_ranked(&mut results, self.result(beam), wanted));
        results
    }
}

fn insert_ranked(results: &mut Vec<BeamResult>, result: BeamResult, most: usize) {
    results.insert(results.partition_point(|other| other.score >= result.score), result);
    results.truncate(most);
}
