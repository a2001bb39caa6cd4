//! Token bytes, streaming decode and stop strings.

mod decoder;
mod stops;
mod stream;
mod tokenizer_json;
mod vocabulary;

pub(crate) use stream::{Ending, TextRules, TextStream};
pub use vocabulary::Vocabulary;
