//! Case folding, so that texts can be compared in any letter case.

use super::{Kind, Vocabulary};

/// The detour through upper case joins letters with two lower forms, such as "ς" and "σ".
pub(crate) fn fold_case(character: char) -> impl Iterator<Item = char> {
    character.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Folds the whole characters in `bytes`, and keeps the other bytes.
pub(crate) fn folded(bytes: &[u8]) -> Vec<u8> {
    if bytes.is_ascii() {
        return bytes.to_ascii_lowercase();
    }
    let mut all = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        all.extend(chunk.valid().chars().flat_map(fold_case).collect::<String>().bytes());
        all.extend(chunk.invalid());
    }
    all
}

impl Vocabulary {
    /// The same tokens with their text folded.
    pub(crate) fn case_folded(&self) -> &Self {
        self.0.case_folded.get_or_init(|| {
            let ids = 0..self.size() as u32;
            let special: Vec<u32> =
                ids.clone().filter(|&id| self.kind(id) == Kind::Special).collect();
            Self::from_tokens(ids.map(|id| folded(self.piece(id))), &special)
                .expect("these tokens have been accepted once")
        })
    }
}
