//! Checks that a sampler's options provide what its request needs. The validator shares these
//! checks.

use super::check_choice_index;
use super::options::SamplerOptions;
use super::phase::Markers;
use super::setup::check_prompt;
use super::warnings::padding_warnings;
use crate::constraint::{Constraint, GrammarSpec};
use crate::error::{Code, Diagnostic, Error, Result};
use crate::names::{CHOICE_INDEX, CHOICES, TOKEN_COUNT, VOCAB_SIZE};
use crate::params::{Field, Params, check_vocab_size};
use crate::quote::MAX_SOURCE;

/// The faults and the warnings that making a sampler would add to a valid request.
pub(crate) fn assess(
    params: &Params,
    options: &SamplerOptions,
) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let params = &options.fitted(params);
    let markers = Markers::new(params, options.vocabulary.as_ref());
    let checks = [
        check_one_sequence(params, options),
        check_choice_index(options.choice_index.unwrap_or(0)).map(drop),
        check_prompt(&options.prompt, 0, options.vocab_size),
        check(params, options, markers.as_ref()).map(drop),
        compile(params, options).map(drop),
    ];
    let errors = checks.iter().filter_map(|check| check.as_ref().err());
    let warnings = token_count(options).map(|count| padding_warnings(params, options, count));
    (errors.flat_map(Error::diagnostics).cloned().collect(), warnings.unwrap_or_default())
}

impl SamplerOptions {
    /// Adapts the request to this model. A limit on thinking is dropped if the model has no
    /// thinking markers.
    pub(crate) fn fitted(&self, params: &Params) -> Params {
        let is_idle = params.is_on(Field::ThinkingBudget)
            && Markers::new(params, self.vocabulary.as_ref()).is_none();
        if is_idle { params.without_limit(Field::ThinkingBudget) } else { params.clone() }
    }
}

pub(super) fn check_one_sequence(params: &Params, options: &SamplerOptions) -> Result<()> {
    if params.is_on(Field::NumBeams) {
        let rest = "is above 1, which needs a BeamSearch rather than a Sampler";
        return Err(params.fault(Code::MissingRequirement, Field::NumBeams, rest).into());
    }
    if params.is_on(Field::N) && options.choice_index.is_none() {
        let rest =
            &format!("is above 1: make the samplers with {CHOICES}, or give a {CHOICE_INDEX}");
        return Err(params.fault(Code::MissingRequirement, Field::N, rest).into());
    }
    Ok(())
}

/// Checks the request's token ids and requirements against `options`, and returns the token count.
pub(super) fn check(
    params: &Params,
    options: &SamplerOptions,
    markers: Option<&Markers>,
) -> Result<usize> {
    let token_count = token_count(options)?;
    let is_constrained =
        params.grammar().or(params.calling()).is_some() || options.constraint.is_some();
    let forcible = markers.filter(|_| is_constrained || params.is_on(Field::ThinkingBudget));
    let mut faults = ids_out_of_range(params, options.vocab_size, token_count, forcible);
    if faults.is_empty() && !params.is_stored() {
        faults.extend(only_padding(params, token_count));
    }
    faults.extend(unmet_needs(params, options, markers.is_some()));
    let source_length = params.quote_source().map_or(0, |source| source.chars().count());
    if source_length > MAX_SOURCE {
        let rest = format!("has {source_length} characters; the limit is {MAX_SOURCE}");
        faults.push(params.fault(Code::LimitExceeded, Field::QuoteSource, &rest));
    }
    Error::check(faults).map(|()| token_count)
}

/// Compiles the request's grammar, if it has one and the options have an engine.
pub(super) fn compile(
    params: &Params,
    options: &SamplerOptions,
) -> Result<Option<Box<dyn Constraint>>> {
    let (Some((compile, _)), Some(spec)) = (&options.grammar_engine, GrammarSpec::of(params))
    else {
        return Ok(None);
    };
    let key = params.spelling(params.grammar().unwrap_or(Field::Tools));
    compile(&spec).map(Some).map_err(|error| match error.field() {
        Some(field) if field == Field::Tools.name() => error,
        _ => error.within(format_args!("{key}")).blaming(key),
    })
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
    let message =
        format!("{TOKEN_COUNT} must be from 1 to {VOCAB_SIZE} ({vocab_size}), got {count}");
    Err(Error::on(Code::OutOfRange, "tokenCount", message))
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
        Some(
            params
                .fault(Code::OutOfRange, field, &rest)
                .bounded([Some(0.0), Some(bound as f64 - 1.0)]),
        )
    };
    Field::ALL.iter().filter_map(fault).collect()
}

/// Reports lists that hold only padding ids. Such a list would leave a sequence without its end, or
/// without any token.
fn only_padding(params: &Params, token_count: usize) -> impl Iterator<Item = Diagnostic> {
    let lists = [
        (Field::EosTokenId, params.eos_token_id()),
        (Field::StopTokenIds, params.stop_token_ids()),
        (Field::AllowedTokenIds, params.allowed_token_ids()),
    ];
    lists.into_iter().filter_map(move |(field, ids)| {
        let least = ids.first().filter(|&&id| id as usize >= token_count)?;
        let rest = format!("{least} is never drawn, because ids from {token_count} up are padding; if they are tokens, give {TOKEN_COUNT}");
        Some(params.fault(Code::OutOfRange, field, &rest))
    })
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
    for field in [
        Field::Stop,
        Field::BadWords,
        Field::BannedStrings,
        Field::BoostPhrases,
        Field::TokenHealing,
    ] {
        need(field, has_text, "the vocabulary option");
    }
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
    if !params.is_stored() {
        need(
            Field::ThinkingStartIds,
            has_markers,
            "thinking_end_ids, or a vocabulary with </think>",
        );
        need(
            Field::ThinkingEndIds,
            has_markers,
            "thinking_start_ids, or a vocabulary with <think>",
        );
    }
    if let Some(field) = params.quoting() {
        let has_words = params.quote_source().is_some_and(|source| !source.trim().is_empty());
        need(
            field,
            has_words,
            "a quote_source with some text, for its \"x-quote\" to be taken from",
        );
    }
    let has_format = params.is_on(Field::ToolFormat);
    need(Field::Tools, has_format, "a tool_format, which says how this model writes a call");
    let can_end = params.is_on(Field::EosTokenId) || params.is_on(Field::StopTokenIds);
    need(Field::ToolFormat, has_text, "the vocabulary option");
    // Parameters that demand no call may have been stored by a sampler that only found the calls.
    let is_enforced = settings.tool_choice.demands_a_call()
        || options.grammar_engine.is_some()
        || !params.is_stored();
    let calling = params.calling().filter(|_| is_enforced);
    if let Some(field) = params.grammar().or(calling) {
        if options.constraint.is_some() {
            let rest = "cannot be combined with the constraint option; give only one";
            return vec![params.fault(Code::Conflict, field, rest).related_to("constraint")];
        }
        need(field, options.grammar_engine.is_some(), "the grammars option");
        need(field, can_end, "an eos_token_id, with which a finished answer ends");
    } else if options.constraint.is_some() && (!can_end || settings.ignore_eos) {
        let message =
            "constraint needs an eos_token_id that is not ignored, to end with".to_owned();
        faults.push(Diagnostic::new(Code::MissingRequirement, "constraint", message));
    }
    if let (Some((_, theirs)), Some(ours)) = (&options.grammar_engine, &options.vocabulary)
        && !ours.has_same_tokens_as(theirs)
    {
        let message = "grammars was made for other tokens than those of vocabulary".to_owned();
        faults.push(Diagnostic::new(Code::Conflict, "grammars", message));
    }
    faults
}
