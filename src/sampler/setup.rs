//! All that is fixed for a request. Forks, choices and beams share it.

use std::sync::{Arc, OnceLock};

use crc::{CRC_32_ISO_HDLC, Crc, NoTable};

use super::needs;
use super::options::SamplerOptions;
use super::phase::Markers;
use super::processor::Processor;
use crate::constraint::Guide;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::kernels::BLOCK;
use crate::limits;
use crate::params::{Field, Params};
use crate::penalty::Rules;
use crate::select::Filters;
use crate::sort::sorted_set;
use crate::text::TextRules;

/// Without a table, which would be 16 KB of wasm to hash a few bytes.
const CRC_32: Crc<u32, NoTable> = Crc::<u32, NoTable>::new(&CRC_32_ISO_HDLC);

pub(crate) struct Setup {
    pub params: Params,
    pub vocab_size: usize,
    pub token_count: usize,
    pub seed: u64,
    pub warnings: Vec<Diagnostic>,
    pub rules: Rules,
    pub markers: Option<Markers>,
    pub filters: Filters,
    pub text: Option<TextRules>,
    /// The tokens that end the sequence, sorted.
    pub stop_tokens: Vec<u32>,
    /// `allowed_token_ids` as a bitmask.
    pub allowed: Option<Vec<u32>>,
    pub processors: Vec<Arc<dyn Processor>>,
    pub custom_params: OnceLock<serde_json::Value>,
}

/// The words of a bitmask that covers whole blocks.
pub(crate) fn mask_words(token_count: usize) -> usize {
    token_count.next_multiple_of(BLOCK) / 32
}

impl Setup {
    pub fn check_prompt(&self, prompt: &[u32], output_length: usize) -> Result<()> {
        check_prompt(prompt, output_length, self.vocab_size)
    }

    /// Also makes the guide, if the request is constrained.
    pub fn new(params: &Params, options: &SamplerOptions) -> Result<(Self, Option<Guide>)> {
        let (settings, vocabulary) = (params.settings(), options.vocabulary.as_ref());
        let is_constrained = params.grammar().is_some() || options.constraint.is_some();
        let markers = Markers::new(params, vocabulary);
        let token_count = needs::check(params, options, markers.as_ref())?;

        let mut stop_tokens = settings.stop_token_ids.0.clone();
        stop_tokens.extend(settings.eos_token_id.0.iter().filter(|_| !settings.ignore_eos));
        let allowed = params.is_on(Field::AllowedTokenIds).then(|| {
            let mut mask = vec![0; mask_words(token_count)];
            for &token in
                settings.allowed_token_ids.0.iter().filter(|&&t| (t as usize) < token_count)
            {
                mask[token as usize / 32] |= 1 << (token % 32);
            }
            mask
        });
        let constraint = match &options.constraint {
            Some(constraint) => Some(constraint.fork()),
            None => needs::compile(params, options)?,
        };
        let setup = Self {
            params: params.clone(),
            vocab_size: options.vocab_size,
            token_count,
            seed: seed(params, options)?,
            warnings: needs::warnings(params, options, token_count),
            rules: Rules::new(params, vocabulary),
            markers,
            filters: Filters::new(params),
            text: vocabulary.map(|vocabulary| TextRules::new(params, vocabulary, is_constrained)),
            stop_tokens: sorted_set(stop_tokens),
            allowed,
            processors: options.processors.clone(),
            custom_params: OnceLock::new(),
        };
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
    match (params.settings().seed.0, &options.request_id) {
        (Some(seed), _) => Ok(seed),
        (None, Some(id)) => Ok(CRC_32.checksum(id.as_bytes()).into()),
        (None, None) => getrandom::u64().map_err(|_| {
            let message = "this system has no source of randomness; give a seed".to_owned();
            Error::on(Code::NoEntropy, "seed", message)
        }),
    }
}
