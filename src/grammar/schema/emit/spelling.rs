//! How values are written: whitespace, punctuation and the escapes in strings.

use llguidance::JsonCompileOptions;

use crate::error::{Code, Error, Result};
use crate::grammar::cfg::{Cfg, Symbol};
use crate::grammar::regexes::{EMPTY_TEXT, NO_TEXT, Regex, Regexes};
use crate::grammar::schema::sets::shape::{Counts, Except};
use crate::grammar::schema::sets::strings::Strings;
use crate::grammar::schema::sets::{Leniency, TypedSet};
use crate::grammar::spans::Escapes;
use crate::json::Json;
use crate::params::Whitespace;

/// Left unbounded, a weak model pads its JSON with whitespace until the length limit.
const WHITESPACE: &str = r"\x20|\x0A[\x20\x09]{0,32}";
const ANY_WHITESPACE: &str = r"[\x20\x09\x0A\x0D]+";
const DELETE: &str = "\x7F";
const ALL_ESCAPES: &str = "nrbtf\\\"u";

/// The lexemes around a list's members. Each takes the whitespace on its inner side.
#[derive(Clone, Copy)]
pub(crate) struct Brackets {
    pub open: Symbol,
    pub close: Symbol,
    /// Both, with nothing between them.
    pub empty: Symbol,
}

/// The punctuation and the string escapes of one schema's JSON.
pub(crate) struct Spelling {
    pub leniency: Leniency,
    pub array: Brackets,
    pub object: Brackets,
    pub comma: Symbol,
    pub colon: Symbol,
    escapes: String,
    /// Whether free strings may escape any character, and not only those that need it.
    escapes_anything: bool,
}

/// Returns llguidance's options from the schema's `x-guidance`, or else those for `whitespace`.
fn options(schema: &Json, whitespace: Whitespace) -> Result<JsonCompileOptions> {
    let Some(given) = schema.get("x-guidance") else {
        let (pattern, space) = match whitespace {
            Whitespace::Flexible => (WHITESPACE, ""),
            Whitespace::Spaced => ("", r"\x20"),
            Whitespace::Compact => ("", ""),
        };
        return Ok(JsonCompileOptions {
            whitespace_pattern: Some(pattern.to_owned()),
            item_separator: format!(",{space}"),
            key_separator: format!(":{space}"),
            ..JsonCompileOptions::default()
        });
    };
    serde_json::from_str(&given.to_string())
        .map_err(|fault| Error::new(Code::InvalidGrammar, format!("x-guidance: {fault}")))
}

impl Spelling {
    pub fn new(schema: &Json, cfg: &mut Cfg) -> Result<Self> {
        let options = options(schema, cfg.whitespace)?;
        let escapes = options.json_allowed_escapes.unwrap_or(ALL_ESCAPES.to_owned());
        if let Some(escape) = escapes.chars().find(|&escape| !ALL_ESCAPES.contains(escape)) {
            let message = format!("x-guidance: {escape} is none of the escapes {ALL_ESCAPES}");
            return Err(Error::new(Code::InvalidGrammar, message));
        }
        let whitespace = options.whitespace_pattern.as_deref();
        let whitespace = whitespace.or(options.whitespace_flexible.then_some(ANY_WHITESPACE));
        let whitespace = cfg.regexes.parse(whitespace.unwrap_or_default())?;
        let gap = cfg.regexes.any_of(&[EMPTY_TEXT, whitespace]);
        let mut lexeme = |patterns: &[&str]| -> Result<Symbol> {
            let part =
                |&pattern: &&str| if pattern == " " { Ok(gap) } else { cfg.regexes.parse(pattern) };
            let parts = patterns.iter().map(part).collect::<Result<Vec<_>>>()?;
            let whole = cfg.regexes.sequence(&parts);
            Ok(cfg.lexeme(whole))
        };
        let mut brackets = |open, close| -> Result<Brackets> {
            let empty = lexeme(&[open, " ", close])?;
            Ok(Brackets { open: lexeme(&[open, " "])?, close: lexeme(&[" ", close])?, empty })
        };
        Ok(Self {
            leniency: match (options.lenient, options.coerce_one_of) {
                (true, _) => Leniency::Anything,
                (false, true) => Leniency::OneOf,
                (false, false) => Leniency::None,
            },
            array: brackets(r"\[", r"\]")?,
            object: brackets(r"\{", r"\}")?,
            comma: lexeme(&[" ", &format!("({})", options.item_separator), " "])?,
            colon: lexeme(&[" ", &format!("({})", options.key_separator), " "])?,
            escapes,
            escapes_anything: options.json_allow_general_unicode_escapes,
        })
    }

    /// Matches `texts` as JSON strings in which only what must be escaped is escaped.
    pub fn quoted(&self, texts: Regex, regexes: &mut Regexes) -> Regex {
        let escaped = regexes.escaped(texts, &self.escapes);
        in_quotes(escaped, regexes)
    }

