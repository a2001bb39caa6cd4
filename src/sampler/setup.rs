//! Holds everything that is fixed for a request. Forks, choices and beams share it.

use std::sync::{Arc, OnceLock};

use super::needs;
use super::options::SamplerOptions;
use super::phase::Markers;
use super::processor::Processor;
use crate::checksum::CRC_32;
use crate::constraint::Guide;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::filter::Filters;
use crate::kernels::BLOCK;
use crate::limits;
use crate::mask::TokenMask;
use crate::params::lists::sorted_set;
use crate::params::{Field, Params, count};
use crate::penalty::PenaltyRules;
use crate::text::{BadWords, BannedStrings, TextRules};

/// A request, checked against its options and prepared for sampling.
pub(crate) struct Setup {
    pub params: Params,
    pub vocab_size: usize,
    pub token_count: usize,
    pub seed: u64,
    pub warnings: Vec<Diagnostic>,
    pub rules: PenaltyRules,
    pub markers: Option<Markers>,
    pub filters: Filters,
    pub text: Option<TextRules>,
    /// The tokens that end the sequence, sorted.
    pub stop_tokens: Vec<u32>,
    /// `allowed_token_ids` as a bitmask.
    pub allowed: Option<TokenMask>,
    /// Whether the caller has given a `Constraint` in the options.
    pub has_own_constraint: bool,
    /// Under `close_at_limit`, the bytes of the grammar's shortest answer.
    pub shortest_answer: usize,
    pub processors: Vec<Arc<dyn Processor>>,
    /// The request's `custom_params`, parsed when a processor first asks for them.
    pub custom_params: OnceLock<serde_json::Value>,
}

impl Setup {
    /// The token count, rounded up because the kernels read a mask in whole blocks.
    pub fn mask_length(&self) -> usize {
        self.token_count.next_multiple_of(BLOCK)
    }

    pub fn check_prompt(&self, prompt: &[u32], output_length: usize) -> Result<()> {
        check_prompt(prompt, output_length, self.vocab_size)
    }

    /// The most tokens that the output may have after a prompt of this length.
    pub fn length_limit(&self, prompt_length: usize) -> Option<usize> {
        let settings = self.params.settings();
        let after_prompt = |total: Option<i64>| Some(count(total?).saturating_sub(prompt_length));
        let own = settings.max_new_tokens.map(count).or_else(|| after_prompt(settings.max_length));
        own.into_iter().chain(after_prompt(settings.max_total_tokens)).min()
    }

    /// Checks and prepares a request. Also returns its guide, if the request is constrained.
    pub fn new(params: &Params, options: &SamplerOptions) -> Result<(Self, Option<Guide>)> {
        let settings = params.settings();
        let vocabulary = options.vocabulary.as_ref();
        let is_constrained = params.grammar().is_some() || options.constraint.is_some();
        let markers = Markers::new(params, vocabulary);
        let token_count = needs::check(params, options, markers.as_ref())?;

        let mut stop_tokens = settings.stop_token_ids.0.clone();
        stop_tokens.extend(settings.eos_token_id.0.iter().filter(|_| !settings.ignore_eos));
        let stop_tokens = sorted_set(stop_tokens);
        let mask_length = token_count.next_multiple_of(BLOCK);
        let text = vocabulary.map(|vocabulary| {
            let bad_words = params.is_on(Field::BadWords).then(|| {
                BadWords::new(params.bad_words(), params, vocabulary, &stop_tokens, mask_length)
            });
            let phrases = params
                .is_on(Field::BannedStrings)
                .then(|| BannedStrings::new(params, vocabulary, &stop_tokens, mask_length));
            TextRules::new(
                params,
                vocabulary,
                is_constrained,
                markers.is_some(),
                bad_words,
                phrases,
            )
        });
        let allowed = params.is_on(Field::AllowedTokenIds).then(|| {
            let mut mask = TokenMask::none(mask_length);
            settings.allowed_token_ids.0.iter().for_each(|&token| mask.set(token, true));
            mask.forbid_from(token_count);
            mask
        });
        let mut constraint = match &options.constraint {
            Some(constraint) => Some(constraint.fork()),
            None => needs::compile(params, options)?,
        };
        let mut setup = Self {
            params: params.clone(),
            vocab_size: options.vocab_size,
            token_count,
            seed: seed(params, options)?,
            warnings: super::warnings::warnings(params, options, token_count),
            rules: PenaltyRules::new(params, vocabulary),
            markers,
            filters: Filters::new(params),
            text,
            stop_tokens,
            allowed,
            has_own_constraint: options.constraint.is_some(),
            shortest_answer: match constraint.as_mut().filter(|_| settings.close_at_limit) {
                Some(constraint) => constraint.bytes_to_close()?.now,
                None => 0,
            },
            processors: options.processors.clone(),
            custom_params: OnceLock::new(),
        };
        if settings.token_healing
            && !options.prompt.is_empty()
            && setup.heal(&options.prompt).1.is_none()
        {
            let rest =
                "has no effect: the prompt is one token, or ends with one that is not plain text";
            setup.warnings.push(params.fault(Code::NoEffect, Field::TokenHealing, rest));
        }
        Ok((setup, constraint.map(Guide::new)))
    }
}

pub(super) fn check_prompt(prompt: &[u32], output_length: usize, vocab_size: usize) -> Result<()> {
    limits::check(
        "prompt",
        prompt.len() + output_length,
        limits::HISTORY,
        "tokens, with the output",
    )?;
    check_ids("prompt", prompt, vocab_size)
}

pub(crate) fn check_ids(field: &str, ids: &[u32], bound: usize) -> Result<()> {
    let Some(index) = ids.iter().position(|&id| id as usize >= bound) else { return Ok(()) };
    let place = if field == "token" { " is".to_owned() } else { format!("[{index}] is") };
    let message = format!("{field}{place} {}, but ids run from 0 to {}", ids[index], bound - 1);
    Err(Error::on(Code::InvalidToken, field, message))
}

fn seed(params: &Params, options: &SamplerOptions) -> Result<u64> {
    match (options.seed.or(params.settings().seed.0), &options.request_id) {
        (Some(seed), _) => Ok(seed),
        (None, Some(id)) => Ok(CRC_32.checksum(id.as_bytes()).into()),
        (None, None) => getrandom::u64().map_err(|_| {
            let message = "this system has no source of randomness; give a seed".to_owned();
            Error::on(Code::NoEntropy, "seed", message)
        }),
    }
}
