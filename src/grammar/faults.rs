//! Sets llguidance's limits and rewords its errors, whose own messages advise on options that this
//! crate's users cannot set.

use std::fmt::Display;

use llguidance::api::ParserLimits;

use crate::error::{Code, Error};
use crate::json::excerpt;
use crate::reply::values::MAX_DEPTH;

/// The limit on Earley items in one row, which are the ways to parse the text so far.
pub(super) const MAX_ITEMS_PER_ROW: usize = 8192;
const MAX_ITEMS_PER_STEP: usize = 100_000;
const MAX_LEXER_WORK_PER_STEP: u64 = 4_000_000;

pub(super) fn limits() -> ParserLimits {
    ParserLimits {
        max_items_in_row: MAX_ITEMS_PER_ROW,
        step_max_items: MAX_ITEMS_PER_STEP,
        step_lexer_fuel: MAX_LEXER_WORK_PER_STEP,
        verbose_errors: false,
        ..ParserLimits::default()
    }
}

pub(super) fn no_text() -> Error {
    Error::new(Code::InvalidGrammar, "no text in this vocabulary satisfies it")
}

pub(super) fn only_repeated_keys() -> Error {
    let message =
        "the schema leaves this object only keys that it has already; give it a maxProperties";
    Error::new(Code::NoTokenLeft, message)
}

pub(super) fn too_deep() -> Error {
    let message = format!("the call's schema makes it nest past the limit of {MAX_DEPTH} levels");
    Error::new(Code::LimitExceeded, message)
}

pub(super) fn too_ambiguous() -> Error {
    let message = "the text so far can be read in too many ways for the limit on a step's work; \
                   give the grammar fewer ways to read one text";
    Error::new(Code::LimitExceeded, message)
}

/// Classifies an engine error by its wording. That is safe because no user text reaches it.
pub(super) fn from_engine(fault: impl Display) -> Error {
    let fault = fault.to_string();
    let first_line = fault.lines().next().unwrap_or_default();
    let says = |words: &[&str]| words.iter().any(|word| first_line.contains(word));
    let limit = if says(&["NoExtensionBias"]) {
        return no_text();
    } else if says(&["Too many items"]) {
        format!("a step is past the limit of {MAX_ITEMS_PER_STEP} parser items")
    } else if says(&["max is"]) {
        format!("a step is past the limit of {MAX_ITEMS_PER_ROW} ways to go on")
    } else if says(&["fuel", "too many expressions"]) {
        format!("a pattern is past the limit of {MAX_LEXER_WORK_PER_STEP} nodes for one step")
    } else if says(&["too many states"]) {
        format!("its patterns are past the limit of {} states", limits().max_lexer_states)
    } else {
        let message = format!("the grammar engine failed: {}", excerpt(first_line));
        return Error::new(Code::InvalidGrammar, message);
    };
    Error::new(Code::LimitExceeded, limit)
}