    pub fn strings(&self, strings: &Except<Strings<'_>>, regexes: &mut Regexes) -> Result<Regex> {
        // The words of a source are escaped as it is indexed, which saves a pass over all its quotes.
        if let Some(source) = &strings.base.quoted_from
            && self.escapes == ALL_ESCAPES
        {
            let quotes = regexes.quotes_of(source, Escapes::Json);
            let quotes = in_quotes(quotes, regexes);
            let others =
                Except { base: strings.base.unquoted().into(), excluded: strings.excluded.clone() };
            if others.base.is_universal() && others.excluded.is_empty() {
                return Ok(quotes);
            }
            let demands = [quotes, self.strings(&others, regexes)?];
            return Ok(regexes.all_of(&demands));
        }
        if self.escapes_anything && strings.base.is_free() && strings.excluded.is_empty() {
            return Ok(self.with_any_escapes(strings.base.lengths, regexes));
        }
        if strings.base.is_free() && strings.excluded.is_empty() {
            let Counts { min, max } = strings.base.lengths;
            let character = self.any_character(regexes);
            return Ok(in_quotes(regexes.repeat(character, min, max), regexes));
        }
        strings.language(regexes).map(|texts| self.quoted(texts, regexes))
    }

    /// The one spelling of a listed property's name.
    pub fn key(&self, key: &str, cfg: &mut Cfg) -> Symbol {
        cfg.literal(&serde_json::Value::from(key).to_string())
    }

    /// Any key that does not read as one of `listed`, however it is escaped.
    pub fn other_keys(&self, listed: Vec<&str>, regexes: &mut Regexes) -> Regex {
        if listed.is_empty() && !self.escapes_anything {
            let character = self.any_character(regexes);
            return in_quotes(regexes.repeat(character, 0, None), regexes);
        }
        let mut spellings = std::collections::HashMap::new();
        let listed = regexes.spelled_words(listed, |regexes, character| {
            *spellings.entry(character).or_insert_with(|| all_spellings(character, regexes))
        });
        let parts = (self.with_any_escapes(Counts::default(), regexes), in_quotes(listed, regexes));
        regexes.except(parts.0, parts.1)
    }

    /// Matches one character of a JSON string. U+007F is added because JSON allows it unescaped,
    /// while the engine would insist on an escape.
    fn any_character(&self, regexes: &mut Regexes) -> Regex {
        let any = regexes.any_text(1, Some(1));
        let spellings = [regexes.escaped(any, &self.escapes), regexes.literal(DELETE)];
        regexes.any_of(&spellings)
    }

    /// Matches any of `texts`, such as those of an `enum`, as a JSON string.
    pub fn texts(&self, texts: Vec<&str>, regexes: &mut Regexes) -> Regex {
        let raw = texts.iter().filter(|text| text.contains(DELETE));
        let raw: Vec<String> = raw.map(|&text| serde_json::Value::from(text).to_string()).collect();
        let words = regexes.words(texts);
        let spellings =
            [self.quoted(words, regexes), regexes.words(raw.iter().map(String::as_str).collect())];
        regexes.any_of(&spellings)
    }

    fn with_any_escapes(&self, lengths: Counts, regexes: &mut Regexes) -> Regex {
        let mut character = vec![self.any_character(regexes)];
        if self.escapes.contains('u') {
            let [unit, surrogate, pair] = [
                r"\\u(?i-u:[0-9a-f]{4})",
                r"\\u(?i-u:d[89a-f][0-9a-f]{2})",
                r"\\u(?i-u:d[89ab][0-9a-f]{2})\\u(?i-u:d[c-f][0-9a-f]{2})",
            ]
            .map(|pattern| regexes.known(pattern));
            character.extend([regexes.except(unit, surrogate), pair]);
        }
        let character = regexes.any_of(&character);
        let text = regexes.repeat(character, lengths.min, lengths.max);
        in_quotes(text, regexes)
    }
}

fn in_quotes(text: Regex, regexes: &mut Regexes) -> Regex {
    let quote = regexes.literal("\"");
    regexes.sequence(&[quote, text, quote])
}

fn all_spellings(character: char, regexes: &mut Regexes) -> Regex {
    let escape = |unit: &mut u16| format!(r"\\u(?i-u:{unit:04x})");
    let by_number: String = character.encode_utf16(&mut [0; 2]).iter_mut().map(escape).collect();
    let plain = regexes.literal(character.encode_utf8(&mut [0; 4]));
    let raw = if DELETE.contains(character) { plain } else { NO_TEXT };
    let options = [regexes.escaped(plain, ALL_ESCAPES), regexes.known(&by_number), raw];
    regexes.any_of(&options)
}
