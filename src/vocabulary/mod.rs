//! The bytes that each token stands for.

mod case;
mod decoder;
mod tokenizer_json;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub(crate) use case::{fold_case, folded};

use crate::automaton::Automaton;
use crate::checksum::CRC_32;
use crate::error::{Code, Error, Result};
use crate::limits;

/// Byte strings by id, in one allocation.
#[derive(Default, PartialEq)]
pub(crate) struct Pieces {
    pub bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Pieces {
    /// Makes the bytes added since the last call the next piece.
    pub fn close_piece(&mut self) -> Result<()> {
        limits::check("vocabulary", self.bytes.len(), limits::TOKENIZER_BYTES, "bytes or more")?;
        limits::check("vocabulary", self.ends.len() + 1, limits::VOCABULARY, "tokens or more")?;
        self.ends.push(self.bytes.len() as u32);
        Ok(())
    }

    fn get(&self, token: u32) -> Option<&[u8]> {
        let end = *self.ends.get(token as usize)?;
        let start = token.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        Some(&self.bytes[start as usize..end as usize])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    Special,
    /// An id that the tokenizer skips.
    Missing,
}

struct Table {
    pieces: Pieces,
    /// How each token reads at the very start of a text, where that differs.
    openings: Option<Pieces>,
    kinds: Vec<Kind>,
    /// The decoder's replacements, for characters that are assembled from several tokens.
    replacements: Vec<(String, String)>,
    by_text: OnceLock<Vec<u32>>,
    groups: OnceLock<Groups>,
    case_folded: OnceLock<Vocabulary>,
    fingerprint: OnceLock<u32>,
}

/// Tokens that some settings look for. Each list is sorted.
struct Groups {
    blanks: Vec<u32>,
    /// The tokens that begin inside a UTF-8 character.
    continuations: Vec<u32>,
    /// The tokens of the form `<name>` or `[name]`.
    tags: Vec<u32>,
    special_names: Automaton,
}

/// The text of each token, for streaming, stop strings and grammars. Cheap to clone.
///
/// ```
/// use logitwise::{Params, Sampler, SamplerOptions, Vocabulary};
///
/// let vocabulary = Vocabulary::from_tokens(["Hello", ",", " world"], &[])?;
/// let params = Params::builder().stop(&[" wor"]).build()?;
/// let mut sampler = Sampler::with_options(&params, &SamplerOptions::new(3).vocabulary(&vocabulary))?;
/// for token in [0, 1, 2] {
///     sampler.accept(token)?;
/// }
/// assert_eq!(sampler.text(), "Hello,");
/// # Ok::<(), logitwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Vocabulary(Arc<Table>);

impl Vocabulary {
    /// Reads a Hugging Face `tokenizer.json`, in UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// # Errors
    ///
    /// Fails, naming the place, if the file is malformed or too large, or if its decoder cannot
    /// work one token at a time.
    pub fn from_tokenizer_json(json: impl AsRef<[u8]>) -> Result<Self> {
        crate::vocabulary::tokenizer_json::read(json.as_ref())
    }

    /// Takes each token's literal text or bytes, in order of id, and the ids of special tokens.
    ///
    /// # Errors
    ///
    /// Fails if there is no token or too many, or if a special id has no token.
    pub fn from_tokens(
        tokens: impl IntoIterator<Item: AsRef<[u8]>>,
        special: &[u32],
    ) -> Result<Self> {
        let mut pieces = Pieces::default();
        for token in tokens {
            pieces.bytes.extend_from_slice(token.as_ref());
            pieces.close_piece()?;
        }
        let mut kinds = vec![Kind::Text; pieces.ends.len()];
        for &id in special {
            *kinds.get_mut(id as usize).ok_or_else(|| {
                let message =
                    format!("special has id {id}, but there are {} tokens", pieces.ends.len());
                Error::on(Code::InvalidToken, "special", message)
            })? = Kind::Special;
        }
        Self::new(pieces, None, kinds, Vec::new())
    }

    pub(crate) fn new(
        pieces: Pieces,
        openings: Option<Pieces>,
        kinds: Vec<Kind>,
        replacements: Vec<(String, String)>,
    ) -> Result<Self> {
        if kinds.is_empty() {
            let message = "the vocabulary has no token; it needs at least one".to_owned();
            return Err(Error::on(Code::InvalidTokenizer, "vocabulary", message));
        }
        let (by_text, case_folded, groups, fingerprint) = Default::default();
        Ok(Self(Arc::new(Table {
            pieces,
            openings,
            kinds,
            replacements,
            by_text,
            case_folded,
            groups,
            fingerprint,
        })))
    }

    /// One more than the highest id.
    pub fn size(&self) -> usize {
        self.0.kinds.len()
    }

    /// What a token adds in the middle of a text, which may be part of a character.
    pub fn token_bytes(&self, token: u32) -> Option<&[u8]> {
        self.0.pieces.get(token).filter(|_| self.kind(token) != Kind::Missing)
    }

    /// Whether `skip_special_tokens` leaves the token out.
    pub fn is_special(&self, token: u32) -> bool {
        self.kind(token) == Kind::Special
    }

    pub(crate) fn has_same_tokens_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.pieces == other.0.pieces
    }

    /// A checksum of each token's bytes and of which are special. Saved states hold it.
    pub(crate) fn fingerprint(&self) -> u32 {
        *self.0.fingerprint.get_or_init(|| {
            let mut digest = CRC_32.digest();
            for id in 0..self.size() as u32 {
                digest.update(&(self.piece(id).len() as u32).to_le_bytes());
                digest.update(self.piece(id));
                digest.update(&[self.is_special(id).into()]);
            }
            digest.finalize()
        })
    }

    pub(crate) fn kind(&self, token: u32) -> Kind {
        self.0.kinds.get(token as usize).copied().unwrap_or(Kind::Missing)
    }

    /// The bytes that a token adds in the middle of a text. An unknown id adds none.
    pub(crate) fn piece(&self, token: u32) -> &[u8] {
        self.0.pieces.get(token).unwrap_or_default()
    }

    /// The bytes that a token adds at the start of a text, where a decoder may drop its space.
    pub(crate) fn opening(&self, token: u32) -> &[u8] {
        self.0.openings.as_ref().unwrap_or(&self.0.pieces).get(token).unwrap_or_default()
    }

    pub(crate) fn has_openings(&self) -> bool {
        self.0.openings.is_some()
    }

    pub(crate) fn replacements(&self) -> &[(String, String)] {
        &self.0.replacements
    }

    fn groups(&self) -> &Groups {
        self.0.groups.get_or_init(|| {
            let ids = 0..self.size() as u32;
            let those =
                |test: fn(&[u8]) -> bool| ids.clone().filter(|&id| test(self.piece(id))).collect();
            let names = ids.clone().filter(|&id| self.is_special(id)).map(|id| self.piece(id));
            let names = names.filter(|name| (1..=limits::STOP_BYTES).contains(&name.len()));
            let mut names: Vec<String> =
                names.filter_map(|n| String::from_utf8(n.to_vec()).ok()).collect();
            names.sort_unstable();
            names.dedup();
            let mut blanks: Vec<u32> =
                those(|piece| !piece.is_empty() && piece.trim_ascii().is_empty());
            blanks.retain(|&id| !self.is_special(id));
            Groups {
                blanks,
                continuations: those(|piece| matches!(piece, [0x80..0xC0, ..])),
                tags: those(|piece| {
                    matches!(piece.trim_ascii_start(), [b'<', .., b'>'] | [b'[', .., b']'])
                }),
                special_names: Automaton::new(&names),
            }
        })
    }

    /// The tokens of nothing but whitespace, sorted.
    pub(crate) fn blanks(&self) -> &[u32] {
        &self.groups().blanks
    }

    pub(crate) fn continuations(&self) -> &[u32] {
        &self.groups().continuations
    }

    /// Finds the token of each tag, ignoring the space that some decoders put before it.
    pub(crate) fn markers<const N: usize>(&self, tags: [&str; N]) -> [Option<u32>; N] {
        tags.map(|tag| {
            let found = self.groups().tags.iter().copied();
            let found = found.filter(|&id| self.piece(id).trim_ascii_start() == tag.as_bytes());
            found.min_by_key(|&id| self.piece(id).len())
        })
    }

    /// The texts of the special tokens, and then of the other tokens that are written like a tag.
    #[cfg(feature = "chat")]
    pub(crate) fn possible_markers(&self) -> [Vec<String>; 2] {
        let text = |id| String::from_utf8_lossy(self.piece(id)).trim().to_owned();
        let special = (0..self.size() as u32).filter(|&id| self.is_special(id));
        let others = self.groups().tags.iter().copied().filter(|&id| !self.is_special(id));
        [special.map(text).collect(), others.map(text).collect()]
    }

    pub(crate) fn names_a_special_token(&self, text: &str) -> bool {
        let names = &self.groups().special_names;
        let mut state = 0;
        text.bytes().any(|byte| {
            state = names.step(state, byte);
            names.matched(state) > 0
        })
    }

    /// Whether the decoder puts a space before a special token that is not the first.
    pub(crate) fn spaces_special_tokens(&self) -> bool {
        let is_spaced = |id| self.is_special(id) && self.opening(id) != self.piece(id);
        self.0.openings.is_some() && (0..self.size() as u32).any(is_spaced)
    }

    /// The tokens that have any text, sorted by it.
    pub(crate) fn by_text(&self) -> &[u32] {
        self.0.by_text.get_or_init(|| {
            let mut ids: Vec<u32> = (0..self.size() as u32).collect();
            ids.retain(|&id| !self.piece(id).is_empty());
            ids.sort_unstable_by_key(|&id| (self.piece(id), id));
            ids
        })
    }

    /// Where in [`by_text`](Self::by_text) the tokens lie that begin with `start`.
    pub(crate) fn run_of(&self, start: &[u8]) -> Range<usize> {
        let first = self.by_text().partition_point(|&id| self.piece(id) < start);
        let from = &self.by_text()[first..];
        first..first + from.partition_point(|&id| self.piece(id).starts_with(start))
    }

    /// The tokens whose whole text is `text`.
    pub(crate) fn ids_of(&self, text: impl AsRef<[u8]>) -> &[u32] {
        let text = text.as_ref();
        let ids = self.by_text();
        let from = &ids[ids.partition_point(|&id| self.piece(id) < text)..];
        &from[..from.iter().take_while(|&&id| self.piece(id) == text).count()]
    }

    /// Tokenizes `bytes` greedily into ordinary tokens, taking the longest match each time.
    pub(crate) fn spell(&self, mut bytes: &[u8]) -> Option<Vec<u32>> {
        let mut tokens = Vec::new();
        while !bytes.is_empty() {
            let ordinary =
                |end: usize| self.ids_of(&bytes[..end]).iter().find(|&&id| !self.is_special(id));
            let &token = (1..=bytes.len()).rev().find_map(ordinary)?;
            bytes = &bytes[self.piece(token).len()..];
            tokens.push(token);
        }
        Some(tokens)
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary").field("size", &self.size()).finish_non_exhaustive()
    }
}

/// How many ids two sequences of tokens share at their start.
pub(crate) fn common_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
