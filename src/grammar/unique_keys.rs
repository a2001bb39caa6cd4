//! Keeps a JSON object from having one key twice, which would lose a value when it is parsed.
//!
//! No context-free grammar can say that of keys that a schema does not list. So this follows the
//! output's bytes beside the grammar, and takes out of its mask each token that would close a key
//! which the open object has already. The grammar checks the syntax, so only strings, brackets and
//! commas are looked at here.

use std::collections::HashSet;
use std::sync::Arc;

use crate::json::{self, Json};
use crate::vocabulary::Vocabulary;

/// The keys that a grammar's objects take beside those that they list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum UnlistedKeys {
    None,
    Any,
    /// Some keys must match a pattern, so a partly written key may have only one way to end.
    Restricted,
}

/// The tokens that can close a key.
pub(super) struct QuoteTokens {
    vocabulary: Vocabulary,
    with_one: Vec<u32>,
    /// The tokens with several quotes, which can hold a whole key wherever they begin.
    with_several: Vec<u32>,
}

impl QuoteTokens {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let mut tokens =
            Self { vocabulary: vocabulary.clone(), with_one: Vec::new(), with_several: Vec::new() };
        for token in 0..vocabulary.size() as u32 {
            match tokens.bytes(token).iter().filter(|&&byte| byte == b'"').count() {
                0 => {}
                1 => tokens.with_one.push(token),
                _ => tokens.with_several.push(token),
            }
        }
        tokens
    }

    fn bytes(&self, token: u32) -> &[u8] {
        if self.vocabulary.is_special(token) { &[] } else { self.vocabulary.piece(token) }
    }
}

/// The part of JSON's syntax that the next byte falls in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Context {
    #[default]
    BetweenStrings,
    BeforeKey,
    InKey,
    InValue,
}

/// An array or an object that has been opened.
#[derive(Clone, Copy)]
struct Container {
    parent: Option<usize>,
    is_object: bool,
}

/// The scanner's state. It can refer to the tracker's lists by index, since those only grow.
#[derive(Clone, Copy, Default)]
struct State {
    context: Context,
    follows_backslash: bool,
    /// The innermost open container, by its index.
    open: Option<usize>,
    /// Where the latest key begins in `key_bytes`.
    key_start: usize,
}

/// A state to return to, with the lengths that the tracker's lists had then.
#[derive(Clone, Copy)]
struct Checkpoint {
    state: State,
    containers: usize,
    key_bytes: usize,
    keys: usize,
}

/// Scans the output for the keys of each open object.
#[derive(Clone)]
pub(super) struct KeyTracker {
    tokens: Arc<QuoteTokens>,
    are_keys_restricted: bool,
    /// Whether the whole output is JSON. In free text, a quote or a square bracket need not be
    /// closed.
    is_all_json: bool,
    state: State,
    containers: Vec<Container>,
    /// All keys as they were written, end to end.
    key_bytes: Vec<u8>,
    /// Each finished key without its escapes, with its object, in order and as a set.
    keys: Vec<(usize, Vec<u8>)>,
    key_set: HashSet<(usize, Vec<u8>)>,
    /// The checkpoint before each accepted token, for rollback.
    checkpoints: Vec<Checkpoint>,
}

