//! Sets of strings, as lengths, patterns and formats constrain them.

use std::rc::Rc;

use super::document::Place;
use super::pattern::{Pattern, check_searches};
use super::shape::{Counts, Except};
use super::{Sets, TypedSet, formats};
use crate::error::Result;
use crate::grammar::regexes::{NO_TEXT, Regex, Regexes};
use crate::grammar::spans::{Escapes, QuoteSource};
use crate::json::Json;
use crate::quote;

/// The steps that are charged for building an automaton, to match a pattern or to test emptiness.
pub(crate) const STEPS_PER_AUTOMATON: usize = 200;

#[derive(Clone, Default)]
pub(crate) struct Strings<'a> {
    pub lengths: Counts,
    patterns: Vec<Rc<Pattern>>,
    /// A string must equal each of these.
    texts: Vec<&'a str>,
    /// A string must be a quote of this text.
    pub quoted_from: Option<Rc<QuoteSource>>,
}

impl<'a> Sets<'a> {
    pub fn pattern(&mut self, source: &str, place: Place) -> Result<Rc<Pattern>> {
        if let Some(pattern) = self.patterns.get(source) {
            return Ok(pattern.clone());
        }
        self.spend(STEPS_PER_AUTOMATON)?;
        let pattern =
            Pattern::new(source).map_err(|e| self.fail(e.code(), place, &e.to_string()))?;
        Ok(self.patterns.entry(source.to_owned()).or_insert(Rc::new(pattern)).clone())
    }
}

impl<'a> Strings<'a> {
    pub fn only(text: &'a str) -> Self {
        Self { texts: vec![text], ..Self::default() }
    }

    pub fn matching(pattern: Rc<Pattern>) -> Self {
        Self { patterns: vec![pattern], ..Self::default() }
    }

    pub fn read(sets: &mut Sets<'a>, place: Place) -> Result<Self> {
        let mut patterns = Vec::new();
        if let Some(at) = sets.document.member(place, "pattern") {
            patterns.push(sets.pattern(sets.text(at)?, at)?);
        }
        let mut lengths = sets.counts(place, ["minLength", "maxLength"])?;
        // The request's validation has warned of any other format.
        if let Some(at) = sets.document.member(place, "format") {
            let name = sets.text(at)?;
            if name.ends_with("hostname") {
                lengths = lengths.and(Counts { min: 0, max: Some(formats::LONGEST_HOSTNAME) });
            }
            let format = formats::pattern(name);
            patterns.extend(format.map(|source| sets.pattern(&source, at)).transpose()?);
        }
        let quoted_from = match sets.document.member(place, "x-quote") {
            Some(at) => match sets.document.json(at) {
                Json::Bool(is_on) => sets.quote_source.clone().filter(|_| *is_on),
                _ => return Err(sets.expected(at, "true or false")),
            },
            None => None,
        };
        Ok(Self { lengths, patterns, texts: Vec::new(), quoted_from })
    }

    /// Whether the set constrains nothing but the length.
    pub fn is_free(&self) -> bool {
        self.patterns.is_empty() && self.texts.is_empty() && self.quoted_from.is_none()
    }

    pub fn unquoted(&self) -> Self {
        Self { quoted_from: None, ..self.clone() }
    }

    fn contains(&self, text: &str) -> bool {
        self.texts.iter().all(|&only| only == text)
            && self.lengths.contains(text.chars().count() as u32)
            && self.patterns.iter().all(|pattern| pattern.is_match(text))
            && self
                .quoted_from
                .as_ref()
                .is_none_or(|source| quote::find(&source.text, text).is_some())
    }

    fn language(&self, regexes: &mut Regexes) -> Result<Regex> {
        check_searches(&self.patterns)?;
        let patterns = self.patterns.iter().map(|pattern| pattern.language(regexes));
        let mut demands = patterns.collect::<Result<Vec<_>>>()?;
        demands.extend(self.texts.iter().map(|text| regexes.literal(text)));
        demands.extend(
            self.quoted_from.as_ref().map(|source| regexes.quotes_of(source, Escapes::None)),
        );
        if self.lengths.is_empty() {
            demands.push(NO_TEXT);
        } else if demands.is_empty() || self.lengths != Counts::default() {
            demands.push(regexes.any_text(self.lengths.min, self.lengths.max));
        }
        Ok(regexes.all_of(&demands))
    }
}

impl<'a> TypedSet<'a> for Strings<'a> {
    fn and(&self, other: &Self, _: &mut Sets<'a>) -> Result<Self> {
        Ok(Self {
            lengths: self.lengths.and(other.lengths),
            patterns: [&self.patterns[..], &other.patterns].concat(),
            texts: [&self.texts[..], &other.texts].concat(),
            quoted_from: self.quoted_from.clone().or_else(|| other.quoted_from.clone()),
        })
    }

    fn are_disjoint(&self, other: &Self, _: &mut Sets<'a>, _: usize) -> Result<bool> {
        Ok(self.lengths.and(other.lengths).is_empty())
    }

    fn is_universal(&self) -> bool {
        self.is_free() && self.lengths == Counts::default()
    }
}

impl Except<Strings<'_>> {
    pub fn contains(&self, text: &str) -> bool {
        self.base.contains(text) && !self.excluded.iter().any(|excluded| excluded.contains(text))
    }

    /// Matches these strings as they are before JSON escaping.
    pub fn language(&self, regexes: &mut Regexes) -> Result<Regex> {
        let excluded = self.excluded.iter().map(|excluded| excluded.language(regexes));
        let excluded = excluded.collect::<Result<Vec<_>>>()?;
        let base = self.base.language(regexes)?;
        let excluded = regexes.any_of(&excluded);
        Ok(regexes.except(base, excluded))
    }

    pub fn is_empty(&self) -> Result<bool> {
        if self.base.is_free() && self.excluded.is_empty() {
            return Ok(self.base.lengths.is_empty());
        }
        // One word that fits is found far sooner than the language of all quotes is built.
        let unquoted = self.base.unquoted();
        let fits = |word: &str| unquoted.contains(word.trim_start());
        if self.excluded.is_empty()
            && self
                .base
                .quoted_from
                .as_ref()
                .is_some_and(|source| quote::words(&source.text).any(fits))
        {
            return Ok(false);
        }
        Regexes::is_empty(|scratch| self.language(scratch))
    }
}
