//! Keeps what a user or a tool wrote from becoming a control token.
//!
//! A template joins its own markers and the messages' texts into one string, and a tokenizer cannot
//! tell them apart there. So before rendering, wherever a text spells a control token, a separator
//! is put after that token's first character. The rendered prompt is later split at the separators,
//! and each piece is tokenized by itself. No piece then holds the whole token, so it stays text.
//!
//! A text that spells no control token gets no separator, and so keeps its usual ids.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeInclusive};

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::reply::formats::{FORMATS, THINKING};

/// The separator is one of these that the input does not hold. They are Egyptian hieroglyphs:
/// printable letters without case, which no filter of a template changes or escapes.
pub(super) const SEPARATORS: RangeInclusive<char> = '\u{13000}'..='\u{1342E}';

/// The texts that mean something to the model or to its template.
pub(super) struct ControlTokens {
    texts: BTreeSet<String>,
    lengths: BTreeSet<usize>,
    first_characters: BTreeSet<char>,
}

/// Whether a token looks like `<tool_call>` or `[INST]`, unlike ordinary ones such as `[]` or `<br>`.
fn is_tag(text: &str) -> bool {
    let is_upper_case = !text.contains(char::is_lowercase) && text.contains(char::is_uppercase);
    text.len() >= 5 && (text.starts_with('<') || (text.starts_with('[') && is_upper_case))
}

impl ControlTokens {
    /// Every special token is one. Many models also have markers that are not flagged as special,
    /// beside tokens for HTML, so a token of `others` counts only if it is known to be a marker.
    pub fn new(source: &str, special: &[String], others: &[String]) -> Self {
        let of_thoughts = THINKING.iter().flat_map(|markers| [markers.start, markers.end]);
        let of_calls = FORMATS.iter().flat_map(|format| format.markers).copied();
        let known: Vec<&str> = of_thoughts.chain(of_calls).collect();
        let is_marker = |text: &&str| {
            let has_bars = text.starts_with("<|") || text.starts_with("<｜");
            is_tag(text) && (has_bars || known.contains(text) || source.contains(text))
        };
        // Templates search a message for these even where the model spells them in several tokens.
        let searched = known.iter().copied().filter(|text| source.contains(text));
        let texts: BTreeSet<String> = (special.iter().map(String::as_str))
            .chain(others.iter().map(String::as_str).filter(is_marker))
            .chain(searched)
            .map(|text| text.trim().to_owned())
            .filter(|text| text.chars().nth(1).is_some())
            .collect();
        Self {
            lengths: texts.iter().map(String::len).collect(),
            first_characters: texts.iter().filter_map(|text| text.chars().next()).collect(),
            texts,
        }
    }

    fn is_at_start_of(&self, text: &str) -> bool {
        let mut starts = self.lengths.iter().filter_map(|&length| text.get(..length));
        starts.any(|start| self.texts.contains(start))
    }

    /// How many control tokens a rendered prompt holds.
    pub fn count_in(&self, text: &str) -> usize {
        let starts = text.char_indices().filter(|(_, first)| self.first_characters.contains(first));
        starts.filter(|&(at, _)| self.is_at_start_of(&text[at..])).count()
    }

    /// Whether `text` is an unfinished tag, which the next text in the prompt could finish.
    fn begins_with(&self, text: &str) -> bool {
        let mut from = self.texts.range::<str, _>((Bound::Excluded(text), Bound::Unbounded));
        text.starts_with(['<', '[']) && from.next().is_some_and(|token| token.starts_with(text))
    }
}

/// Escapes the texts of one conversation.
#[derive(Clone, Copy)]
pub(super) struct Escaper<'a> {
    controls: &'a ControlTokens,
    pub separator: char,
    /// Puts a separator after every character that could begin a control token.
    is_strict: bool,
}

impl<'a> Escaper<'a> {
    /// `input` is all the text that can reach the prompt.
    pub fn new(controls: &'a ControlTokens, input: &[&str]) -> Result<Self> {
        let characters = input.iter().flat_map(|text| text.chars());
        let taken: BTreeSet<char> = characters.filter(|c| SEPARATORS.contains(c)).collect();
        let separator = { SEPARATORS }.find(|c| !taken.contains(c)).ok_or_else(|| {
            let message = "prompt holds every character from U+13000 to U+1342E; leave one out";
            Error::on(Code::Unsupported, "prompt", message.into())
        })?;
        Ok(Self { controls, separator, is_strict: false })
    }

    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    pub fn text(self, text: &str) -> String {
        // A template may trim the text, so the end that matters is the one before any whitespace.
        let (body, trailing) = text.split_at(text.trim_end().len());
        let mut escaped = String::with_capacity(text.len());
        let mut ends_in_unfinished_tag = false;
        for (at, character) in body.char_indices() {
            escaped.push(character);
            if self.controls.first_characters.contains(&character) {
                if self.is_strict || self.controls.is_at_start_of(&body[at..]) {
                    escaped.push(self.separator);
                }
                ends_in_unfinished_tag |= self.controls.begins_with(&body[at..]);
            }
        }
        if ends_in_unfinished_tag {
            escaped.push(self.separator);
        }
        escaped + trailing
    }

    pub fn members(self, members: &[(String, Json)]) -> Vec<(String, Json)> {
        members.iter().map(|(key, value)| (self.text(key), self.json(value))).collect()
    }

    pub fn json(self, json: &Json) -> Json {
        match json {
            Json::Text(text) => Json::Text(self.text(text)),
            Json::List(items) => Json::List(items.iter().map(|item| self.json(item)).collect()),
            Json::Object(members) => Json::Object(self.members(members)),
            _ => json.clone(),
        }
    }
}
