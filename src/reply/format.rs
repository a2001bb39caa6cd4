//! Describes a tool-call format as data, from which both its grammar and its parser follow.

/// How one model family writes tool calls.
///
/// A reply is some text, and then blocks. A block is the opener and one of the layouts.
#[derive(Debug, PartialEq)]
pub(crate) struct Format {
    pub name: &'static str,
    /// The text that opens a block. It is split into JSON's tokens where a JSON answer could begin
    /// the same way.
    pub opener: &'static [&'static str],
    /// Other ways in which models begin a call of their own accord. Only a format whose opener counts
    /// only at the start can have any.
    pub other_openers: &'static [&'static str],
    /// A special token that a model may write before such a call.
    pub lead: Option<&'static str>,
    /// The reply is a series of messages with headers, which `channels.rs` reads.
    pub has_channels: bool,
    /// The opener is ordinary text, which counts only at the start. There is then one call.
    pub opens_only_the_reply: bool,
    /// The model's template takes its tools from a key of the system message.
    pub has_tools_in_system: bool,
    pub layouts: &'static [Layout],
    pub arguments: Arguments,
    /// Texts that a vocabulary may have as special tokens.
    pub markers: &'static [&'static str],
    pub thinking: Thinking,
}

/// The texts that mark a thinking block.
#[derive(Debug, PartialEq)]
pub(crate) struct Thinking {
    pub start: &'static str,
    /// What the model writes before its thoughts.
    pub label: &'static str,
    pub end: &'static str,
}

/// The shape of a block: `before`, then calls with `separator` between them, then `after`.
#[derive(Debug, PartialEq)]
pub(crate) struct Layout {
    pub before: &'static [Part],
    pub call: &'static [Part],
    /// The text between two calls, or `None` if a block holds one call.
    pub separator: Option<&'static str>,
    pub after: &'static [Part],
}

#[derive(Debug, PartialEq)]
pub(crate) enum Part {
    /// Literal text. The grammar demands it exactly, and the parser takes any whitespace around it.
    Text(&'static str),
    /// The tool's name, bare.
    Name,
    /// The tool's name as a JSON string.
    QuotedName,
    Arguments,
    /// A call id of nine letters or digits.
    Id,
    Optional(&'static [Part]),
}

/// How the object of a call's arguments is written.
#[derive(Debug, PartialEq)]
pub(crate) enum Arguments {
    Json,
    /// The object has its own syntax, and its values are written in the given notation.
    Typed(&'static Members, &'static Notation),
    /// The object has its own syntax, and each value stands between the two texts. A value is a raw
    /// string, JSON or a Python literal, and only the schema says which.
    Untyped(&'static Members, [&'static str; 2]),
}

/// An object with bare keys: `open`, and then each `before_key`, key, `colon`, value and
/// `after_value`, with `comma` between them, and `close`.
#[derive(Debug, PartialEq)]
pub(crate) struct Members {
    pub open: &'static str,
    pub before_key: &'static str,
    pub colon: &'static str,
    pub after_value: &'static str,
    pub comma: &'static str,
    pub close: &'static str,
    /// The characters that a key cannot hold, among them the first of `colon`.
    pub not_in_keys: &'static str,
    /// Keys are in alphabetical order, whatever their case.
    pub is_sorted: bool,
}

/// A syntax for values that have the same structure as JSON's.
#[derive(Debug, PartialEq)]
pub(crate) struct Notation {
    pub quotes: &'static [Quote],
    /// The syntax of objects, or `None` if objects and whitespace are as in JSON.
    pub objects: Option<&'static Members>,
    /// `True`, `False` and `None` may stand for JSON's words.
    pub has_python_words: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Quote {
    /// A quote character around text with backslash escapes, as in Python.
    Escaped(char),
    /// A delimiter around unescaped text, which therefore cannot hold the delimiter.
    Raw(&'static str),
}

pub(crate) const JSON: Notation =
    Notation { quotes: &[Quote::Escaped('"')], objects: None, has_python_words: false };
/// The notation in which an untyped value is read.
pub(crate) const LOOSE_JSON: Notation = Notation { has_python_words: true, ..JSON };

/// JSON's spelling and then Python's, of null, false and true.
pub(crate) const WORDS: [[&str; 2]; 3] = [["null", "None"], ["false", "False"], ["true", "True"]];

/// What a tool's name cannot hold where it is written bare, beside whitespace.
const NOT_IN_NAMES: &str = "()[]{}<>,\"'";

pub(crate) fn is_in_bare_name(character: char) -> bool {
    !character.is_whitespace() && !NOT_IN_NAMES.contains(character)
}

impl Format {
    pub fn has_bare_names(&self) -> bool {
        self.layouts.iter().any(|layout| layout.call.contains(&Part::Name))
    }
}

impl Members {
    #[cfg(feature = "grammar")]
    pub fn can_spell(&self, key: &str) -> bool {
        !key.is_empty()
            && key.trim_ascii() == key
            && !key.contains(|c| self.not_in_keys.contains(c))
    }
}
