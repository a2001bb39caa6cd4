//! Reads values from a text that may still grow, and writes them as JSON.
//!
//! Where the text is cut short, what has been written is a beginning of what will be.

use super::before_partial_marker;
use super::format::{LOOSE_JSON, Members, Notation, Quote, WORDS};
use super::kinds::Kinds;
use crate::json::{self, Json};

/// The deepest nesting that is read. It is within what every JSON reader takes.
pub(crate) const MAX_DEPTH: usize = 100;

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

    /// Reads text up to and including `end`. If that has not come, reads what is sure to be before it.
    fn raw(&mut self, end: &str, text: &mut String) -> Read<()> {
        let unended = before_partial_marker(self.0, end);
        let result = self.up_to(end);
        *text += result.unwrap_or(unended);
        result.map(drop)
    }

    /// Sets `text` once the string has begun.
    fn quoted(&mut self, quote: &Quote, text: &mut Option<String>) -> Read<()> {
        let mark = match *quote {
            Quote::Raw(mark) => {
                return self.expect(mark).and_then(|()| self.raw(mark, text.insert(String::new())));
            }
            Quote::Escaped(mark) => mark,
        };
        self.expect(mark.encode_utf8(&mut [0; 4]))?;
        let text = text.insert(String::new());
        loop {
            match self.character()? {
                '\\' => self.escape(text)?,
                last if last == mark => return Ok(()),
                other => text.push(other),
            }
        }
    }

    fn string_so_far(&mut self, notation: &Notation, text: &mut Option<String>) -> Read<()> {
        for quote in notation.quotes {
            if self.attempt(|ahead| ahead.quoted(quote, text))?.is_some() {
                return Ok(());
            }
        }
        self.halt()
    }

    pub fn string(&mut self, notation: &Notation) -> Read<String> {
        let mut text = None;
        self.string_so_far(notation, &mut text).map(|()| text.unwrap_or_default())
    }

    /// `brackets` are the two that JSON has in place of `open` and `close`.
    fn list(
        &mut self,
        [open, comma, close]: [&str; 3],
        brackets: [char; 2],
        json: &mut String,
        item: &dyn Fn(&mut Self, &mut String) -> Read<()>,
    ) -> Read<()> {
        self.expect(open)?;
        json.push(brackets[0]);
        let mut is_first = true;
        while !self.takes(close)? {
            if !std::mem::take(&mut is_first) {
                self.expect(comma)?;
                json.push(',');
            }
            item(self, json)?;
        }
        json.push(brackets[1]);
        Ok(())
    }

    /// An object with bare keys, whose values `value` reads.
    pub fn members(
        &mut self,
        members: &Members,
        json: &mut String,
        value: &dyn Fn(&mut Self, &str, &mut String) -> Read<()>,
    ) -> Read<()> {
        self.list(
            [members.open, members.comma, members.close],
            ['{', '}'],
            json,
            &|cursor, json| {
                cursor.expect(members.before_key)?;
                let key = cursor.word(|c| !members.not_in_keys.contains(c))?.trim_ascii();
                cursor.exactly(members.colon)?;
                *json += &format!("{}:", Json::text(key));
                value(cursor, key, json)
            },
        )
    }

    fn number(&mut self) -> Read<Json> {
        let word = self.word(|c| c.is_ascii_digit() || "+-.eE".contains(c))?;
        let is_integer = word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        match json::parse(word).map_err(|_| Halt::Wrong)? {
            // No number type that callers share holds it, and no digit may be lost.
            Json::Float(_) if is_integer => Ok(Json::text(word)),
            // JSON has no infinity to hand on.
            Json::Float(huge) if huge.is_infinite() => Err(Halt::Wrong),
            number => Ok(number),
        }
    }

    pub fn value(&mut self, notation: &Notation, depth: usize, json: &mut String) -> Read<()> {
        let inner = |cursor: &mut Self, json: &mut String| cursor.value(notation, depth + 1, json);
        self.skip_space();
        match (self.0.bytes().next(), notation.objects) {
            _ if depth > MAX_DEPTH => Err(Halt::Wrong),
            (Some(b'['), _) => self.list(["[", ",", "]"], ['[', ']'], json, &inner),
            (Some(b'{'), Some(members)) => {
                self.members(members, json, &|cursor, _, json| inner(cursor, json))
            }
            (Some(b'{'), None) => self.list(["{", ",", "}"], ['{', '}'], json, &|cursor, json| {
                let key = cursor.string(notation)?;
                cursor.expect(":")?;
                *json += &format!("{}:", Json::Text(key));
                inner(cursor, json)
            }),
            (Some(b'-' | b'0'..=b'9'), _) => {
                self.number().map(|number| *json += &number.to_string())
            }
            (Some(first), _) if first.is_ascii_alphabetic() => {
                let word = self.word(|c| c.is_ascii_alphabetic())?;
                let is_it = |[json, python]: &&[&str; 2]| {
                    word == *json || (notation.has_python_words && word == *python)
                };
                *json += WORDS.iter().find(is_it).ok_or(Halt::Wrong)?[0];
                Ok(())
            }
            _ => {
                let mut text = None;
                let result = self.string_so_far(notation, &mut text);
                text.into_iter().for_each(|text| write_string(text, result.is_ok(), json));
                result
            }
        }
    }

    /// Reads raw text up to `end`, which stands for a value of `kinds` or else for a string.
    pub fn untyped(&mut self, end: &str, kinds: Kinds, json: &mut String) -> Read<()> {
        let mut text = String::new();
        let result = self.raw(end, &mut text);
        if result.is_ok() {
            *json += &untyped(&text, kinds).to_string();
        } else if is_surely_a_string(&text, kinds) {
            write_string(text, false, json);
        }
        result
    }
}

fn write_string(text: String, is_whole: bool, json: &mut String) {
    *json += &Json::Text(text).to_string();
    if !is_whole {
        json.pop();
    }
}

/// Whether raw text is a string, however it goes on.
fn is_surely_a_string(begun: &str, kinds: Kinds) -> bool {
    let mut cursor = Cursor(begun);
    match cursor.value(&LOOSE_JSON, 1, &mut String::new()) {
        _ if !kinds.meets(Kinds::ALL) => true,
        Ok(()) => !cursor.0.trim_ascii().is_empty(),
        Err(halt) => halt == Halt::Wrong,
    }
}

/// What raw text stands for, where it may be any of `kinds` or else a string.
pub(crate) fn untyped(text: &str, kinds: Kinds) -> Json {
    // The space ends a final word or number, which would otherwise count as cut short.
    let ended = format!("{text} ");
    let (mut cursor, mut json) = (Cursor(&ended), String::new());
    let is_value =
        cursor.value(&LOOSE_JSON, 1, &mut json).is_ok() && cursor.0.trim_ascii().is_empty();
    let value = json::parse(&json).ok().filter(|value| is_value && Kinds::of(value).meets(kinds));
    value.unwrap_or_else(|| Json::text(text))
}
