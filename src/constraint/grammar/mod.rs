//! JSON Schema, regular expressions, GBNF and structural tags, with llguidance as the engine.
//!
//! Each of them is first written in llguidance's dialect of Lark.

mod gbnf;
mod gbnf_to_lark;
mod lark;
mod matcher;
mod schema;
mod tag_node;
mod tags;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
pub(crate) use matcher::GrammarState;

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::limits;
use crate::params::{Field, Params};
use crate::sampler::{GrammarEngine, SamplerOptions};
use crate::text::Vocabulary;

const CACHED_GRAMMARS: usize = 32;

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
    /// Unused matchers by their Lark source, the most recently wanted last.
    cache: Mutex<Vec<(String, Arc<Mutex<Matcher>>)>>,
}

/// The engine's own failure, in our terms.
fn engine_error(fault: &dyn fmt::Display) -> Error {
    let fault =
        fault.to_string().replace("NoExtensionBias", "no text in this vocabulary satisfies it");
    // Past its first lines, a message dumps the translated grammar and the parser's state.
    let lines = fault.lines().map(str::trim).filter(|line| !line.is_empty());
    let summary: Vec<&str> =
        lines.take_while(|line| !line.contains(" | ") && !line.starts_with('<')).collect();
    let summary = summary.join(" ");
    let summary =
        summary.split_once("): ").filter(|_| summary.starts_with("at ")).map_or(&*summary, |s| s.1);
    let summary = &summary[..summary.floor_char_boundary(400)];
    let signs = [
        "fuel",
        "too many",
        "too big",
        "too large",
        "too deep",
        "too expensive",
        "too complex",
        "max is",
    ];
    match signs.iter().any(|sign| summary.to_lowercase().contains(sign)) {
        true => Error::new(
            Code::LimitExceeded,
            format!("it is past the limits on grammar work: {summary}"),
        ),
        false => Error::new(Code::InvalidGrammar, summary),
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
        // The sampler knows the real EOS ids, so the engine gets one that nobody sees.
        words.push(b"\xFF<end>".to_vec());
        let trie = TokTrie::from(&TokRxInfo::new(size + 1, size), &words);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory =
            ParserFactory::new_simple(&tokens).map_err(|fault| engine_error(&fault))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(Arc::new(Engine {
            vocabulary: vocabulary.clone(),
            factory,
            cache: Mutex::default(),
        })))
    }

    /// The first state of the grammar that `source` is the canonical value of `field` for.
    pub(crate) fn compile(&self, field: Field, source: &Json) -> Result<GrammarState> {
        let vocabulary = &self.0.vocabulary;
        let text = source.as_str().unwrap_or_default();
        schema::check_constants(source, field)?;
        let mut rules = lark::Rules::default();
        let start = match field {
            Field::JsonSchema => schema::to_lark(source),
            Field::Regex => lark::regex(text)?,
            Field::Ebnf => gbnf_to_lark::translate(text, &mut rules)?,
            Field::StructuralTag => tags::translate(source, vocabulary, &mut rules)?,
            _ => lark::one_of(source.items().iter().filter_map(Json::as_str).map(lark::literal)),
        };
        let lark = rules.with_start(&start);

        let mut cache = self.0.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = match cache.iter().position(|entry| entry.0 == lark) {
            Some(index) => cache.remove(index),
            None => {
                let matcher = self.matcher(&lark).map_err(|error| match field {
                    Field::JsonSchema | Field::StructuralTag => {
                        schema::locate(source, field, error, &|lark| self.matcher(lark).map(drop))
                    }
                    _ => error,
                })?;
                (lark, Arc::new(Mutex::new(matcher)))
            }
        };
        let state = GrammarState::new(entry.1.clone());
        if cache.len() == CACHED_GRAMMARS {
            cache.remove(0);
        }
        cache.push(entry);
        Ok(state)
    }

    fn matcher(&self, lark: &str) -> Result<Matcher> {
        let mut matcher =
            Matcher::new(self.0.factory.create_parser(TopLevelGrammar::from_lark(lark.to_owned())));
        // Some faults show only in a mask, and they must show before the first token.
        matcher.compute_mask_or_eos().map_err(|fault| engine_error(&fault))?;
        Ok(matcher)
    }
}

impl SamplerOptions {
    /// The engine for the request's grammar. Its vocabulary serves for text too.
    pub fn grammars(mut self, grammars: &Grammars) -> Self {
        let (grammars, vocabulary) = (grammars.clone(), &grammars.0.vocabulary);
        self.vocabulary.get_or_insert_with(|| vocabulary.clone());
        let engine: GrammarEngine = Arc::new(move |params: &Params, field| {
            Ok(Box::new(grammars.compile(field, &params.settings().json(field))?))
        });
        self.grammar_engine = Some((engine, vocabulary.clone()));
        self
    }
}

impl fmt::Debug for Grammars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammars").field("vocabulary", &self.0.vocabulary).finish_non_exhaustive()
    }
}
