//! Warns of settings that have no effect with a sampler's options.

use super::options::SamplerOptions;
use crate::error::{Code, Diagnostic};
use crate::names::{TOKEN_COUNT, VOCAB_SIZE};
use crate::params::{Field, Params};
use crate::vocabulary::Vocabulary;

/// The request's own warnings, and one for each setting that nothing here would act on.
pub(super) fn warnings(
    params: &Params,
    options: &SamplerOptions,
    token_count: usize,
) -> Vec<Diagnostic> {
    use Field::*;
    let has_limit =
        [MaxNewTokens, MaxLength, MaxTotalTokens].iter().any(|&field| params.is_on(field));
    let has_spaces = params.is_on(SpacesBetweenSpecialTokens)
        && options.vocabulary.as_ref().is_some_and(Vocabulary::spaces_special_tokens);
    let needs: [(&[Field], bool, &str); 5] = [
        (
            &[Tools, ToolChoice],
            options.grammar_engine.is_some() || params.calling().is_none(),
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

/// Warns of signs that the vocabulary or the EOS belongs to another model.
pub(super) fn padding_warnings(
    params: &Params,
    options: &SamplerOptions,
    token_count: usize,
) -> Vec<Diagnostic> {
    // Models pad their rows by a few hundred logits.
    const MAX_PADDING: usize = 2048;
    let mut warnings = Vec::new();
    let vocab_size = options.vocab_size;
    if options.token_count.is_none() && vocab_size - token_count > MAX_PADDING {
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
