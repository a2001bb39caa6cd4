//! Finds the calls in an answer, by its format's description.
//!
//! What may yet turn out to be a call is held back until it is one, is none, or the output is over.
//! That part is read again from its start, so where the tokens' borders fell cannot matter.

use super::format::{Arguments, Format, JSON, Layout, Part, is_in_bare_name};
use super::kinds::Kinds;
use super::values::{Cursor, Halt, Read, untyped};
use super::{Call, Tool, before_partial_marker};
use crate::json::Json;

pub(crate) const ID_LENGTH: usize = 9;

pub(crate) struct Parser<'a> {
    pub format: &'a Format,
    /// The known tools. Unless the list is empty, a call with any other name is plain text.
    pub tools: &'a [Tool],
    /// Whether a grammar constrains the answer, inside which the opener is only text.
    pub is_answer_constrained: bool,
    pub is_over: bool,
}

/// The part of an answer that may still change its meaning, and what has been handed out of it.
#[derive(Clone, Default)]
pub(crate) struct Unsettled {
    answer: String,
    /// Whether plain text came before `answer`.
    follows_text: bool,
    given_bytes: usize,
    given_calls: usize,
    /// Whether `answer` ends inside a block of calls.
    is_in_block: bool,
}

/// A place from which a text splits the same without what comes before it.
#[derive(Clone, Copy, Default)]
struct Restart {
    answer_bytes: usize,
    text_bytes: usize,
    calls: usize,
}

#[derive(Default)]
struct Split {
    text: String,
    calls: Vec<Call>,
    restart: Restart,
    is_in_block: bool,
}

