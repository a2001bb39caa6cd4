//! Turns tokens into text as they come, and watches that text for stop strings and bad words.

mod bad_words;
mod banned_strings;
mod stream;

pub(crate) use bad_words::BadWords;
pub(crate) use banned_strings::BannedStrings;
pub(crate) use stream::{Ending, Start, TextRules, TextStream};
