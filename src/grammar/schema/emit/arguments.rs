//! A tool's arguments in its format's own spelling: bare keys, other quotes, Python's words.

use std::rc::Rc;

use super::Translation;
use super::list::Member;
use super::spelling::Brackets;
use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{Cfg, Symbol};
use crate::grammar::lexicon::Lexicon;
use crate::grammar::regexes::{Regex, Regexes};
use crate::grammar::schema::sets::Set;
use crate::grammar::schema::sets::shape::Shape;
use crate::json::Json;
use crate::reply::format::{Arguments, Members, Notation, Quote, WORDS};
use crate::reply::kinds::Kinds;
use crate::reply::values::untyped;

/// What the parser skips around a value.
const SPACE: &str = r"[ \t\r\n\f]";

/// What an untyped value is read as other than a string, by kind.
const NOT_STRINGS: [(&str, &str); 5] = [
    ("null", "null|None"),
    ("boolean", "true|false|True|False"),
    ("number", r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"),
    ("array", r"\[(?s:.)*"),
    ("object", r"\{(?s:.)*"),
];

#[derive(Clone, Copy)]
pub(crate) struct Style<'c> {
    pub notation: &'static Notation,
    lexicon: Lexicon<'c>,
}

/// An object with bare keys.
#[derive(Clone, Copy)]
pub(crate) struct Bare<'a> {
    pub members: &'static Members,
    /// If its values are raw text: what stands around them, and the tool's whole schema.
    pub untyped: Option<([&'static str; 2], &'a Json)>,
}

pub(crate) enum Key<'k> {
    Listed(&'k str),
    Among(Regex),
}

fn cannot_spell(what: &str, text: &str) -> Error {
    Error::new(
        Code::InvalidGrammar,
        format!("this tool format cannot spell the {what} {}", Json::text(text).quoted()),
    )
}

fn words_of(shape: &Shape<'_>) -> Option<[&'static str; 2]> {
    match *shape {
        Shape::Null => Some(WORDS[0]),
        Shape::Boolean(value) => Some(WORDS[1 + usize::from(value)]),
        _ => None,
    }
}

pub(crate) fn translate_arguments(
    schema: &Json,
    path: &str,
    arguments: &Arguments,
    lexicon: Lexicon<'_>,
    cfg: &mut Cfg,
) -> Result<Symbol> {
    let mut translation = Translation::new(schema, path, cfg)?;
    let bare = match *arguments {
        Arguments::Json => None,
        Arguments::Untyped(members, ends) => Some(Bare { members, untyped: Some((ends, schema)) }),
        Arguments::Typed(members, notation) => {
            translation.style = Some(Style { notation, lexicon });
            if let Some(nested) = notation.objects {
                let [open, close, empty, comma] =
                    ["[", "]", "[]", nested.comma].map(|text| translation.cfg.literal(text));
                (translation.spelling.array, translation.spelling.comma) =
                    (Brackets { open, close, empty }, comma);
            }
            Some(Bare { members, untyped: None })
        }
    };
    let (root, mut options) = (translation.sets.root(), Vec::new());
    for shape in translation.sets.shapes(root)?.iter() {
        if let Shape::Object(objects) = shape {
            options.push(
                translation
                    .object(objects, bare)
                    .map_err(|error| translation.sets.locate(root, error))?,
            );
        }
    }
    let start = translation.cfg.any_of(&options);
    translation.finish(start, path)
}

impl Bare<'_> {
    /// The brackets and the comma.
    pub fn punctuation(self, cfg: &mut Cfg) -> (Brackets, Symbol) {
        let Members { open, close, comma, .. } = *self.members;
        let [open, close, comma] = [open, close, comma].map(|text| cfg.literal(text));
        (Brackets { open, close, empty: cfg.sequence(&[open, close]) }, comma)
    }
}

/// The ways to write a character between quotes that take backslash escapes.
fn escaped_character(character: char, quote: char, regexes: &mut Regexes) -> Regex {
    let letter =
        "\n\r\t\x08\x0C\\'\"".chars().zip("nrtbf\\'\"".chars()).find(|pair| pair.0 == character);
    let escape = letter.map(|(_, letter)| format!("\\{letter}"));
    let plain = (character != quote && character != '\\').then(|| character.to_string());
    let spellings: Vec<Regex> =
        escape.iter().chain(&plain).map(|text| regexes.literal(text)).collect();
    regexes.any_of(&spellings)
}

