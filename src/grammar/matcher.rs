//! Tracks one sequence through a compiled grammar, and computes its token masks.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use llguidance::earley::{BiasComputer, ParserRecognizer};
use llguidance::panic_utils::catch_unwind;
use llguidance::toktrie::{SimpleVob, TokEnv, TokTrie, parse_numeric_token};
use llguidance::{ParserFactory, TokenParser};

use super::cfg::Finished;
use super::closing::Closing;
use super::faults;
use super::nesting::Nesting;
use super::unique_keys::KeyTracker;
use crate::constraint::{Constraint, Rest};
use crate::error::Result;

/// The limit on the estimated parsing work of one step, which is about a tenth of a second.
const MAX_AMBIGUOUS_WORK: f64 = 1e9;

/// A compiled grammar, shared by all the sequences that use it.
pub(super) struct Compiled {
    /// The parser before any token, which each sequence clones. The mutex only makes it `Sync`.
    initial: Mutex<TokenParser>,
    size: usize,
    /// A bit for each token that has text or is special, which leaves out the engine's own EOS.
    real_tokens: Arc<[u32]>,
    keys: Option<KeyTracker>,
    nesting: Option<Nesting>,
    closing: Option<Closing>,
}

fn lock(parser: &Mutex<TokenParser>) -> MutexGuard<'_, TokenParser> {
    parser.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, and turns a panic inside the engine into an error.
pub(super) fn without_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(|| Ok(work()))).map_err(faults::from_engine)?
}

impl Compiled {
    pub fn new(
        factory: &ParserFactory,
        grammar: Finished,
        real: Arc<[u32]>,
        keys: Option<KeyTracker>,
        nesting: Option<Nesting>,
    ) -> Result<Self> {
        let parser = factory.create_parser_from_init_default(grammar.init);
        let mut parser = parser.map_err(faults::from_engine)?;
        parser.start_without_prompt();
        // Some faults show only in a mask, and they must show before the first token.
        without_panics(|| mask(&mut parser, grammar.size))?;
        let closing = grammar.distances.map(Closing::new);
        Ok(Self {
            initial: Mutex::new(parser),
            size: grammar.size,
            real_tokens: real,
            keys,
            nesting,
            closing,
        })
    }
}

fn mask(parser: &mut TokenParser, grammar_size: usize) -> Result<SimpleVob> {
    let allowed = parser.compute_mask().map_err(faults::from_engine)?;
    // The engine counts items, but a row of an ambiguous grammar costs the cube of its length.
    let stats = parser.last_step_stats();
    let surplus = (stats.all_items / stats.rows.max(1)).saturating_sub(grammar_size);
    if stats.rows as f64 * (surplus as f64).powi(3) > MAX_AMBIGUOUS_WORK {
        return Err(faults::too_ambiguous());
    }
    Ok(allowed)
}

/// An empty mask that costs nothing to compute. The engine renews its lexer's budget only when it
/// computes a mask, so tokens that are accepted without one would use the budget up.
struct BudgetRenewal(TokEnv);

impl BiasComputer for BudgetRenewal {
    fn compute_bias(&self, _: &mut ParserRecognizer<'_>, _: &[u8]) -> SimpleVob {
        self.trie().alloc_token_set()
    }

    fn trie(&self) -> &TokTrie {
        self.0.tok_trie()
    }
}

fn check(parser: &TokenParser) -> Result<()> {
    parser.parser.get_error().map_or(Ok(()), |fault| Err(faults::from_engine(fault.message())))
}

/// Consumes `token` if the grammar allows it, and returns whether it did.
fn advance(parser: &mut TokenParser, token: u32) -> Result<bool> {
    // With a prefix, the result stays out of the engine's cache of masks.
    parser.parser.compute_bias(&BudgetRenewal(parser.token_env.clone()), b" ");
    let is_allowed = parser.validate_token(token).map_err(faults::from_engine)?;
    // A lexer that has given up forbids everything, and says so only when asked.
    check(parser)?;
    if is_allowed {
        parser.consume_token(token).map_err(faults::from_engine)?;
    }
    Ok(is_allowed)
}

/// One sequence's position in a grammar.
pub(crate) struct GrammarState {
    grammar: Arc<Compiled>,
    /// This is None after a failure, which breaks a parser for good.
    parser: Option<Mutex<TokenParser>>,
    /// The accepted tokens, which are replayed to rebuild the parser.
    tokens: Vec<u32>,
    keys: Option<KeyTracker>,
    nesting: Option<Nesting>,
    closing: Option<Closing>,
}

impl GrammarState {
    pub(super) fn new(grammar: Arc<Compiled>) -> Self {
        let parser = Some(Mutex::new(lock(&grammar.initial).deep_clone()));
        Self {
            keys: grammar.keys.clone(),
            nesting: grammar.nesting.clone(),
            closing: grammar.closing.clone(),
            grammar,
            parser,
            tokens: Vec::new(),
        }
    }

    /// Runs `work` on the parser. Forks share their lexer's tables, and so its failures. Work that
    /// fails is therefore retried on a parser that shares nothing, and only a failure there is
    /// reported.
    fn attempt<T>(&mut self, work: impl Fn(&mut TokenParser) -> Result<T>) -> Result<T> {
        let checked = |parser: &mut TokenParser| {
            without_panics(|| work(parser).and_then(|result| check(parser).map(|()| result)))
        };
        if let Some(Ok(result)) = self.parser.as_ref().map(|parser| checked(&mut lock(parser))) {
            return Ok(result);
        }
        self.parser = None;
        let mut parser = lock(&self.grammar.initial).deep_clone();
        let replay = || self.tokens.iter().try_for_each(|&t| advance(&mut parser, t).map(drop));
        let result = without_panics(replay).and_then(|()| checked(&mut parser));
        self.parser = result.is_ok().then(|| Mutex::new(parser));
        result.map_err(|error| error.within(format_args!("the grammar failed")))
    }

