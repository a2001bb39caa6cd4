//! Finds the calls in an answer, by its format's description.
//!
//! What may yet turn out to be a call is held back until it is one, is none, or the output is over.
//! That part is read again from its start, so where the tokens' borders fell cannot matter.

use super::format::{Arguments, Format, JSON, Layout, Part, is_in_bare_name};
use super::kinds::Kinds;
use super::values::{Cursor, Halt, Read};
use super::{Call, PendingCall, Tool, before_partial_marker};
use crate::json::{self, Json};

pub(crate) const ID_LENGTH: usize = 9;

/// Up to this many bytes, an unfinished block is read again for each token. A longer one is read
/// when it has grown by a sixteenth, so that the work stays in proportion to its length.
const SHORT_BLOCK: usize = 4096;

/// Whether more of an answer may come.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Open,
    /// The model has ended it, so what is no call by now is text.
    Ended,
    /// Something else has ended it, perhaps inside a call.
    CutOff,
}

#[derive(Clone, Copy)]
pub(crate) struct Parser<'a> {
    pub format: &'a Format,
    /// The known tools. Unless the list is empty, a call with any other name is plain text.
    pub tools: &'a [Tool],
    /// Whether a grammar constrains the answer, inside which the opener is only text.
    pub is_answer_constrained: bool,
    pub must_call: bool,
    pub progress: Progress,
}

/// The part of an answer that may still change its meaning, and what has been handed out of it.
#[derive(Clone, Default)]
pub(crate) struct Unsettled {
    answer: String,
    /// Whether plain text came before `answer`.
    follows_text: bool,
    given_bytes: usize,
    given_calls: usize,
    follows_call: bool,
    /// The length of `answer` when it was last read, if it ended inside a block of calls.
    read_in_block: Option<usize>,
    /// The unfinished call, with all of its arguments that have been handed out.
    pending: Option<PendingCall>,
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
    pending: Option<PendingCall>,
}

/// What has been read of one call.
#[derive(Default)]
struct Reading {
    call: PendingCall,
    has_arguments: bool,
}

/// What more of an answer adds. An `id` is empty unless the model wrote one.
#[derive(Default)]
pub(crate) struct Gain {
    /// The text outside the calls.
    pub text: String,
    pub calls: Vec<Call>,
    /// The unfinished call, with what is new of its arguments.
    pub pending: Option<PendingCall>,
}

