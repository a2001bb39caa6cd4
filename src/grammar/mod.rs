//! JSON Schema, regular expressions, GBNF and structural tags, with llguidance as the engine.
//!
//! Each of them is translated to one typed grammar (`cfg`), so users' text is never parsed twice.
//! No translation recurses deeper than a stated limit, however its rules refer to each other.

mod calls;
mod cfg;
mod closing;
mod faults;
mod gbnf;
mod lexicon;
mod matcher;
mod nesting;
mod regexes;
mod schema;
mod spans;
mod tags;
mod unique_keys;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cfg::{Cfg, Symbol};
use gbnf::Embedding;
use llguidance::ParserFactory;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
pub(crate) use matcher::GrammarState;
use matcher::{Compiled, without_panics};
use nesting::Nesting;
use regexes::Regex;
use unique_keys::{KeyTracker, QuoteTokens};

use crate::constraint::GrammarSpec;
use crate::error::Result;
use crate::json::Json;
use crate::limits;
use crate::params::{ClosedObjects, Field};
use crate::vocabulary::Vocabulary;

const MAX_LABELS: usize = 65_536;
const CACHED_GRAMMARS: usize = 32;

/// Classes of token that the engine can allow in bulk: whitespace, and text within a string. The
/// latter leaves out `<` and `>`, which begin and end the closing markers of some tool formats.
const SLICES: [&str; 4] = [
    r"[ \n\r\t]+",
    r#"[^"<>\\\x00-\x1F\x7F]{1,10}"#,
    r#"[^"<>\\\x00-\x1F\x7F]{1,30}"#,
    r#"[^"<>\\\x00-\x1F\x7F]+"#,
];

/// Compiles grammars for one vocabulary, and caches them. Costly to make and cheap to clone, so
/// make one for each model.
///
/// ```
/// use logitwise::{Grammars, Params, Sampler, SamplerOptions, Vocabulary};
///
/// let vocabulary = Vocabulary::from_tokens(["</s>", "yes", "no", "maybe"], &[0])?;
/// let options = SamplerOptions::new(4).grammars(&Grammars::new(&vocabulary)?);
/// let params = Params::builder().regex("yes|no").eos_token_id(&[0]).greedy(true).build()?;
/// let mut sampler = Sampler::with_options(&params, &options)?;
/// while sampler.finish_reason().is_none() {
///     sampler.sample(&[0.0, 1.0, 2.0, 9.0])?;
/// }
/// assert_eq!(sampler.text(), "no");
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Grammars(Arc<Engine>);

struct Engine {
    vocabulary: Vocabulary,
    factory: ParserFactory,
    /// A bit for each token that a grammar can allow.
    real_tokens: Arc<[u32]>,
    quote_tokens: Arc<QuoteTokens>,
    /// The cached grammars, with the most recently used one last.
    cache: Mutex<Vec<Arc<Entry>>>,
}

struct Entry {
    spec: GrammarSpec,
    /// This is filled outside the cache's lock, so that only callers that want this grammar wait.
    compiled: OnceLock<Result<Arc<Compiled>>>,
}

/// A translated grammar, or a part of one.
#[derive(Clone, Copy)]
enum Piece {
    /// A regular language, which can still be joined with adjacent text into one lexeme.
    Regular(Regex),
    Symbol(Symbol),
}

impl Piece {
    fn symbol(self, cfg: &mut Cfg) -> Symbol {
        match self {
            Self::Regular(regex) => cfg.lexeme(regex),
            Self::Symbol(symbol) => symbol,
        }
    }
}

impl Grammars {
    /// Indexes the vocabulary.
    ///
    /// # Errors
    ///
    /// Fails if a token is too long for the engine.
    pub fn new(vocabulary: &Vocabulary) -> Result<Self> {
        const LONGEST_TOKEN: usize = 1024;
        let size = vocabulary.size() as u32;
        let longest = (0..size).map(|token| vocabulary.piece(token).len()).max().unwrap_or(0);
        limits::check("vocabulary", longest, LONGEST_TOKEN - 2, "bytes in one token")?;
        let word = |token| match vocabulary.piece(token) {
            // The marker keeps a special token's name from counting as text.
            piece if vocabulary.is_special(token) => {
                [&[TokTrie::SPECIAL_TOKEN_MARKER], piece].concat()
            }
            [TokTrie::SPECIAL_TOKEN_MARKER, ..] => Vec::new(),
            piece => piece.to_vec(),
        };
        let mut words: Vec<Vec<u8>> = (0..size).map(word).collect();
        let bits = |words: &[Vec<u8>]| {
            words.iter().rev().fold(0, |bits, word| bits << 1 | u32::from(!word.is_empty()))
        };
        let real_tokens = words.chunks(32).map(bits).collect();
        // The sampler knows the real EOS ids, so the engine gets one that nobody sees.
        words.push(b"\xFF<end>".to_vec());
        let trie = TokTrie::from(&TokRxInfo::new(size + 1, size), &words);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let factory = ParserFactory::new(&tokens, Default::default(), &SLICES.map(String::from));
        let mut factory = factory.map_err(faults::from_engine)?;
        *factory.quiet().limits_mut() = faults::limits();
        let quote_tokens = Arc::new(QuoteTokens::new(vocabulary));
        let vocabulary = vocabulary.clone();
        let cache = Mutex::default();
        Ok(Self(Arc::new(Engine { vocabulary, factory, real_tokens, quote_tokens, cache })))
    }