    /// Whether a token that the grammar allows repeats a key, or has the grammar force a repeat.
    fn leads_to_a_repeat(&mut self, token: u32, approaches: &[u32]) -> Result<bool> {
        let forced_after = |parser: &mut TokenParser| {
            let mut ahead = parser.clone();
            advance(&mut ahead, token).map(|_| ahead.force_bytes())
        };
        let is_approach = approaches.binary_search(&token).is_ok();
        let forced = if is_approach { self.attempt(forced_after)? } else { Vec::new() };
        Ok(self.keys.as_mut().is_some_and(|keys| keys.would_repeat(token, &forced)))
    }

    fn mask_repeated_keys(&mut self, words: &mut [u32]) -> Result<()> {
        let Some(keys) = &self.keys else { return Ok(()) };
        let approaches = keys.approaches();
        let mut has_masked = false;
        for token in keys.closers().into_iter().chain(approaches.iter().copied()) {
            let index = token as usize / 32;
            let bit = 1 << (token % 32);
            let is_allowed = words.get(index).is_some_and(|word| word & bit != 0);
            if is_allowed && self.leads_to_a_repeat(token, &approaches)? {
                words[index] &= !bit;
                has_masked = true;
            }
        }
        if has_masked && words.iter().all(|&word| word == 0) && !self.is_complete()? {
            return Err(faults::only_repeated_keys());
        }
        Ok(())
    }
}

impl Clone for GrammarState {
    fn clone(&self) -> Self {
        let parser = self.parser.as_ref().map(|parser| Mutex::new(lock(parser).clone()));
        Self {
            grammar: self.grammar.clone(),
            parser,
            tokens: self.tokens.clone(),
            keys: self.keys.clone(),
            nesting: self.nesting.clone(),
            closing: self.closing.clone(),
        }
    }
}

impl Constraint for GrammarState {
    fn fill_mask(&mut self, words: &mut [u32]) -> Result<()> {
        let size = self.grammar.size;
        let allowed = self.attempt(|parser| mask(parser, size))?;
        let allowed = allowed.as_slice().iter().zip(&*self.grammar.real_tokens);
        words.iter_mut().zip(allowed).for_each(|(word, (allowed, real))| *word = allowed & real);
        let is_deep = self.nesting.as_ref().is_some_and(|nesting| nesting.mask(words));
        if is_deep && words.iter().all(|&word| word == 0) {
            return Err(faults::too_deep());
        }
        self.mask_repeated_keys(words)
    }

    fn is_complete(&mut self) -> Result<bool> {
        self.attempt(|parser| Ok(parser.is_accepting()))
    }

    fn accept(&mut self, token: u32) -> Result<bool> {
        let word = self.grammar.real_tokens.get(token as usize / 32);
        let is_real = word.is_some_and(|word| word >> (token % 32) & 1 == 1);
        let approaches = self.keys.as_ref().map(KeyTracker::approaches).unwrap_or_default();
        let is_allowed = is_real
            && self.nesting.as_ref().is_none_or(|nesting| nesting.allows(token))
            && !self.leads_to_a_repeat(token, &approaches)?
            && self.attempt(|parser| advance(parser, token))?;
        if is_allowed {
            self.tokens.push(token);
            self.keys.iter_mut().for_each(|keys| keys.accept(token));
            self.nesting.iter_mut().for_each(|nesting| nesting.accept(token));
        }
        Ok(is_allowed)
    }

    fn rollback(&mut self, tokens: usize) -> Result<()> {
        self.tokens.truncate(self.tokens.len().saturating_sub(tokens));
        self.keys.iter_mut().for_each(|keys| keys.truncate(self.tokens.len()));
        self.nesting.iter_mut().for_each(|nesting| nesting.truncate(self.tokens.len()));
        self.closing.iter_mut().for_each(|closing| closing.truncate(self.tokens.len()));
        // If this fails, the next call replays the shorter list.
        self.parser = self.parser.take().filter(|parser| {
            let mut parser = lock(parser);
            // The cache knows a row by its number, which another row may now get.
            parser.invalidate_bias_cache();
            without_panics(|| parser.rollback(tokens).map_err(faults::from_engine)).is_ok()
        });
        Ok(())
    }

    fn forced_bytes(&mut self) -> Result<Vec<u8>> {
        self.attempt(|parser| {
            // Forcing bytes advances a parser and changes its later masks, so it is done on a
            // clone.
            let forced = parser.clone().force_bytes();
            let trie = parser.token_env.tok_trie();
            let mut parts = forced.split(|&byte| byte == TokTrie::SPECIAL_TOKEN_MARKER);
            let mut bytes = parts.next().unwrap_or_default().to_vec();
            // The engine encodes a forced token id as the marker followed by `[id]`.
            for (length, token, part) in parts.map_while(|part| {
                parse_numeric_token(part).map(|(length, token)| (length, token, part))
            }) {
                let name = trie.token(token);
                bytes.extend(name.strip_prefix(&[TokTrie::SPECIAL_TOKEN_MARKER]).unwrap_or(name));
                bytes.extend(&part[length..]);
            }
            Ok(bytes)
        })
    }

    fn bytes_to_close(&mut self) -> Result<Rest> {
        let Some(closing) = &mut self.closing else { return Ok(Rest::default()) };
        without_panics(|| closing.rest(&self.tokens))
    }

    fn mask_to_close(&mut self, words: &mut [u32], most: usize) -> Result<()> {
        let Some(closing) = &mut self.closing else { return Ok(()) };
        without_panics(|| closing.limit_mask(&self.tokens, words, most))
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}
