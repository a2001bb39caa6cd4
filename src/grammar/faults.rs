//! The engine's limits and failures, in our terms. Its own messages advise on options that our
//! users cannot set.

use std::fmt::Display;

use llguidance::api::ParserLimits;

use crate::error::{Code, Error};
use crate::json::excerpt;

/// The ways in which the text so far may be read.
pub(super) const MOST_READINGS: usize = 8192;
const MOST_ITEMS_A_STEP: usize = 100_000;
const MOST_LEXER_WORK_A_STEP: u64 = 4_000_000;

pub(super) fn limits() -> ParserLimits {
    ParserLimits {
        max_items_in_row: MOST_READINGS,
        step_max_items: MOST_ITEMS_A_STEP,
        step_lexer_fuel: MOST_LEXER_WORK_A_STEP,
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

pub(super) fn too_ambiguous() -> Error {
    let message = "the text so far can be read in too many ways for the limit on a step's work; \
                   give the grammar fewer ways to read one text";
    Error::new(Code::LimitExceeded, message)
}

/// No text of a user's reaches these messages, so their words can be trusted.
pub(super) fn of_engine(fault: impl Display) -> Error {
    let fault = fault.to_string();
    let first_line = fault.lines().next().unwrap_or_default();
    let says = |words: &[&str]| words.iter().any(|word| first_line.contains(word));
    let limit = if says(&["NoExtensionBias"]) {
        return no_text();
    } else if says(&["Too many items"]) {
        format!("a step is past the limit of {MOST_ITEMS_A_STEP} parser items")
    } else if says(&["max is"]) {
        format!("a step is past the limit of {MOST_READINGS} ways to go on")
    } else if says(&["fuel", "too many expressions"]) {
        format!("a pattern is past the limit of {MOST_LEXER_WORK_A_STEP} nodes for one step")
    } else if says(&["too many states"]) {
        format!("its patterns are past the limit of {} states", limits().max_lexer_states)
    } else {
        let message = format!("the grammar engine failed: {}", excerpt(first_line));
        return Error::new(Code::InvalidGrammar, message);
    };
    Error::new(Code::LimitExceeded, limit)
}
