//! How messages spell arguments and calls, for the language of whoever reads them.
//!
//! An error's `field` is JavaScript's spelling in both, since programs match on it.

macro_rules! names {
    ($($name:ident = $rust:literal $js:literal,)+) => {
        const IS_JS: bool = cfg!(all(target_arch = "wasm32", any(feature = "js", feature = "js-grammar")));

        $(pub(crate) const $name: &str = if IS_JS { $js } else { $rust };)+

        /// Returns how a message spells `field`, which is given in JavaScript's spelling.
        pub(crate) fn of(field: &str) -> &str {
            match field {
                $($js => $name,)+
                _ => field,
            }
        }
    };
}

names! {
    VOCAB_SIZE = "vocab_size" "vocabSize",
    TOKEN_COUNT = "token_count" "tokenCount",
    CHOICE_INDEX = "choice_index" "choiceIndex",
    FIRST_TOKEN = "first_token" "firstToken",
    ROW_STRIDE = "row_stride" "rowStride",
    DRAFT_PROBABILITIES = "draft_probabilities" "draftProbabilities",
    CHAT_TEMPLATE = "template_variable" "chatTemplate",
    CHOICES = "Sampler::choices" "Sampler.choices",
    FROM_TOKENS = "Vocabulary::from_tokens" "fromTokens",
}
