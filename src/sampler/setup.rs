//! All that is fixed for a request. Forks, choices and beams share it.

use std::sync::{Arc, OnceLock};

use crc::{CRC_32_ISO_HDLC, Crc, NoTable};

use super::options::SamplerOptions;
use super::phase::Markers;
use super::processor::Processor;
use crate::constraint::Guide;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::kernels::BLOCK;
use crate::limits;
use crate::params::{Field, Params, check_vocab_size};
use crate::penalty::Rules;
use crate::select::Filters;
use crate::sort::sorted_set;
use crate::text::{TextRules, Vocabulary};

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
    /// Also makes the guide, if the request is constrained.
    pub fn new(params: &Params, options: &SamplerOptions) -> Result<(Self, Option<Guide>)> {
        let (settings, vocabulary) = (params.settings(), options.vocabulary.as_ref());
        let token_count = token_count(options)?;
        let is_constrained = params.grammar().is_some() || options.constraint.is_some();
        let markers = Markers::new(params, vocabulary);
        let may_force = is_constrained || params.is_on(Field::ThinkingBudget);
        let forcible = markers.as_ref().filter(|_| may_force);
        let mut faults = ids_out_of_range(params, options.vocab_size, token_count, forcible);
        faults.extend(unmet_needs(params, options, markers.is_some()));
        Error::check(faults)?;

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
        let constraint = match (&options.constraint, &options.grammar_engine, params.grammar()) {
            (Some(constraint), ..) => Some(constraint.fork()),
            (_, Some((compile, _)), Some(field)) => {
                let key = params.spelling(field);
                Some(
                    compile(params, field)
                        .map_err(|error| error.within(format_args!("{key}")).blaming(key))?,
                )
            }
            _ => None,
        };
        let setup = Self {
            params: params.clone(),
            vocab_size: options.vocab_size,
            token_count,
            seed: seed(params, options)?,
            warnings: warnings(params, options),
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

    pub fn check_prompt(&self, prompt: &[u32], output_length: usize) -> Result<()> {
        limits::check(
            "prompt",
            prompt.len() + output_length,
            limits::HISTORY,
            "tokens, with the output",
        )?;
        check_ids("prompt", prompt, self.vocab_size)
    }
}

pub(crate) fn check_ids(field: &str, ids: &[u32], bound: usize) -> Result<()> {
    let Some(index) = ids.iter().position(|&id| id as usize >= bound) else { return Ok(()) };
    let place = if field == "token" { " is".to_owned() } else { format!("[{index}] is") };
    let message = format!("{field}{place} {}, but ids run from 0 to {}", ids[index], bound - 1);
    Err(Error::on(Code::InvalidToken, field, message))
}

fn token_count(options: &SamplerOptions) -> Result<usize> {
    let vocab_size = options.vocab_size;
    check_vocab_size(vocab_size)?;
    let known =
        options.vocabulary.as_ref().map_or(vocab_size, |known| known.size().min(vocab_size));
    let count = options.token_count.unwrap_or(known);
    if (1..=vocab_size).contains(&count) {
        return Ok(count);
    }
    let message = format!("tokenCount must be from 1 to vocabSize ({vocab_size}), got {count}");
    Err(Error::on(Code::OutOfRange, "tokenCount", message))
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

fn ids_out_of_range(
    params: &Params,
    vocab_size: usize,
    token_count: usize,
    markers: Option<&Markers>,
) -> Vec<Diagnostic> {
    let fault = |&field: &Field| {
        let (largest, bound) = match (field, markers) {
            // These may be forced, so they must not be padding.
            (Field::ThinkingStartIds, Some(markers)) => {
                (markers.start.iter().max().copied(), token_count)
            }
            (Field::ThinkingEndIds, Some(markers)) => {
                (markers.end.iter().max().copied(), token_count)
            }
            (Field::ForcedBosTokenId | Field::ForcedEosTokenId, _) => {
                (params.settings().slot(field).largest_token(), token_count)
            }
            _ => (params.settings().slot(field).largest_token(), vocab_size),
        };
        let id = largest.filter(|&id| id as usize >= bound)?;
        let rest = format!("must be given token ids from 0 to {}, got {id}", bound - 1);
        Some(params.fault(Code::OutOfRange, field, &rest))
    };
    Field::ALL.iter().filter_map(fault).collect()
}

fn unmet_needs(params: &Params, options: &SamplerOptions, has_markers: bool) -> Vec<Diagnostic> {
    let settings = params.settings();
    let mut faults = Vec::new();
    let mut need = |field, is_met: bool, what: &str| {
        if params.is_on(field) && !is_met {
            faults.push(params.fault(Code::MissingRequirement, field, &format!("needs {what}")));
        }
    };
    let has_text = options.vocabulary.is_some();
    need(Field::Stop, has_text, "the vocabulary option");
    need(
        Field::DryMultiplier,
        has_text || settings.dry_sequence_breakers.0.is_empty(),
        "the vocabulary option to find its dry_sequence_breakers; or set those to []",
    );
    need(
        Field::ThinkingBudget,
        has_markers,
        "thinking_start_ids and thinking_end_ids, or a vocabulary with <think> and </think>",
    );
    let can_end = params.is_on(Field::EosTokenId) || params.is_on(Field::StopTokenIds);
    if let Some(field) = params.grammar() {
        if options.constraint.is_some() {
            let rest = "cannot be combined with the constraint option; give only one";
            return vec![params.fault(Code::Conflict, field, rest)];
        }
        need(field, options.grammar_engine.is_some(), "the grammars option");
        need(field, can_end, "an eos_token_id, with which a finished answer ends");
    } else if options.constraint.is_some() && (!can_end || settings.ignore_eos) {
        let message =
            "constraint needs an eos_token_id that is not ignored, to end with".to_owned();
        faults.push(Diagnostic::new(Code::MissingRequirement, "constraint", message));
    }
    if let (Some((_, theirs)), Some(ours)) = (&options.grammar_engine, &options.vocabulary)
        && !ours.has_the_tokens_of(theirs)
    {
        let message = "grammars was made for other tokens than those of vocabulary".to_owned();
        faults.push(Diagnostic::new(Code::Conflict, "grammars", message));
    }
    faults
}

/// The request's own warnings, and one for each setting that nothing here would act on.
fn warnings(params: &Params, options: &SamplerOptions) -> Vec<Diagnostic> {
    use Field::*;
    let has_limit = params.is_on(MaxNewTokens) || params.is_on(MaxLength);
    let thinks =
        params.is_on(ThinkingBudget) || params.grammar().is_some() || options.constraint.is_some();
    let has_spaces = params.is_on(SpacesBetweenSpecialTokens)
        && options.vocabulary.as_ref().is_some_and(Vocabulary::spaces_special_tokens);
    let needs: [(&[Field], bool, &str); 5] = [
        (&[SpacesBetweenSpecialTokens], has_spaces, "a tokenizer that puts spaces between them"),
        (
            &[NoStopTrim, SkipSpecialTokens, StreamInterval],
            options.vocabulary.is_some(),
            "a vocabulary",
        ),
        (&[CustomParams], !options.processors.is_empty(), "processors"),
        (&[ForcedEosTokenId], has_limit, "max_new_tokens or max_length"),
        (&[ThinkingStartIds, ThinkingEndIds], thinks, "thinking_budget or a grammar"),
    ];
    let mut warnings = params.warnings().to_vec();
    for (fields, _, what) in needs.into_iter().filter(|need| !need.1) {
        let idle = fields.iter().filter(|&&field| params.is_on(field));
        warnings.extend(
            idle.map(|&f| {
                params.fault(Code::NoEffect, f, &format!("has no effect without {what}"))
            }),
        );
    }
    warnings
}
