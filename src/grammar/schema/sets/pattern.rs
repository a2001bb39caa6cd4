//! A schema's `pattern`, which may match anywhere in a text, and may look ahead.
//!
//! The lexer knows no anchors, but it can intersect and negate. So a pattern is built from its end
//! backwards, as the language of all that is left of the text; an anchor or a look-ahead then
//! narrows that language.

use std::cell::RefCell;
use std::rc::Rc;

use llguidance::derivre;
use regex_syntax::ast::ErrorKind;
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::error::{Code, Error, Result};
use crate::grammar::regexes::{
    EMPTY_TEXT, Ends, NO_TEXT, Regex, Regexes, syntax_error, with_ascii_classes,
};

/// The prefixes of the named groups that stand in for look-aheads, which the parser rejects.
const AHEAD: &str = "__ahead";
const NOT_AHEAD: &str = "__not_ahead";
const MAX_LOOK_AHEADS: usize = 64;
/// Each search through the text doubles the lexer's states, since matches may come in any order.
const MAX_SEARCHES: usize = 6;
const MAX_COST: u64 = 1_000_000;

/// A parsed `pattern`, with an automaton for testing constants and keys against it.
pub(crate) struct Pattern {
    hir: Hir,
    automaton: RefCell<derivre::Regex>,
}

/// The language of the text that remains from some point of a pattern on. `^` matches only if
/// nothing has been consumed, so that case (`at_start`) is kept apart from the other (`later`).
#[derive(Clone, Copy, PartialEq)]
struct Remainder {
    at_start: Regex,
    later: Regex,
}

fn refuse(what: &str) -> Error {
    Error::new(Code::InvalidGrammar, format!("{what} cannot be enforced"))
}

fn parse(pattern: &str) -> Result<Hir> {
    let mut source = with_ascii_classes(pattern);
    for count in 0..=MAX_LOOK_AHEADS {
        let fault = match regex_syntax::parse(&source) {
            Ok(hir) => return Ok(hir),
            Err(fault) => fault,
        };
        let span = match &fault {
            regex_syntax::Error::Parse(fault)
                if *fault.kind() == ErrorKind::UnsupportedLookAround =>
            {
                fault.span().start.offset..fault.span().end.offset
            }
            // The original pattern is parsed again so that the error's column matches it.
            _ if count == 0 => {
                return Err(syntax_error(&regex_syntax::parse(pattern).err().unwrap_or(fault)));
            }
            _ => return Err(syntax_error(&fault)),
        };
        let name = match &source[span.clone()] {
            "(?=" => AHEAD,
            "(?!" => NOT_AHEAD,
            _ => return Err(refuse("a look-behind")),
        };
        source.replace_range(span, &format!("(?<{name}{count}>"));
    }
    let message = format!("it is past the limit of {MAX_LOOK_AHEADS} look-aheads");
    Err(Error::new(Code::LimitExceeded, message))
}

fn is_group(hir: &Hir, prefix: &str) -> bool {
    let HirKind::Capture(group) = hir.kind() else { return false };
    group.name.as_ref().is_some_and(|name| name.starts_with(prefix))
}

/// Whether `hir` has neither an anchor nor a look-ahead.
fn is_plain(hir: &Hir) -> bool {
    let looks = matches!(hir.kind(), HirKind::Look(_));
    !(looks || is_group(hir, AHEAD) || is_group(hir, NOT_AHEAD))
        && hir.kind().subs().iter().all(is_plain)
}

fn has_open_repeat(hir: &Hir) -> bool {
    matches!(hir.kind(), HirKind::Repetition(repeat) if repeat.max.is_none())
        || hir.kind().subs().iter().any(has_open_repeat)
}

/// Counts the look-aheads that search the rest of the text, such as `(?=.*a)`. Of several
/// alternatives, only the one with the most counts.
fn searches(hir: &Hir) -> usize {
    let inner = hir.kind().subs().iter().map(searches);
    let inner = if matches!(hir.kind(), HirKind::Alternation(_)) {
        inner.max().unwrap_or(0)
    } else {
        inner.sum()
    };
    inner + usize::from((is_group(hir, AHEAD) || is_group(hir, NOT_AHEAD)) && has_open_repeat(hir))
}

