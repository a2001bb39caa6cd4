//! Builds regular languages for the engine's lexer. They are interned, and closed under
//! intersection and complement.

use std::cmp::Ordering;

use llguidance::derivre::{ExprRef, JsonQuoteOptions, RegexAst, RegexBuilder};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

use crate::error::{Code, Error, Result};

/// A language that belongs to one [`Regexes`].
pub(super) type Regex = ExprRef;

pub(super) const NO_TEXT: Regex = ExprRef::NO_MATCH;
pub(super) const EMPTY_TEXT: Regex = ExprRef::EMPTY_STRING;

/// The limit on the builder's cost, in engine units of about one expression node each.
const MAX_COST: u64 = 4_000_000;
const MAX_EMPTINESS_TEST_COST: u64 = 50_000;

/// The limit on consecutive optional parts. One step through such a run costs the square of its
/// length, and the engine does not check its budget meanwhile.
const MAX_OPTIONAL_IN_A_ROW: usize = 2048;

#[derive(Default)]
pub(super) struct Regexes {
    pub builder: RegexBuilder,
    longest_optional_run: usize,
    /// A sample alternation, whose tag identifies other alternations.
    some_choice: Option<Regex>,
    /// Whether the pattern that is being translated may go through [`Self::escaped`].
    pub is_for_json: bool,
    /// The quotes of the grammar's source, for each way to write them that has been needed.
    pub quotes: [Option<Regex>; 2],
}

fn longest_run(are_optional: impl Iterator<Item = bool>) -> usize {
    let lengths = are_optional.scan(0, |length, is_optional| {
        *length = if is_optional { *length + 1 } else { 0 };
        Some(*length)
    });
    lengths.max().unwrap_or(0)
}

/// Which ends of the whole text a part of a pattern touches.
#[derive(Clone, Copy, Default)]
pub(super) struct Ends {
    start: bool,
    end: bool,
}

impl Regexes {
    /// Fails if a limit has been passed. Past the cost limit the builder returns only empty
    /// languages, so call this before trusting a result.
    pub fn check(&self) -> Result<()> {
        if self.longest_optional_run > MAX_OPTIONAL_IN_A_ROW {
            let message =
                format!("it is past the limit of {MAX_OPTIONAL_IN_A_ROW} optional parts in a row");
            return Err(Error::new(Code::LimitExceeded, message));
        }
        if self.builder.exprset().cost() <= MAX_COST {
            return Ok(());
        }
        let message = format!("its texts and patterns are past the limit of {MAX_COST} nodes");
        Err(Error::new(Code::LimitExceeded, message))
    }

    /// Whether a language is known to hold no text. If that is hard to tell, the answer is no.
    pub fn is_empty(build: impl FnOnce(&mut Self) -> Result<Regex>) -> Result<bool> {
        let mut regexes = Self::default();
        let regex = build(&mut regexes)?;
        regexes.check()?;
        if regexes.builder.exprset().is_positive(regex) {
            return Ok(false);
        }
        let automaton = regexes.builder.into_regex_limited(regex, MAX_EMPTINESS_TEST_COST);
        Ok(automaton.is_ok_and(|mut automaton| automaton.always_empty()))
    }

    /// Interns a node that cannot be invalid, because it holds no pattern written by a user.
    pub fn make(&mut self, node: &RegexAst) -> Regex {
        if self.builder.exprset().cost() > MAX_COST {
            return NO_TEXT;
        }
        let regex = self.builder.mk(node);
        debug_assert!(regex.is_ok());
        regex.unwrap_or(NO_TEXT)
    }

    /// Compiles one of this crate's own patterns, which are known to be valid.
    pub fn known(&mut self, pattern: &str) -> Regex {
        self.make(&RegexAst::Regex(pattern.to_owned()))
    }

    /// Compiles a user's pattern, which must match the whole text.
    pub fn parse(&mut self, pattern: &str) -> Result<Regex> {
        // The original pattern is parsed again so that an error's column matches it.
        let as_written = |fault| syntax_error(&regex_syntax::parse(pattern).err().unwrap_or(fault));
        let parsed = regex_syntax::parse(&with_ascii_classes(pattern)).map_err(as_written)?;
        let regex = self.translate(&parsed, Ends { start: true, end: true })?;
        self.check().map(|()| regex)
    }

