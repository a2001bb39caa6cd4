//! Reads values from a text that may still grow.

use super::format::{LOOSE_JSON, Members, Notation, Quote, WORDS};
use super::kinds::Kinds;
use crate::json::{self, Json};

/// The deepest nesting that is read. It is within what every JSON reader takes.
const MAX_DEPTH: usize = 100;

/// Why reading a value stopped.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Halt {
    /// The text is malformed, whatever follows.
    Wrong,
    /// The text ends too early, so more of it could still complete the value.
    CutShort,
}

pub(super) type Read<T> = Result<T, Halt>;

/// The text that has yet to be read.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn halt<T>(self) -> Read<T> {
        Err(if self.0.is_empty() { Halt::CutShort } else { Halt::Wrong })
    }

    pub fn skip_space(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    pub fn exactly(&mut self, text: &str) -> Read<()> {
        let halt = if text.starts_with(self.0) { Halt::CutShort } else { Halt::Wrong };
        self.0 = self.0.strip_prefix(text).ok_or(halt)?;
        Ok(())
    }

    /// Takes `text` after any whitespace, and without its own.
    pub fn expect(&mut self, text: &str) -> Read<()> {
        self.skip_space();
        self.exactly(text.trim_ascii())
    }

    /// Runs `read`. If the text is something else, returns `None` and leaves the cursor in place.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<Option<T>> {
        let mut ahead = *self;
        match read(&mut ahead) {
            Err(Halt::Wrong) => Ok(None),
            result => result.map(Some).inspect(|_| *self = ahead),
        }
    }

    pub fn takes(&mut self, text: &str) -> Read<bool> {
        Ok(self.attempt(|ahead| ahead.expect(text))?.is_some())
    }

    /// Reads one or more characters that satisfy `belongs`. Another character must follow, since
    /// the word could otherwise still grow.
    pub fn word(&mut self, belongs: impl Fn(char) -> bool) -> Read<&'a str> {
        self.skip_space();
        let word;
        (word, self.0) = self.0.split_at(self.0.find(|c| !belongs(c)).ok_or(Halt::CutShort)?);
        if word.is_empty() { Err(Halt::Wrong) } else { Ok(word) }
    }

    pub fn up_to(&mut self, end: &str) -> Read<&'a str> {
        let text;
        (text, self.0) = self.0.split_once(end).ok_or(Halt::CutShort)?;
        Ok(text)
    }

    fn character(&mut self) -> Read<char> {
        let next = self.0.chars().next().ok_or(Halt::CutShort)?;
        self.0 = &self.0[next.len_utf8()..];
        Ok(next)
    }

    fn hexadecimal(&mut self, digits: usize) -> Read<u32> {
        (0..digits).try_fold(0, |code, _| {
            Ok(16 * code + self.character()?.to_digit(16).ok_or(Halt::Wrong)?)
        })
    }

    /// What follows a backslash, in JSON or in Python.
    fn escape(&mut self, text: &mut String) -> Read<()> {
        let code = match self.character()? {
            'n' => 10,
            'r' => 13,
            't' => 9,
            'b' => 8,
            'f' => 12,
            'x' => self.hexadecimal(2)?,
            'u' => match self.hexadecimal(4)? {
                high @ 0xD800..0xDC00 => {
                    let low = self.exactly("\\u").and_then(|()| self.hexadecimal(4))?;
                    let low =
                        low.checked_sub(0xDC00).filter(|&low| low < 0x400).ok_or(Halt::Wrong)?;
                    0x10000 + ((high - 0xD800) << 10) + low
                }
                code => code,
            },
            plain @ ('\\' | '/' | '"' | '\'') => plain.into(),
            other => {
                text.push('\\');
                other.into()
            }
        };
        text.push(char::from_u32(code).ok_or(Halt::Wrong)?);
        Ok(())
    }

    fn quoted(&mut self, quote: &Quote) -> Read<String> {
        let mark = match *quote {
            Quote::Raw(mark) => {
                return self.expect(mark).and_then(|()| self.up_to(mark)).map(str::to_owned);
            }
            Quote::Escaped(mark) => mark,
        };
        self.expect(mark.encode_utf8(&mut [0; 4]))?;
        let mut text = String::new();
        loop {
            match self.character()? {
                '\\' => self.escape(&mut text)?,
                last if last == mark => return Ok(text),
                other => text.push(other),
            }
        }
    }

    pub fn string(&mut self, notation: &Notation) -> Read<String> {
        for quote in notation.quotes {
            if let Some(text) = self.attempt(|ahead| ahead.quoted(quote))? {
                return Ok(text);
            }
        }
        self.halt()
    }

    fn list(
        &mut self,
        [open, comma, close]: [&str; 3],
        mut item: impl FnMut(&mut Self) -> Read<()>,
    ) -> Read<()> {
        self.expect(open)?;
        let mut separator = "";
        while !self.takes(close)? {
            self.expect(std::mem::replace(&mut separator, comma))?;
            item(self)?;
        }
        Ok(())
    }

    /// An object with bare keys, whose values `value` reads.
    pub fn members(
        &mut self,
        members: &Members,
        value: impl Fn(&mut Self, &str) -> Read<Json>,
    ) -> Read<Json> {
        let mut found = Vec::new();
        self.list([members.open, members.comma, members.close], |cursor| {
            cursor.expect(members.before_key)?;
            let key = cursor.word(|c| !members.not_in_keys.contains(c))?.trim_ascii();
            cursor.exactly(members.colon)?;
            found.push((key.to_owned(), value(cursor, key)?));
            Ok(())
        })?;
        Ok(Json::Object(found))
    }

    pub fn value(&mut self, notation: &Notation, depth: usize) -> Read<Json> {
        let inner = |cursor: &mut Self| cursor.value(notation, depth + 1);
        self.skip_space();
        match (self.0.bytes().next(), notation.objects) {
            _ if depth > MAX_DEPTH => Err(Halt::Wrong),
            (Some(b'['), _) => {
                let mut items = Vec::new();
                self.list(["[", ",", "]"], |cursor| inner(cursor).map(|item| items.push(item)))?;
                Ok(Json::List(items))
            }
            (Some(b'{'), Some(members)) => self.members(members, |cursor, _| inner(cursor)),
            (Some(b'{'), None) => {
                let mut found = Vec::new();
                self.list(["{", ",", "}"], |cursor| {
                    let key = cursor.string(notation)?;
                    cursor
                        .expect(":")
                        .and_then(|()| inner(cursor))
                        .map(|value| found.push((key, value)))
                })?;
                Ok(Json::Object(found))
            }
            (Some(b'-' | b'0'..=b'9'), _) => {
                match json::parse(self.word(|c| c.is_ascii_digit() || "+-.eE".contains(c))?) {
                    // JSON has no infinity to hand on.
                    Ok(Json::Float(huge)) if huge.is_infinite() => Err(Halt::Wrong),
                    number => number.map_err(|_| Halt::Wrong),
                }
            }
            (Some(first), _) if first.is_ascii_alphabetic() => {
                let word = self.word(|c| c.is_ascii_alphabetic())?;
                let is_it = |[json, python]: &[&str; 2]| {
                    word == *json || (notation.has_python_words && word == *python)
                };
                let index = WORDS.iter().position(is_it).ok_or(Halt::Wrong)?;
                Ok(if index == 0 { Json::Null } else { Json::Bool(index == 2) })
            }
            _ => self.string(notation).map(Json::Text),
        }
    }
}

/// What raw text stands for, where it may be any of `kinds` or else a string.
pub(crate) fn untyped(text: &str, kinds: Kinds) -> Json {
    // The space ends a final word or number, which would otherwise count as cut short.
    let ended = format!("{text} ");
    let mut cursor = Cursor(&ended);
    let value = cursor.value(&LOOSE_JSON, 1).ok().filter(|_| cursor.0.trim_ascii().is_empty());
    value.filter(|value| Kinds::of(value).meets(kinds)).unwrap_or_else(|| Json::text(text))
}