impl KeyTracker {
    /// Returns None if objects have only listed keys, since the grammar then rules out duplicates.
    pub fn new(
        unlisted: UnlistedKeys,
        is_all_json: bool,
        tokens: &Arc<QuoteTokens>,
    ) -> Option<Self> {
        (unlisted != UnlistedKeys::None).then(|| Self {
            tokens: tokens.clone(),
            are_keys_restricted: unlisted == UnlistedKeys::Restricted,
            is_all_json,
            state: State::default(),
            containers: Vec::new(),
            key_bytes: Vec::new(),
            keys: Vec::new(),
            key_set: HashSet::new(),
            checkpoints: Vec::new(),
        })
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            state: self.state,
            containers: self.containers.len(),
            key_bytes: self.key_bytes.len(),
            keys: self.keys.len(),
        }
    }

    fn restore(&mut self, checkpoint: Checkpoint) {
        self.state = checkpoint.state;
        self.containers.truncate(checkpoint.containers);
        self.key_bytes.truncate(checkpoint.key_bytes);
        for key in self.keys.drain(checkpoint.keys..) {
            self.key_set.remove(&key);
        }
    }

    /// Returns false if the byte closes a repeated key.
    fn push(&mut self, byte: u8) -> bool {
        let state = &mut self.state;
        let is_escaped = std::mem::take(&mut state.follows_backslash);
        let open = state.open.map(|index| self.containers[index]);
        match (state.context, byte) {
            (Context::InKey, b'"') if !is_escaped => return self.close_key(),
            (Context::InValue, b'"') if !is_escaped => state.context = Context::BetweenStrings,
            (Context::BeforeKey, b'"') => {
                (state.context, state.key_start) = (Context::InKey, self.key_bytes.len())
            }
            (Context::InKey | Context::InValue, b' '..) => {
                state.follows_backslash = byte == b'\\' && !is_escaped;
                self.key_bytes.extend((state.context == Context::InKey).then_some(byte));
            }
            (Context::BeforeKey, b' ' | b'\t' | b'\r' | b'\n') => {}
            (Context::BetweenStrings | Context::BeforeKey, b'}' | b']') => {
                (state.context, state.open) =
                    (Context::BetweenStrings, open.and_then(|open| open.parent));
            }
            (Context::BetweenStrings, b'"' | b'[') if open.is_none() && !self.is_all_json => {}
            (Context::BetweenStrings, b'"') => state.context = Context::InValue,
            (Context::BetweenStrings, b'{' | b'[') => {
                self.containers.push(Container { parent: state.open, is_object: byte == b'{' });
                state.open = Some(self.containers.len() - 1);
                state.context =
                    if byte == b'{' { Context::BeforeKey } else { Context::BetweenStrings };
            }
            (Context::BetweenStrings, b',') if open.is_some_and(|open| open.is_object) => {
                state.context = Context::BeforeKey
            }
            (Context::BetweenStrings, _) => {}
            // This was no JSON, but free text that began like it.
            _ => *state = State::default(),
        }
        true
    }

    fn close_key(&mut self) -> bool {
        self.state.context = Context::BetweenStrings;
        let written = &self.key_bytes[self.state.key_start..];
        let unescaped = written
            .contains(&b'\\')
            .then(|| json::parse(&format!("\"{}\"", String::from_utf8_lossy(written))));
        let text = match unescaped {
            Some(Ok(Json::Text(text))) => text.into_bytes(),
            _ => written.to_vec(),
        };
        let key = (self.state.open.unwrap_or_default(), text);
        let is_new = self.key_set.insert(key.clone());
        self.keys.extend(is_new.then_some(key));
        is_new
    }

    /// Whether the token, with `more` after it, would repeat a key.
    pub fn would_repeat(&mut self, token: u32, more: &[u8]) -> bool {
        let (before, tokens) = (self.checkpoint(), self.tokens.clone());
        let is_fine = tokens.bytes(token).iter().chain(more).all(|&byte| self.push(byte));
        self.restore(before);
        !is_fine
    }

    /// Advances over a token, which must not repeat a key.
    pub fn accept(&mut self, token: u32) {
        self.checkpoints.push(self.checkpoint());
        for &byte in self.tokens.clone().bytes(token) {
            let is_fine = self.push(byte);
            debug_assert!(is_fine);
        }
    }

    /// Rolls back to when `length` tokens had been accepted.
    pub fn truncate(&mut self, length: usize) {
        if let Some(&checkpoint) = self.checkpoints.get(length) {
            self.restore(checkpoint);
            self.checkpoints.truncate(length);
        }
    }

    /// Returns the tokens whose quotes could close a duplicate key from here.
    pub fn closers(&self) -> Vec<u32> {
        let QuoteTokens { with_one, with_several, .. } = &*self.tokens;
        let closes_this_key =
            self.state.context == Context::InKey && self.begun_repeats().next().is_some();
        [&with_several[..], if closes_this_key { &with_one[..] } else { &[][..] }].concat()
    }

    /// The rest of each key of the open object that the current key may still become.
    fn begun_repeats(&self) -> impl Iterator<Item = &[u8]> {
        let begun = &self.key_bytes[self.state.key_start..];
        // With an escape in it, the key as it is written says nothing about its text.
        let begun = if begun.contains(&b'\\') { &[] } else { begun };
        let open = self.state.open.unwrap_or_default();
        // An object's keys all come after it was opened, and so do those of the objects inside it.
        let since_open = self.keys.iter().rev().take_while(move |key| key.0 >= open);
        since_open.filter(move |key| key.0 == open).filter_map(move |key| key.1.strip_prefix(begun))
    }

    /// Returns, sorted, the tokens that extend the current key towards a duplicate. They matter
    /// only with restricted keys, where the grammar may then force the rest of it.
    pub fn approaches(&self) -> Vec<u32> {
        if self.state.context != Context::InKey || !self.are_keys_restricted {
            return Vec::new();
        }
        let beginnings =
            self.begun_repeats().flat_map(|rest| (1..=rest.len()).map(|end| &rest[..end]));
        let mut tokens: Vec<u32> =
            beginnings.flat_map(|bytes| self.tokens.vocabulary.ids_of(bytes)).copied().collect();
        tokens.sort_unstable();
        tokens.dedup();
        tokens
    }
}