impl Parser<'_> {
    /// The text outside the calls, and the finished calls, that `more` adds to an answer. An `id`
    /// is empty unless the model wrote one.
    pub fn advance(&self, unsettled: &mut Unsettled, more: &str) -> (String, Vec<Call>) {
        unsettled.answer += more;
        // Long arguments would otherwise be read again for each of their tokens.
        if unsettled.is_in_block && !self.is_over && !more.contains(|c| self.may_end_a_call(c)) {
            return Default::default();
        }
        let Split { text, mut calls, restart, is_in_block } =
            self.split(&unsettled.answer, unsettled.follows_text);
        let new_text = text[unsettled.given_bytes..].to_owned();
        let call_count = calls.len();
        let new_calls = calls.split_off(unsettled.given_calls);
        unsettled.answer.drain(..restart.answer_bytes);
        unsettled.follows_text |= restart.text_bytes > 0;
        unsettled.given_bytes = text.len() - restart.text_bytes;
        unsettled.given_calls = call_count - restart.calls;
        unsettled.is_in_block = is_in_block;
        (new_text, new_calls)
    }

    /// Whether a call can be finished by this character.
    fn may_end_a_call(&self, character: char) -> bool {
        self.format.layouts.iter().any(|layout| {
            let closer = match layout.after.last().or(layout.call.last()) {
                Some(Part::Text(text)) => text,
                _ => "}",
            };
            [closer, layout.separator.unwrap_or_default()]
                .iter()
                .any(|text| text.trim_ascii().ends_with(character))
        })
    }

    /// The spelling of the opener that an answer begins with, or may yet begin with.
    fn opener_of(&self, answer: &str) -> String {
        let answer = answer.trim_ascii_start();
        let fits = |opener: &&&str| answer.starts_with(**opener) || opener.starts_with(answer);
        let other =
            self.format.other_openers.iter().find(fits).filter(|_| !self.is_answer_constrained);
        other.map_or_else(|| self.format.opener.concat(), |&opener| opener.into())
    }

    fn split(&self, whole: &str, follows_text: bool) -> Split {
        let only_at_start = self.format.opens_only_the_reply || self.is_answer_constrained;
        let mut split = Split::default();
        let mut rest = whole;
        loop {
            let Split { text, calls, restart, is_in_block } = &mut split;
            // Whitespace after a call is kept or dropped by what follows it, so it is no place to
            // restart.
            if !rest.trim_ascii().is_empty() {
                *restart = Restart {
                    answer_bytes: whole.len() - rest.len(),
                    text_bytes: text.len(),
                    calls: calls.len(),
                };
            }
            let opener = self.opener_of(rest);
            let may_open = !only_at_start || (text.is_empty() && !follows_text);
            let is_in_place =
                |&at: &usize| may_open && (!only_at_start || rest[..at].trim_ascii().is_empty());
            let Some(at) = rest.find(&opener).filter(is_in_place) else {
                let settled = before_partial_marker(rest, &opener);
                let is_held = !self.is_over && is_in_place(&settled.len());
                let plain = if is_held { settled.trim_ascii_end() } else { rest };
                *text += plain;
                if !plain.is_empty() {
                    let answer_bytes = whole.len() - rest.len() + plain.len();
                    *restart = Restart { answer_bytes, text_bytes: text.len(), calls: calls.len() };
                }
                return split;
            };
            let (before, block) = rest.split_at(at);
            let count = calls.len();
            let (unread, halt) = self.block(&block[opener.len()..], calls);
            if halt == Some(Halt::CutShort) && !self.is_over {
                *text += before.trim_ascii_end();
                *is_in_block = true;
                return split;
            } else if calls.len() > count {
                *text += before.trim_ascii_end();
                let has_text = follows_text || !text.is_empty();
                rest = if has_text && !unread.trim_ascii().is_empty() {
                    unread
                } else {
                    unread.trim_ascii_start()
                };
            } else {
                *text += &rest[..at + opener.len()];
                rest = &block[opener.len()..];
            }
        }
    }

    /// Adds a block's finished calls. Returns the text after them, and why the block has no end.
    fn block<'t>(&self, text: &'t str, calls: &mut Vec<Call>) -> (&'t str, Option<Halt>) {
        let mut worst = Halt::Wrong;
        for layout in self.format.layouts {
            let mut settled = Cursor(text);
            let count = calls.len();
            match self.layout(layout, &mut settled, calls) {
                Ok(()) => return (settled.0, None),
                Err(halt) if calls.len() > count => return (settled.0, Some(halt)),
                Err(Halt::CutShort) => worst = Halt::CutShort,
                Err(Halt::Wrong) => {}
            }
        }
        (text, Some(worst))
    }

    /// A call is finished once the separator or the block's end has followed it.
    fn layout(&self, layout: &Layout, settled: &mut Cursor<'_>, calls: &mut Vec<Call>) -> Read<()> {
        let mut cursor = *settled;
        self.parts(layout.before, &mut cursor, &mut Call::default())?;
        loop {
            let mut call = Call::default();
            self.parts(layout.call, &mut cursor, &mut call)?;
            let goes_on =
                layout.separator.map_or(Ok(false), |separator| cursor.takes(separator))?;
            if !goes_on {
                self.parts(layout.after, &mut cursor, &mut call)?;
            }
            calls.push(call);
            *settled = cursor;
            if !goes_on {
                return Ok(());
            }
        }
    }

    fn parts(&self, parts: &[Part], cursor: &mut Cursor<'_>, call: &mut Call) -> Read<()> {
        for part in parts {
            match part {
                Part::Text(text) => cursor.expect(text)?,
                Part::Name => call.name = self.known(cursor.word(is_in_bare_name)?.into())?,
                Part::QuotedName => call.name = self.known(cursor.string(&JSON)?)?,
                Part::Arguments => call.arguments = self.arguments(cursor, &call.name)?,
                Part::Id => call.id = cursor.word(|c| c.is_ascii_alphanumeric())?.into(),
                Part::Optional(parts) => {
                    cursor.attempt(|ahead| self.parts(parts, ahead, call))?;
                }
            }
        }
        Ok(())
    }

    fn known(&self, name: String) -> Read<String> {
        let is_known = self.tools.is_empty() || self.tools.iter().any(|tool| tool.name == name);
        if is_known { Ok(name) } else { Err(Halt::Wrong) }
    }

    fn arguments(&self, cursor: &mut Cursor<'_>, name: &str) -> Read<Vec<(String, Json)>> {
        let tool = self.tools.iter().find(|tool| tool.name == name);
        let arguments = match self.format.arguments {
            Arguments::Json => cursor.value(&JSON, 0),
            Arguments::Typed(members, notation) => {
                cursor.members(members, |cursor, _| cursor.value(notation, 1))
            }
            Arguments::Untyped(members, [start, end]) => cursor.members(members, |cursor, key| {
                cursor.exactly(start)?;
                let kinds =
                    tool.map_or(Kinds::ALL, |tool| Kinds::of_argument(&tool.parameters, Some(key)));
                Ok(untyped(cursor.up_to(end)?, kinds))
            }),
        };
        if let Json::Object(members) = arguments? { Ok(members) } else { Err(Halt::Wrong) }
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
#[test]
fn an_answer_splits_the_same_in_any_pieces() {
    use super::formats::FORMATS;
    let calls = [
        "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"}>\"}}\n</tool_call>",
        "{\"name\": \"f\", \"parameters\": {}}",
        "[TOOL_CALLS][{\"name\": \"f\", \"arguments\": {}}, {\"name\": \"g\", \"arguments\": {}}]",
        "{\"type\": \"function\", \"name\": \"f\", \"parameters\": {}}",
        "<|tool_call|>[{\"name\": \"f\", \"arguments\": {}}]<|/tool_call|>",
        "[TOOL_CALLS]f[ARGS]{\"a\": 1}",
        "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n</function>\n</tool_call>",
        "<|tool_call_start|>[f(a=1), g()]<|tool_call_end|>",
        "<|tool_call>call:f{a:1}<tool_call|>",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut found = 0;
    for _ in 0..20_000 {
        let format = rng.choice(FORMATS).unwrap();
        let mut part = || match (rng.choice(calls).unwrap(), rng.u8(..6)) {
            (call, 0) => &call[..rng.usize(..call.len())],
            (call, 1..4) => call,
            _ => rng.choice([" ", "\n", "Hi.", " so "]).unwrap(),
        };
        let whole: String = (0..4).map(|_| part()).collect();
        let parser =
            Parser { format, tools: &[], is_answer_constrained: rng.u8(..4) == 0, is_over: false };
        let at_the_end = Parser { is_over: true, ..parser };
        let mut unsettled = Unsettled::default();
        let mut rest = &whole[..];
        let mut gains = Vec::new();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rng.usize(1..=rest.len().min(5)));
            gains.push(parser.advance(&mut unsettled, piece));
        }
        gains.push(at_the_end.advance(&mut unsettled, ""));
        let joined = |gains: Vec<(String, Vec<Call>)>| {
            let (texts, calls): (String, Vec<_>) = gains.into_iter().unzip();
            (
                texts,
                calls
                    .into_iter()
                    .flatten()
                    .map(|call| (call.name, call.arguments))
                    .collect::<Vec<_>>(),
            )
        };
        let expected = joined(vec![at_the_end.advance(&mut Unsettled::default(), &whole)]);
        found += expected.1.len();
        assert_eq!(joined(gains), expected, "{}: {whole:?}", format.name);
    }
    assert!(found > 3000, "only {found} calls");
}
