//! Splits a sequence's text into its answer, its reasoning and its tool calls.

use std::ops::Range;

use super::phase::Phase;
use super::{Sampler, Setup, StopReason};
use crate::error::{Code, Error, Result};
use crate::json::quotes::quotes_in;
use crate::json::{self, Json};
use crate::params::Field;
use crate::quote;
use crate::reply::calls::{Gain, ID_LENGTH, Parser, Progress, Unsettled};
use crate::reply::channels::Channels;
use crate::reply::spelled::SpelledThought;
use crate::reply::{Parts, PendingCall, Reply};
use crate::select::{StepRng, Stream};
use crate::vocabulary::Vocabulary;

/// How far a reply has been read. A cursor is valid only as long as the output just grows.
#[derive(Clone, Default)]
pub(crate) struct ReplyCursor {
    /// The first token of the output that may still add text.
    position: usize,
    /// How many bytes of the token at `position` have been read.
    taken: usize,
    /// The whole text, and how far it has been searched for thinking markers. This is used only
    /// when the vocabulary has no tokens for them.
    spelled: (String, SpelledThought),
    /// The beginning of the thought, for as long as it could be the label.
    label: String,
    is_past_label: bool,
    /// The end of the thought, for as long as it could be calls with which the model ends its turn.
    calls_in_thought: String,
    unsettled: Unsettled,
    channels: Channels,
    /// The ids of the calls so far.
    call_ids: Vec<String>,
    /// The tool and the key of a call that was left out because it gives that key twice.
    repeated: Option<[String; 2]>,
}

impl Setup {
    fn call_parser(&self, progress: Progress) -> Option<Parser<'_>> {
        let settings = self.params.settings();
        Some(Parser {
            format: settings.tool_format.0?,
            tools: &settings.tools.0,
            is_answer_constrained: self.params.grammar().is_some() || self.has_own_constraint,
            must_call: settings.tool_choice.demands_a_call(),
            progress,
        })
    }

    /// Whether a model may end its turn with calls, without having closed its thought.
    fn takes_calls_in_thought(&self) -> bool {
        self.params.is_on(Field::Tools)
            && self.markers.as_ref().is_some_and(|markers| !markers.are_in_grammar)
    }

    /// The tokens at the end of a thought that may be finished calls.
    pub(super) fn calls_ending<'t>(&self, thought: &'t [u32]) -> &'t [u32] {
        let parser = self.call_parser(Progress::Open).filter(|_| self.takes_calls_in_thought());
        let (Some(parser), Some(rules)) = (parser, &self.text) else { return &[] };
        let pieces = thought.iter().map(|&token| rules.vocabulary.piece(token));
        let last = pieces.clone().rev().find_map(|piece| piece.trim_ascii().last());
        if !last.is_some_and(|&byte| parser.may_end_a_call(byte.into())) {
            return &[];
        }
        let bytes: Vec<u8> = pieces.clone().flatten().copied().collect();
        let text = String::from_utf8_lossy(&bytes);
        let mut length = text.len() - parser.calls_ending(&text);
        let holds_some = |piece: &&[u8]| {
            let is_needed = length > 0;
            length = length.saturating_sub(piece.len());
            is_needed
        };
        &thought[thought.len() - pieces.rev().take_while(holds_some).count()..]
    }
}

impl Sampler {
    /// The released text so far, split into the answer, the thoughts and the finished calls.
    ///
    /// ```
    /// use logitwise::{Params, Sampler, SamplerOptions, Vocabulary};
    ///
    /// let vocabulary = Vocabulary::from_tokens(["<think>", "Hm.", "</think>", "\n", "Yes."], &[])?;
    /// let options = SamplerOptions::new(5).vocabulary(&vocabulary);
    /// let mut sampler = Sampler::with_options(&Params::default(), &options)?;
    /// sampler.reset(&[0, 1, 2, 3, 4])?;
    /// let reply = sampler.reply();
    /// assert_eq!([reply.reasoning, reply.text], ["Hm.", "Yes."]);
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    pub fn reply(&self) -> Reply {
        self.reply_parts().into()
    }

    pub(crate) fn reply_parts(&self) -> Parts {
        self.read_reply(&mut ReplyCursor::default(), self.output().len())
    }

