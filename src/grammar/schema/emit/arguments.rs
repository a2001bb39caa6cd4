//! Emits the grammar of a tool's arguments in the notation of its format, which may have unquoted
//! keys, other quotes or Python's literals.

use std::rc::Rc;

use super::SchemaEmitter;
use super::list::Member;
use super::spelling::Brackets;
use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{Cfg, EMPTY, NOTHING, Symbol};
use crate::grammar::lexicon::Lexicon;
use crate::grammar::regexes::{Regex, Regexes};
use crate::grammar::schema::sets::Set;
use crate::grammar::schema::sets::shape::{Counts, Shape};
use crate::json::Json;
use crate::reply::format::{Arguments, Members, Notation, Quote, WORDS};
use crate::reply::kinds::Kinds;
use crate::reply::values::untyped;

/// What the parser skips around a value.
const SPACE: &str = r"[ \t\r\n\f]";

/// For each JSON type but string, the raw texts that the reply parser reads as that type.
const NOT_STRINGS: [(&str, &str); 5] = [
    ("null", "null|None"),
    ("boolean", "true|false|True|False"),
    ("number", r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"),
    ("array", r"\[(?s:.)*"),
    ("object", r"\{(?s:.)*"),
];

/// The notation for values in a tool format whose arguments are not JSON.
#[derive(Clone, Copy)]
pub(crate) struct Style<'c> {
    pub notation: &'static Notation,
    lexicon: Lexicon<'c>,
}

/// The notation of an object whose keys are unquoted.
#[derive(Clone, Copy)]
pub(crate) struct Bare<'a> {
    pub members: &'static Members,
    /// If the values are raw text, this holds their two delimiters and the tool's whole schema.
    pub untyped: Option<([&'static str; 2], &'a Json)>,
}

/// One key that the schema lists, or a language of unlisted keys.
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

/// Returns the JSON and Python spellings of null or a boolean.
fn keyword_spellings(shape: &Shape<'_>) -> Option<[&'static str; 2]> {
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
    let mut emitter = SchemaEmitter::new(schema, path, cfg)?;
    let bare = match *arguments {
        Arguments::Json => None,
        Arguments::Untyped(members, ends) => Some(Bare { members, untyped: Some((ends, schema)) }),
        Arguments::Typed(members, notation) => {
            emitter.style = Some(Style { notation, lexicon });
            if let Some(nested) = notation.objects {
                let [open, close, empty, comma] =
                    ["[", "]", "[]", nested.comma].map(|text| emitter.cfg.literal(text));
                (emitter.spelling.array, emitter.spelling.comma) =
                    (Brackets { open, close, empty }, comma);
            }
            Some(Bare { members, untyped: None })
        }
    };
    let root = emitter.sets.root();
    let mut options = Vec::new();
    for shape in emitter.sets.shapes(root)?.iter() {
        if let Shape::Object(objects) = shape {
            options.push(
                emitter.object(objects, bare).map_err(|error| emitter.sets.locate(root, error))?,
            );
        }
    }
    let start = emitter.cfg.any_of(&options);
    emitter.finish(start, path)
}

impl Bare<'_> {
    /// Returns the symbols of the object's brackets and of its comma.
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

