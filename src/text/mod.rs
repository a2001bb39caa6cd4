//! Token bytes, streaming decode, stop strings and bad words.

mod bad_words;
mod decoder;
mod stops;
mod stream;
mod tokenizer_json;
mod vocabulary;

pub(crate) use bad_words::BadWords;
pub(crate) use stream::{Ending, Start, TextRules, TextStream};
pub use vocabulary::Vocabulary;