impl<'a> Translation<'a, '_> {
    /// `body` between two of a quote.
    fn within(&mut self, quote: &Quote, body: Regex) -> Symbol {
        let (mark, body) = match *quote {
            Quote::Escaped(mark) => (mark.to_string(), body),
            Quote::Raw(mark) => (mark.to_owned(), self.cfg.regexes.without(body, mark)),
        };
        if let Some(token) = self.style.and_then(|style| style.lexicon.special(&mark)) {
            let [mark, body] = [self.cfg.token(vec![token..=token]), self.cfg.lexeme(body)];
            return self.cfg.sequence(&[mark, body, mark]);
        }
        let mark = self.cfg.regexes.literal(&mark);
        let whole = self.cfg.regexes.sequence(&[mark, body, mark]);
        self.cfg.lexeme(whole)
    }

    fn quotes(&self) -> &'static [Quote] {
        self.style.map_or(&[], |style| style.notation.quotes)
    }

    /// Any of `texts`, in each quote.
    pub(crate) fn styled_texts(&mut self, texts: &[&str]) -> Result<Vec<Symbol>> {
        let quotes = if texts.is_empty() { &[] } else { self.quotes() };
        let spell = |quote: &Quote| {
            let regexes = &mut self.cfg.regexes;
            let body = match *quote {
                Quote::Escaped(mark) => regexes.spelled_words(texts.to_vec(), |regexes, c| {
                    escaped_character(c, mark, regexes)
                }),
                Quote::Raw(mark) => match texts.iter().find(|text| text.contains(mark)) {
                    Some(text) => return Err(cannot_spell("string", text)),
                    None => regexes.words(texts.to_vec()),
                },
            };
            Ok(self.within(quote, body))
        };
        quotes.iter().map(spell).collect()
    }

    /// A string of a language. In single quotes, only those that need no escape can be written.
    pub(crate) fn string_of(&mut self, language: Regex) -> Symbol {
        if self.style.is_none() {
            let quoted = self.spelling.quoted(language, &mut self.cfg.regexes);
            return self.cfg.lexeme(quoted);
        }
        let mut options = Vec::new();
        for quote in self.quotes() {
            let regexes = &mut self.cfg.regexes;
            let body = match *quote {
                Quote::Raw(_) => language,
                Quote::Escaped(mark) => {
                    let plain = regexes.known(&format!(r"[^{mark}\\]*"));
                    let mut bodies = vec![regexes.all_of(&[language, plain])];
                    bodies.extend((mark == '"').then(|| regexes.escaped(language, "nrbtf\\\"u")));
                    regexes.any_of(&bodies)
                }
            };
            options.push(self.within(quote, body));
        }
        self.cfg.any_of(&options)
    }

    /// The words and the strings among `shapes`, if they are not written as in JSON.
    pub(crate) fn styled_scalars(&mut self, shapes: &[Shape<'a>]) -> Result<Vec<Symbol>> {
        let Some(style) = self.style else { return Ok(Vec::new()) };
        let (mut options, mut texts) = (Vec::new(), Vec::new());
        for shape in shapes {
            match shape {
                Shape::Text(text) => texts.push(*text),
                Shape::String(strings) if strings.is_empty()? => {}
                Shape::String(strings) if strings.base.is_free() && strings.excluded.is_empty() => {
                    for quote in style.notation.quotes {
                        let character = self.cfg.regexes.known(&match quote {
                            Quote::Escaped(mark) => {
                                format!(r#"[^{mark}\\]|\\([nrtbf\\'"]|(x|u00)[0-9a-f]{{2}})"#)
                            }
                            Quote::Raw(_) => "(?s:.)".to_owned(),
                        });
                        let body = self.cfg.regexes.repeat(
                            character,
                            strings.base.lengths.min,
                            strings.base.lengths.max,
                        );
                        options.push(self.within(quote, body));
                    }
                }
                Shape::String(strings) => {
                    let language = strings.language(&mut self.cfg.regexes)?;
                    options.push(self.string_of(language));
                }
                _ => {
                    let count = 1 + usize::from(style.notation.has_python_words);
                    options.extend(
                        words_of(shape)
                            .into_iter()
                            .flatten()
                            .take(count)
                            .map(|word| self.cfg.literal(word)),
                    );
                }
            }
        }
        options.extend(self.styled_texts(&texts)?);
        Ok(options)
    }

    /// The ways to write a member of an object with bare keys. `values` has its own set first.
    pub(crate) fn bare_members(
        &mut self,
        key: Key<'_>,
        values: &[Set],
        bare: Bare<'a>,
    ) -> Result<Vec<Member>> {
        let (members, regexes) = (bare.members, &mut self.cfg.regexes);
        let (language, listed) = match key {
            Key::Listed(key) if members.can_spell(key) => (regexes.literal(key), Some(key)),
            Key::Listed(_) if self.sets.shapes(values[0])?.is_empty() => return Ok(Vec::new()),
            Key::Listed(key) => return Err(cannot_spell("key", key)),
            Key::Among(language) => {
                let inner = regex_syntax::escape(members.not_in_keys);
                let spellable = regexes
                    .known(&format!(r"[^{inner} \t\r\n\f]([^{inner}]*[^{inner} \t\r\n\f])?"));
                (regexes.all_of(&[language, spellable]), None)
            }
        };
        let start = bare.untyped.map_or("", |([start, _], _)| start);
        let parts = [
            regexes.literal(members.before_key),
            language,
            regexes.literal(&format!("{}{start}", members.colon)),
        ];
        let name = regexes.sequence(&parts);
        let name = self.cfg.lexeme(name);
        self.members_by(name, values[0], &values[1..], &|translation, set| {
            let value = match bare.untyped {
                Some(([_, end], schema)) => {
                    let value =
                        translation.untyped_value(set, end, Kinds::of_argument(schema, listed));
                    value.map_err(|error| translation.sets.locate(set, error))?
                }
                None => translation.symbol(set)?,
            };
            let after = translation.cfg.literal(members.after_value);
            Ok(translation.cfg.sequence(&[value, after]))
        })
    }

    /// A value as raw text up to `end`, with that. No string may read as one of `kinds`.
    fn untyped_value(&mut self, set: Set, end: &str, kinds: Kinds) -> Result<Symbol> {
        let (shapes, regexes) = (self.sets.shapes(set)?, &mut self.cfg.regexes);
        let (mut words, mut scalars, mut containers) = (Vec::new(), Vec::new(), Vec::new());
        for shape in shapes.iter() {
            match shape {
                Shape::Text(text)
                    if text.contains(end) || untyped(text, kinds) != Json::text(text) =>
                {
                    return Err(cannot_spell("string", text));
                }
                Shape::Text(text) => words.push(*text),
                Shape::String(strings) if !strings.is_empty()? => {
                    let language = strings.language(regexes)?;
                    let misread =
                        NOT_STRINGS.iter().filter(|(kind, _)| Kinds::named(kind).meets(kinds));
                    let misread: Vec<Regex> = misread
                        .map(|(_, form)| regexes.known(&format!("{SPACE}*({form}){SPACE}*")))
                        .collect();
                    let misread = regexes.any_of(&misread);
                    let language = regexes.except(language, misread);
                    scalars.push(regexes.without(language, end));
                }
                Shape::Number(numbers)
                    if !Regexes::is_empty(|scratch| numbers.spellings(scratch))? =>
                {
                    scalars.push(numbers.spellings(regexes)?);
                }
                Shape::Array(_) | Shape::Object(_) => containers.push(shape.clone()),
                _ => words.extend(words_of(shape).into_iter().flatten()),
            }
        }
        scalars.push(regexes.words(words));
        // With the end in its lexeme, a string cannot swallow that.
        let parts = [regexes.any_of(&scalars), regexes.literal(end)];
        let scalar = regexes.sequence(&parts);
        let mut options = vec![self.cfg.lexeme(scalar)];
        if !containers.is_empty() {
            let parts = [self.cfg.declare(), self.cfg.literal(end)];
            self.pending.push((set, Rc::from(containers), parts[0]));
            options.push(self.cfg.sequence(&parts));
        }
        Ok(self.cfg.any_of(&options))
    }
}
