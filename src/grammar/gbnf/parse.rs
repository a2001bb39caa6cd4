//! Parses GBNF, the grammar format of llama.cpp and XGrammar.

use std::collections::{HashMap, HashSet};

use crate::error::{Code, Error, Result};
use crate::json::excerpt;
use crate::vocabulary::Vocabulary;

#[derive(Clone)]
pub(super) enum Expr {
    Text(String),
    Class {
        is_negated: bool,
        ranges: Vec<(char, char)>,
    },
    /// `<[id]>` or `<name>`, and with `!` before it any other token.
    Token {
        is_negated: bool,
        id: u32,
    },
    Rule(usize),
    Sequence(Vec<Expr>),
    Choice(Vec<Expr>),
    Repeat {
        item: Box<Expr>,
        min: u32,
        max: Option<u32>,
    },
}

/// The limit on nested groups and repeats, which keeps recursion shallow here and in the engine.
const MAX_NESTING: usize = 24;
const MAX_REPEATS: u32 = 100_000;
const MAX_RULES: usize = 65_536;
const LONGEST_DOTTED_NAME: usize = 256;

struct Parser<'a> {
    vocabulary: &'a Vocabulary,
    source: &'a str,
    rest: &'a str,
    dotted_names: HashSet<&'a str>,
    indices: HashMap<&'a str, usize>,
    /// Each rule's name where it was first mentioned, and its body once defined.
    rules: Vec<(&'a str, Option<Expr>)>,
}