    pub(crate) fn vocabulary(&self) -> &Vocabulary {
        &self.0.vocabulary
    }

    /// Compiles a grammar or finds it in the cache, and returns its initial state.
    pub(crate) fn compile(&self, spec: &GrammarSpec) -> Result<GrammarState> {
        let entry = self.0.entry(spec);
        let compile = || without_panics(|| self.0.compile(spec)).map(Arc::new);
        let compiled = entry.compiled.get_or_init(compile);
        if compiled.is_err() {
            self.0.cache().retain(|other| !Arc::ptr_eq(other, &entry));
        }
        compiled.clone().map(GrammarState::new)
    }
}

impl Engine {
    fn cache(&self) -> MutexGuard<'_, Vec<Arc<Entry>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entry(&self, spec: &GrammarSpec) -> Arc<Entry> {
        let mut cache = self.cache();
        let entry = match cache.iter().position(|entry| entry.spec == *spec) {
            Some(index) => cache.remove(index),
            None => Arc::new(Entry { spec: spec.clone(), compiled: OnceLock::new() }),
        };
        if cache.len() == CACHED_GRAMMARS {
            cache.remove(0);
        }
        cache.push(entry.clone());
        entry
    }

    fn compile(&self, spec: &GrammarSpec) -> Result<Compiled> {
        let mut cfg = Cfg::new(spec.whitespace);
        cfg.closes_objects = spec.closed_objects == ClosedObjects::All;
        let source = |text| spans::QuoteSource { text, vocabulary: self.vocabulary.clone() }.into();
        cfg.quote_source = spec.quote_source.clone().map(source);
        if spec.closes_at_limit {
            cfg.keep_distances(&self.vocabulary);
        }
        let embedding = if spec.calls.is_some() { Embedding::Embedded } else { Embedding::Alone };
        let answer = spec
            .answer
            .as_ref()
            .map(|(field, source)| self.answer(*field, source, embedding, &mut cfg));
        cfg.closes_objects = spec.closed_objects != ClosedObjects::None;
        let start = match (answer.transpose()?, &spec.calls) {
            (answer, Some(calls)) => calls::translate(calls, answer, &self.vocabulary, &mut cfg)?,
            (answer, None) => answer.unwrap_or(cfg::NOTHING),
        };
        let is_all_json = matches!(spec.answer, Some((Field::JsonSchema, _)));
        let keys = KeyTracker::new(cfg.unlisted_keys, is_all_json, &self.quote_tokens);
        let nesting = spec.calls.as_ref().filter(|calls| !calls.tools.is_empty());
        let nesting = nesting.map(|_| Nesting::new(&self.vocabulary));
        Compiled::new(&self.factory, cfg.finish(start)?, self.real_tokens.clone(), keys, nesting)
    }

    fn answer(
        &self,
        field: Field,
        source: &Json,
        embedding: Embedding,
        cfg: &mut Cfg,
    ) -> Result<Symbol> {
        let text = source.as_str().unwrap_or_default();
        let start = match field {
            Field::JsonSchema => Piece::Symbol(schema::translate(source, "#", cfg)?),
            Field::Regex => Piece::Regular(cfg.regexes.parse(text)?),
            Field::Ebnf => gbnf::translate(text, &self.vocabulary, embedding, cfg)?,
            Field::StructuralTag => Piece::Symbol(tags::translate(source, &self.vocabulary, cfg)?),
            _ => {
                let labels: Vec<&str> = source.items().iter().filter_map(Json::as_str).collect();
                limits::check(field.name(), labels.len(), MAX_LABELS, "labels")?;
                Piece::Regular(cfg.regexes.words(labels))
            }
        };
        Ok(start.symbol(cfg))
    }
}

impl fmt::Debug for Grammars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammars").field("vocabulary", &self.0.vocabulary).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grammar_that_is_still_compiling_holds_up_no_other() {
        let grammars = Grammars::new(&Vocabulary::from_tokens(["a", "b"], &[]).unwrap()).unwrap();
        let [slow, quick] = ["a+", "b"].map(|pattern| {
            GrammarSpec::of(&crate::params::Params::builder().regex(pattern).build().unwrap())
                .unwrap()
        });
        grammars.0.entry(&slow).compiled.get_or_init(|| {
            let other = || grammars.compile(&quick).is_ok();
            assert!(std::thread::scope(|scope| scope.spawn(other).join()).unwrap());
            grammars.0.compile(&slow).map(Arc::new)
        });
    }
}