/// Refuses patterns for one string that the lexer would give up on only in mid-output.
pub(crate) fn check_searches(patterns: &[Rc<Pattern>]) -> Result<()> {
    let is_anchored =
        |pattern: &&Rc<Pattern>| pattern.hir.properties().look_set_prefix().contains(Look::Start);
    let unanchored = patterns.len() - patterns.iter().filter(is_anchored).count();
    let look_aheads: usize = patterns.iter().map(|pattern| searches(&pattern.hir)).sum();
    if look_aheads + if unanchored > 1 { unanchored } else { 0 } <= MAX_SEARCHES {
        return Ok(());
    }
    let message = format!(
        "it is past the limit of {MAX_SEARCHES} look-aheads or patterns that each search the whole text"
    );
    Err(Error::new(Code::LimitExceeded, message))
}

impl Remainder {
    fn everywhere(regex: Regex) -> Self {
        Self { at_start: regex, later: regex }
    }

    fn with(self, other: Self, mut join: impl FnMut(Regex, Regex) -> Regex) -> Self {
        Self { at_start: join(self.at_start, other.at_start), later: join(self.later, other.later) }
    }

    fn after_text(self, text: Regex, regexes: &mut Regexes) -> Self {
        let later = regexes.sequence(&[text, self.later]);
        if self.at_start == self.later || !regexes.builder.is_nullable(text) {
            return Self::everywhere(later);
        }
        let some_text = regexes.except(text, EMPTY_TEXT);
        let moved_on = regexes.sequence(&[some_text, self.later]);
        Self { at_start: regexes.any_of(&[self.at_start, moved_on]), later }
    }

    /// Returns the language of a match of `hir` followed by this remainder.
    fn after(self, hir: &Hir, regexes: &mut Regexes) -> Result<Self> {
        regexes.check()?;
        if is_plain(hir) {
            let text = regexes.translate(hir, Ends::default())?;
            return Ok(self.after_text(text, regexes));
        }
        match hir.kind() {
            HirKind::Look(Look::Start) => Ok(Self { later: NO_TEXT, ..self }),
            HirKind::Look(Look::End) => {
                Ok(self.with(Self::everywhere(EMPTY_TEXT), |a, b| regexes.all_of(&[a, b])))
            }
            HirKind::Capture(group) if is_group(hir, AHEAD) || is_group(hir, NOT_AHEAD) => {
                let seen =
                    Self::everywhere(regexes.any_text(0, None)).after(&group.sub, regexes)?;
                Ok(match is_group(hir, AHEAD) {
                    true => self.with(seen, |a, b| regexes.all_of(&[a, b])),
                    false => self.with(seen, |a, b| regexes.except(a, b)),
                })
            }
            HirKind::Capture(group) => self.after(&group.sub, regexes),
            HirKind::Concat(parts) => {
                parts.iter().rev().try_fold(self, |rest, part| rest.after(part, regexes))
            }
            HirKind::Alternation(options) => {
                options.iter().try_fold(Self::everywhere(NO_TEXT), |so_far, option| {
                    let option = self.after(option, regexes)?;
                    Ok(so_far.with(option, |a, b| regexes.any_of(&[a, b])))
                })
            }
            HirKind::Repetition(repeat) if repeat.max == Some(1) => {
                let once = self.after(&repeat.sub, regexes)?;
                Ok(self.with(once, |a, b| regexes.any_of(&[a, b])))
            }
            HirKind::Repetition(_) => Err(refuse("a repeat around ^, $ or a look-ahead")),
            _ => Err(refuse("\\b, or an anchor other than ^ and $,")),
        }
    }
}

fn language(hir: &Hir, regexes: &mut Regexes) -> Result<Regex> {
    let any_text = regexes.any_text(0, None);
    regexes.is_for_json = true;
    let from_match = Remainder::everywhere(any_text).after(hir, regexes);
    regexes.is_for_json = false;
    Ok(from_match?.after_text(any_text, regexes).at_start)
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let hir = parse(pattern)?;
        let mut regexes = Regexes::default();
        let regex = language(&hir, &mut regexes)?;
        let automaton = regexes.builder.into_regex_limited(regex, MAX_COST).map_err(|_| {
            Error::new(Code::LimitExceeded, format!("it is past the limit of {MAX_COST} nodes"))
        })?;
        Ok(Self { hir, automaton: RefCell::new(automaton) })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.automaton.borrow_mut().is_match(text)
    }

    pub fn language(&self, regexes: &mut Regexes) -> Result<Regex> {
        language(&self.hir, regexes)
    }
}