    /// Translates a parsed pattern. The engine could do that itself, but alternatives must pass
    /// through [`Self::distinct`]. The pattern's parser has already limited the depth of the
    /// recursion.
    pub fn translate(&mut self, pattern: &Hir, ends: Ends) -> Result<Regex> {
        self.check()?;
        let parts = pattern.kind().subs();
        let is_not = |look| move |part: &Hir| *part.kind() != HirKind::Look(look);
        Ok(match pattern.kind() {
            HirKind::Empty => EMPTY_TEXT,
            HirKind::Class(Class::Unicode(class))
                if self.is_for_json && is_escaped_wrongly(class) =>
            {
                self.with_nul_apart(class)
            }
            HirKind::Literal(_) | HirKind::Class(_) => self.known(&pattern.to_string()),
            HirKind::Look(Look::Start) if ends.start => EMPTY_TEXT,
            HirKind::Look(Look::End) if ends.end => EMPTY_TEXT,
            HirKind::Look(_) => {
                let message =
                    "a pattern may have ^ and $ only at its ends, and no \\b or other anchor";
                return Err(Error::new(Code::InvalidGrammar, message));
            }
            HirKind::Capture(group) => self.translate(&group.sub, ends)?,
            HirKind::Repetition(repeat) => {
                let once = self.translate(&repeat.sub, Ends::default())?;
                self.repeat(once, repeat.min, repeat.max)
            }
            HirKind::Alternation(_) => {
                let options = parts.iter().map(|option| self.translate(option, ends));
                let options = options.collect::<Result<Vec<_>>>()?;
                self.any_of(&options)
            }
            HirKind::Concat(_) => {
                let first = parts.iter().position(is_not(Look::Start)).unwrap_or(parts.len());
                let last = parts.iter().rposition(is_not(Look::End)).unwrap_or(0);
                let translated = parts.iter().enumerate().map(|(index, part)| {
                    let (start, end) = (ends.start && index <= first, ends.end && index >= last);
                    self.translate(part, Ends { start, end })
                });
                let parts = translated.collect::<Result<Vec<_>>>()?;
                self.sequence(&parts)
            }
        })
    }