/// Returns the bodies of the rules, with `root` first. `Expr::Rule` indexes this list.
pub(super) fn parse(source: &str, vocabulary: &Vocabulary) -> Result<Vec<Expr>> {
    let rest = source.trim_start_matches('\u{FEFF}');
    let mut parser = Parser {
        vocabulary,
        source,
        rest,
        dotted_names: dotted_names(rest),
        indices: HashMap::from([("root", 0)]),
        rules: vec![(&rest[..0], None)],
    };
    while parser.peek().is_some() {
        let name = parser.name().ok_or_else(|| parser.expected("a rule's name"))?;
        parser.expect("::=")?;
        let index = parser.index(name)?;
        let body = parser.choice(0)?;
        if parser.rules[index].1.replace(body).is_some() {
            return Err(parser.fail_at(
                name,
                Code::InvalidGrammar,
                &format!("rule {} is defined twice", excerpt(name)),
            ));
        }
    }
    if let Some(&(name, _)) = parser.rules.iter().find(|rule| rule.1.is_none()) {
        let shown = if name.is_empty() { "root".into() } else { excerpt(name) };
        return Err(parser.fail_at(
            name,
            Code::InvalidGrammar,
            &format!("rule {shown} is not defined"),
        ));
    }
    Ok(parser.rules.into_iter().filter_map(|rule| rule.1).collect())
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// The names with a dot that stand before a `::=`.
fn dotted_names(source: &str) -> HashSet<&str> {
    let before_definitions = source.rsplit("::=").skip(1).map(str::trim_end);
    let names =
        before_definitions.filter_map(|s| s.rsplit(|c| !is_name_char(c) && c != '.').next());
    names.filter(|name| name.contains('.') && name.starts_with(is_name_char)).collect()
}

impl<'a> Parser<'a> {
    /// Builds an error with the line and column of `place`, which must be a slice of the source.
    fn fail_at(&self, place: &str, code: Code, what: &str) -> Error {
        let before = &self.source[..place.as_ptr().addr() - self.source.as_ptr().addr()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::new(
            code,
            format!("line {}, column {column}: {what}", before.matches('\n').count() + 1),
        )
    }

    fn expected(&self, what: &str) -> Error {
        let found = self
            .rest
            .chars()
            .next()
            .map_or("the end".into(), |c| format!("'{}'", c.escape_default()));
        self.fail_at(self.rest, Code::InvalidGrammar, &format!("expected {what}, found {found}"))
    }

    fn take_while(&mut self, passes: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !passes(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// Skips whitespace and comments, and returns the next character.
    fn peek(&mut self) -> Option<char> {
        self.take_while(char::is_whitespace);
        while self.take("#") {
            self.take_while(|c| c != '\n' && c != '\r');
            self.take_while(char::is_whitespace);
        }
        self.rest.chars().next()
    }

    fn accept(&mut self, text: &str) -> bool {
        self.peek().is_some() && self.take(text)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("'{text}'"))) }
    }

    fn name(&mut self) -> Option<&'a str> {
        let start = &self.rest[..self.rest.floor_char_boundary(LONGEST_DOTTED_NAME)];
        let run = start.find(|c| !is_name_char(c) && c != '.').unwrap_or(start.len());
        // XGrammar's names may have dots, while in llama.cpp `a.` is a rule and any character.
        let dotted = &self.rest[..run];
        if self.dotted_names.contains(dotted) {
            self.rest = &self.rest[run..];
            return Some(dotted);
        }
        Some(self.take_while(is_name_char)).filter(|name| !name.is_empty())
    }

    /// Returns the index of a rule, which is assigned at its first mention.
    fn index(&mut self, name: &'a str) -> Result<usize> {
        let index = *self.indices.entry(name).or_insert(self.rules.len());
        if index == MAX_RULES {
            return Err(self.fail_at(name, Code::LimitExceeded, "there are more than 65536 rules"));
        }
        if index == self.rules.len() {
            self.rules.push((name, None));
        }
        Ok(index)
    }

    fn number(&mut self, most: u32) -> Result<Option<u32>> {
        self.peek();
        match self.take_while(|c| c.is_ascii_digit()) {
            "" => Ok(None),
            digits => {
                digits.parse().ok().filter(|&number| number <= most).map(Some).ok_or_else(|| {
                    self.fail_at(
                        digits,
                        Code::LimitExceeded,
                        &format!("the limit on this number is {most}"),
                    )
                })
            }
        }
    }

    fn check_depth(&self, depth: usize) -> Result<usize> {
        match depth < MAX_NESTING {
            true => Ok(depth + 1),
            false => Err(self.fail_at(
                self.rest,
                Code::LimitExceeded,
                "groups and repeats nest more than 24 deep",
            )),
        }
    }

    fn choice(&mut self, depth: usize) -> Result<Expr> {
        let mut options = vec![self.sequence(depth)?];
        while self.accept("|") {
            options.push(self.sequence(depth)?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { Expr::Choice(options) })
    }

    fn sequence(&mut self, depth: usize) -> Result<Expr> {
        let mut items = Vec::new();
        while let Some(mut item) = self.atom(depth)? {
            let mut depth = depth;
            while let Some((min, max)) = self.repetition()? {
                depth = self.check_depth(depth)?;
                item = Expr::Repeat { item: Box::new(item), min, max };
            }
            items.push(item);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Expr::Sequence(items) })
    }

    fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if let Some((_, bounds)) = signs.into_iter().find(|sign| self.accept(sign.0)) {
            return Ok(Some(bounds));
        }
        let start = self.rest;
        if !self.accept("{") {
            return Ok(None);
        }
        let min = self.number(MAX_REPEATS)?;
        let max = if self.accept(",") {
            self.number(MAX_REPEATS)?
        } else {
            Some(min.ok_or_else(|| self.expected("a count"))?)
        };
        self.expect("}")?;
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            return Err(self.fail_at(
                start,
                Code::InvalidGrammar,
                "the least count is above the most",
            ));
        }
        Ok(Some((min.unwrap_or(0), max)))
    }

    fn atom(&mut self, depth: usize) -> Result<Option<Expr>> {
        self.peek();
        let start = self.rest;
        let atom = if self.take("\"") {
            let mut text = String::new();
            while !self.take("\"") {
                text.push(self.character(start)?);
            }
            Expr::Text(text)
        } else if self.take("[") {
            self.class(start)?
        } else if self.take(".") {
            Expr::Class { is_negated: true, ranges: Vec::new() }
        } else if self.take("(") {
            // XGrammar's lookahead is a hint for its own cache, and changes no language.
            let is_lookahead = self.take("=");
            let inner = self.choice(self.check_depth(depth)?)?;
            self.expect(")")?;
            if is_lookahead { Expr::Sequence(Vec::new()) } else { inner }
        } else if self.rest.starts_with(['<', '!']) {
            Expr::Token { is_negated: self.take("!"), id: self.token()? }
        } else {
            let Some(name) = self.name() else { return Ok(None) };
            if self.accept("::=") {
                self.rest = start;
                return Ok(None);
            }
            Expr::Rule(self.index(name)?)
        };
        Ok(Some(atom))
    }

    fn token(&mut self) -> Result<u32> {
        let start = self.rest;
        let last_id = self.vocabulary.size() as u32 - 1;
        let id = if self.take("<[") {
            let id = self.number(crate::limits::VOCABULARY as u32)?;
            let id = id.ok_or_else(|| self.expected("a token id"))?;
            self.expect("]>")?;
            Some(id).filter(|&id| id <= last_id)
        } else {
            self.expect("<")?;
            self.take_while(|c| c != '>' && c != '\n');
            self.expect(">")?;
            self.vocabulary.ids_of(&start[..start.len() - self.rest.len()]).first().copied()
        };
        id.ok_or_else(|| {
            let token = excerpt(&start[..start.len() - self.rest.len()]);
            let what =
                format!("{token} is no token of this vocabulary, whose last id is {last_id}");
            self.fail_at(start, Code::InvalidGrammar, &what)
        })
    }

    fn class(&mut self, start: &str) -> Result<Expr> {
        let is_negated = self.take("^");
        let mut ranges = Vec::new();
        while !self.take("]") {
            let place = self.rest;
            let low = self.character(start)?;
            let high = if !self.rest.starts_with("-]") && self.take("-") {
                self.character(start)?
            } else {
                low
            };
            if low > high {
                return Err(self.fail_at(place, Code::InvalidGrammar, "this range runs backwards"));
            }
            ranges.push((low, high));
        }
        if ranges.is_empty() && !is_negated {
            return Err(self.fail_at(start, Code::InvalidGrammar, "this class holds no character"));
        }
        Ok(Expr::Class { is_negated, ranges })
    }

    /// One character of the string or class that opens at `start`.
    fn character(&mut self, start: &str) -> Result<char> {
        let place = self.rest;
        let is_escaped = self.take("\\");
        let mut chars = self.rest.chars();
        let first = chars
            .next()
            .ok_or_else(|| self.fail_at(start, Code::InvalidGrammar, "this is never closed"))?;
        self.rest = chars.as_str();
        let mut code_point = |digits: usize| {
            let (hex, rest) = self.rest.split_at_checked(digits)?;
            self.rest = rest;
            char::from_u32(u32::from_str_radix(hex, 16).ok()?)
        };
        let character = match first {
            _ if !is_escaped => Some(first),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            '0' => Some('\0'),
            'a' => Some('\x07'),
            'b' => Some('\x08'),
            'v' => Some('\x0B'),
            'f' => Some('\x0C'),
            'e' => Some('\x1B'),
            'x' => code_point(2),
            'u' => code_point(4),
            'U' => code_point(8),
            _ => Some(first).filter(char::is_ascii_punctuation),
        };
        character
            .ok_or_else(|| self.fail_at(place, Code::InvalidGrammar, "this is not a valid escape"))
    }
}
