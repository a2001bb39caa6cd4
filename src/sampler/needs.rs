//! Whether a sampler's options serve its request. The validator asks the same questions.

use super::check_choice_index;
use super::options::SamplerOptions;
use super::phase::Markers;
use super::setup::check_prompt;
use crate::constraint::{Constraint, GrammarSpec};
use crate::error::{Code, Diagnostic, Error, Result};
use crate::limits;
use crate::names::{CHOICE_INDEX, CHOICES, TOKEN_COUNT, VOCAB_SIZE};
use crate::params::{Field, Params, ParseOptions, ToolChoice, check_vocab_size};
use crate::text::Vocabulary;

/// What making a sampler would come to.
#[derive(Default)]
pub(crate) struct Findings {
    pub errors: Vec<Diagnostic>,
    pub missing: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

pub(crate) fn rehearse(params: &Params, reading: &ParseOptions<'_>) -> Findings {
    let mut options = reading.sampler.cloned().unwrap_or_else(|| SamplerOptions::new(0));
    options.vocabulary = options.vocabulary.or(reading.vocabulary.cloned());
    options.vocab_size = reading.vocab_size.unwrap_or(limits::VOCABULARY);
    if reading.vocab_size.is_none() {
        // Nothing is known to be padding.
        options.token_count = Some(limits::VOCABULARY);
    }
    let mut params = params.clone();
    let known_warnings = params.warnings().len();
    loop {
        let markers = Markers::new(&params, options.vocabulary.as_ref());
        let checks = [
            check_one_sequence(&params, &options),
            check_choice_index(options.choice_index.unwrap_or(0)).map(drop),
            check_prompt(&options.prompt, 0, options.vocab_size),
            check(&params, &options, markers.as_ref()).map(drop),
        ];
        let mut errors: Vec<Error> = checks.into_iter().filter_map(Result::err).collect();
        // The constructor compiles last, so a lenient grammar is not forgiven before another fault.
        if errors
            .iter()
            .flat_map(Error::diagnostics)
            .all(|fault| fault.code == Code::MissingRequirement)
        {
            errors.extend(compile(&params, &options).err());
        }
        let faults: Vec<Diagnostic> = errors.iter().flat_map(Error::diagnostics).cloned().collect();
        if let Some(fewer) = params.forgiving(&faults) {
            params = fewer;
            continue;
        }
        let mut warnings = params.warnings()[known_warnings..].to_vec();
        warnings.extend(
            token_count(&options)
                .iter()
                .flat_map(|&count| padding_warnings(&params, &options, count)),
        );
        let (missing, errors) =
            faults.into_iter().partition(|fault| fault.code == Code::MissingRequirement);
        return Findings { errors, missing, warnings };
    }
}

/// Tries `make` again without each lenient field that it fails on.
pub(super) fn leniently<T>(params: &Params, make: impl Fn(&Params) -> Result<T>) -> Result<T> {
    make(params).or_else(|error| match params.forgiving(error.diagnostics()) {
        Some(fewer) => leniently(&fewer, make),
        None => Err(error),
    })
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

/// Returns the token count.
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
    faults.extend(unmet_needs(params, options, markers.is_some()));
    Error::check(faults).map(|()| token_count)
}

/// The request's grammar, if it has one and the options have an engine.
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

fn unmet_needs(params: &Params, options: &SamplerOptions, has_markers: bool) -> Vec<Diagnostic> {
    let settings = params.settings();
    let mut faults = Vec::new();
    let mut need = |field, is_met: bool, what: &str| {
        if params.is_on(field) && !is_met {
            faults.push(params.fault(Code::MissingRequirement, field, &format!("needs {what}")));
        }
    };
    let has_text = options.vocabulary.is_some();
    for field in [Field::Stop, Field::BadWords, Field::TokenHealing] {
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
    let can_end = params.is_on(Field::EosTokenId) || params.is_on(Field::StopTokenIds);
    need(Field::ToolFormat, has_text, "the vocabulary option");
    // Where no call is demanded, a sampler without an engine can still find the calls.
    let demands_a_call =
        matches!(settings.tool_choice, ToolChoice::Required | ToolChoice::Named(_));
    let calling = params.calling().filter(|_| demands_a_call || options.grammar_engine.is_some());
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
        && !ours.has_the_tokens_of(theirs)
    {
        let message = "grammars was made for other tokens than those of vocabulary".to_owned();
        faults.push(Diagnostic::new(Code::Conflict, "grammars", message));
    }
    faults
}

/// The request's own warnings, and one for each setting that nothing here would act on.
pub(super) fn warnings(
    params: &Params,
    options: &SamplerOptions,
    token_count: usize,
) -> Vec<Diagnostic> {
    use Field::*;
    let has_limit = params.is_on(MaxNewTokens) || params.is_on(MaxLength);
    let has_markers =
        params.is_on(StopScope) && Markers::new(params, options.vocabulary.as_ref()).is_some();
    let thinks = params.is_on(ThinkingBudget)
        || params.is_on(StopScope)
        || params.grammar().or(params.calling()).is_some()
        || options.constraint.is_some();
    let has_spaces = params.is_on(SpacesBetweenSpecialTokens)
        && options.vocabulary.as_ref().is_some_and(Vocabulary::spaces_special_tokens);
    let needs: [(&[Field], bool, &str); 7] = [
        (&[StopScope], has_markers, "thinking markers that are tokens"),
        (
            &[Tools, ToolChoice],
            options.grammar_engine.is_some(),
            "the grammars option: calls are found, but not enforced",
        ),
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
    let mut warnings =
        [params.warnings(), &padding_warnings(params, options, token_count)].concat();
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

/// Signs that the vocabulary or the EOS is another model's.
fn padding_warnings(
    params: &Params,
    options: &SamplerOptions,
    token_count: usize,
) -> Vec<Diagnostic> {
    // Models pad their rows by a few hundred logits.
    const MOST_PADDING: usize = 2048;
    let mut warnings = Vec::new();
    let vocab_size = options.vocab_size;
    if options.token_count.is_none() && vocab_size - token_count > MOST_PADDING {
        let message = format!(
            "vocabulary has {token_count} tokens, but {VOCAB_SIZE} is {vocab_size}; the rest are never \
             drawn, so check that both are this model's, or give {TOKEN_COUNT}"
        );
        warnings
            .push(Diagnostic::new(Code::Conflict, "vocabulary", message).related_to("vocabSize"));
    }
    for field in [Field::EosTokenId, Field::StopTokenIds, Field::AllowedTokenIds] {
        let largest = params.settings().slot(field).largest_token();
        if let Some(id) = largest.filter(|&id| id as usize >= token_count) {
            let rest =
                format!("{id} is never drawn, because ids from {token_count} up are padding");
            warnings.push(params.fault(Code::NoEffect, field, &rest));
        }
    }
    warnings
}
