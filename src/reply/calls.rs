//! Finds the calls in an answer, by its format's description.
//!
//! The text is read from its start each time, so where the tokens' borders fell cannot matter. What
//! may yet turn out to be a call is held back until it is one, is none, or the output is over.

use super::format::{Arguments, Format, JSON, Layout, Part, is_in_bare_name};
use super::kinds::Kinds;
use super::values::{Cursor, Halt, Read, untyped};
use super::{Call, Tool, before_begun};
use crate::json::Json;

pub(crate) const ID_LENGTH: usize = 9;

pub(crate) struct Parser<'a> {
    pub format: &'a Format,
    /// If there are any, another name is no call.
    pub tools: &'a [Tool],
    /// A grammar holds the answer, in which the opener is only text.
    pub is_answer_constrained: bool,
    pub is_over: bool,
}

impl Parser<'_> {
    /// The text outside the calls, and the calls. An `id` is empty unless the model wrote one.
    pub fn split(&self, whole: &str) -> (String, Vec<Call>) {
        let opener = self.format.opener.concat();
        let only_at_start = self.format.opens_only_the_reply || self.is_answer_constrained;
        let (mut text, mut calls, mut rest) = (String::new(), Vec::new(), whole);
        loop {
            let may_open = !only_at_start || text.is_empty();
            let is_in_place =
                |&at: &usize| may_open && (!only_at_start || rest[..at].trim_ascii().is_empty());
            let Some(at) = rest.find(&opener).filter(is_in_place) else {
                let settled = before_begun(rest, &opener);
                let is_held = !self.is_over && is_in_place(&settled.len());
                let rest = if is_held { settled.trim_ascii_end() } else { rest };
                return (text + rest, calls);
            };
            let (before, block) = rest.split_at(at);
            let count = calls.len();
            let (unread, halt) = self.block(&block[opener.len()..], &mut calls);
            if halt == Some(Halt::CutShort) && !self.is_over {
                return (text + before.trim_ascii_end(), calls);
            } else if calls.len() > count {
                text += before.trim_ascii_end();
                rest = if text.is_empty() || unread.trim_ascii().is_empty() {
                    unread.trim_ascii_start()
                } else {
                    unread
                };
            } else {
                text += &rest[..at + opener.len()];
                rest = &block[opener.len()..];
            }
        }
    }

    /// Adds a block's finished calls. Returns the text after them, and why the block has no end.
    fn block<'t>(&self, text: &'t str, calls: &mut Vec<Call>) -> (&'t str, Option<Halt>) {
        let mut worst = Halt::Wrong;
        for layout in self.format.layouts {
            let (mut settled, count) = (Cursor(text), calls.len());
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