    /// Matches `class` with NUL as a separate alternative, to avoid the bug that
    /// [`is_escaped_wrongly`] detects.
    fn with_nul_apart(&mut self, class: &ClassUnicode) -> Regex {
        let mut rest = class.clone();
        rest.difference(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\0')]));
        // A plain NUL would be merged back into the class.
        let nul = [self.known(r"\x00{1,2}"), self.known(r"[\x00\x01]")];
        let options =
            [self.known(&Hir::class(Class::Unicode(rest)).to_string()), self.all_of(&nul)];
        self.any_of(&options)
    }

    pub fn literal(&mut self, text: &str) -> Regex {
        self.make(&RegexAst::Literal(text.to_owned()))
    }

    /// Matches any text of `min` to `max` characters.
    pub fn any_text(&mut self, min: u32, max: Option<u32>) -> Regex {
        let character = self.known("(?s:.)");
        self.repeat(character, min, max)
    }

    pub fn any_of(&mut self, options: &[Regex]) -> Regex {
        let options = self.distinct(options);
        self.make(&RegexAst::Or(nodes(&options)))
    }

    /// Flattens nested alternations, and drops each option that spells the same bytes as another.
    /// derivre 0.3 panics on such a pair, as `"a" "bc" | "ab" "c"` can be.
    fn distinct(&mut self, options: &[Regex]) -> Vec<Regex> {
        let two_words =
            || RegexAst::Or(["no", "yes"].map(|word| RegexAst::Literal(word.into())).into());
        // The kinds of node have no public names, so this one stands for its kind.
        let some_choice = *self
            .some_choice
            .get_or_insert_with(|| self.builder.mk(&two_words()).unwrap_or(NO_TEXT));
        let all = self.builder.exprset();
        let members = |&option: &Regex| match all.get_tag(option) == all.get_tag(some_choice) {
            true => all.get_args(option).to_vec(),
            false => vec![option],
        };
        let mut options: Vec<Regex> = options.iter().flat_map(members).collect();
        let order = |a: &Regex, b: &Regex| match a == b {
            true => Ordering::Equal,
            false => all.iter_concat_bytes(*a).cmp(all.iter_concat_bytes(*b)),
        };
        options.sort_unstable_by(order);
        options.dedup_by(|a, b| order(a, b).is_eq());
        options
    }

    pub fn all_of(&mut self, demands: &[Regex]) -> Regex {
        self.make(&RegexAst::And(nodes(demands)))
    }

    pub fn except(&mut self, regex: Regex, excluded: Regex) -> Regex {
        let others = self.make(&RegexAst::Not(Box::new(RegexAst::ExprRef(excluded))));
        self.all_of(&[regex, others])
    }

    /// The texts of `regex` in which `marker` does not occur. Its first character must not recur.
    pub fn without(&mut self, regex: Regex, marker: &str) -> Regex {
        if regex == self.any_text(0, None) {
            return self.any_text_without(marker);
        }
        // After the marker, any bytes match. The engine then sees at once that nothing is left,
        // where with characters it would try each length that `regex` allows.
        let parts = [ExprRef::ANY_BYTE_STRING, self.literal(marker), ExprRef::ANY_BYTE_STRING];
        let with_it = self.sequence(&parts);
        self.except(regex, with_it)
    }

    /// The engine allows most of the vocabulary in bulk, but only within a plain repeat. So this is
    /// written as such repeats, with the marker's broken-off beginnings between them.
    fn any_text_without(&mut self, marker: &str) -> Regex {
        let escaped = |text| regex_syntax::escape(text);
        let first = escaped(&marker[..1]);
        debug_assert!(marker.is_ascii() && !marker[1..].contains(&marker[..1]));
        let begun: Vec<String> = (1..marker.len()).map(|end| escaped(&marker[..end])).collect();
        let broken_off = (1..marker.len()).map(|end| {
            format!("{}[^{first}{}]", escaped(&marker[..end]), escaped(&marker[end..=end]))
        });
        let (begun, broken_off) = (begun.join("|"), broken_off.collect::<Vec<_>>().join("|"));
        self.known(&format!("[^{first}]*(({begun})*({broken_off})[^{first}]*)*({begun})*"))
    }

    /// Matches any of the byte strings, which must all differ, each followed by its language.
    pub fn branches(&mut self, branches: Vec<(Vec<u8>, Regex)>) -> Regex {
        self.builder.mk_prefix_tree(branches).unwrap_or(NO_TEXT)
    }

    pub fn sequence(&mut self, parts: &[Regex]) -> Regex {
        let run = longest_run(parts.iter().map(|&part| self.builder.is_nullable(part)));
        self.longest_optional_run = self.longest_optional_run.max(run);
        // Joining copies the left part, so the cost is looked at after each one.
        let join = |rest, &part| self.make(&RegexAst::Concat(nodes(&[part, rest])));
        parts.iter().rev().fold(EMPTY_TEXT, join)
    }

    pub fn repeat(&mut self, regex: Regex, min: u32, max: Option<u32>) -> Regex {
        let regex = Box::new(RegexAst::ExprRef(regex));
        self.make(&RegexAst::Repeat(regex, min, max.unwrap_or(u32::MAX)))
    }

    /// The texts with JSON's escapes, but without the quotes around them.
    pub fn escaped(&mut self, regex: Regex, allowed_escapes: &str) -> Regex {
        let options = JsonQuoteOptions { allowed_escapes: allowed_escapes.into(), raw_mode: true };
        self.make(&RegexAst::JsonQuote(Box::new(RegexAst::ExprRef(regex)), options))
    }

    pub fn words(&mut self, words: Vec<&str>) -> Regex {
        self.spelled_words(words, |regexes, c| regexes.literal(c.encode_utf8(&mut [0; 4])))
    }

    /// Matches any of `words`, with `spell` giving the language of each character. The result is a
    /// prefix tree, so that a step costs no more for many words than for few.
    pub fn spelled_words(
        &mut self,
        mut words: Vec<&str>,
        mut spell: impl FnMut(&mut Self, char) -> Regex,
    ) -> Regex {
        words.sort_unstable();
        // The characters of the last word, each with the finished branches that stand beside it.
        let mut path: Vec<(char, Vec<Regex>)> = Vec::new();
        let mut branches = Vec::new();
        for word in words.into_iter().map(Some).chain([None]) {
            let characters = word.unwrap_or_default().chars();
            let shared = path.iter().zip(characters.clone()).take_while(|(a, b)| a.0 == *b).count();
            for (character, siblings) in path.drain(shared..).rev() {
                let parts = [spell(self, character), self.any_of(&branches)];
                branches = siblings;
                branches.push(self.sequence(&parts));
            }
            path.extend(characters.skip(shared).map(|c| (c, std::mem::take(&mut branches))));
            branches.extend(word.map(|_| EMPTY_TEXT));
        }
        self.any_of(&branches)
    }
}

/// derivre 0.3 gives a class with all the control characters the escapes `\"` and `\\` too, so
/// `[^"]` would let a quote through.
fn is_escaped_wrongly(class: &ClassUnicode) -> bool {
    let has =
        |c: char| class.ranges().iter().any(|range| (range.start()..=range.end()).contains(&c));
    ('\0'..' ').all(|c| c == '\n' || has(c)) && !(has('"') && has('\\'))
}

fn nodes(regexes: &[Regex]) -> Vec<RegexAst> {
    regexes.iter().copied().map(RegexAst::ExprRef).collect()
}

/// Makes `\d` and `\w` ASCII, as in JavaScript and JSON Schema.
pub(super) fn with_ascii_classes(pattern: &str) -> String {
    llguidance::regex_to_lark(pattern, "dw")
}

pub(super) fn syntax_error(fault: &regex_syntax::Error) -> Error {
    let (what, start) = match fault {
        regex_syntax::Error::Parse(fault) => (fault.kind().to_string(), fault.span().start),
        regex_syntax::Error::Translate(fault) => (fault.kind().to_string(), fault.span().start),
        other => return Error::new(Code::InvalidGrammar, other.to_string()),
    };
    let message = format!("line {}, column {}: {what}", start.line, start.column);
    Error::new(Code::InvalidGrammar, message)
}