impl<'a> SchemaEmitter<'a, '_> {
    /// Encloses `body` in `quote`, which is a special token if the vocabulary has one for it.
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

    /// Matches a few of the free strings between `start` and `end`, and so adds none to a grammar.
    ///
    /// While a token may be inside `end`, the engine cannot see that nearly any text may follow, and
    /// tries each token. This lexeme stays a plain repeat there, by which it allows them in bulk.
    fn shortcut(&mut self, start: &str, Counts { min, max }: Counts, end: &str) -> Symbol {
        debug_assert!(end.ends_with('>'));
        let Some(max) = max.map_or(Some(None), |max| (max > min).then(|| Some(max - 1))) else {
            return NOTHING;
        };
        let regexes = &mut self.cfg.regexes;
        let character = regexes.known(r"[^>\x01]");
        let parts = [
            regexes.literal(start),
            regexes.repeat(character, min, max),
            regexes.literal(&format!("\x01{end}")),
        ];
        let whole = regexes.sequence(&parts);
        self.cfg.lexeme(whole)
    }

    fn quotes(&self) -> &'static [Quote] {
        self.style.map_or(&[], |style| style.notation.quotes)
    }

    /// Returns a symbol for each kind of quote, which matches any of `texts` in that quote.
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

    /// Matches a quoted string of `language`. Single quotes allow only strings that need no escape.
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

    /// Returns symbols for the nulls, booleans and strings in `shapes`, or none if the notation is
    /// JSON.
    pub(crate) fn styled_scalars(&mut self, shapes: &[Shape<'a>]) -> Result<Vec<Symbol>> {
        let Some(style) = self.style else { return Ok(Vec::new()) };
        let mut options = Vec::new();
        let mut texts = Vec::new();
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
                        if let Quote::Raw(mark) = quote
                            && style.lexicon.special(mark).is_none()
                        {
                            options.push(self.shortcut(mark, strings.base.lengths, mark));
                        }
                    }
                }
                Shape::String(strings) => {
                    let language = strings.language(&mut self.cfg.regexes)?;
                    options.push(self.string_of(language));
                }
                _ => {
                    let count = 1 + usize::from(style.notation.has_python_words);
                    options.extend(
                        keyword_spellings(shape)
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

    /// Returns the ways to write a member with an unquoted key. `values` holds the object's own set
    /// first, and then that of each excluded schema.
    pub(crate) fn bare_members(
        &mut self,
        key: Key<'_>,
        values: &[Set],
        bare: Bare<'a>,
    ) -> Result<Vec<Member>> {
        let members = bare.members;
        let regexes = &mut self.cfg.regexes;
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
        let parts =
            [self.cfg.lexeme(name), if listed.is_none() { self.cfg.room_for_key } else { EMPTY }];
        let name = self.cfg.sequence(&parts);
        self.members_by(name, values[0], &values[1..], &|emitter, set| {
            let value = match bare.untyped {
                Some(([_, end], schema)) => {
                    let value = emitter.untyped_value(set, end, Kinds::of_argument(schema, listed));
                    value.map_err(|error| emitter.sets.locate(set, error))?
                }
                None => emitter.symbol(set)?,
            };
            let after = emitter.cfg.literal(members.after_value);
            Ok(emitter.cfg.sequence(&[value, after]))
        })
    }

    /// Matches a value as raw text, followed by `end`. Strings that the reply parser would take for
    /// one of `kinds` are left out.
    fn untyped_value(&mut self, set: Set, end: &str, kinds: Kinds) -> Result<Symbol> {
        let shapes = self.sets.shapes(set)?;
        let regexes = &mut self.cfg.regexes;
        let mut words = Vec::new();
        let mut scalars = Vec::new();
        let mut containers = Vec::new();
        let mut free_lengths = None;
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
                    let has_containers =
                        ["array", "object"].iter().any(|kind| Kinds::named(kind).meets(kinds));
                    if strings.base.is_free() && strings.excluded.is_empty() && !has_containers {
                        free_lengths = Some(strings.base.lengths);
                    }
                }
                Shape::Number(numbers)
                    if !Regexes::is_empty(|scratch| numbers.spellings(scratch))? =>
                {
                    scalars.push(numbers.spellings(regexes)?);
                }
                Shape::Array(_) | Shape::Object(_) => containers.push(shape.clone()),
                _ => words.extend(keyword_spellings(shape).into_iter().flatten()),
            }
        }
        scalars.push(regexes.words(words));
        // `end` is part of the lexeme, since a string would otherwise swallow it.
        let parts = [regexes.any_of(&scalars), regexes.literal(end)];
        let scalar = regexes.sequence(&parts);
        let mut options = vec![self.cfg.lexeme(scalar)];
        options.extend(free_lengths.map(|lengths| self.shortcut("", lengths, end)));
        if !containers.is_empty() {
            let parts = [self.cfg.declare(), self.cfg.literal(end)];
            self.pending.push((set, Rc::from(containers), parts[0]));
            options.push(self.cfg.sequence(&parts));
        }
        Ok(self.cfg.any_of(&options))
    }
}