    /// What the first `length` tokens add to the reply past `cursor`. The cost is that of the
    /// addition.
    pub(crate) fn read_reply(&self, cursor: &mut ReplyCursor, length: usize) -> Parts {
        let settings = self.params().settings();
        let is_over = self.finish_reason().is_some() && length >= self.output().len();
        let is_answer_constrained =
            self.params().grammar().is_some() || self.setup.has_own_constraint;
        let mut parts = self.read_tokens(cursor, length, is_over);
        let mut label = self.setup.markers.as_ref().map_or("", |markers| markers.label);
        if settings.tool_format.0.is_some_and(|format| format.has_channels) {
            let gain = cursor.channels.advance(&parts.text, is_over);
            parts.text = gain.text;
            parts.reasoning += &gain.reasoning;
        } else if self.setup.markers.is_none()
            && settings.thinking_markers
            && !is_answer_constrained
        {
            let (whole, search) = &mut cursor.spelled;
            *whole += &parts.text;
            let gain = search.advance(whole, is_over);
            parts = Parts {
                text: gain.answer.into(),
                reasoning: gain.thought.into(),
                ..Parts::default()
            };
            label = SpelledThought::label(whole);
        }
        if !cursor.is_past_label && !parts.reasoning.is_empty() {
            cursor.label += &parts.reasoning;
            cursor.is_past_label = !label.starts_with(&cursor.label);
            let thought = cursor.label.strip_prefix(label).unwrap_or(&cursor.label);
            parts.reasoning = if cursor.is_past_label { thought.into() } else { String::new() };
        }
        let progress = match self.stop_reason() {
            _ if !is_over => Progress::Open,
            Some(StopReason::Token(_)) => Progress::Ended,
            _ => Progress::CutOff,
        };
        let Some(parser) = self.setup.call_parser(progress) else { return parts };
        if self.setup.takes_calls_in_thought() {
            let held = &mut cursor.calls_in_thought;
            *held += &std::mem::take(&mut parts.reasoning);
            let is_thinking = self.phases.at(self.prompt().len() + length) == Phase::Thinking;
            let may_be_calls = is_thinking && progress != Progress::CutOff;
            parts.reasoning.extend(
                held.drain(..if may_be_calls { parser.calls_ending(held) } else { held.len() }),
            );
            if progress == Progress::Ended {
                parts.text += &std::mem::take(held);
            }
        }
        let Gain { text, calls, pending } = parser.advance(&mut cursor.unsettled, &parts.text);
        parts.text = text;
        let id_of = |own: String, taken: &[String]| {
            if own.is_empty() || taken.contains(&own) { self.call_id(taken.len()) } else { own }
        };
        for mut call in calls {
            if let Some(key) = Json::Object(call.arguments.clone()).repeated_key() {
                cursor.repeated = Some([call.name, key.to_owned()]);
                continue;
            }
            call.id = id_of(call.id, &cursor.call_ids);
            cursor.call_ids.push(call.id.clone());
            parts.calls.push(call);
        }
        parts.pending =
            pending.map(|call| PendingCall { id: id_of(call.id, &cursor.call_ids), ..call });
        parts
    }

    /// The place in `quote_source` of each quote in a whole answer, by its JSON pointer.
    pub(crate) fn quotes_in(&self, answer: &str) -> Vec<(String, Range<usize>)> {
        let Some(source) = self.params().quote_source() else { return Vec::new() };
        let Ok(value) = json::parse(answer) else { return Vec::new() };
        let quotes =
            quotes_in(&self.params().settings().json(Field::JsonSchema), &value).into_iter();
        quotes.filter_map(|(pointer, text)| Some((pointer, quote::find(source, text)?))).collect()
    }

    /// The released text past `cursor`, split by the tokens that mark thoughts.
    fn read_tokens(&self, cursor: &mut ReplyCursor, length: usize, is_over: bool) -> Parts {
        let runs = match &self.setup.markers {
            Some(markers) => self.phases.runs(markers, self.history.tokens(), is_over),
            None => vec![(false, 0..self.output().len())],
        };
        let mut parts = Parts::default();
        for (is_thinking, tokens) in runs {
            let part = if is_thinking { &mut parts.reasoning } else { &mut parts.text };
            for position in tokens.start.max(cursor.position)..tokens.end.min(length) {
                if position > cursor.position {
                    (cursor.position, cursor.taken) = (position, 0);
                }
                let pieces =
                    [self.skipped_marker(position), self.text.released_by(position..position + 1)];
                let mut taken = cursor.taken;
                for piece in pieces {
                    *part += piece.get(taken..).unwrap_or_default();
                    taken = taken.saturating_sub(piece.len());
                }
                cursor.taken = pieces[0].len() + pieces[1].len();
                if !self.text.has_released_all_before(position + 1) {
                    return parts;
                }
            }
        }
        parts
    }

    /// The tool format's marker that the token at `position` is, if the text skips it.
    fn skipped_marker(&self, position: usize) -> &'static str {
        let settings = self.params().settings();
        let token = self.output()[position];
        let is_skipped =
            |known: &&Vocabulary| settings.skip_special_tokens && known.is_special(token);
        let (Some(format), Some(vocabulary)) =
            (settings.tool_format.0, self.vocabulary().filter(is_skipped))
        else {
            return "";
        };
        let marker =
            format.markers.iter().find(|marker| marker.as_bytes() == vocabulary.piece(token));
        marker.filter(|_| self.text.has_released_all_before(position)).map_or("", |marker| marker)
    }

    /// Fails if a tool call gives a key twice. The grammar prevents that in JSON, but in other
    /// notations only the parser can see it.
    pub(super) fn check_calls(&self) -> Result<()> {
        let mut cursor = ReplyCursor::default();
        self.read_reply(&mut cursor, self.output().len());
        let Some([tool, key]) =
            cursor.repeated.map(|names| names.map(|name| Json::Text(name).quoted()))
        else {
            return Ok(());
        };
        let message = format!(
            "the call of {tool} gives {key} twice; with closed_objects, each key can come only once"
        );
        Err(Error::on(Code::InvalidJson, "tools", message))
    }

    /// Makes an id for the tool call at `index`. The prompt's length is mixed in, so that calls in
    /// different chat turns get different ids even under one seed.
    fn call_id(&self, index: usize) -> String {
        const DIGITS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
        let seed = self.seed().wrapping_add(self.prompt().len() as u64);
        let bits = StepRng { seed, choice: self.choice_index, position: index as u32 }
            .bits(Stream::CallId);
        let base = DIGITS.len() as u64;
        (0..ID_LENGTH as u32)
            .map(|place| char::from(DIGITS[(bits / base.pow(place) % base) as usize]))
            .collect()
    }

    pub(crate) fn vocabulary(&self) -> Option<&Vocabulary> {
        self.setup.text.as_ref().map(|rules| &rules.vocabulary)
    }
}
