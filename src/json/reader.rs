//! A JSON reader whose errors say where the fault is and what to mend.

use std::borrow::Cow;

use super::value::Json;
use crate::error::{Code, Error, Result};
use crate::limits;

/// Parses JSON, and also the bare `NaN` and `Infinity` that Python writes.
pub(crate) fn parse(text: &str) -> Result<Json> {
    Reader::whole(text, Code::InvalidJson, Reader::value)
}

/// Reads one value at a time, so that a large file need never become a tree.
pub(crate) struct Reader<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// The code of a syntax error.
    code: Code,
}

impl<'a> Reader<'a> {
    /// Calls `read` on the text's one value, and fails if anything follows that value.
    pub fn whole<T>(
        text: &'a str,
        code: Code,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut reader = Self { text, at: 0, depth: 0, code };
        let value = read(&mut reader)?;
        if reader.peek().is_some() {
            Err(reader.expected("the end of the text"))
        } else {
            Ok(value)
        }
    }

    /// Makes an error that names the current line and column.
    #[cold]
    pub fn fail(&self, code: Code, what: &str) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(self.at)];
        let line = 1 + before.bytes().filter(|&byte| byte == b'\n').count();
        let column = 1 + before.chars().rev().take_while(|&c| c != '\n').count();
        Error::new(code, format!("line {line}, column {column}: {what}"))
    }

    /// Makes a syntax error, with a hint if the cause looks like a common mistake.
    #[cold]
    fn expected(&self, what: &str) -> Error {
        let (before, rest) = self.text.split_at(self.text.floor_char_boundary(self.at));
        let follows_comma = before.trim_ascii_end().ends_with(',');
        let cause = match rest.chars().next() {
            _ if self.text.trim_ascii().is_empty() => "; the text is empty",
            _ if self.text.starts_with("version http") => "; this is a Git LFS pointer",
            _ if self.text.contains('\0') => {
                "; this looks like UTF-16 read as UTF-8; save the file as UTF-8"
            }
            None => "; the text is cut off",
            Some('/' | '#') => "; JSON has no comments",
            Some('\'') => "; JSON strings take double quotes",
            Some('“' | '”' | '‘' | '’' | '„') => {
                "; replace the typographic quotes with \""
            }
            Some('<') => "; this looks like a web page",
            Some('`') => "; remove the code fence",
            Some('\u{A0}' | '\u{200B}' | '\u{FEFF}') => "; there is an invisible character here",
            Some('}' | ']') if follows_comma => "; remove the comma before this",
            Some('0'..='9') if follows_comma => "; write decimals with a point, not a comma",
            _ if ["True", "False", "None"].iter().any(|word| rest.starts_with(word)) => {
                "; JSON spells Python's True, False and None as true, false and null"
            }
            _ => "",
        };
        self.fail(self.code, &format!("the JSON needs {what} here{cause}"))
    }

    /// How many bytes have been read.
    pub fn position(&self) -> usize {
        self.at
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn take_while(&mut self, passes: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| passes(byte)).count();
        &self.text[start..self.at]
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    pub fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.rest().first().copied()
    }

    fn take(&mut self, word: &str) -> bool {
        let is_next = self.rest().starts_with(word.as_bytes());
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    fn accept(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        name: &str,
        each: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.accept(open) {
            return Err(self.expected(name));
        }
        if self.depth == limits::NESTING {
            return Err(self.fail(Code::LimitExceeded, "the JSON nests deeper than 128 levels"));
        }
        self.depth += 1;
        if !self.accept(close) {
            each(self)?;
            while self.accept(b',') {
                each(self)?;
            }
            if !self.accept(close) {
                return Err(self.expected(&format!("a comma or {}", char::from(close))));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads a list. `each` must read one item.
    pub fn items(&mut self, each: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", "a list", each)
    }

    /// Reads an object. `each` is given a key, and must read its value.
    pub fn members(
        &mut self,
        each: &mut dyn FnMut(&mut Self, Cow<'a, str>) -> Result<()>,
    ) -> Result<()> {
        self.sequence(*b"{}", "an object", &mut |reader| {
            let key = reader.string()?;
            if reader.accept(b':') { each(reader, key) } else { Err(reader.expected("a colon")) }
        })
    }

    /// Reads a string. The result borrows from the text unless the string has escapes.
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        if !self.accept(b'"') {
            return Err(self.expected("a string"));
        }
        let is_plain = |byte: u8| byte >= b' ' && byte != b'"' && byte != b'\\';
        let mut string = Cow::Borrowed(self.take_while(is_plain));
        while !self.take("\"") {
            if !self.take("\\") {
                return Err(self.expected("a closing quote, or an escape such as \\n"));
            }
            let escaped = self.escape().ok_or_else(|| self.expected("a valid escape"))?;
            string.to_mut().push(escaped);
            string.to_mut().push_str(self.take_while(is_plain));
        }
        Ok(string)
    }

    fn escape(&mut self) -> Option<char> {
        let letter = *self.rest().first().filter(|letter| letter.is_ascii())?;
        self.at += 1;
        if letter != b'u' {
            let index = br#""\/bfnrt"#.iter().position(|&known| known == letter)?;
            return Some(b"\"\\/\x08\x0C\n\r\t"[index].into());
        }
        let first = self.code_unit()?;
        if !(0xD800..0xDC00).contains(&first) {
            return char::from_u32(first);
        }
        let second = self
            .take("\\u")
            .then(|| self.code_unit())?
            .filter(|unit| (0xDC00..0xE000).contains(unit))?;
        char::from_u32(0x10000 + ((first - 0xD800) << 10) + second - 0xDC00)
    }

    fn code_unit(&mut self) -> Option<u32> {
        let unit = self
            .rest()
            .get(..4)?
            .iter()
            .try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))?;
        self.at += 4;
        Some(unit)
    }

    fn number(&mut self) -> Result<Json> {
        let start = self.at;
        let word = self.take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        if let Some(integer) = super::parse_integer(word) {
            return Ok(Json::Integer(integer));
        }
        super::parse_float(word).map(Json::number).ok_or_else(|| {
            self.at = start;
            self.expected("a value")
        })
    }

    pub fn value(&mut self) -> Result<Json> {
        Ok(match self.peek() {
            Some(b'"') => Json::Text(self.string()?.into_owned()),
            Some(b'[') => {
                let mut items = Vec::new();
                self.items(&mut |reader| reader.value().map(|item| items.push(item)))?;
                Json::List(items)
            }
            Some(b'{') => {
                let mut members = Vec::new();
                self.members(&mut |reader, key| {
                    reader.value().map(|value| members.push((key.into_owned(), value)))
                })?;
                Json::Object(members)
            }
            _ if self.take("null") => Json::Null,
            _ if self.take("true") => Json::Bool(true),
            _ if self.take("false") => Json::Bool(false),
            _ if self.take("NaN") => Json::Float(f64::NAN),
            _ if self.take("Infinity") => Json::Float(f64::INFINITY),
            _ if self.take("-Infinity") => Json::Float(f64::NEG_INFINITY),
            _ => self.number()?,
        })
    }

    /// Checks a value without keeping it.
    pub fn skip(&mut self) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(b'[') => self.items(&mut Self::skip),
            Some(b'{') => self.members(&mut |reader, _| reader.skip()),
            _ => self.value().map(drop),
        }
    }
}