impl Parser<'_> {
    pub fn advance(&self, unsettled: &mut Unsettled, more: &str) -> Gain {
        unsettled.answer += more;
        let has_grown_little =
            |read: usize| read > SHORT_BLOCK && unsettled.answer.len() < read + read / 16;
        if unsettled.read_in_block.is_some_and(has_grown_little)
            && self.progress == Progress::Open
            && !more.contains(|c| self.may_end_a_call(c))
        {
            let unchanged = |call: &PendingCall| PendingCall {
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: String::new(),
            };
            return Gain { pending: unsettled.pending.as_ref().map(unchanged), ..Gain::default() };
        }
        let Split { text, mut calls, restart, is_in_block, mut pending } = self.split(unsettled);
        let new_text = text[unsettled.given_bytes..].to_owned();
        let call_count = calls.len();
        let new_calls = calls.split_off(unsettled.given_calls);
        unsettled.answer.drain(..restart.answer_bytes);
        unsettled.follows_text |= restart.text_bytes > 0;
        unsettled.given_bytes = text.len() - restart.text_bytes;
        unsettled.given_calls = call_count - restart.calls;
        unsettled.follows_call |= restart.calls > 0;
        unsettled.read_in_block = is_in_block.then_some(unsettled.answer.len());
        let before = std::mem::replace(&mut unsettled.pending, pending.clone());
        // After a finished call, or after text that only looked like one, the call is a new one.
        let before = before.filter(|_| new_calls.is_empty() && new_text.is_empty());
        if let (Some(before), Some(call)) = (before, &mut pending) {
            debug_assert!(call.arguments.starts_with(&before.arguments));
            call.arguments.drain(..before.arguments.len());
        }
        Gain { text: new_text, calls: new_calls, pending }
    }

    /// Where the calls begin that a thought ends with, of which the last may be unfinished.
    pub fn calls_ending(&self, thought: &str) -> usize {
        let opener = self.format.opener.concat();
        let parser = Parser { is_answer_constrained: false, progress: Progress::Open, ..*self };
        let are_only_calls =
            |&at: &usize| parser.advance(&mut Unsettled::default(), &thought[at..]).text.is_empty();
        let mut starts = thought.match_indices(&opener).map(|found| found.0);
        starts.find(are_only_calls).unwrap_or_else(|| before_partial_marker(thought, &opener).len())
    }

    /// Whether a call can be finished by this character.
    pub fn may_end_a_call(&self, character: char) -> bool {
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

    fn split(&self, unsettled: &Unsettled) -> Split {
        let (whole, follows_text) = (&*unsettled.answer, unsettled.follows_text);
        let only_at_start = self.format.opens_only_the_reply || self.is_answer_constrained;
        let mut split = Split::default();
        let mut rest = whole;
        loop {
            let Split { text, calls, restart, is_in_block, pending } = &mut split;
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
            // Under a grammar, only calls can follow a call.
            let expects_call = self.must_call
                || (!self.tools.is_empty() && (unsettled.follows_call || !calls.is_empty()));
            // Whether to keep an unfinished call out of the text, given that it surely is one or not.
            let holds = |is_sure: bool| match self.progress {
                Progress::Open => true,
                Progress::Ended => false,
                Progress::CutOff => is_sure || expects_call,
            };
            let may_open = !only_at_start || (text.is_empty() && !follows_text);
            let is_in_place =
                |&at: &usize| may_open && (!only_at_start || rest[..at].trim_ascii().is_empty());
            let Some(at) = rest.find(&opener).filter(is_in_place) else {
                let settled = before_partial_marker(rest, &opener);
                let is_held = holds(false) && is_in_place(&settled.len());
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
            let (unread, halt, unfinished) = self.block(&block[opener.len()..], calls);
            // An opener that is ordinary JSON may also begin an answer.
            let may_be_answer = self.format.opens_only_the_reply
                && (self.tools.is_empty() || self.is_answer_constrained);
            if halt == Some(Halt::CutShort) && holds(unfinished.is_some() || !may_be_answer) {
                *text += before.trim_ascii_end();
                (*is_in_block, *pending) = (true, unfinished);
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

    /// Adds a block's finished calls. Returns the text after them, why the block has no end, and the
    /// call that it breaks off in.
    fn block<'t>(
        &self,
        text: &'t str,
        calls: &mut Vec<Call>,
    ) -> (&'t str, Option<Halt>, Option<PendingCall>) {
        let (mut worst, mut pending) = (Halt::Wrong, None);
        for layout in self.format.layouts {
            let (mut settled, mut reading) = (Cursor(text), Reading::default());
            let count = calls.len();
            let result = self.layout(layout, &mut settled, &mut reading, calls);
            let unfinished = reading.has_arguments.then_some(reading.call);
            match result {
                Ok(()) => return (settled.0, None, None),
                Err(halt) if calls.len() > count => return (settled.0, Some(halt), unfinished),
                Err(Halt::CutShort) => (worst, pending) = (Halt::CutShort, pending.or(unfinished)),
                Err(Halt::Wrong) => {}
            }
        }
        (text, Some(worst), pending)
    }

    /// A call is finished once the separator or the block's end has followed it.
    fn layout(
        &self,
        layout: &Layout,
        settled: &mut Cursor<'_>,
        reading: &mut Reading,
        calls: &mut Vec<Call>,
    ) -> Read<()> {
        let mut cursor = *settled;
        self.parts(layout.before, &mut cursor, reading)?;
        loop {
            self.parts(layout.call, &mut cursor, reading)?;
            let goes_on =
                layout.separator.map_or(Ok(false), |separator| cursor.takes(separator))?;
            if !goes_on {
                self.parts(layout.after, &mut cursor, reading)?;
            }
            let PendingCall { id, name, arguments } = std::mem::take(reading).call;
            let Ok(Json::Object(arguments)) = json::parse(&arguments) else {
                return Err(Halt::Wrong);
            };
            calls.push(Call { id, name, arguments });
            *settled = cursor;
            if !goes_on {
                return Ok(());
            }
        }
    }

    fn parts(&self, parts: &[Part], cursor: &mut Cursor<'_>, reading: &mut Reading) -> Read<()> {
        for part in parts {
            let call = &mut reading.call;
            match part {
                Part::Text(text) => cursor.expect(text)?,
                Part::Name => call.name = self.known(cursor.word(is_in_bare_name)?.into())?,
                Part::QuotedName => call.name = self.known(cursor.string(&JSON)?)?,
                Part::Arguments => {
                    reading.has_arguments = true;
                    self.arguments(cursor, &call.name, &mut call.arguments)?;
                }
                Part::Id => {
                    let id = cursor.word(|c| c.is_ascii_alphanumeric())?;
                    // After its arguments, a call has been streamed under an id already.
                    if !reading.has_arguments {
                        call.id = id.into();
                    }
                }
                Part::Optional(parts) => {
                    cursor.attempt(|ahead| self.parts(parts, ahead, reading))?;
                }
            }
        }
        Ok(())
    }

    fn known(&self, name: String) -> Read<String> {
        let is_known = self.tools.is_empty() || self.tools.iter().any(|tool| tool.name == name);
        if is_known { Ok(name) } else { Err(Halt::Wrong) }
    }

    fn arguments(&self, cursor: &mut Cursor<'_>, name: &str, json: &mut String) -> Read<()> {
        let tool = self.tools.iter().find(|tool| tool.name == name);
        match self.format.arguments {
            Arguments::Json => {
                Cursor(cursor.0).expect("{")?;
                cursor.value(&JSON, 0, json)
            }
            Arguments::Typed(members, notation) => {
                cursor.members(members, json, &|cursor, _, json| cursor.value(notation, 1, json))
            }
            Arguments::Untyped(members, [start, end]) => {
                cursor.members(members, json, &|cursor, key, json| {
                    cursor.exactly(start)?;
                    let kinds = tool
                        .map_or(Kinds::ALL, |tool| Kinds::of_argument(&tool.parameters, Some(key)));
                    cursor.untyped(end, kinds, json)
                })
            }
        }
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
        let parser = Parser {
            format,
            tools: &[],
            is_answer_constrained: rng.u8(..4) == 0,
            must_call: false,
            progress: Progress::Open,
        };
        let at_the_end =
            Parser { progress: rng.choice([Progress::Ended, Progress::CutOff]).unwrap(), ..parser };
        let mut unsettled = Unsettled::default();
        let mut rest = &whole[..];
        let mut gains = Vec::new();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rng.usize(1..=rest.len().min(5)));
            gains.push(parser.advance(&mut unsettled, piece));
        }
        gains.push(at_the_end.advance(&mut unsettled, ""));
        let joined = |gains: Vec<Gain>| {
            let (texts, calls): (String, Vec<_>) =
                gains.into_iter().map(|gain| (gain.text, gain.calls)).unzip();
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
